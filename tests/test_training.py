"""Gradients through edits, and evaluating, training and saving edit functions."""

from contextlib import nullcontext
from itertools import product

import numpy as np
import plain_sites as plain
import pretend_gpus
import pytest
import tiny
import torch
from safetensors.torch import load_file, save_file
from test_sites import AT, loaded, narrowed, texts

from artifact import api
from artifact.base.errors import UsageError
from artifact.base.sites import SITES
from artifact.models.families import FAMILIES
from artifact.models.hooks import PassCounter
from artifact.models.prompts import Prompt

pytestmark = pytest.mark.filterwarnings("ignore::artifact.base.errors.Caution")


def random(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed)).requires_grad_()


def same_gradients(ours, theirs, tensors):
    assert ours.item() == pytest.approx(theirs.item(), abs=2e-4)
    for mine, true in zip(torch.autograd.grad(ours, tensors), torch.autograd.grad(theirs, tensors), strict=True):
        assert true.abs().max() > 1e-5
        torch.testing.assert_close(mine, true, atol=1e-4 * float(true.abs().max()) + 1e-6, rtol=1e-3)


def check_gradients(model, site, layer=2):
    """All the edits are read in one call, so that they share a pack."""
    network, (target, source, _) = model.network, texts(model)
    units, columns = narrowed(model, site)
    here = model.at(target.tokens[AT], site, layer, **units)
    donated = plain.values(network, source.encoded.ids, site, layer)[AT, columns]
    vector, factor, value = random(here.width), random(here.width, seed=1), random(())
    basis, read, write, direction = (random(2, here.width, seed=seed) for seed in range(2, 6))
    unit = direction[0] / direction[0].norm()
    cases = [
        (here.add(vector), lambda x: x + vector),
        (here.scale(factor), lambda x: x * factor),
        (here.set(direction[0], value), lambda x: x + (value - x @ unit)[:, None] * unit),
        (here.add_low_rank(read, write), lambda x: x + x @ read.T @ write),
        (here.swap(source.tokens[AT], within=basis), lambda x: x + (donated - x) @ torch.linalg.pinv(basis) @ basis),
    ]
    ours = model.logit_difference([edited for edited, _ in cases], (40,), (41,)).sum()
    edits = [(site, layer, plain.at(AT, new, columns)) for _, new in cases]
    logits = sum(plain.logits(network, target.encoded.ids, edit, gradients=True) for edit in edits)
    same_gradients(ours, logits[40] - logits[41], [vector, factor, value, basis, read, write, direction])


@pytest.mark.parametrize("family", FAMILIES)
def test_gradients_equal_those_through_plain_hooks(family):
    model = loaded(family, use_parallel_residual=False) if family == "gpt_neox" else loaded(family)
    for site in SITES:
        check_gradients(model, site)


@pytest.fixture(scope="module")
def model():
    return loaded("qwen2")


@pytest.mark.parametrize("where", ["one run at a time", "on a GPU", "in the first layer"])
def test_they_are_the_same(where, model, tmp_path):
    pretend = where == "on a GPU" and not torch.cuda.is_available()
    with pretend_gpus.pretending("48") if pretend else nullcontext():
        model = api.load(tiny.save(model.model, tmp_path), dtype="fp32")
        if where == "one run at a time":
            model.model.layers[0].register_forward_pre_hook(lambda *_: None)
        for site in SITES:
            check_gradients(model, site, 1 if where == "in the first layer" else 2)


