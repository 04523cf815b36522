"""Networks that their owner has changed, before `api.load` or after it. Each result is that of a plain pass."""

import by_hand
import peft
import plain_answers
import pytest
import tiny
import torch
import unpacked

from artifact import api
from artifact.base.errors import UsageError
from artifact.models.prompts import Prompt
from artifact.patching.engine import Engine, can_pack
from artifact.patching.runs import Answer, Probability, Run, Swap

pytestmark = pytest.mark.filterwarnings("ignore::artifact.base.errors.Caution")
ASK, COUNTS = "Count the figs: fig, fig, fig.", [3, 12]


def pushed(states):
    """Steers the last token alone."""
    return torch.cat([states[:, :-1], states[:, -1:] + torch.linspace(-1, 1, 32).to(states)], dim=1)


class Steering(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, *inputs, **named):
        return pushed(self.layer(*inputs, **named))


def replace_forward(built):
    plain = built.layers[1].mlp.forward
    built.layers[1].mlp.forward = lambda states: pushed(plain(states))


def add_a_token(built):
    built.chat.tokenizer.add_tokens(["7th"])
    built.network.resize_token_embeddings(len(built.chat.tokenizer), mean_resizing=False)
    built.network.lm_head.weight.data[-1] = 3 * built.network.lm_head.weight.data[5]


def drop_a_layer(built):
    del built.layers[-1]
    built.config.num_hidden_layers -= 1


def slide(built):
    built.config.sliding_window = 4


CHANGES = {
    "a hook": lambda built: built.layers[1].register_forward_hook(lambda _, __, output: pushed(output)),
    "a hook on an input": lambda built: built.norm.register_forward_pre_hook(lambda _, inputs: pushed(inputs[0])),
    "a hook on the logits": lambda built: built.network.register_forward_hook(
        lambda _, __, output: type(output)(**{**output, "logits": 2 * output.logits})
    ),
    "another forward": replace_forward,
    "a wrapped layer": lambda built: built.layers.__setitem__(1, Steering(built.layers[1])),
    "a layer that runs twice": lambda built: built.layers.__setitem__(2, built.layers[1]),
    "a layer less": drop_a_layer,
    "edited weights": lambda built: built.layers[0].mlp.up_proj.weight.data.mul_(3),
    "an adapter": lambda built: peft.get_peft_model(built.network, peft.LoraConfig(init_lora_weights=False)).eval(),
    "an added token": add_a_token,
    "another template": lambda built: setattr(built.chat.tokenizer, "chat_template", "Q: {{ messages[0].content }}!"),
    "a window": slide,
}


def loaded(built):
    return api.load(built.network, built.chat.processor or built.chat.tokenizer)


def ours(counter):
    return list(counter.answer(counter.prompt(ASK), COUNTS))


def plain(built):
    tokenizer = built.chat.tokenizer
    return plain_answers.chances(built.network, tokenizer, plain_answers.chat_ids(tokenizer, ASK), COUNTS)


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_before_or_after_loading_shows_as_in_plain_transformers(change):
    built = tiny.build("mistral")
    before = ours(earlier := loaded(built))
    CHANGES[change](built)
    expected = pytest.approx(plain(built), rel=1e-4)
    assert before != expected and ours(earlier) == expected and ours(loaded(built)) == expected


def test_a_hook_on_every_module_is_heeded():
    built = tiny.build("llama")
    counter = loaded(built)
    with torch.nn.modules.module.register_module_forward_hook(
        lambda module, _, output: pushed(output) if module is built.norm else None
    ):
        assert ours(counter) == pytest.approx(plain(built), rel=1e-4)
    assert can_pack(counter.model)


def test_the_owners_modes_and_back_end_come_back_even_after_an_error():
    built = tiny.build("gpt2")
    expected = pytest.approx(plain(built), rel=1e-4)
    built.network.train()
    built.layers[0].eval()
    built.config._attn_implementation = "flex_attention"
    modes = [module.training for module in built.network.modules()]
    counter = loaded(built)
    assert ours(counter) == expected and counter.lens(ASK).equals(counter.lens(ASK))
    asked = [Probability(counter.prompt(ASK).clean, n) for n in COUNTS]
    assert list(Engine(counter.model, 2048).read(asked).values()) == expected
    with pytest.raises(UsageError):
        counter.zero(counter.prompt(ASK).tokens, layers=9)
    assert modes == [module.training for module in built.network.modules()]
    assert built.config._attn_implementation == "flex_attention"


def test_an_image_is_encoded_by_the_tower_as_it_now_is():
    counter = loaded(built := tiny.build("qwen2_5_vl", layers=2))
    before = counter.answer(prompt := counter.image_prompt(2))
    for weight in built.network.model.visual.merger.parameters():
        weight.data.neg_()
    assert counter.answer(prompt).equals(loaded(built).answer(prompt)) and not counter.answer(prompt).equals(before)


@pytest.mark.parametrize("family", ["llama", "qwen2_5_vl", "internvl", "idefics3"])
def test_a_hook_that_changes_nothing_changes_no_result(family):
    counter = loaded(built := tiny.build(family, layers=3))
    source, target = map(counter.image_prompt if built.family.vision else counter.list_prompt, (4, 2))
    donor, own = source.context[-2:], target.context[-2:]
    asked = Answer(Run(target.encoded, (Swap(own.positions, (1,), source.clean, donor.positions, True),)), 3)

    def results():
        reading = Engine(counter.model, 2048, tie_window=100).read([asked])[asked]
        found = [
            counter.swap(donor, own, [2], COUNTS, offline=True),
            counter.states(own).ravel(),
            reading.ties.values(),
        ]
        return reading.reply, [value for each in found for value in each]

    reply, packed = results()
    with built.layers[0].register_forward_hook(lambda *_: None):
        assert not can_pack(counter.model) and results() == (reply, pytest.approx(packed, rel=1e-3, abs=1e-5))


def test_longrope_gives_each_prompt_the_rates_of_its_own_length():
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 8, "long_factor": [9.0] * 8, "rope_theta": 1e4}
    model = tiny.build(
        "phi3", original_max_position_embeddings=12, rope_parameters=rope | {"original_max_position_embeddings": 12}
    )
    short, edge, long = (Prompt(tuple(range(40, 40 + length)), ()) for length in (6, 12, 20))
    asked = [Probability(Run(prompt), 3) for prompt in (short, edge, long)]
    patched = Probability(Run(short, (Swap((3,), (1, 2), Run(long), (15,), False),)), 3)
    found = Engine(model, 2048).read([*asked, patched])
    for each in asked:
        (expected,) = plain_answers.chances(model.network, model.chat.tokenizer, each.run.prompt.ids, [3])
        assert found[each] == pytest.approx(expected, rel=1e-4)
    assert found[patched] == pytest.approx(by_hand.probability(model, patched.run, 3), rel=1e-4)
    ids = [*range(40, 50)]
    for _ in range(6):
        ids.append(int(model.network(torch.tensor([ids], device=model.device)).logits[0, -1].argmax()))
    assert unpacked.generate(model, Prompt(tuple(ids[:10]), ()), 6, 1.0) == ids[10:]


def test_a_network_inside_wrappers_is_found():
    built = tiny.build("llama")
    wrapped = torch.compile(torch.nn.DataParallel(built.network))
    assert ours(api.load(wrapped, built.chat.tokenizer)) == pytest.approx(plain(built), rel=1e-4)
