"""The benchmark for a GPU: the product beside the best baselines, at a real checkpoint's size with random weights.

Times are taken in bf16. There, rounding hides the small effects that patches have on random weights. So each baseline
must first agree with the product in fp32, on a sample of the same work.
"""

import gc
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import batched
import fitting
import numpy as np
import scans
import torch

from artifact import api
from artifact.base.errors import Caution
from artifact.base.schema import Dtype
from artifact.catalog import params_file
from artifact.models.model import load
from artifact.notebook import patch_maps
from artifact.papers.countscope import lists
from artifact.papers.countscope.measure.counter import continued_counting
from artifact.papers.countscope.measure.setting import TextSetting
from artifact.patching.engine import Engine
from artifact.patching.runs import Probability
from artifact.patching.scans import components, measure
from artifact.patching.transcript import Transcript
from artifact.rehearsal import stand_ins
from artifact.study.experiment import Job
from artifact.study.steps import Steps

PARAMS = params_file.load(params_file.SHIPPED)
PROFILE = PARAMS.profiles["paper"].model_copy(update={"seeds": [42]})
SAMPLED_READOUTS = 60
LARGEST_ERROR = 0.001  # In logits.
Jobs = dict[str, Callable[[], np.ndarray]]  # Each returns log probabilities, logit differences or losses.


def contenders(key: str, dtype: Dtype, *, sample: bool) -> Iterator[tuple[str, Jobs]]:
    """Load the model, and yield each tool's jobs. The peers change the model, so they come last."""
    model = load(PARAMS.models[key], dtype)
    for name, weights in model.layers[0].named_parameters():
        if name.endswith("bias"):  # A stand-in for Qwen has huge attention scores, which even fp32 rounds coarsely.
            weights.zero_()
    notebook, depth = api.load(model.network, model.chat.tokenizer), len(model.layers)
    job = Job(PARAMS, PROFILE, key, dtype, model, lists.rows(PARAMS, PROFILE), Steps(Transcript(model.chat)))
    rows = continued_counting(TextSetting.of(job), {"both": None})
    source, target = (notebook.list_prompt([fruit] * 9) for fruit in ("pear", "apple"))
    site = notebook.at(target.items.onward())
    swaps = patch_maps.swaps(site, source.tokens[-len(site.tokens) :], rescale=True).values()
    readouts = {
        "patch_text": [value for row in rows for value in row.values() if isinstance(value, Probability)],
        "patch_map": [Probability(edited.run, 9) for edited in swaps],
    }
    if sample:
        readouts = {name: every[:: len(every) // SAMPLED_READOUTS] for name, every in readouts.items()}
    pairs, layers = scans.counting_pairs(notebook, 3), [depth // 2] if sample else range(depth)

    fit, steps = fitting.VectorFit(notebook, learning_rate=0.001), 2 if sample else 20

    def our_probabilities(asked: Sequence[Probability]) -> list[float]:
        return [*map(Engine(model, longest_number=20).read(asked).get, asked)]

    def our_scan() -> np.ndarray:
        heads = components(model, pairs, "head", layers, by_position=False)
        return measure(model, pairs, [(head,) for head in heads]).mean(axis=0)

    def jobs(probabilities: Callable[..., list[float]], scan: Callable[[], np.ndarray], train: Any) -> Jobs:
        logs = {name: lambda asked=asked: np.log(probabilities(asked)) for name, asked in readouts.items()}
        return logs | {"scan_heads": scan, "fit_vector": partial(train, steps)}

    yield "ours", jobs(our_probabilities, our_scan, fit.ours)
    for tool, wrap in (("batched", batched.with_hooks), ("nnsight", batched.with_nnsight)):
        if tool == "batched" or find_spec(tool):
            forward = wrap(model)
            tuned = model, forward, 32 if sample else batched.best_batch(model, forward, len(pairs[0].target))
            scan = partial(batched.head_scan, *tuned, pairs, layers)
            yield tool, jobs(partial(batched.probabilities, *tuned), scan, fit.at_best_batch(forward))
    if find_spec("transformer_lens"):
        folder, network, tokenizer = PARAMS.models[key].repo, model.network, model.chat.tokenizer
        lens = scans.lens_scan(folder, pairs, model.device, dtype=model.dtype, hf_model=network, tokenizer=tokenizer)
        lens([0], False)
        yield "transformer_lens", {"scan_heads": partial(lens, layers, False)}


def require_agreement(key: str) -> None:
    """Exit unless each baseline gives the product's values in fp32."""
    ours: dict[str, np.ndarray] = {}
    for tool, jobs in contenders(key, "fp32", sample=True):
        for name, work in jobs.items():
            values = work()
            if not (error := np.abs(values - ours.setdefault(name, values)).max()) <= LARGEST_ERROR:
                sys.exit(f"{key} {name}: {tool} differs by {error:.4f} logits, so the times would mean nothing.")
            if tool != "ours":
                print(
                    f"{key} {name}: in fp32, {tool} agrees within {error:.1g} on values that span {np.ptp(values):.2g}"
                )


def seconds(work: Callable[[], Any]) -> float:
    """Return the shorter of two times, or the only one if it is so long that warming up does not matter."""
    times: list[float] = []
    while len(times) < 2 and sum(times) < 5:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def figures(key: str, *, narrow: bool = False) -> Iterator[tuple[str, float]]:
    """Yield each job's speed over that of its fastest baseline. A `narrow` model only tries out this code."""
    times: dict[str, dict[str, float]] = {}
    warnings.simplefilter("ignore", Caution)  # Random weights cannot count.
    with TemporaryDirectory() as folder:
        spec = PARAMS.models[key] = PARAMS.models[key].model_copy(
            update={"repo": f"{folder}/m", "random_weights": True}
        )
        stand_ins.write(Path(spec.repo), PARAMS, spec, key, stand_ins.NARROW if narrow else None, with_weights=False)
        require_agreement(key)
        _free_memory()
        for tool, jobs in contenders(key, "bf16", sample=False):
            for name, work in jobs.items():
                times.setdefault(name, {})[tool] = seconds(work)
    del jobs, work
    _free_memory()
    for name, by_tool in times.items():
        ratio = min(taken for tool, taken in by_tool.items() if tool != "ours") / by_tool["ours"]
        listed = ", ".join(f"{tool} {taken:.2f} s" for tool, taken in by_tool.items())
        print(f"{key} {name:12} {ratio:5.1f}×  {listed}", flush=True)
        yield f"{name}_{key}", round(ratio, 2)


def _free_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()
