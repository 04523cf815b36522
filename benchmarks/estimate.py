"""Estimates the `paper` profile's time on one GPU, and stores it for `artifact list` and `doctor`.

The real stages run on narrow stand-ins with the paper's samples, but a pack is counted instead of computed.
docs/speed.md gives the arithmetic.
"""

import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from unittest.mock import patch

import numpy as np

from artifact.base.readings import Reading
from artifact.catalog.papers import EXPERIMENTS, STIMULI
from artifact.models.hooks import on_input
from artifact.models.model import load
from artifact.patching.engine import Engine
from artifact.patching.pack import Pack
from artifact.patching.runs import Answer, Probability
from artifact.patching.transcript import Transcript
from artifact.pipeline import timings
from artifact.pipeline.driver import needed_tasks
from artifact.pipeline.preflight import BYTES
from artifact.pipeline.selection import Selection
from artifact.rehearsal.plan import Rehearsal
from artifact.rehearsal.shapes import NARROW
from artifact.rehearsal.stand_ins import write_for
from artifact.study.experiment import Job
from artifact.study.steps import Steps

FLOPS = {"bf16": 80e12, "fp32": 20e12}  # About half the peak of an RTX A6000.
BYTES_PER_SECOND = {"disk": 1e9, "gpu": 600e9}
START_SECONDS, LAYER_SECONDS, IMAGE_FLOP = 10, 1e-3, 2e12
REPLY_TOKENS = 3  # Of a reply that is just a number.


@dataclass
class Work:
    passes: int = 0
    tokens: int = 0
    images: set[bytes] = field(default_factory=set)
    host_seconds: float = 0  # Building prompts and packs.

    def add(self, tokens: int, passes: int = 1) -> None:
        self.tokens += tokens
        self.passes += passes


def count(job: Job, entry: str, packs: bool) -> Work:
    work, rng, shape = Work(), np.random.default_rng(0), (len(job.model.layers) + 1, NARROW.hidden_size)

    def tally(_: Engine, pack: Pack, plan: dict) -> dict:
        replies = [each.max_tokens if each.last else REPLY_TOKENS for each in plan if isinstance(each, Answer)]
        work.add(len(pack) + sum(replies), max(replies, default=1))
        work.images |= {node.token[0] for node in pack.nodes if isinstance(node.token, tuple)}
        filler = {Answer: Reading(None), Probability: 0.0}
        return {each: filler[type(each)] if type(each) in filler else rng.random(shape) for each in plan}

    started = time.perf_counter()
    with patch.object(Engine, "_compute", tally), on_input(job.model.layers[0], lambda x: work.add(x.shape[1])):
        resolve_name(entry)(job)
    work.host_seconds = time.perf_counter() - started if packs else 0
    return work


def seconds(work: Work, spec: Any, dtype: str) -> float:
    weights = spec.billions * 1e9
    start = START_SECONDS + 2 * weights / BYTES_PER_SECOND["disk"]
    a_pass = max(spec.layers * LAYER_SECONDS, weights * BYTES[dtype] / BYTES_PER_SECOND["gpu"])
    flop = 2 * weights * work.tokens + IMAGE_FLOP * len(work.images)
    return start + work.host_seconds + work.passes * a_pass + flop / FLOPS[dtype]


def main(folder: Path) -> None:
    paper, narrow = (
        Selection("paper").workspace(),
        Selection("paper", rehearsal=Rehearsal(), workdir=folder).workspace(),
    )
    write_for(narrow, full_size=False)
    params = narrow.params.model_copy(update={"tie_window": 0})
    stimuli = {kind: resolve_name(group.entry)(params, paper.profile) for kind, group in STIMULI.items()}
    estimates, works = {}, {}
    for task in paper.tasks():
        group, spec = EXPERIMENTS[task.group], paper.params.models[task.model]
        # The routing experiments are alike for every model and seed, so one of each is counted.
        routing = group.roles == ("routing",)
        key = task.group, None if routing else task.model
        if key not in works:
            profile = paper.profile.model_copy(update={"seeds": paper.profile.seeds[: 1 if routing else None]})
            model, own = load(params.models[task.model], "fp32"), stimuli[paper.stimuli_of(task)]
            work = count(
                Job(params, profile, task.model, "bf16", model, own, Steps(Transcript(model.chat))),
                group.entry,
                packs="routing" not in group.roles or task.model not in paper.profile.models.routing,
            )
            seeds = len(paper.profile.seeds) if routing else 1
            works[key] = work = replace(work, passes=work.passes * seeds, tokens=work.tokens * seeds)
            print(
                f"{task.group:19}{key[1] or 'each model':12}{work.passes:6} passes{work.tokens:9} tokens"
                f"{len(work.images):6} images{work.host_seconds:5.0f} s on the host"
            )
        estimates[task] = seconds(works[key], spec, task.dtype)
    timings.store("paper", estimates)
    minutes: Counter = Counter()
    for task, time_taken in estimates.items():
        minutes[task.dtype] += time_taken / 60
    headline = Selection("paper", headline=True)
    chosen = headline.workspace()
    minutes["--headline"] = sum(estimates[task] for task in needed_tasks(chosen, headline.exhibits(chosen))) / 60
    print(", ".join(f"{name} {total:.0f} min" for name, total in minutes.items()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
