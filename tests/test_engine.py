"""The packed path against one prompt at a time."""

from contextlib import ExitStack

import by_hand
import numpy as np
import pretend_gpus
import pytest
import tiny
import torch
import unpacked
from hypothesis import given
from hypothesis import strategies as st

from artifact.base.errors import Caution
from artifact.base.replies import last_integer
from artifact.base.sites import SITES
from artifact.models.hooks import PassCounter, on_input
from artifact.models.model import Model
from artifact.models.prompts import Prompt
from artifact.patching.engine import Engine
from artifact.patching.pack_reading import PackReading
from artifact.patching.runs import Add, Answer, Probability, Run, States, Swap, Zero

FAMILIES = ["llama", "qwen2"]
EVERY_LAYER = range(tiny.LAYERS)
VECTORS = torch.randn(tiny.LAYERS, 32, generator=torch.Generator().manual_seed(0))
SOURCE, TARGET = Prompt((40, 41, 42, 50, 51, 52, 53), ()), Prompt((40, 41, 42, 60, 61, 62, 63), ())
PATCHES = {
    "zero": Zero((3, 4), EVERY_LAYER),
    "swap": Swap((3, 4), EVERY_LAYER, Run(SOURCE), (5, 6), False),
    "rescaled swap in a window": Swap((3, 4), range(2, 3), Run(SOURCE), (5, 6), True),
    "add": Add((4,), range(1, 3), VECTORS),
    "add and pile up": Add((4,), range(1, 3), VECTORS, pile_up=True),
}

# Few tokens, so that prompts often share a prefix.
prompts = st.lists(st.integers(40, 42), min_size=3, max_size=8).map(lambda ids: Prompt(tuple(ids), ()))
layer_ranges = st.lists(st.sampled_from(EVERY_LAYER), min_size=1, unique=True).map(tuple)


@st.composite
def runs(draw, nesting=2):
    prompt = draw(prompts)
    free, patches = draw(st.permutations(range(len(prompt)))), []
    for kind in draw(st.lists(st.sampled_from([Zero, Add, Swap, Swap]), max_size=2)) if nesting else ():
        count, layers = draw(st.integers(1, 2)), draw(layer_ranges)
        positions, free = tuple(free[:count]), free[count:]
        if kind is Swap:
            source = draw(runs(nesting - 1))
            donors = tuple(draw(st.integers(0, len(source.prompt) - 1)) for _ in positions)
            patches.append(Swap(positions, layers, source, donors, draw(st.booleans())))
        else:
            patches.append(
                Add(positions, layers, VECTORS, draw(st.booleans())) if kind is Add else Zero(positions, layers)
            )
    return Run(prompt, tuple(patches), draw(st.booleans()))


def last_logits(model, states):
    return model.unembed(torch.from_numpy(states[-1])).cpu()


def at_end(run):
    return States(run, len(run.prompt) - 1)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("offline", [False, True])
@pytest.mark.parametrize("kind", PATCHES)
def test_each_patch_agrees_with_a_plain_hook_and_changes_the_output(family, offline, kind):
    model, run = tiny.model(family), Run(TARGET, (PATCHES[kind],), offline)
    ours = last_logits(model, Engine(model, 100).read([at_end(run)])[at_end(run)])
    torch.testing.assert_close(ours, by_hand.forward(model, run)[1][-1], atol=1e-4, rtol=0)
    for other in (Run(TARGET), Run(TARGET, run.patches, not offline)):
        assert (ours - by_hand.forward(model, other)[1][-1]).abs().max() > 1e-3


@pytest.mark.parametrize("family", FAMILIES)
@given(st.lists(runs(), min_size=1, max_size=4), st.sampled_from([1, 20, 1000]), st.booleans(), st.data())
def test_results_do_not_depend_on_what_else_is_packed_or_on_the_order(family, some, budget, alone, data):
    model = tiny.model(family)
    readouts = [each for run in some for each in (at_end(run), States(run, 1), *(Probability(run, n) for n in (1, 12)))]
    with on_input(model.norm, lambda _: None) if alone else ExitStack():  # Under a hook, runs go one at a time.
        results = Engine(model, budget).read(data.draw(st.permutations(readouts)))
    for run in some:
        states, logits = by_hand.forward(model, run)
        torch.testing.assert_close(last_logits(model, results[at_end(run)]), logits[-1], atol=1e-4, rtol=0)
        np.testing.assert_allclose(results[States(run, 1)][:-1], torch.stack(states)[:, 1], atol=1e-4)
        for n in (1, 12):
            assert results[Probability(run, n)] == pytest.approx(by_hand.probability(model, run, n), rel=1e-4)


