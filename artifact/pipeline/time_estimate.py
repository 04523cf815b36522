"""How long measuring takes: counted work, scaled to a selection's samples, over a device's rates.

docs/speed.md gives the method, and benchmarks/estimate.py counts the work.
"""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from artifact.base.csv_io import records
from artifact.catalog.papers import EXPERIMENTS
from artifact.models.gpus import BYTES
from artifact.store.workspace import Task, Workspace

FILE = Path(__file__).with_name("work.csv")
COLUMNS = ("experiment", "kind", "part", "size", "passes", "tokens", "images")
START_SECONDS, DISK_BYTES_PER_SECOND, LAYER_SECONDS = 10, 1e9, 1e-3
HOST_SECONDS_PER_TOKEN = 2e-5  # Building packs.


class Rates(NamedTuple):
    """By precision."""

    gflops: dict[str, float]
    gb_per_second: dict[str, float]  # At which a pass of one token reads the weights.


GPU = Rates({"bf16": 80_000, "fp32": 20_000}, {"bf16": 600, "fp32": 600})  # About half the peak of an RTX A6000.


def kind_of(workspace: Workspace, task: Task) -> str:
    """Name what decides a stage's work apart from its samples: the model's roles, and whether its images are large."""
    roles = [role for role in EXPERIMENTS[task.experiment].roles if task.model in workspace.profile.models.of(role)]
    vision = workspace.family(task.model).vision
    return "+".join([*roles, *(["large"] if vision and (vision.grid or 0) > 10 else [])])


def size_of(workspace: Workspace, task: Task) -> float:
    experiment, profile = EXPERIMENTS[task.experiment], workspace.profile
    seeds = profile.seeds[: profile.fp32_seeds] if experiment.sampled and task.dtype == "fp32" else profile.seeds
    return experiment.size(profile, len(seeds), bool(workspace.family(task.model).vision))


@cache
def _counted() -> dict[tuple[str, str, str], dict[float, list[float]]]:
    found: dict = {}
    for _, row in records(FILE, COLUMNS):
        size, *work = (float(row[name]) for name in COLUMNS[3:])
        found.setdefault((row["experiment"], row["kind"], row["part"]), {})[size] = work
    return found


def work(workspace: Workspace, task: Task, part: int | None = None) -> list[float]:
    """Return the passes, tokens and images: between the counted sizes on a line, and beyond them in proportion."""
    key = task.experiment, kind_of(workspace, task), "" if part is None else str(part)
    points, size = dict(sorted(_counted().get(key, {1: [0, 0, 0]}).items())), size_of(workspace, task)
    beyond = max(1, size / max(points))
    return [beyond * float(np.interp(size, [*points], column)) for column in zip(*points.values(), strict=True)]


def seconds(workspace: Workspace, task: Task, rates: Rates, part: int | None = None) -> float:
    spec, vision = workspace.params.models[task.model], workspace.family(task.model).vision
    passes, tokens, images = work(workspace, task, part)
    start = START_SECONDS + 2e9 * spec.billions / DISK_BYTES_PER_SECOND
    dtype = spec.decoder_dtype(task.dtype)
    a_pass = max(spec.layers * LAYER_SECONDS, spec.billions * BYTES[dtype] / rates.gb_per_second[dtype])
    a_token = HOST_SECONDS_PER_TOKEN + 2 * spec.billions / rates.gflops[dtype]
    an_image = vision.image_gflop / rates.gflops[task.dtype] if vision else 0
    return start + passes * a_pass + tokens * a_token + images * an_image


def duration(workspace: Workspace, tasks: Iterable[Task], rates: Rates | None) -> str:
    if rates is None:
        return "not known"
    total = sum(seconds(workspace, task, rates) for task in tasks)
    if total < 90:
        return f"{total:.0f} s"
    return f"{total / 60:.0f} min" if total < 2 * 3600 else f"{total / 3600:,.1f} h"


def describe(workspace: Workspace, tasks: Iterable[Task], rates: Rates | None) -> str:
    if rates is None:
        return "not known, as torch does not start"
    basis = "the rates of a 48 GB GPU, not of your nodes" if rates is GPU else "a short probe of this machine"
    return f"about {duration(workspace, tasks, rates)} of measuring, estimated from the samples and {basis}"
