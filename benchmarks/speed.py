"""Times the product beside its baselines, on the same work, and checks that their results agree."""

import argparse
import json
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import batched
import fitting
import full_size
import numpy as np
import plain
import scans
import torch

from artifact import api
from artifact.base.paths import DATA
from artifact.catalog import params_file
from artifact.models.model import Model, load
from artifact.notebook import patch_maps
from artifact.papers.countscope import images, lists
from artifact.papers.countscope.measure import counter, localise
from artifact.papers.countscope.measure.setting import ImageSetting, Setting, TextSetting
from artifact.papers.routing import stimuli
from artifact.papers.routing.measure.localise import decompose
from artifact.papers.routing.measure.task import RepeatedTokenTask
from artifact.patching.engine import Engine, Row
from artifact.patching.pack_reading import PackReading
from artifact.patching.runs import Probability
from artifact.patching.self_check import self_check
from artifact.patching.transcript import Transcript
from artifact.study.experiment import Job
from artifact.study.steps import Steps

PARAMS = params_file.load(DATA / "params.yaml")
SMALL = PARAMS.profiles["small"]
ONE_SERIES = PARAMS.profiles["smoke"]
TEXT = ("localise", "patch_text", "patch_text_last", "patch_batched", "patch_peer")
BESIDE_LENS = ("scan_heads", "scan_heads_by_position", "scan_values")
MAPS, BATCHED_SCANS = ("patch_map_batched", "patch_map"), ("scan_heads_batched", "scan_heads_nnsight")
NAMES = (*TEXT, *MAPS, "patch_image", *BESIDE_LENS, *BATCHED_SCANS, "fit_vector", "scan_growth")
LENGTHS = (7, 8, 9, 10, 11, 12, 15)
# In bf16, a logit moves by up to 0.25 with the shape of a pass, which moves a probability by up to a quarter of that.
MEAN_ERROR, LARGEST_ERROR = 0.02, 0.15
RECOVERED_ERROR = 0.001  # In fp32.
LOSS_ERROR = 0.1  # Of a mean over 32 prompts, in bf16.

Figures = Iterator[tuple[str, float]]


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def ratio(name: str, ours: float, theirs: float, agreement: str, agrees: bool) -> tuple[str, float]:
    print(f"{name:22} {theirs / ours:5.1f}×  ours {ours:6.1f} s, baseline {theirs:6.1f} s; {agreement}", flush=True)
    if not agrees:
        sys.exit(f"{name}: the results do not agree, so the times mean nothing.")
    return name, round(theirs / ours, 2)


def installed(peer: str, name: str) -> bool:
    if not find_spec(peer):
        print(f"{name} is left out. It needs `pip install --group benchmark`, with pip 25.1 or later.")
    return bool(find_spec(peer))


def job(key: str) -> Job:
    model = load(PARAMS.models[key], "bf16")
    self_check(model)  # Also reads every weight once, so that the first to be timed does not pay for that.
    return Job(
        PARAMS,
        SMALL,
        key,
        "bf16",
        model,
        (images if model.family.vision else lists).rows(PARAMS, ONE_SERIES),
        Steps(Transcript(model.chat)),
    )


def localising(text: Job, lengths: Iterable[int]) -> Figures:
    task = RepeatedTokenTask(replace(text, stimuli=stimuli.rows(PARAMS, SMALL)), SMALL.seeds[0])
    cases, digits = (
        [task.cases.p1(n) for n in lengths],
        task.contrasts[0].digits,
    )  # The wrong answer is an input of both sides.
    tables, ours = timed(lambda: [decompose(task, case) for case in cases])
    logits, theirs = timed(lambda: [plain.localise(text.model, task.prompt(case), digits) for case in cases])
    tops = [
        list(digits).index(int(top))
        for table in tables
        for top in table.drop_duplicates(["layer", "state"]).sort_values(["layer", "state"])["value"]
    ]
    rows = torch.cat(logits).flatten(0, 1)
    behind = rows.max(dim=1).values - rows[range(len(rows)), tops]
    agreement = f"{int((behind == 0).sum())} of {len(rows)} top digits equal, the rest within {behind.max():g} logits"
    yield ratio("localise", ours, theirs, agreement, bool(behind.max() <= PARAMS.tolerances.near_tie.within))