@pytest.mark.parametrize("family", tiny.TEXT_FAMILIES)
@pytest.mark.parametrize("offline", [False, True])
def test_a_runs_own_activations_change_nothing(family, offline):
    own = Run(TARGET, (Swap((2, 3, 4), EVERY_LAYER, Run(TARGET), (2, 3, 4), True),), offline)
    results = Engine(tiny.model(family), 100).read([at_end(own), at_end(Run(TARGET))])
    np.testing.assert_allclose(results[at_end(own)], results[at_end(Run(TARGET))], atol=1e-4)


def test_offline_windows_share_their_patched_tokens():
    def tokens(windows):
        engine = Engine(tiny.model("llama"), 1000)
        engine.read(
            at_end(Run(TARGET, (Swap((3, 4, 5), each, Run(SOURCE), (3, 4, 5), True),), True)) for each in windows
        )
        return engine.tokens_computed

    assert tokens([range(1, 2), range(1, 3), range(2, 4)]) == tokens([range(1, 2)]) + 2


@pytest.mark.parametrize("family", tiny.TEXT_FAMILIES)
def test_swapping_a_whole_prompt_gives_the_sources_output(family):
    model, everywhere = tiny.model(family), tuple(range(len(TARGET)))
    run = Run(TARGET, (Swap(everywhere, EVERY_LAYER, Run(SOURCE), everywhere, False),))
    ours = last_logits(model, Engine(model, 100).read([at_end(run)])[at_end(run)])
    torch.testing.assert_close(ours, unpacked.trace(model, SOURCE).logits, atol=1e-4, rtol=0)


def test_a_reply_of_10_earns_nothing_for_1():
    """With layers that add nothing, each token names the next: the prompt's last gives 1, 1 gives 0, and 0 ends."""
    model = tiny.build("qwen2")
    for layer in model.layers:
        layer.mlp.down_proj.weight.data.zero_()
        layer.self_attn.o_proj.weight.data.zero_()
    chain = [TARGET.ids[-1], *model.number(10), model.chat.tokenizer.eos_token_id]
    model.decoder.embed_tokens.weight.data[chain[:-1]] = torch.eye(32, device=model.device)[:3]
    model.network.lm_head.weight.data[chain[1:]] = 20 * torch.eye(32, device=model.device)[:3]
    readouts = [Probability(Run(TARGET), 1), Probability(Run(TARGET), 10), Answer(Run(TARGET), 8)]
    one, ten, answer = map(Engine(model, 100).read(readouts).get, readouts)
    assert len(model.number(10)) == 2
    assert (one, ten, answer.value) == (pytest.approx(0, abs=1e-6), pytest.approx(1), 10)


def test_packed_replies_are_those_of_one_prompt_at_a_time(smol):
    questions = ["What is 2 + 3?", "What is 20 + 14?", "Name a colour."]
    asked = [Answer(Run(smol.chat.prompt(question)), 12, last=True) for question in questions]
    results = Engine(smol, 500).read(asked)
    plain = [last_integer(smol.chat.decode(unpacked.generate(smol, each.run.prompt, 12, 1.0))) for each in asked]
    assert [results[each].value for each in asked] == plain
    assert len(set(plain)) == 3


def test_a_shared_prefix_and_a_repeated_run_are_computed_once():
    engine = Engine(tiny.model("llama"), 100, longest_number=20)
    engine.read([Probability(Run(prompt), n) for prompt in (SOURCE, TARGET, SOURCE) for n in (5, 6)])
    assert engine.tokens_computed == 3 + 4 + 4


def test_packs_keep_to_the_budget_and_shrink_when_memory_runs_out(monkeypatch):
    model, sizes, real = tiny.model("llama"), [], PackReading.start
    readouts = [Probability(Run(Prompt((40, token, 41, 42), ())), 5) for token in range(50, 150)]
    expected = Engine(model, 1000).read(readouts)

    def small_gpu(reading):
        sizes.append(reading.size)
        if reading.size > 30:
            raise torch.OutOfMemoryError
        real(reading)

    monkeypatch.setattr(PackReading, "start", small_gpu)
    with pytest.warns(Caution, match="packs were cut"):
        assert Engine(model, 100).read(readouts) == pytest.approx(expected, rel=1e-4)
    assert 30 < max(sizes) <= 100
    assert sum(size > 30 for size in sizes) == 2
    with pytest.raises(torch.OutOfMemoryError):
        Engine(model, 100).read([Probability(Run(Prompt((40,) * 31, ())), 5)])