@pytest.mark.parametrize("packed", [True, False])
def test_every_readout_passes_gradients_on(model, packed):
    network, (prompt, other, _), vector, amount = model.network, texts(model), random(32), random(())
    ids, edit = prompt.encoded.ids, ("mlp_out", 2, plain.at(AT, lambda x: x + vector))

    def edited():
        return model.at(prompt.tokens[AT], "mlp_out", 2).add(vector)

    def log_p(*reply):
        return plain.logits(network, ids + reply, edit, gradients=True).log_softmax(0)

    def biased(mask):
        return mask + amount * (torch.arange(len(ids)) == 4) * (torch.arange(len(ids)) == len(ids) - 1)[:, None]

    clean = plain.logits(network, ids).log_softmax(0)
    with nullcontext() if packed else model.model.layers[0].register_forward_pre_hook(lambda *_: None):
        same_gradients(model.probability(edited(), (40, 41)).log(), log_p()[40] + log_p(40)[41], [vector])
        same_gradients(model.logits([edited(), other])[0].log_softmax(0)[40], log_p()[40], [vector])
        same_gradients(model.kl(edited()), (clean.exp() * (clean - log_p())).sum(), [vector])
        last = model.at(prompt.tokens[-1], "resid_post", 4).read(under=edited())
        same_gradients(model.unembed(last, (40,)).sum(), plain.logits(network, ids, edit, gradients=True)[40], [vector])
        attending = model.at(prompt.tokens[-1], "head", 2).bias_attention(prompt.tokens[4], amount)
        by_hand = plain.logits(network, ids, ("mask", 2, biased), gradients=True)
        same_gradients(model.logit(attending, (40,)), by_hand[40], [amount])
        with torch.no_grad():
            assert isinstance(model.logit(edited(), (40,)), float)
        assert model.answer([edited(), other]).shape == (2, 9) and len(model.generate(edited(), 2).reply) == 2


def lists(model, words, counts=(2, 3, 4)):
    return [model.list_prompt([word] * count, separator=" ") for word in words for count in counts]


def adding(model, vector, layer=3):
    return lambda prompt: model.at(prompt.items[1:].onward(), "resid_pre", layer).add(vector)


def test_fit_takes_the_steps_of_adam_through_plain_hooks(model):
    prompts, vector, by_hand = lists(model, ["fig", "cat"]), random(32), random(32)
    answers = [(40 + prompt.count,) for prompt in prompts]
    training, optimiser = model.fit(adding(model, vector), prompts, answers, steps=4), torch.optim.Adam([by_hand], 0.1)
    for step in range(4):
        loss = 0
        for prompt, (answer,) in zip(prompts, answers, strict=True):
            edit = "resid_pre", 3, plain.at(slice(prompt.items.positions[1], None), lambda x: x + by_hand)
            loss -= plain.logits(model.network, prompt.encoded.ids, edit, gradients=True).log_softmax(0)[answer] / 6
        assert training.history["loss"][step] == pytest.approx(loss.item(), abs=1e-4)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    torch.testing.assert_close(vector, by_hand, atol=1e-3, rtol=0)
    assert vector.grad is None and not model.model.clean_states


def test_a_step_computes_nothing_below_the_first_edited_layer_or_before_the_first_edited_token(model):
    prompts = lists(model, ["fig", "cat"])

    def tokens_by_layer(steps):
        tallies = [PassCounter() for _ in model.layers]
        hooks = [
            layer.self_attn.k_proj.register_forward_pre_hook(tally)
            for layer, tally in zip(model.model.layers, tallies, strict=True)
        ]
        model.fit(adding(model, random(32)), prompts, lambda _: (40,), steps=steps, batch_size=3)
        for hook in hooks:
            hook.remove()
        return np.array([tally.tokens for tally in tallies])

    edited = sum(len(prompt.items[1:].onward()) for prompt in prompts)
    # The two more steps are one epoch. A layer cannot be skipped, so each step gives it at least one token.
    assert [*(tokens_by_layer(4) - tokens_by_layer(2))] == [2, 2, edited, edited]


