"""Models on a GPU: a real one if there is one, and else a pretend one. The other tests use a real one too."""

import gc
from contextlib import nullcontext

import pretend_gpus
import pytest
import tiny
import torch
import transformers
import unpacked

from artifact.base.errors import Caution
from artifact.models.model import Model, load
from artifact.models.numerics import make_deterministic
from artifact.models.prompts import Prompt
from artifact.models.weights import raise_scores
from artifact.papers.countscope import drawing
from artifact.patching.engine import Engine
from artifact.patching.runs import Probability, Run, States, Swap
from artifact.patching.self_check import self_check
from artifact.rehearsal.shapes import REAL_HEADS, DecoderWidths

REAL = torch.cuda.is_available()
real_kernels = pytest.mark.skipif(not REAL, reason="It needs the kernels or the memory of a real GPU.")

WIDE = DecoderWidths(1024, 8, 2, 4096, None) if REAL else REAL_HEADS
MESSAGE = "How many objects are there in the image?"


@pytest.fixture(autouse=True)
def gpu():
    with nullcontext() if REAL else pretend_gpus.pretending("48"):
        yield


def loaded(family, dtype, folder):
    """Through `load`, from weights on disk."""
    tiny.save(tiny.build(family, tower=(2, 256, 2, 512), shape=WIDE), folder)
    model = load(tiny.PARAMS.models["llama-1b"].model_copy(update={"repo": str(folder), "family": family}), dtype)
    assert model.device.type == "cuda"
    return model


def patched_states(model):
    if model.family.vision:
        pictures = [drawing.picture(112, [(corner, "star", "red")], 28) for corner in [(28, 0), (56, 84)]]
        source, target = (model.images.prompt(png, MESSAGE) for png in pictures)
    else:
        source, target = (model.chat.prompt(f"{word} {word}. {MESSAGE}") for word in ("fig", "plum"))
    at = tuple(range(20, 30))
    last = States(Run(target, (Swap(at, range(1, 3), Run(source), at[::-1], True),)), len(target) - 1)
    return torch.from_numpy(Engine(model, 4096).read([last])[last])


@pytest.mark.parametrize("family", ["llama", "qwen2_5_vl", "internvl"])
def test_fp32_is_close_to_the_cpu(family, tmp_path):
    model = loaded(family, "fp32", tmp_path)
    on_gpu, on_cpu = patched_states(model), patched_states(Model(model.network.cpu(), model.chat))
    assert (on_gpu - on_cpu).norm() / on_cpu.norm() < 2e-5


@real_kernels
@pytest.mark.parametrize("family", ["llama", "qwen2_5_vl", "internvl"])
def test_tf32_would_not_be(family, tmp_path):
    if not torch.cuda.is_tf32_supported():
        pytest.skip("This GPU has no TF32.")
    model = loaded(family, "fp32", tmp_path)
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        rounded = patched_states(model)
    finally:
        make_deterministic()
    on_cpu = patched_states(Model(model.network.cpu(), model.chat))
    assert (rounded - on_cpu).norm() / on_cpu.norm() > 1e-4


@pytest.mark.parametrize("dtype", ["bf16", "fp32"])
@pytest.mark.parametrize("family", ["qwen2", "qwen2_5_vl"])
def test_a_model_with_qwens_attention_scores_passes_the_self_check(family, dtype, tmp_path):
    model = loaded(family, dtype, tmp_path)
    raise_scores(model.layers[0].self_attn, 24_000)
    assert self_check(model) is None


@pytest.mark.parametrize("family", ["llama", "qwen2_5_vl", "internvl"])
def test_a_packed_run_in_bf16_repeats_bit_for_bit(family, tmp_path):
    first, second = (patched_states(loaded(family, "bf16", tmp_path / name)) for name in "ab")
    assert first.isfinite().all() and torch.equal(first, second)


def test_the_exact_path_in_bf16_is_plain_transformers_bit_for_bit(tmp_path):
    model = loaded("llama", "bf16", tmp_path)
    prompt = model.chat.prompt(MESSAGE)
    ids = torch.tensor([prompt.ids], device=model.device)
    plain = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.bfloat16).to(model.device)
    reply = plain.generate(ids, do_sample=False, max_new_tokens=16, repetition_penalty=1.1)[0, len(prompt) :]
    assert unpacked.generate(model, prompt, 16, 1.1) == reply.tolist()
    plain.set_attn_implementation("eager")
    states = plain.requires_grad_(False)(ids, output_hidden_states=True).hidden_states
    assert torch.equal(unpacked.trace(model, prompt).hidden_states, torch.stack(states)[:, 0, -1].cpu())


@real_kernels
def test_packs_shrink_when_the_gpu_really_runs_out_of_memory(tmp_path):
    model = loaded("llama", "fp32", tmp_path)
    readouts = [Probability(Run(Prompt((token, *range(40, 100)), ())), 5) for token in range(40, 200)]
    expected, engine = Engine(model, 500).read(readouts), Engine(model, 10_000)
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 3e8) / torch.cuda.mem_get_info()[1])
    try:
        with pytest.warns(Caution, match="packs were cut"):
            assert engine.read(readouts) == pytest.approx(expected, rel=1e-3)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert engine.token_budget < 5000