def test_a_packed_near_tie_is_followed_to_its_whole_number(smol):
    prompt = smol.chat.prompt("What is 27 + 48?", answer_prefix="27 + 48 = ")
    asked = Answer(Run(prompt), 4)
    packed, plain = Engine(smol, 500, tie_window=100).read([asked])[asked], unpacked.answer(smol, prompt, 4, 1.0, 100)
    assert packed.value == plain.value and packed.ties == pytest.approx(plain.ties, abs=1e-3)
    assert {rival // 10 for rival in packed.ties if rival and rival >= 10} - {packed.value // 10}


@pytest.mark.parametrize(
    "readout",
    [
        lambda: Probability(Run(TARGET, (Zero((3,), range(4, 6)),)), 5),
        lambda: Probability(Run(TARGET, (Zero((3,), range(2, 2)),)), 5),
        lambda: Probability(Run(TARGET, (Zero((3,), range(-1, 0)),)), 5),
        lambda: Probability(Run(TARGET, (Swap((3,), EVERY_LAYER, Run(SOURCE), (-1,), False),)), 5),
        lambda: Probability(Run(TARGET, (Swap((3,), (0,), Run(SOURCE, (Zero((3,), (9,)),)), (4,), False),)), 5),
        lambda: States(Run(TARGET), 7),
    ],
)
def test_a_layer_or_position_that_does_not_exist_is_refused(readout):
    with pytest.raises(ValueError, match=r"0 to [36]"):
        Engine(tiny.model("llama"), 100).read([readout()])


def test_a_layer_computes_only_what_a_patch_has_reached_and_what_is_still_read():
    model, tallies = tiny.model("llama"), [PassCounter() for _ in EVERY_LAYER]
    run = Run(TARGET, (Swap((3,), (2,), Run(SOURCE), (4,), False),))
    with ExitStack() as hooks:
        for layer, tally in zip(model.layers, tallies, strict=True):
            hooks.enter_context(layer.mlp.up_proj.register_forward_pre_hook(tally))
        Engine(model, 100, longest_number=20).read([Probability(run, 5)])
    # First the target's 7 and the source's 2. Its own fourth token is then overwritten, and the last layer reads one.
    assert [tally.tokens for tally in tallies] == [7 + 2, 6 + 1, 7, 1]


def test_a_pack_makes_as_many_transfers_on_a_deep_model_as_on_a_shallow_one(monkeypatch):
    """Each copy between the host and a GPU makes Python wait for the GPU, and so does indexing with a list."""
    calls, real = [], pretend_gpus.Tagging.__torch_function__

    def counting(self, func, types, args=(), kwargs=None):
        result, name = real(self, func, types, args, kwargs), getattr(func, "__name__", "")
        if args and isinstance(args[0], torch.Tensor):
            with torch._C.DisableTorchFunction():
                places = {pretend_gpus.device_of(part).type for part in pretend_gpus.tensors_in([args, result])}
            indices = args[1] if name == "__getitem__" and isinstance(args[1], tuple) else args[1:2]
            by_list = name == "__getitem__" and any(isinstance(index, list) for index in indices)
            reads = name in ("item", "tolist", "nonzero", "__bool__", "__int__", "__float__", "__index__")
            calls.extend([name] * ("cuda" in places and ("cpu" in places or by_list or reads)))
        return result

    def transfers(depth):
        shallow, every = tiny.model("llama"), range(depth)
        config = type(shallow.config)(**shallow.config.to_dict() | {"num_hidden_layers": depth})
        patches = [Swap((3, 4), (layer,), Run(SOURCE), (5, 6), True, site=site) for layer in every for site in SITES]
        patches += [Zero((3,), (layer,), site="head", units=(1,)) for layer in every]
        patches += [Add((4,), every, torch.ones(depth, 32))]
        readouts = [Probability(Run(TARGET, (patch,)), 1) for patch in patches]
        readouts += [at_end(Run(TARGET, (Zero((3,), every),), offline=True))]
        with pretend_gpus.pretending("48"):
            engine = Engine(Model(type(shallow.network)(config).to("cuda"), shallow.chat), 10_000)
            calls.clear()
            engine.read(readouts)
        return sorted(calls)

    monkeypatch.setattr(pretend_gpus.Tagging, "__torch_function__", counting)
    few = transfers(2)
    assert 0 < len(few) < 15 and transfers(12) == few