def test_training_is_seeded_and_leaves_the_model_alone():
    built = tiny.build("llama")
    model = api.load(built.network.requires_grad_().train(), built.chat.tokenizer)
    prompts, before = lists(model, ["fig", "cat"]), [weight.clone() for weight in model.network.parameters()]

    def trained(seed):
        size, row = random(()), model.network.lm_head.weight[40]
        model.fit(lambda p: adding(model, size * row)(p), prompts, steps=5, batch_size=2, seed=seed)
        return size.item()

    assert trained(0) == trained(0) != trained(1)
    for weight, earlier in zip(model.network.parameters(), before, strict=True):
        assert weight.grad is None and weight.requires_grad and torch.equal(weight, earlier)


def test_validation_stops_training_and_keeps_the_best_step(model):
    vector, start = random(32), random(32)
    against = dict.fromkeys(lists(model, ["cat"]), (41,))

    def loss(edits, answers):  # Training raises what validation wants lowered.
        return model.logits(edits).softmax(-1)[:, 40].log().mean() * (-1 if answers[0] == (40,) else 1)

    training = model.fit(
        adding(model, vector), lists(model, ["fig"]), lambda _: (40,), validation=against, patience=10, loss=loss
    )
    assert training.steps == 0 and [*training.history["validation_loss"].dropna().index] == [0, 5, 10]
    assert torch.equal(vector, start)


@pytest.fixture(scope="module")
def planted():
    """Each word's embedding holds two variables, in two known subspaces, among noise. The answer names both."""
    built, rng = tiny.build("llama"), torch.Generator().manual_seed(0)
    axes = torch.linalg.qr(torch.randn(32, 32, generator=rng))[0]
    first, second, rest = axes[:4], axes[4:8], axes[8:]
    for layer in built.layers:
        layer.self_attn.o_proj.weight.data *= 0.05
        layer.mlp.down_proj.weight.data *= 0.05
    built.norm.weight.data.fill_(1)
    built.network.lm_head.weight.data.zero_()
    words = dict(enumerate(product(range(4), range(4), range(10)), start=100))
    for token, (a, b, _) in words.items():
        noise = 0.3 * torch.randn(24, generator=rng) @ rest
        built.network.get_input_embeddings().weight.data[token] = 2 * (first[a] + second[b]) + noise
        built.network.lm_head.weight.data[40 + 4 * a + b] = 3 * (first[a] + second[b])
    model = api.load(built.network, built.chat.tokenizer)
    prompts = {api.Marked.of(built.chat, Prompt((60, token), ()), {}): word for token, word in words.items()}
    return model, prompts, first


def interchange(planted, label):
    """Train on pairs of some words, and test on pairs of others."""
    model, prompts, _ = planted
    rng, basis = np.random.default_rng(0), random(3, 32)

    def pairs(copies, count):
        chosen = [prompt for prompt, word in prompts.items() if word[2] in copies]
        return [(chosen[one], chosen[other]) for one, other in rng.integers(len(chosen), size=(count, 2))]

    def edit(source, target):
        return model.at(target.tokens[-1], "resid_pre", 2).swap(source.tokens[-1], within=basis)

    def answer(source, target):
        return (40 + 4 * label(source) + prompts[target][1],)

    return model.fit(edit, pairs(range(5), 128), answer, steps=80, test=pairs(range(5, 10), 100)).test.attrs, basis


def test_training_finds_a_planted_subspace(planted):
    _, prompts, first = planted
    scores, basis = interchange(planted, lambda source: prompts[source][0])
    differences = first[1:] - first[0]  # These tell the variable's four values apart.
    kept = differences @ torch.linalg.pinv(basis) @ basis
    assert scores["low"] > 0.9 and (kept.norm(dim=1) / differences.norm(dim=1)).min() > 0.85


def test_training_finds_none_for_a_variable_that_the_model_does_not_hold(planted):
    labels = dict(zip(planted[1], np.random.default_rng(1).integers(4, size=160).tolist(), strict=True))
    scores, _ = interchange(planted, labels.get)
    assert scores["low"] < 0.25 and scores["high"] < 0.5  # The target gives one variable, and the other is a guess.


