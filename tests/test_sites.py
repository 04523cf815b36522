"""Every site, edit and readout of the API against plain transformers with a hook."""

from contextlib import nullcontext

import numpy as np
import plain_sites as plain
import pretend_gpus
import pytest
import tiny
import torch
from sklearn.linear_model import Ridge
from torch.nn.functional import normalize

from artifact import api
from artifact.base.errors import UsageError
from artifact.base.sites import SITES
from artifact.models.families import FAMILIES
from artifact.patching.engine import can_pack
from artifact.rehearsal.shapes import DecoderWidths

pytestmark = pytest.mark.filterwarnings("ignore::artifact.base.errors.Caution")
AT, TOKENS, CLOSE = slice(3, 6), [(token,) for token in range(40, 46)], {"abs": 2e-4}


def shape_of(family):
    """Four heads. Where the family allows it, two of them share each key-value head."""
    return DecoderWidths(64 if family == "qwen2_5_vl" else 32, 4, 4 if "gpt" in family else 2, 64, None)


def loaded(family, **changes):
    built = tiny.model(family, shape=shape_of(family), **changes)
    return api.load(built.network, built.chat.processor or built.chat.tokenizer)


def texts(model):
    return [model.text(f"Count the words: {word} {word}, {word} and cat") for word in ("fig", "plum", "dog")]


def logits(model, edited):
    return model.logit([edited] * len(TOKENS), TOKENS)


def expected(model, prompt, *edits):
    return pytest.approx(plain.logits(model.model.network, prompt.encoded.ids, *edits)[40:46].numpy(), **CLOSE)


def narrowed(model, site):
    """The last head or some neurons, as `at` takes them and as columns."""
    if site in ("q", "k", "v", "head"):
        config = model.model.config
        heads = getattr(config, "num_key_value_heads", None) if site in ("k", "v") else None
        return {"heads": (heads or config.num_attention_heads) - 1}, slice(-plain.head_size(model.network), None)
    return ({"neurons": [4, 5, 6]}, slice(4, 7)) if site == "neuron" else ({}, slice(None))


def check_every_edit(model, site, layer=2):
    network, (target, source, other) = model.model.network, texts(model)
    read = [plain.values(network, each.encoded.ids, site, layer)[AT] for each in (target, source, other)]
    units, columns = narrowed(model, site)
    clean, donated, third = (each[:, columns] for each in read)
    vector = torch.randn(clean.shape[1], generator=torch.Generator().manual_seed(0))
    unit, here = vector / vector.norm(), model.at(target.tokens[AT], site, layer, **units)
    basis = torch.stack([vector, vector.roll(1) + 1])  # Its vectors are neither orthogonal nor of length 1.
    onto, unit_rows = torch.linalg.pinv(basis) @ basis, normalize(basis)
    components = torch.tensor([1.0, -2.0])
    cases = [
        (here.put(third[:, None]), lambda _: third),
        (here.put(vector, within=basis), lambda values: values + (vector - values) @ onto),
        (here.scale(-0.5), lambda values: values * -0.5),
        (here.scale(vector), lambda values: values * vector),
        (here.add_low_rank(basis, basis.flip(1)), lambda values: values + values @ basis.T @ basis.flip(1)),
        (here.swap(source.tokens[AT], within=basis), lambda values: values + (donated - values) @ onto),
        (
            here.mean([source.tokens[AT], other.tokens[AT]], within=basis),
            lambda values: values + ((donated + third) / 2 - values) @ onto,
        ),
        (here.remove(within=basis), lambda values: values - values @ onto),
        (
            here.set(value=components, within=basis),
            lambda values: values + (components - values @ unit_rows.T) @ torch.linalg.pinv(unit_rows).T,
        ),
        (here.zero(), torch.zeros_like),
        (here.swap(source.tokens[AT]), lambda _: donated),
        (here.swap(source.tokens[AT], rescale=True), lambda _: normalize(donated) * clean.norm(dim=1, keepdim=True)),
        (here.mean([source.tokens[AT], other.tokens[AT]]), lambda _: (donated + third) / 2),
        (here.add(vector), lambda values: values + vector),
        (here.remove(vector), lambda values: values - (values @ unit)[:, None] * unit),
        (here.set(vector, 2), lambda values: values + (2 - values @ unit)[:, None] * unit),
        (here.swap(source.tokens[AT]) + here.add(vector), lambda _: donated + vector),
        (here.add(vector) + here.zero(), torch.zeros_like),
    ]
    found = model.logit([edited for edited, _ in cases for _ in TOKENS], TOKENS * len(cases)).reshape(len(cases), -1)
    assert here.read()[:, 0] == pytest.approx(clean.numpy(), **CLOSE)
    for row, (_, new) in zip(found, cases, strict=True):
        assert row == expected(model, target, (site, layer, plain.at(AT, new, columns)))
    assert found[10] != expected(model, target)