class Race:
    """Runs some readouts on the engine, and then on baselines."""

    def __init__(self, engine: Engine, readouts: list[Probability]) -> None:
        self.engine, self.model, self.readouts = engine, engine.model, readouts
        self.results, self.seconds = timed(lambda: engine.read(readouts))

    @classmethod
    def of(cls, setting: Setting, rows: Iterable[Row]) -> "Race":
        return cls(setting.engine, [value for row in rows for value in row.values() if isinstance(value, Probability)])

    def against(self, name: str, baseline: Callable[..., list[float]], **options: Any) -> tuple[str, float]:
        with self.model.eval_mode():
            expected, theirs = timed(lambda: baseline(self.model, self.readouts, **options))
        errors = np.abs(np.subtract([self.results[readout] for readout in self.readouts], expected))
        agreement = f"{len(errors)} probabilities differ by {errors.mean():.4f} on average, {errors.max():.3f} at most"
        agrees = errors.mean() <= MEAN_ERROR and errors.max() <= LARGEST_ERROR
        return ratio(name, self.seconds, theirs, agreement, agrees)

    def against_batches(self, by_hand: str | None, in_nnsight: str | None) -> Figures:
        """Yield the ratios to the batched baseline with plain hooks and with nnsight, under these names."""
        length = len(self.readouts[len(self.readouts) // 2].run.prompt)
        for name, forward, size in batched_tools(self.model, length, by_hand, in_nnsight):
            yield self.against(name, lambda model, readouts: batched.probabilities(model, forward, size, readouts))  # noqa: B023

    def least_work(self, name: str) -> tuple[str, float]:
        """Our time over that of the matrix products alone, were the whole job one pack that computes nothing twice."""
        whole = PackReading(self.model, iter(self.readouts), sys.maxsize, self.engine._terms)
        least = sum(
            cost * (layer.computed if part.startswith(self.model.family.per_token_modules) else len(layer.nodes))
            for part, cost in seconds_per_token(self.model).items()
            for layer in whole.plan.layers
        )
        print(f"{name:22} {self.seconds / least:5.2f}×  ours {self.seconds:6.1f} s, the least work {least:6.1f} s")
        return name, round(self.seconds / least, 2)


def batched_tools(model: Model, length: int, by_hand: str | None, in_nnsight: str | None) -> Iterator[tuple]:
    """Yield the name, the forward pass and the best batch size of each batched baseline that has a name."""
    for name, wrap in ((by_hand, batched.with_hooks), (in_nnsight, batched.with_nnsight)):
        if name and (name == by_hand or installed("nnsight", name)):
            forward = wrap(model)
            yield name, forward, batched.best_batch(model, forward, length)


def chosen(wanted: Collection[str], *names: str) -> list[str | None]:
    return [name if name in wanted else None for name in names]


def seconds_per_token(model: Model) -> dict[str, float]:
    """Time each matrix product of a layer, on as many rows as a pack has. The best of five rounds."""

    def best(weight: torch.Tensor) -> float:
        states = torch.randn(SMALL.token_budget, weight.shape[1]).to(weight)
        with model.inference():
            return min(timed(lambda: float(torch.nn.functional.linear(states, weight)[0, 0]))[1] for _ in range(5))

    parts = {name: part for name, part in model.layers[0].named_modules() if isinstance(part, torch.nn.Linear)}
    return {name: best(part.weight) / SMALL.token_budget for name, part in parts.items()}


def patching_text(text: Job, patched_items: tuple[int, ...], wanted: Collection[str]) -> Figures:
    setting = TextSetting.of(text)
    rows = [row for row in counter.continued_counting(setting, {"both": None}) if row["k"] in patched_items]
    if "patch_text_last" in wanted:
        last = Race.of(setting, (row for row in rows if row["layout"] == "last" and row["k"] == 2))
        yield last.against("patch_text_last", plain.probabilities)
    if {"patch_text", "patch_batched", "patch_peer"} & {*wanted}:
        race = Race.of(setting, (row for row in rows if row["layout"] == "first"))
        yield race.least_work("patch_text_work")
        if "patch_text" in wanted:
            yield race.against("patch_text", plain.probabilities)
        yield from race.against_batches(*chosen(wanted, "patch_batched", "patch_peer"))


def patching_map(key: str, stride: int, names: list[str | None]) -> Figures:
    """Nine apples, patched from nine pears at each layer and each token from the first item on."""
    loaded = api.load(key)
    source, target = (loaded.list_prompt([fruit] * 9) for fruit in ("pear", "apple"))
    site = loaded.at(target.items.onward(), layers=loaded.layers[::stride])
    edits = patch_maps.swaps(site, source.tokens[-len(site.tokens) :], rescale=True).values()
    race = Race(Engine(loaded.model, longest_number=20), [Probability(edit.run, 9) for edit in edits])
    yield race.least_work("patch_map_work")
    yield from race.against_batches(*names)


def patching_images(vision: Job, counts: Iterable[int]) -> Figures:
    setting = ImageSetting.of(vision)
    side = setting.model.images.vision.grid
    windows = (row for row in localise.windows(setting) if row["grid"] == side and row["layer"] % 4 == 0)
    race = Race.of(setting, (row for row in [*localise.regions(setting), *windows] if row["n"] in counts))
    yield race.against("patch_image", plain.probabilities)
    yield race.against("patch_image_cached", plain.probabilities, cache_features=True)


def scan_ratio(name: str, ours: tuple[np.ndarray, float], theirs: tuple[np.ndarray, float]) -> tuple[str, float]:
    error = np.abs(ours[0] - scans.recovered(theirs[0])).max()
    agreement = f"{len(ours[0])} values of up to {np.abs(ours[0]).max():.2f} differ by {error:.6f} at most"
    return ratio(name, ours[1], theirs[1], agreement, error <= RECOVERED_ERROR)


def scanning_gpt2(names: Iterable[str], stride: int) -> Figures:
    """By position, both sides take the middle layer of every `stride`, so that neither end of the model is favoured."""
    model = api.load(scans.GPT2, dtype="fp32")
    pairs, every = model.pairs(scans.IOI, raw=True), range(len(model.model.layers))
    peer = scans.lens_scan(scans.GPT2, pairs, model.model.device, dtype=torch.float32)
    for name in names:
        site = "v" if name == "scan_values" else "head"
        work = (every[stride // 2 :: stride], True, site) if name == "scan_heads_by_position" else (every, False, site)
        yield scan_ratio(name, timed(partial(scans.ours, model, pairs, *work)), timed(partial(peer, *work)))


def scanning_smol(how_many: int, stride: int, names: list[str | None]) -> Figures:
    model = api.load("smol-360m", dtype="fp32")
    pairs, layers = scans.counting_pairs(model, how_many), range(len(model.model.layers))[stride // 2 :: stride]
    ours = timed(partial(scans.ours, model, pairs, layers, False))
    for name, forward, size in batched_tools(model.model, len(pairs[0].target), *names):
        yield scan_ratio(name, ours, timed(partial(batched.head_scan, model.model, forward, size, pairs, layers)))


def fitting_a_vector(steps: int) -> Figures:
    """The ratio is to the faster of plain hooks and nnsight."""
    job = fitting.VectorFit(api.load("smol-360m"), learning_rate=0.1)
    model, (losses, ours) = job.notebook.model, timed(partial(job.ours, steps))
    tools = [batched.with_hooks, *[batched.with_nnsight] * installed("nnsight", "The comparison with nnsight")]
    runs = [timed(partial(job.at_best_batch(wrap(model)), steps)) for wrap in tools]
    error, times = max(np.abs(theirs - losses).max() for theirs, _ in runs), [seconds for _, seconds in runs]
    agreement = f"the loss falls from {losses[0]:.2f} to {losses[-1]:.2f}, and differs by {error:.3f} at most"
    print(f"  with plain hooks, and then with nnsight: {', '.join(f'{seconds:.1f} s' for seconds in times)}")
    yield ratio("fit_vector", ours, min(times), agreement, error <= LOSS_ERROR)


def figures(quick: bool, wanted: Collection[str]) -> Figures:
    if {*wanted} & {*TEXT}:
        text = job("smol-360m" if quick else "smol-1.7b")
        yield from localising(text, LENGTHS[:1] if quick else LENGTHS) if "localise" in wanted else ()
        yield from patching_text(text, (2,) if quick else (1, 2, 3), wanted)
    if any(names := chosen(wanted, *MAPS)):
        yield from patching_map("smol-360m", 8 if quick else 1, names)
    if "patch_image" in wanted:
        yield from patching_images(job("smolvlm-256m"), (3,) if quick else range(1, 6))
    if names := [name for name in BESIDE_LENS if name in wanted and installed("transformer_lens", name)]:
        yield from scanning_gpt2(names, 11 if quick else 3)
    if any(names := chosen(wanted, *BATCHED_SCANS)):
        yield from scanning_smol(1 if quick else 2, 11 if quick else 1, names)
    if "fit_vector" in wanted:
        yield from fitting_a_vector(20)
    if "scan_growth" in wanted and not quick:
        seconds, memory = scans.growth()
        print(f"{'scan_growth':22} ten times the pairs: {seconds:.2f}× the time, and {memory:.2f}× the memory")
        yield from {"scan_growth_time": round(seconds, 2), "scan_growth_memory": round(memory, 2)}.items()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="SmolLM2-360M, one length, k and count, and fewer layers")
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES, help="only these")
    parser.add_argument(
        "--full-size",
        nargs="*",
        metavar="KEY",
        help="for a GPU: instead, time these models at their real size with random weights (default: llama-1b qwen-7b)",
    )
    parser.add_argument("--json", action="store_true", help="end with a line of {name: ratio}")
    flags = parser.parse_args()
    if flags.full_size is None:
        ratios = dict(figures(flags.quick, flags.only))
    else:
        keys = flags.full_size or ("llama-1b", "qwen-7b")
        ratios = dict(figure for key in keys for figure in full_size.figures(key, narrow=flags.quick))
    if flags.json:
        print(json.dumps(ratios))
