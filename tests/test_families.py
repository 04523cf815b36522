"""Every family on both paths, against the same weights loaded on their own, with prompts longer than the window."""

import by_hand
import pytest
import tiny
import torch
import transformers
import unpacked

from artifact import api
from artifact.base.replies import last_integer
from artifact.models.families import FAMILIES
from artifact.models.model import Model
from artifact.patching.engine import Engine
from artifact.patching.runs import Answer, Probability, Run, States, Swap

pytestmark = pytest.mark.filterwarnings("ignore::artifact.base.errors.Caution")
WINDOW = 12
ALTERNATING = {"sliding_window": WINDOW, "layer_types": ["sliding_attention", "full_attention"] * 2}
CAPPED = {"final_logit_softcapping": 2.0}
UNUSUAL = {
    "mistral": {"sliding_window": WINDOW},
    "phi3": {"sliding_window": WINDOW},
    "gemma2": ALTERNATING | CAPPED | {"attn_logit_softcapping": 0.5},
    "gemma3_text": ALTERNATING | CAPPED,
    **dict.fromkeys(("qwen2", "qwen3", "smollm3"), ALTERNATING | {"use_sliding_window": True}),
}
CASES = [
    *((name, UNUSUAL.get(name, {})) for name in tiny.TEXT_FAMILIES),
    ("gpt_neox", {"use_parallel_residual": False}),
]


@pytest.mark.parametrize(("family", "settings"), CASES, ids=[family for family, _ in CASES])
def test_both_paths_agree_with_plain_transformers(family, settings, tmp_path):
    folder = tiny.save(tiny.build(family, **settings), tmp_path)
    counter = api.load(folder, dtype="fp32")
    assert api.load(counter.model.network, counter.model.chat.tokenizer).model.parallel == (
        family == "gpt_neox" and not settings
    )
    model, source, target = counter.model, counter.list_prompt(["fig"] * 9), counter.list_prompt(["plum"] * 7)
    network = transformers.AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    plain, ids = Model(network.to(model.device), model.chat), torch.tensor([target.encoded.ids], device=model.device)
    with torch.no_grad():
        theirs = network(ids, output_hidden_states=True)
    assert ids.shape[1] > 2 * WINDOW

    trace = unpacked.trace(model, target.encoded)
    torch.testing.assert_close(trace.hidden_states, torch.stack(theirs.hidden_states)[:, 0, -1].cpu())
    torch.testing.assert_close(model.lens(trace.resid_post[-1]), theirs.logits[0, -1].cpu(), atol=1e-4, rtol=0)
    torch.testing.assert_close(trace.resid_mid + trace.mlp_out, trace.resid_post)
    reply = network.generate(ids, do_sample=False, max_new_tokens=5)[0, ids.shape[1] :].tolist()
    assert unpacked.generate(model, target.encoded, 5, 1.0) == reply

    patched = [
        Run(
            target.encoded,
            (Swap(target.items.positions[-2:], layers, source.clean, source.items.positions[-2:], True),),
        )
        for layers in (range(tiny.LAYERS), (2,))
    ]
    readouts = [Probability(run, n) for run in (target.clean, *patched) for n in (1, 7, 12)]
    probabilities = Engine(model, 1000).read(readouts)
    assert [probabilities[readout] for readout in readouts] == pytest.approx(
        [by_hand.probability(plain, readout.run, readout.n) for readout in readouts], rel=2e-4
    )
    assert len({round(probabilities[readout], 9) for readout in readouts if readout.n == 7}) == 3
    asked, last = Answer(target.clean, 5, last=True), States(target.clean, len(target.encoded) - 1)
    packed = Engine(model, 1000).read([Answer(source.clean, 5), asked, last])
    assert (packed[asked].reply, packed[asked].value) == (text := model.chat.decode(reply), last_integer(text))
    torch.testing.assert_close(torch.from_numpy(packed[last]), trace.hidden_states, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("family", UNUSUAL)
def test_the_window_of_that_test_changes_the_logits(family):
    narrow, wide = (tiny.build(family, **UNUSUAL[family] | {"sliding_window": size}) for size in (WINDOW, 1000))
    prompt = narrow.chat.prompt("How many are there: " + "fig, " * 9)
    assert (unpacked.trace(narrow, prompt).logits - unpacked.trace(wide, prompt).logits).abs().max() > 0.01


def test_the_families_that_studies_use_are_there():
    assert {"gpt2", "gpt_neox", "olmo2", "gemma2", "phi3", "smollm3"} <= FAMILIES.keys()
