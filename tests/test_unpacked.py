"""The unpacked runner against plain transformers."""

import shutil
import warnings
from dataclasses import replace

import pytest
import tiny
import torch
import transformers
import unpacked

from artifact.base.errors import CannotRunError
from artifact.base.replies import first_integer
from artifact.models.model import load
from artifact.models.weights import raise_scores
from artifact.papers.routing.measure.mechanism import with_mlp_replaced, with_mlps_zeroed
from artifact.patching.engine import Engine
from artifact.patching.runs import Probability, Run, Zero
from artifact.patching.self_check import MESSAGE as SELF_CHECK_MESSAGE
from artifact.patching.self_check import self_check
from artifact.pipeline import measure_stage
from artifact.study import runner
from artifact.study.untrained import forget_training

MESSAGE = 'Count the number of times "apple" appears in this list: apple apple apple. Respond only with the integer.'


@pytest.fixture(scope="module", params=[*tiny.TEXT_FAMILIES, pytest.param("SmolLM2-135M", marks=pytest.mark.slow)])
def pair(request, tmp_path_factory):
    """Our model, and the same weights loaded on their own."""
    if request.param in tiny.TEXT_FAMILIES:
        model = tiny.model(request.param)
        folder = tiny.save(model, tmp_path_factory.mktemp("plain"))
    else:
        model, folder = request.getfixturevalue("smol"), request.getfixturevalue("smol_spec").fetch()
    plain = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    return model, plain.requires_grad_(False).to(model.device)


def hook_count(model):
    return sum(len(part._forward_hooks) + len(part._forward_pre_hooks) for part in model.network.modules())


def test_hidden_states_and_attention_are_those_of_plain_transformers(pair):
    model, plain = pair
    prompt = model.chat.prompt(MESSAGE)
    trace = unpacked.trace(model, prompt)
    output = plain(torch.tensor([prompt.ids], device=model.device), output_hidden_states=True, output_attentions=True)
    assert torch.equal(trace.hidden_states, torch.stack(output.hidden_states)[:, 0, -1].cpu())
    assert torch.equal(trace.attention, torch.stack(output.attentions)[:, 0, :, -1].cpu())
    torch.testing.assert_close(trace.logits, output.logits[0, -1].cpu(), atol=1e-4, rtol=0)
    torch.testing.assert_close(trace.resid_mid + trace.mlp_out, trace.resid_post)
    assert torch.equal(trace.resid_post[:-1], trace.resid_pre[1:])


@pytest.mark.parametrize("penalty", [1.0, 1.3])
def test_replies_are_those_of_generate(pair, penalty):
    model, plain = pair
    prompt = model.chat.prompt(MESSAGE)
    ids = torch.tensor([prompt.ids], device=model.device)
    theirs = plain.generate(ids, do_sample=False, max_new_tokens=8, repetition_penalty=penalty)[0, len(prompt) :]
    assert unpacked.generate(model, prompt, 8, penalty) == theirs.tolist()
    assert unpacked.answer(model, prompt, 8, penalty, 0).value == first_integer(model.chat.decode(theirs.tolist()))


def test_a_near_tie_is_followed_to_the_number_that_generate_would_give(pair):
    model, plain = pair
    prompt = model.chat.prompt("What is 27 + 48?", answer_prefix="27 + 48 = ")
    model.__dict__["begins_number"], digits = torch.ones_like(model.begins_number), model.begins_number
    reading = unpacked.answer(model, prompt, 4, 1.0, tie_window=100)
    model.__dict__["begins_number"] = digits
    best = plain(torch.tensor([prompt.ids], device=model.device)).logits[0, -1].topk(4)
    for token, gap in zip(best.indices[1:].tolist(), (best.values[0] - best.values[1:]).tolist(), strict=True):
        ids = torch.tensor([[*prompt.ids, token]], device=model.device)
        reply = plain.generate(ids, do_sample=False, max_new_tokens=3)[0, len(prompt) :]
        assert ({reading.value: 0} | reading.ties)[first_integer(model.chat.decode(reply.tolist()))] <= gap + 1e-4


def test_the_last_layers_lens_is_the_logits_and_a_second_norm_would_show(pair):
    model, _ = pair
    trace = unpacked.trace(model, model.chat.prompt(MESSAGE))
    torch.testing.assert_close(model.lens(trace.resid_post[-1]), trace.logits, atol=1e-4, rtol=0)
    assert (model.lens(trace.final) - trace.logits).abs().max() > 0.1


def test_the_self_check_passes(pair):
    assert self_check(pair[0]) is None


