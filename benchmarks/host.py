"""Measures the CPU time that the engine itself takes, which is the part that a GPU cannot speed up.

    OMP_NUM_THREADS=1 python benchmarks/host.py --json

The models have the checkpoints' depth and heads, but are narrow. After the self-check, each decoder layer is replaced
by one that does almost nothing, and no attention mask is built, since a GPU would do both. Packs have the size that
the real checkpoint gets on a GPU in bf16. What is left is Python and NumPy.
"""

import argparse
import json
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch

from artifact import api
from artifact.base.process import set_up
from artifact.catalog import params_file
from artifact.models.model import Model, load
from artifact.models.vision import ImageInputs
from artifact.papers.countscope import images, lists
from artifact.papers.countscope.measure.counter import continued_counting
from artifact.papers.countscope.measure.setting import ImageSetting, TextSetting
from artifact.patching import block_attention, engine, pairs, scans
from artifact.patching.pack_reading import PackReading
from artifact.patching.transcript import Transcript
from artifact.rehearsal import stand_ins
from artifact.rehearsal.shapes import NARROW, DecoderWidths
from artifact.study.experiment import Job
from artifact.study.steps import Steps

PARAMS = params_file.load(params_file.SHIPPED)
PROFILE = PARAMS.profiles["paper"].model_copy(update={"seeds": [42], "token_budget": None})
GPU_PACK = engine.pack_size(4096, torch.bfloat16, "cuda")


def stand_in(key: str, folder: str, shape: DecoderWidths = NARROW) -> Model:
    """Return a narrow model with random weights, of one checkpoint's class and depth."""
    changes = {"repo": f"{folder}/{key}", "random_weights": True, "billions": 0.01}
    spec = PARAMS.models[key] = PARAMS.models[key].model_copy(update=changes)
    stand_ins.write(Path(spec.repo), PARAMS, spec, "", shape)
    return load(spec, "fp32")


@contextmanager
def as_on_a_gpu() -> Iterator[None]:
    """Plan packs and attention blocks of a GPU's sizes, and leave out the matrix products that only a CPU uses."""
    with (
        patch.object(engine, "pack_size", lambda *_: GPU_PACK),
        patch.dict(block_attention.LEAST_BLOCK, cpu=block_attention.LEAST_BLOCK["cuda"]),
        patch("artifact.models.model.matmul_mode_for", lambda *_: None),
    ):
        yield


def idle_layer(layer: Any, hidden_states: torch.Tensor, **_: Any) -> torch.Tensor:
    """Stand in for a decoder layer. The site `head` is the input of the one projection that is left."""
    return hidden_states + layer.self_attn.o_proj(hidden_states.clone())


def jobs(folder: str) -> dict[str, tuple[Model, Callable[[], Any]]]:
    """Return each job with its model."""

    def setting(kind: Any, key: str, stimuli: Any) -> Any:
        model = stand_in(key, folder)
        steps = Steps(Transcript(model.chat))
        return kind.of(Job(PARAMS, PROFILE, key, "fp32", model, stimuli.rows(PARAMS, PROFILE), steps))

    def question(apples: int) -> str:
        fruits = ", ".join(["apple"] * apples + ["pear"] * (9 - apples))
        return f"How many apples are in the list? {fruits}. Answer with a number only."

    text, vision = setting(TextSetting, "qwen-7b", lists), setting(ImageSetting, "qwen-vl-7b", images)
    llama = stand_in("llama3-8b", folder, DecoderWidths(64, 32, 8, 64, None))
    notebook = api.load(llama.network, llama.chat.tokenizer)
    pair = notebook.pairs([(question(8), question(2), 8, 2)])
    spans = dict.fromkeys(["both", "separators", "elements"])
    return {
        "host_lists": (text.model, lambda: text.step("continued", continued_counting, spans)),
        "host_images": (vision.model, lambda: vision.step("continued", continued_counting, {"both": 3})),
        "host_scan": (notebook.model, lambda: notebook.scan(pair, "head")),
    }


def cpu_seconds(name: str, model: Model, work: Callable[[], Any]) -> float:
    """Run one job on idle layers, print where its CPU time went, and return that time."""
    spent, sizes = Counter[str](), list[int]()

    def timing(owner: Any, method: str, part: str) -> Any:
        real = getattr(owner, method)

        def timed(instance: Any, *arguments: Any, **options: Any) -> Any:
            started, inner = time.process_time(), spent.total()
            result = real(instance, *arguments, **options)
            spent[part] += time.process_time() - started - (spent.total() - inner)
            sizes.extend([instance.size] if method == "start" else [])
            return result

        return patch.object(owner, method, timed)

    with (
        patch.object(type(model.layers[0]), "forward", idle_layer),
        patch.object(block_attention, "masks", lambda *_: []),
        patch.object(engine, "can_pack", lambda _: True),
        as_on_a_gpu(),
        timing(PackReading, "__init__", "packing and planning"),
        timing(PackReading, "start", "the pass, on narrow tensors"),
        timing(ImageInputs, "_encode", "the image processor and the vision tower"),
    ):
        started = time.process_time()
        with model.fixed_weights():
            work()
        seconds = time.process_time() - started
    spent["prompts, runs, the transcript and tables"] = seconds - spent.total()
    tokens = sum(sizes)
    print(f"{name}: {seconds:.3f} s for {tokens} tokens in {len(sizes)} packs, {seconds / tokens * 1e6:.1f} µs each")
    for part, taken in spent.most_common():
        print(f"  {taken:.3f} s {part}")
    return round(seconds, 3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--json", action="store_true", help="end with a line of {name: CPU seconds}")
    flags = parser.parse_args()
    set_up()
    warnings.simplefilter("ignore")
    pairs.require_gap = scans.require_gap = lambda *_: None  # Random weights tell no pair apart.
    with TemporaryDirectory() as scratch:
        results = {name: cpu_seconds(name, *job) for name, job in jobs(scratch).items()}
    if flags.json:
        print(json.dumps(results))