def test_a_trained_interchange_always_has_a_held_out_score(model):
    prompts, basis = lists(model, ["fig"], range(1, 5)), random(2, 32)
    pairs = [pair for pair in product(prompts, prompts) if pair[0] is not pair[1]]

    def edit(source, target):
        return model.at(target.tokens[-1], "resid_pre", 3).swap(source.tokens[-1], within=basis)

    training = model.fit(edit, pairs * 2, lambda source, _: source.count, steps=1)
    assert training.test.attrs["n"] == 3 and "of 3 right" in repr(training)
    with pytest.raises(UsageError, match="held-out"):
        model.fit(edit, pairs[:3], lambda source, _: source.count)


def test_evaluate_scores_the_greedy_answer_and_copies_do_not_narrow_its_interval():
    built = tiny.planted({3: "7"})
    model = api.load(built.network, built.chat.tokenizer)
    prompts = lists(model, ["fig", "cat"], (6, 7, 8, 9))
    table = model.evaluate(None, prompts * 2, max_tokens=1)
    assert [*table["answer"]] == [7] * 16 and [*table["right"][:4]] == [False, True, False, False]
    assert table.attrs == pytest.approx(
        {"accuracy": 0.25, "n": 8, "chance": 0.25, "low": 0.0715, "high": 0.5907}, abs=1e-4
    )
    assert table["probability"][1] == pytest.approx(model.answer(prompts[1])[7], rel=1e-3)
    by_text = model.evaluate(lambda p: model.at(p.tokens, "mlp_out", 3).zero(), prompts, "7")
    assert model.evaluate(None, prompts, "7")["right"].all() and not by_text["right"].any()


def test_a_saved_edit_gives_the_same_results_and_plain_tensors(model, tmp_path):
    vectors, basis, path = random(2, 32), random(2, 8), tmp_path / "edit.safetensors"

    def edit(source, target):
        steering = sum(model.at(target.items[1:], "resid_pre", 2 + row).add(2 * vectors[row]) for row in range(2))
        heads = model.at(target.tokens[-1], "head", heads=[(2, 1), (3, 0)])
        cut = heads.cut_attention(target.tokens.find("fig")[:1] + target.items[-1])
        steering += sum(
            model.at(target.items, "mlp_out", layers).add(vectors[0] * n) for n, layers in enumerate([4, None, None])
        )
        steering += model.at(target.items, "neuron", 1, neurons=torch.tensor([3, 5])).zero()
        return steering + heads.swap(source.tokens[-1], within=basis) + cut + heads.scale(source.count)

    model.save_edit(edit, path)
    model.save_edit(model.load_edit(path), path)
    again, (source, target) = model.load_edit(path), lists(model, ["fig"], (2, 4))
    with torch.no_grad():
        assert [*model.logits(again(source, target))] == [*model.logits(edit(source, target))]
    with pytest.raises(UsageError, match="takes 2 prompts"):
        again(target)
    assert repr(again(source, target)) == repr(edit(source, target))
    assert "add a vector to resid_pre of layers [3]" in repr(edit(source, target))
    torch.testing.assert_close(load_file(path)["resid_pre.3"], 2 * vectors[1].detach())