def check_attention_edits(model):
    prompt = texts(model)[0]

    def biased(heads, queries, keys, amount):
        def change(mask):
            mask[heads, queries, keys] += amount
            return mask

        return "mask", 2, change

    cut = model.at(prompt.tokens[5:], "head", 2, heads=1).cut_attention(prompt.tokens[2:5])
    raised = model.at(prompt.tokens[-2:], "head", 2).bias_attention(prompt.tokens[4:6], 3)
    by_hand = [biased(1, slice(5, None), slice(2, 5), -torch.inf), biased(slice(None), slice(-2, None), slice(4, 6), 3)]
    ours = model.logits([cut, raised, cut + raised, prompt])[:, 40:46]
    for row, edits in zip(ours, [by_hand[:1], by_hand[1:], by_hand, []], strict=True):
        assert row == expected(model, prompt, *edits)
    assert abs(ours[:2] - ours[3]).max(axis=1).min() > 1e-3
    pattern = model.attention_pattern(prompt.tokens[5:], 2, 1, under=cut)
    assert (pattern.iloc[:, 2:5] == 0).all(axis=None) and pattern.sum(axis=1).to_numpy() == pytest.approx(1)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_edit_at_each_site_is_a_plain_hook(family):
    model = loaded(family, use_parallel_residual=False) if family == "gpt_neox" else loaded(family)
    config = model.model.config
    assert can_pack(model.model) and ("gpt" in family or config.num_key_value_heads < config.num_attention_heads)
    for site in SITES:
        check_every_edit(model, site)
    check_attention_edits(model)


def test_a_parallel_model_has_every_site_but_the_one_that_is_refused_by_name():
    model = loaded("gpt_neox")
    for site in SITES.keys() - {"resid_mid"}:
        check_every_edit(model, site)
    with pytest.raises(UsageError, match="gpt_neox model has no resid_mid"):
        model.at(texts(model)[0].tokens, "resid_mid")


@pytest.mark.parametrize("family", ["qwen2", "gpt2", "gemma2", "olmo2"])
def test_they_are_the_same_one_run_at_a_time(family):
    model = loaded(family)
    with model.model.layers[0].register_forward_pre_hook(lambda *_: None):
        assert not can_pack(model.model)
        for site in SITES:
            check_every_edit(model, site)
        check_attention_edits(model)


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_they_are_the_same_on_a_gpu(family, tmp_path):
    folder = tiny.save(tiny.model(family, shape=shape_of(family)), tmp_path)
    with nullcontext() if torch.cuda.is_available() else pretend_gpus.pretending("48"):
        model = api.load(folder, dtype="fp32")
        assert model.model.device.type == "cuda"
        for site in SITES.keys() - ({"resid_mid"} if family == "gpt_neox" else set()):
            check_every_edit(model, site)
        check_attention_edits(model)


@pytest.fixture(scope="module")
def model():
    return loaded("qwen2")


def test_edits_at_several_sites_and_layers_combine_and_a_source_may_be_edited(model, monkeypatch):
    monkeypatch.setattr("artifact.patching.block_attention.LEAST_BLOCK", {"cpu": 3, "cuda": 3})
    network, (target, source, _) = model.model.network, texts(model)
    blanked = "mlp_out", 1, plain.at(AT, torch.zeros_like)
    donated = plain.values(network, source.encoded.ids, "attn_out", 3, blanked)[AT]
    edits = (
        model.at(target.tokens[AT], "attn_out", 3).swap(
            source.tokens[AT], under=model.at(source.tokens[AT], "mlp_out", 1).zero()
        ),
        model.at(target.tokens[-1], "neuron", [2, 4], neurons=range(9)).zero(),
        model.at(target.tokens[AT], "resid_post", 1).add(np.ones(32)),
    )
    assert logits(model, sum(edits)) == expected(
        model,
        target,
        ("attn_out", 3, plain.at(AT, lambda _: donated)),
        *(("neuron", layer, plain.at(-1, torch.zeros_like, slice(9))) for layer in (2, 4)),
        ("resid_post", 1, plain.at(AT, lambda values: values + 1)),
    )


