"""Looks for slow Python in each stage of the `paper` profile, and in each call of the notebook API.

    OMP_NUM_THREADS=1 python benchmarks/host_survey.py stages   # About a minute.
    OMP_NUM_THREADS=1 python benchmarks/host_survey.py calls    # About half a minute.

The models have the checkpoints' depth, but are narrow. Each line gives the CPU seconds that were spent outside the
network, which a GPU cannot shorten, and then those inside it, which a GPU would take over. A stage runs on one
model with the samples of one seed. A call runs on a few prompts and then on many.

Random weights never end a reply, so replies are cut short here. Work that grows with a model's width, such as fitting
a probe, takes longer on a real model.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch
from host import PARAMS, PROFILE, as_on_a_gpu, stand_in

from artifact import api
from artifact.base.process import set_up
from artifact.catalog.papers import EXPERIMENTS, OF_THE_PAPERS, STIMULI
from artifact.models.model import Model
from artifact.patching import attribution, block_attention, decoding, pairs, scans
from artifact.patching.transcript import Transcript
from artifact.study.experiment import Job
from artifact.study.steps import Steps

MODELS = ("llama3-8b", "qwen-7b", "qwen-vl-7b")  # A stage runs on the first of these that it measures.
LONGEST_REPLY = 3
FEW, MANY = 8, 512
WORDS = ("apple", "pear", "fig", "plum", "cat", "dog", "pen", "cup")


def timed(model: Model, work: Callable[[], Any]) -> str:
    """Do some work, and return its CPU seconds outside the network and inside it, and its number of passes."""
    inside, passes = [0.0], [0]

    def counted(real: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            started = time.process_time()
            result = real(*arguments, **options)
            inside[0] += time.process_time() - started
            passes[0] += arguments[0] is model.layers[0]
            return result

        call.__module__, call.__wrapped__ = real.__module__, real  # type: ignore[attr-defined]
        return call

    parts = [(type(model.layers[0]), "forward"), (block_attention, "masks")]
    parts += [(torch.autograd, "backward"), (torch.autograd, "grad")]
    parts += [(type(model.network.model), "get_image_features")] if model.family.vision else []
    is_finished = decoding._is_finished
    with as_on_a_gpu(), ExitStack() as patches:
        for owner, name, replacement in [
            *((owner, name, counted(getattr(owner, name))) for owner, name in parts),
            (decoding, "_is_finished", lambda m, reply: len(reply.tokens) >= LONGEST_REPLY or is_finished(m, reply)),
        ]:
            patches.enter_context(patch.object(owner, name, replacement))
        started = time.process_time()
        work()
        outside = time.process_time() - started - inside[0]
    return f"{outside:7.3f} s outside, {inside[0]:7.3f} s inside, {passes[0]:5} passes"


def stages(folder: str) -> Iterator[tuple[str, str]]:
    """Time each measuring stage."""
    for experiment in map(EXPERIMENTS.__getitem__, OF_THE_PAPERS):
        key = next(key for key in MODELS if key in PROFILE.models.of(*experiment.roles))
        model = stand_in(key, f"{folder}/{experiment.name}")
        kind = (model.family.vision and experiment.stimuli_for_vision) or experiment.stimuli
        rows = resolve_name(STIMULI[kind].entry)(PARAMS, PROFILE)
        job = Job(PARAMS, PROFILE, key, "fp32", model, rows, Steps(Transcript(model.chat)))
        measure = model.fixed_weights()(partial(resolve_name(experiment.entry), job))
        yield f"{experiment.name} on {key}", timed(model, measure)


def api_calls(model: Any, size: int) -> dict[str, Callable[[], Any]]:
    """Return each call of the API, on this many prompts, edits or pairs."""
    lists = [[WORDS[index // 8 % 8]] * (2 + index % 8) + [WORDS[index // 64]] for index in range(size)]
    messages, counts = [f"Count these: {', '.join(words)}." for words in lists], [*map(len, lists)]
    prompts, source = [*map(model.list_prompt, lists)], model.list_prompt(12)
    vector, middle = torch.zeros(model.width, requires_grad=True), len(model.layers) // 2
    ends = [prompt.tokens[-1] for prompt in prompts]

    def swapped(prompt: Any) -> Any:
        return model.at(prompt.items[-1], layers=middle).swap(source.items[-1])

    def steered(prompt: Any) -> Any:
        return model.at(prompt.items[1:], layers=middle).add(vector)

    edits, rows = [*map(swapped, prompts)], [(source, prompt, "9", "3") for prompt in prompts]
    paired = model.pairs(rows, last=3)
    fewer = size // FEW  # For calls that take one prompt at a time, or that make many runs of each.
    return {
        "list_prompt": lambda: [*map(model.list_prompt, lists)],
        "prompt": lambda: [model.prompt(message, commas=",") for message in messages],
        "at().swap": lambda: [*map(swapped, prompts)],
        "at().add": lambda: [*map(steered, prompts)],
        "values_at": lambda: model.at(ends[0]).values_at(ends),
        "answer": lambda: model.answer(edits),
        "logits": lambda: model.logits(edits),
        "logit": lambda: model.logit(edits, "7"),
        "probability": lambda: model.probability(edits, 7),
        "logit_difference": lambda: model.logit_difference(edits, "7", "3"),
        "kl": lambda: model.kl(edits),
        "generate": lambda: model.generate(edits),
        "evaluate": lambda: model.evaluate(swapped, prompts),
        "fit, 10 steps": lambda: model.fit(steered, prompts, steps=10),
        "fit_probes": lambda: model.fit_probes(ends, counts),
        "probe": lambda: model.probe(messages, counts),
        "pairs": lambda: model.pairs(rows, last=3),
        "scan": lambda: model.scan(paired, "head"),
        "attribute, an eighth as many": lambda: model.attribute(paired[:fewer]),
        "patch_map, an eighth as many": lambda: [
            model.patch_map(source.items[-1], prompt.items[-1], count=7) for prompt in prompts[:fewer]
        ],
        "read, an eighth as many": lambda: [model.read(prompt.items[-1]) for prompt in prompts[:fewer]],
        "lens, an eighth as many": lambda: [*map(model.lens, messages[:fewer])],
        "attention, an eighth as many": lambda: [model.attention(prompt.items) for prompt in prompts[:fewer]],
    }


def calls(folder: str) -> Iterator[tuple[str, str]]:
    """Time each call of the API, on few prompts and on many."""
    llama = stand_in(MODELS[0], folder)
    model = api.load(llama.network, llama.chat.tokenizer)
    few, many = api_calls(model, FEW), api_calls(model, MANY)
    for name in few:
        few[name]()  # The first call may import a library.
        yield name, f"{FEW}: {timed(model.model, few[name])};  {MANY}: {timed(model.model, many[name])}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["stages", "calls"])
    survey = {"stages": stages, "calls": calls}[parser.parse_args().what]
    set_up()
    warnings.simplefilter("ignore")
    for module in (pairs, scans, attribution):
        module.require_gap = lambda *_: None  # Random weights tell no pair apart.
    with TemporaryDirectory() as scratch:
        for label, figures in survey(scratch):
            print(f"{label:36}{figures}", flush=True)