def test_the_self_check_notices_logits_that_the_lens_cannot_give():
    model = tiny.build("llama")
    model.config.final_logit_softcapping = 4  # The lens heeds it, and a Llama does not.
    model.network.bfloat16()
    with pytest.raises(CannotRunError, match="lens equals the logits"):
        self_check(model)


def test_a_zeroed_mlp_equals_one_without_weights():
    model, emptied = tiny.model("qwen2"), tiny.build("qwen2")
    emptied.layers[1].mlp.down_proj.weight.data.zero_()
    prompt = model.chat.prompt(MESSAGE)
    assert torch.equal(
        unpacked.trace(model, with_mlps_zeroed(prompt, [2])).logits, unpacked.trace(emptied, prompt).logits
    )
    assert not torch.equal(unpacked.trace(model, prompt).logits, unpacked.trace(emptied, prompt).logits)


@pytest.mark.parametrize("family", ["llama", "qwen2"])
def test_no_hook_outlives_an_exception(family, monkeypatch):
    model = tiny.build(family)
    prompt = model.chat.prompt(MESSAGE)
    clean, before = unpacked.trace(model, prompt).logits, hook_count(model)
    with monkeypatch.context() as broken:
        broken.setattr(model.layers[2], "forward", lambda *_, **__: 1 / 0)
        for run in (with_mlps_zeroed(prompt, [1]), with_mlp_replaced(prompt, 2, torch.ones(32))):
            with pytest.raises(ZeroDivisionError):
                unpacked.trace(model, run)
        with pytest.raises(ZeroDivisionError):
            Engine(model, 100).read([Probability(Run(prompt, (Zero((3,), range(4)),)), 5)])
    assert hook_count(model) == before
    assert model.decoder.config._attn_implementation == "sdpa"
    assert torch.equal(unpacked.trace(model, prompt).logits, clean)


def test_loading_asks_for_true_fp32_and_deterministic_kernels(smol):
    assert smol.network.dtype == torch.float32
    assert not torch.backends.cuda.cudnn_sdp_enabled()
    assert torch.are_deterministic_algorithms_enabled()
    assert not torch.backends.cuda.matmul.allow_tf32 and not torch.backends.cudnn.allow_tf32


def test_untrained_weights_are_seeded_independent_and_of_the_initial_scale():
    first, second = tiny.build("qwen2"), tiny.build("qwen2")
    for model in (first, second):
        forget_training(model, 1)
    assert all(map(torch.equal, first.network.parameters(), second.network.parameters()))
    mlp = first.layers[0].mlp
    assert not torch.equal(mlp.up_proj.weight, mlp.gate_proj.weight)
    assert float(mlp.up_proj.weight.std()) == pytest.approx(first.network.config.initializer_range, rel=0.1)
    assert (first.decoder.norm.weight == 1).all()


@pytest.mark.parametrize("key", ["qwen-1.5b", "qwen-vl-7b"])
def test_the_rehearsals_qwens_have_the_large_first_scores_of_the_real_ones(rehearsed, key):
    attention = load(rehearsed.params.models[key], "fp32").layers[0].self_attn
    query, key = (each(torch.ones(32, device=tiny.DEVICE))[:16] for each in (attention.q_proj, attention.k_proj))
    assert float(query @ key) * attention.scaling == pytest.approx(20_000, rel=0.01)


def test_the_self_check_passes_in_bf16_where_large_scores_set_eager_and_sdpa_apart(smol_spec):
    model = load(smol_spec, "bf16")
    attention = model.layers[0].self_attn
    for projection in (attention.q_proj, attention.k_proj):
        projection.bias = torch.nn.Parameter(projection.weight.new_zeros(projection.out_features), requires_grad=False)
    raise_scores(attention, 20_000)
    prompt = model.chat.prompt(SELF_CHECK_MESSAGE)
    with model.inference():
        sdpa = model.network(torch.tensor([prompt.ids], device=model.device)).logits[0, -1].float().cpu()
    assert (unpacked.trace(model, prompt).logits - sdpa).norm() > 0.15 * sdpa.norm()
    assert self_check(model) is None


def test_a_warning_while_measuring_is_kept_in_the_manifest(rehearsed, tmp_path, monkeypatch):
    workspace, task = replace(rehearsed, root=shutil.copytree(rehearsed.root, tmp_path / "copy")), rehearsed.tasks()[0]
    monkeypatch.setattr(
        runner, "resolve_name", lambda _: lambda _: warnings.warn("not deterministic", stacklevel=1) or {}
    )
    measure_stage.measure(workspace, task, again=True)
    assert "UserWarning: not deterministic" in workspace.manifest(task)["warnings"]