def test_each_readout_is_its_definition(model):
    network, prompt = model.model.network, texts(model)[0]
    edited, edit = model.at(prompt.tokens[AT], "mlp_out", 2).zero(), ("mlp_out", 2, plain.at(AT, torch.zeros_like))
    ids = prompt.encoded.ids
    clean, log_p = (plain.logits(network, ids, *edits).log_softmax(0) for edits in ([], [edit]))
    then = plain.logits(network, (*ids, 40), edit).log_softmax(0)
    assert model.probability(edited, (40, 41)) == pytest.approx(float((log_p[40] + then[41]).exp()), rel=1e-3)
    assert model.logit_difference(edited, (40,), (41,)) == pytest.approx(float(log_p[40] - log_p[41]), **CLOSE)
    longer = float(log_p[40] + then[42] - log_p[41])
    assert model.logit_difference(edited, (40, 42), (41,)) == pytest.approx(longer, **CLOSE)
    assert model.kl(edited) == pytest.approx(float((clean.exp() * (clean - log_p)).sum()), rel=1e-2)
    assert model.kl(prompt) == 0 < model.kl(edited)


def test_attention_is_that_of_the_eager_back_end(model):
    network, prompt = tiny.build("qwen2", shape=shape_of("qwen2")).network, texts(model)[0]
    network.set_attn_implementation("eager")
    with plain.hooked(network, "mlp_out", 1, plain.at(AT, torch.zeros_like)):
        weights = network(torch.tensor([prompt.encoded.ids], device=network.device), output_attentions=True).attentions
    found = model.attention(prompt.tokens[-1], [2, 4], under=model.at(prompt.tokens[AT], "mlp_out", 1).zero())
    assert found[0] == pytest.approx(torch.stack(weights)[[1, 3], 0, :, -1].cpu().numpy(), **CLOSE)


@pytest.mark.parametrize("alone", [False, True])
def test_a_replys_tokens_are_edited_only_on_request(model, alone):
    network, prompt, vector = model.model.network, texts(model)[0], torch.linspace(-2, 2, 32)
    last, replies = len(prompt.encoded) - 1, []
    for reply in (False, True):
        ids, at = [*prompt.encoded.ids], slice(last, None if reply else last + 1)
        for _ in range(6):
            ids.append(int(plain.logits(network, ids, ("resid_mid", 2, plain.at(at, lambda x: x + vector))).argmax()))
        with model.model.layers[0].register_forward_pre_hook(lambda *_: None) if alone else nullcontext():
            written = model.generate(model.at(prompt.tokens[-1], "resid_mid", 2, reply=reply).add(vector), 6)
        assert [*written.encoded.ids] == ids and len(written.reply) == 6
        replies.append(ids)
    assert replies[0] != replies[1]


def test_a_probe_is_ridge_regression_and_reads_what_it_sets(model):
    words = ["fig", "plum", "dog", "cat", "cow"]
    prompts = {(word, n): model.text(f"Count: {f'{word} ' * n}and") for word in words for n in range(1, 8)}
    fitted, held = ([key for key in prompts if (key[0] == "cow") == wanted] for wanted in (False, True))
    tokens = {key: prompt.tokens[-1] for key, prompt in prompts.items()}
    probe = model.fit_probe([tokens[key] for key in fitted], [n for _, n in fitted], layer=3)
    states = {
        key: plain.values(model.model.network, each.encoded.ids, "resid_pre", 3)[-1] for key, each in prompts.items()
    }
    x, y = np.stack([states[key] for key in fitted]).astype(float), np.array([n for _, n in fitted])
    penalty = np.median((x - x.mean(axis=0)).T @ (y - x @ probe.weights - probe.intercept) / probe.weights)
    ridge, new = Ridge(penalty).fit(x, y), np.stack([states[key] for key in held])
    assert probe.direction == pytest.approx(ridge.coef_ / np.linalg.norm(ridge.coef_), abs=0.01)
    counts = [n for _, n in held]
    assert probe.score([tokens[key] for key in held], counts) == pytest.approx(ridge.score(new, counts), abs=0.02)
    moved = model.at(tokens["cow", 2], layers=3).read(under=probe.set(tokens["cow", 2], 6.5))[0, 0]
    assert moved @ probe.weights + probe.intercept == pytest.approx(6.5, abs=1e-3)
    with pytest.raises(UsageError, match="fitted on the state"):
        probe.score([tokens["fig", 1], tokens["cow", 2]], [1, 2])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m, t: m.at(t, "heads"), "no site 'heads'"),
        (lambda m, t: m.at(t, "head", heads=99), "heads 0 to"),
        (lambda m, t: m.at(t, "mlp_out", heads=1), "goes with the site 'head'"),
        (lambda m, t: m.at(t, "head", 0), "layers 1 to 4"),
        (lambda m, t: m.at(t, "head", 1, heads=0).add(np.ones(32)), "shape"),
        (lambda m, t: m.at(t).remove(np.zeros(32)), "all zeros"),
        (lambda m, t: m.at(t, reply=True).swap(t), "into the reply"),
        (lambda m, t: m.at(t).zero() + m.at(texts(m)[1].tokens).zero(), "one prompt"),
        (lambda m, t: m.kl(m.at(t, "mlp_out").zero().offline()), "offline run"),
        (lambda m, t: m.kl(m.at(t).zero() + m.at(t).zero().offline()), "offline run"),
        (lambda m, t: m.at(t).read(under=m.at(t).zero().offline()), "cannot be `under`"),
        (lambda m, t: m.logit(t.prompt, " fig plum"), "has no logit"),
    ],
)
def test_a_slip_is_refused_with_its_cause(model, call, cause):
    with pytest.raises(UsageError, match=cause):
        call(model, texts(model)[0].tokens[-1])