@pytest.mark.parametrize(
    "choose",
    [
        lambda p: p.items[0] if p.count == 3 else p.items[1],
        lambda p: p.items[len(p.items) // 2],
        lambda p: p.items[p.count - 1],
        lambda p: {p: p.items}[p],
        lambda p: p.items[0] if p.count is None else p.items[1],
        lambda p: p.items.prompt.tokens,
        lambda p: p.tokens.find(f"{p.items[0]}"),
    ],
)
def test_an_edit_that_a_file_cannot_express_is_refused(model, choose, tmp_path):
    with pytest.raises(UsageError, match="cannot be saved"):
        model.save_edit(lambda p: model.at(choose(p)).zero(), tmp_path / "edit.safetensors")
    assert not [*tmp_path.iterdir()]


def test_saving_replaces_no_other_file_and_loading_runs_only_edits(model, tmp_path):
    save_file({"weights": torch.ones(1)}, path := tmp_path / "mine.safetensors")
    with pytest.raises(UsageError, match=r"mine\.safetensors"):
        model.save_edit(lambda p: model.at(p.items).zero(), path)
    assert [*load_file(path)] == ["weights"]
    save_file(
        {},
        path,
        {
            "prompts": "1",
            "model": model.name,
            "edit": '{"attribute": [{"attribute": [{"prompt": [0]}, "tokens"]}, "__class__"]}',
        },
    )
    with pytest.raises(UsageError, match="cannot use `__class__`"):
        model.load_edit(path)(model.list_prompt(2))


def test_mistakes_that_would_train_nothing_or_leak_are_refused(model):
    prompts, computed, zeros = lists(model, ["fig"]), 0.1 * random(32), torch.zeros(32, requires_grad=True)
    for cause, edit, options in [
        ("nothing to train", adding(model, torch.zeros(32)), {}),
        ("would not change", adding(model, computed), {}),
        ("would not change", lambda p: adding(model, random(32))(p), {}),
        ("depends on the edit", lambda p: model.at(p.items, "resid_post", 4).add(vector), {}),
        ("not held out", adding(model, vector := random(32)), {"test": prompts[:1]}),
        ("not known", adding(model, vector), {"test": lists(model, ["cat"]), "prompts": dict.fromkeys(prompts, 9)}),
        ("could be an answer for each", adding(model, vector), {"answers": (2, 3, 4)}),
        ("in fp32", adding(model, random(32).bfloat16().detach().requires_grad_()), {}),
        ("gradient was zero", lambda p: model.at(p.items, layers=2).add_low_rank(zeros, zeros), {"steps": 2}),
        ("as a function", model.at(prompts[0].items).zero(), {}),
        ("not known", adding(model, vector), {"answers": [1, 2, 3], "validation": lists(model, ["cat"])}),
    ]:
        with pytest.raises(UsageError, match=cause):
            model.fit(edit, **{"prompts": prompts} | options)


def test_a_loop_that_reuses_an_edit_after_a_step_is_stopped(model):
    vector = random(32)
    edited = adding(model, vector)(*lists(model, ["fig"], [3]))
    model.logit(edited, (40,)).backward()
    torch.optim.SGD([vector], 0.1).step()
    with pytest.raises(UsageError, match="Make the edit again"):
        model.logit(edited, (40,)).backward()


def test_a_text_is_right_however_the_reply_splits_it_into_tokens():
    built = tiny.planted({3: "apple"})
    model = api.load(built.network, built.chat.tokenizer)
    assert [*model.evaluate(None, [model.text("A\n")] * 3, ("app", "appleap", "apply"))["right"]] == [True, True, False]


def test_a_decaying_rate_on_batches_of_ones_own_equals_torchs_own_schedule(tmp_path):
    model = api.load(tiny.save(tiny.model("llama"), tmp_path), dtype="fp32")
    prompts = [model.list_prompt(n) for n in (2, 3, 4, 5)]
    ours, theirs, batches = *(torch.zeros(model.width, requires_grad=True) for _ in range(2)), []

    def loss(edits, answers):
        batches.append(answers)
        return -model.probability(edits, answers).log().mean()

    def steer(vector):
        return lambda prompt: model.at(prompt.items, "resid_pre", 2).add(vector)

    model.fit(steer(ours), prompts, steps=4, batch_size=2, decay=True, shuffle=False, loss=loss)
    assert {tuple(batch) for batch in batches} == {(2, 3), (4, 5)}
    optimiser = torch.optim.Adam([theirs], 0.1)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, total_iters=4)
    for counts in batches.copy():
        optimiser.zero_grad()
        loss([steer(theirs)(prompts[n - 2]) for n in counts], counts).backward()
        optimiser.step()
        schedule.step()
    torch.testing.assert_close(ours, theirs)
