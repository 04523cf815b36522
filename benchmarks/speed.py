"""Times the product beside its baselines, on the same work, and checks that their results agree."""

import argparse
import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np
import plain
import torch

from artifact.base.paths import DATA
from artifact.catalog import params_file
from artifact.models.model import Model, load
from artifact.papers.countscope import images, lists
from artifact.papers.countscope.measure import counter, localise
from artifact.papers.countscope.measure.setting import ImageSetting, Setting, TextSetting
from artifact.papers.routing import stimuli
from artifact.papers.routing.measure.localise import decompose
from artifact.papers.routing.measure.task import RepeatedTokenTask
from artifact.patching.engine import Row
from artifact.patching.runs import Probability
from artifact.patching.self_check import self_check
from artifact.patching.transcript import Transcript
from artifact.study.experiment import Job
from artifact.study.steps import Steps

PARAMS = params_file.load(DATA / "params.yaml")
SMALL = PARAMS.profiles["small"]
ONE_SERIES = PARAMS.profiles["smoke"]
LENGTHS = (7, 8, 9, 10, 11, 12, 15)
# In bf16, a logit moves by up to 0.25 with the shape of a pass, which moves a probability by up to a quarter of that.
MEAN_ERROR, LARGEST_ERROR = 0.02, 0.15

Figures = Iterator[tuple[str, float]]


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def ratio(name: str, ours: float, theirs: float, agreement: str, agrees: bool) -> tuple[str, float]:
    print(f"{name:22} {theirs / ours:5.1f}×  ours {ours:6.1f} s, baseline {theirs:6.1f} s; {agreement}", flush=True)
    if not agrees:
        sys.exit(f"{name}: the results do not agree, so the times mean nothing.")
    return name, round(theirs / ours, 2)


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


def sweep(setting: Setting, rows: Iterable[Row]) -> tuple[Callable[..., tuple[str, float]], float]:
    """Run the rows on the engine. Returns a function that races a baseline against that, and the seconds."""
    readouts = [value for row in rows for value in row.values() if isinstance(value, Probability)]
    results, ours = timed(lambda: setting.engine.read(readouts))

    def against(name: str, baseline: Callable[..., list[float]], **options: Any) -> tuple[str, float]:
        expected, theirs = timed(lambda: baseline(setting.model, readouts, **options))
        errors = np.abs(np.subtract([results[readout] for readout in readouts], expected))
        agreement = f"{len(errors)} probabilities differ by {errors.mean():.4f} on average, {errors.max():.3f} at most"
        return ratio(name, ours, theirs, agreement, errors.mean() <= MEAN_ERROR and errors.max() <= LARGEST_ERROR)

    return against, ours


def matmul_seconds_per_token(model: Model) -> float:
    """If the decoder were only its matrix products, in packs of the engine's size. The best of five rounds."""
    weights = [module.weight for module in model.layers[0].modules() if isinstance(module, torch.nn.Linear)]
    inputs = [torch.randn(SMALL.token_budget, weight.shape[1]).to(weight) for weight in weights]

    def products() -> list[float]:
        with model.running():
            return [float(torch.nn.functional.linear(x, w)[0, 0]) for x, w in zip(inputs, weights, strict=True)]

    return min(timed(products)[1] for _ in range(5)) * len(model.layers) / SMALL.token_budget


def patching_text(text: Job, patched_items: tuple[int, ...]) -> Figures:
    setting = TextSetting.of(text)
    rows = [row for row in counter.continued_counting(setting, {"both": None}) if row["k"] in patched_items]
    against, seconds = sweep(setting, (row for row in rows if row["layout"] == "first"))
    tokens = setting.engine.tokens_computed
    share = tokens * matmul_seconds_per_token(text.model) / seconds
    flop = 2 * tokens * sum(weight.numel() for weight in text.model.layers.parameters())
    yield against("patch_text", plain.probabilities)
    print(f"{'matmul_share':22} {share:5.2f}   {flop / seconds / 1e9:.0f} GFLOP/s on {tokens} tokens")
    yield "matmul_share", round(share, 2)
    against_last, _ = sweep(setting, (row for row in rows if row["layout"] == "last" and row["k"] == 2))
    yield against_last("patch_text_last", plain.probabilities)
    if find_spec("nnsight"):
        import peer

        yield against("patch_peer", peer.probabilities)
    else:
        print("patch_peer is left out. It needs `pip install --group benchmark`, with pip 25.1 or later.")


def patching_images(vision: Job, counts: Iterable[int]) -> Figures:
    setting = ImageSetting.of(vision)
    against, _ = sweep(
        setting, (row for row in [*localise.regions(setting), *localise.windows(setting)] if row["n"] in counts)
    )
    yield against("patch_image", plain.probabilities)
    yield against("patch_image_cached", plain.probabilities, cache_features=True)


def figures(quick: bool) -> Figures:
    text = job("smol-360m" if quick else "smol-1.7b")
    yield from localising(text, LENGTHS[:1] if quick else LENGTHS)
    yield from patching_text(text, (2,) if quick else (1, 2, 3))
    yield from patching_images(job("smolvlm-256m"), (3,) if quick else range(1, 6))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="SmolLM2-360M, one length, one k and one count")
    parser.add_argument("--json", action="store_true", help="end with a line of {name: ratio}")
    flags = parser.parse_args()
    found = dict(figures(flags.quick))
    if flags.json:
        print(json.dumps(found))