def test_heads_may_be_pairs_of_a_layer_and_a_head(model):
    (target, source, _), pairs = texts(model), [(3, 1), (2, 0), (3, 2)]
    together = model.at(target.tokens[AT], "head", heads=pairs)
    apart = [model.at(target.tokens[AT], "head", layer, heads=head) for layer, head in pairs]
    rows = np.random.default_rng(0).normal(size=(3, together.width))
    assert together.read() == pytest.approx(np.concatenate([site.read() for site in apart], axis=1), **CLOSE)
    edits = [together.swap(source.tokens[AT]), sum(site.swap(source.tokens[AT]) for site in apart)]
    edits += [together.add(rows), sum(site.add(row) for site, row in zip(apart, rows, strict=True))]
    ours = model.logits(edits)
    assert ours[::2] == pytest.approx(ours[1::2], **CLOSE) and abs(ours[0] - ours[2]).max() > 0.01


@pytest.mark.parametrize("packed", [True, False])
def test_edits_of_attention_keys_and_values_hold_in_the_reply(model, packed):
    prompt = texts(model)[0]
    edited = model.at(prompt.tokens[-1], "head", reply=True).cut_attention(prompt.tokens[1:-1])
    edited += model.at(prompt.tokens[-1], "v", 2, reply=True).scale(-3) + model.at(prompt.tokens[0], "k", 1).zero()
    ids, last = prompt.encoded.ids, len(prompt.tokens) - 1

    def cut(mask):
        mask[:, last:, 1:last] = -torch.inf
        return mask

    edits = [("mask", layer, cut) for layer in model.layers]
    edits += [("v", 2, plain.at(slice(last, None), lambda x: -3 * x)), ("k", 1, plain.at(0, torch.zeros_like))]
    for _ in range(5):
        ids += (int(plain.logits(model.network, ids, *edits).argmax()),)
    with nullcontext() if packed else model.model.layers[0].register_forward_pre_hook(lambda *_: None):
        assert model.generate(edited, 5).encoded.ids == ids != model.generate(prompt, 5).encoded.ids


def test_an_edit_whose_meaning_is_not_defined_is_refused(model):
    prompt = texts(model)[0]
    windowed = loaded("mistral", sliding_window=4)
    stream, heads = model.at(prompt.tokens[2], "resid_pre", 2), model.at(prompt.tokens[2], "head", 2)
    for cause, mistake in [
        ("transpose", lambda: stream.remove(within=np.eye(32, 2))),
        ("independent", lambda: stream.remove(within=np.ones((2, 32)))),
        ("either a direction", lambda: stream.remove(np.ones(32), within=np.eye(2, 32))),
        ("each of the 2", lambda: stream.set(value=1, within=np.eye(2, 32))),
        ("site 'head'", lambda: stream.cut_attention(prompt.tokens[0])),
        ("come after", lambda: heads.cut_attention(prompt.tokens[3:])),
        (
            "nothing left",
            lambda: model.logits(heads.cut_attention(prompt.tokens[0]) + heads.cut_attention(prompt.tokens[1:])),
        ),
        ("sliding window", lambda: windowed.at(prompt.tokens[-1], "head", 2).cut_attention(prompt.tokens[1:])),
        ("key-value heads 0 to 1", lambda: model.at(prompt.tokens, "k", heads=2)),
        ("without it", lambda: model.at(prompt.tokens, "head", 2, heads=[(2, 1)])),
    ]:
        with pytest.raises(UsageError, match=cause):
            mistake()
