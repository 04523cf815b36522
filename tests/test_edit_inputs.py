"""What the API makes of vectors, answers and networks as people really pass them, against plain transformers."""

import json

import numpy as np
import plain_sites as plain
import pytest
import tiny
import torch

from artifact import api
from artifact.base.errors import Caution, UsageError
from artifact.patching.transcript import Transcript
from artifact.report.tracing import _describe_patch

pytestmark = pytest.mark.filterwarnings("ignore::artifact.base.errors.Caution")
TEXT, OTHER = "Count the words: fig fig, fig and cat", "Count the words: dog dog, dog and cat"
TOKENS = [(token,) for token in range(40, 46)]
VECTORS = torch.randn(tiny.LAYERS, 32, generator=torch.Generator().manual_seed(0))


@pytest.fixture
def model():
    built = tiny.build("llama")
    return api.load(built.network, built.chat.tokenizer)


@pytest.fixture(scope="module")
def trained(smol):
    return api.load(smol.network, smol.chat.tokenizer)


def last(model, site, layers):
    return model.at(model.text(TEXT).tokens[-1], site, layers)


def assert_like_plain(model, edited, site, changes):
    """`changes` maps a layer to what becomes of the last token's value there."""
    edits = [(site, layer, plain.at(-1, change)) for layer, change in changes.items()]
    true = plain.logits(model.model.network, edited.prompt.encoded.ids, *edits)[40:46].numpy()
    assert model.logit([edited] * len(TOKENS), TOKENS) == pytest.approx(true, abs=2e-4)


def adding(layers, vectors):
    return {layer: lambda x, v=vector: x + v.float() for layer, vector in zip(layers, vectors, strict=True)}


@pytest.mark.parametrize("layers", [[4, 3, 2, 1], [2, 1], [3, 1, 2], [4, 2], [1, 2, 3, 4]], ids=str)
def test_rows_follow_the_layers_in_the_order_given(model, layers):
    rows, place = VECTORS[: len(layers)], last(model, "mlp_out", layers)
    assert_like_plain(model, place.add(rows), "mlp_out", adding(layers, rows))
    units = torch.nn.functional.normalize(rows)
    removing = {layer: lambda x, u=unit: x - (x @ u) * u for layer, unit in zip(layers, units, strict=True)}
    assert_like_plain(model, place.remove(rows, per_layer=True), "mlp_out", removing)
    donor = model.text(OTHER)
    values = {layer: plain.values(model.model.network, donor.encoded.ids, "mlp_out", layer)[-1] for layer in layers}
    assert_like_plain(model, place.mean([donor.tokens[-1]]), "mlp_out", {n: lambda _, n=n: values[n] for n in layers})


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: last(m, "resid_post", 2).add(VECTORS), "shape"),
        (lambda m: last(m, "resid_post", None).add(VECTORS[[0] * 5]), "shape"),
        (lambda m: last(m, "resid_post", [2, 3]).remove(VECTORS[:2]), "basis"),
        (lambda m: last(m, "resid_post", [2, 3]).add({2: VECTORS[0], 3: VECTORS[1]}), "Give a tensor"),
        (lambda m: last(m, "resid_post", [2, 3]).add([VECTORS[0], VECTORS[1, :5]]), "of one shape"),
        (lambda m: m.probe("abc", [1, 2, 3]), "list of messages"),
    ],
)
def test_what_has_two_readings_or_none_is_refused(model, call, cause):
    with pytest.raises(UsageError, match=cause):
        call(model)


def test_vectors_may_be_a_list_of_bf16_tensors_and_are_copied(model):
    rows = list(VECTORS[:2].bfloat16())
    assert_like_plain(model, last(model, "resid_post", [2, 3]).add(rows), "resid_post", adding([2, 3], rows))
    for vector in (VECTORS[0].clone(), VECTORS[0].numpy().copy()):
        edited = last(model, "resid_post", 2).add(vector)
        vector *= 2
        assert_like_plain(model, edited, "resid_post", adding([2], VECTORS[:1]))


def test_the_lens_of_the_last_state_is_the_logit_however_the_word_is_spaced(trained):
    prompt = trained.text("The capital of France is")
    state = trained.at(prompt.tokens[-1], "resid_post", 30).read()[0, 0]
    true = plain.logits(trained.model.network, prompt.encoded.ids)
    for word in ("Paris", " Paris"):
        (token,) = trained.model.chat.tokenizer.encode(word)
        assert trained.unembed(state, word) == pytest.approx([float(true[token])], abs=1e-3)
        assert trained.logit(prompt, word) == pytest.approx(float(true[token]), abs=1e-3)


def test_a_closing_space_goes_with_the_answer_in_every_readout(trained):
    bare, spaced = trained.text("The capital of France is"), trained.text("The capital of France is ")
    assert trained.probability(spaced, "Paris") == trained.probability(bare, " Paris") > 0.1
    assert trained.logit(spaced, "Paris") == trained.logit(bare, " Paris")
    assert trained.logit_difference(spaced, "Paris", "Rome") == trained.logit_difference(bare, " Paris", " Rome")
    assert (trained.output_rows("Paris", after=spaced) == trained.output_rows(" Paris")).all()
    edited = trained.at(spaced.tokens[-1], "mlp_out", 3).zero()
    assert trained.logit(edited, "7") != trained.logit(spaced, "7")  # A digit is a token apart from its space.
    with pytest.raises(UsageError, match="ends in a space"):
        trained.logit(edited, "Paris")


def test_token_ids_are_refused_as_answers_and_other_implausible_ones_are_named(trained):
    prompts = "The capital of France is", "The capital of Italy is"
    ids = [trained.model.chat.tokenizer.encode(word)[0] for word in (" Paris", " Rome")]
    with pytest.raises(UsageError, match="token id"):
        trained.pairs([(*prompts, *ids)], raw=True)
    with pytest.warns(Caution, match="Check that they are text"):
        trained.pairs([(*prompts, "ouse", "amboo")], raw=True)


def prune(model, layers):
    for attention in (model.model.layers[layer - 1].self_attn for layer in layers):
        attention.q_proj.weight.data, attention.num_key_value_groups = attention.q_proj.weight[:16], 1
        attention.o_proj.weight.data, attention.o_proj.in_features = attention.o_proj.weight[:, :16].clone(), 16


@pytest.mark.parametrize("layers", [[1, 2, 3, 4], [3]], ids=["all", "one"])
def test_pruned_heads_are_refused_and_other_sites_still_work(model, layers):
    prune(model, layers)
    with pytest.raises(UsageError, match="pruning"):
        model.at(model.text(TEXT).tokens[-1], "head", 3, heads=0)
    with pytest.raises(UsageError, match="pruning"):
        model.scan(model.pairs([(TEXT, OTHER, "1", "2")], raw=True), "head")
    assert_like_plain(model, last(model, "attn_out", 3).zero(), "attn_out", {3: torch.zeros_like})


def test_what_stacks_the_layers_heads_refuses_uneven_pruning(model):
    prune(model, [3])
    with pytest.raises(UsageError, match="pruning"):
        model.attention(model.text(TEXT).tokens[-1])
    with pytest.raises(UsageError, match="pruning"):
        api.load(model.model.network, model.model.chat.tokenizer)


def test_banned_tokens_add_nothing_to_a_divergence_and_stay_banned_in_the_lens(model):
    network, ids = model.model.network, model.text(TEXT).encoded.ids
    network.lm_head.register_forward_hook(lambda *given: given[2].index_fill(-1, torch.tensor([40]), -torch.inf))
    pushed = ("mlp_out", 2, plain.at(-1, lambda x: x + VECTORS[0]))
    p, q = (torch.distributions.Categorical(logits=plain.logits(network, ids, *edits)) for edits in ([], [pushed]))
    true = float(torch.distributions.kl_divergence(p, q))
    assert model.kl(last(model, "mlp_out", 2).add(VECTORS[0])) == pytest.approx(true, rel=1e-3)
    assert model.unembed(VECTORS[0], (40,)) == [-np.inf]


def test_attribution_is_the_same_in_inference_mode(model):
    pairs = model.pairs([(f"{TEXT} ", f"{OTHER} ", "1", "10")], raw=True)
    outside = model.attribute(pairs, steps=1)
    with torch.inference_mode():
        assert model.attribute(pairs, steps=1).equals(outside)


def test_the_transcript_tells_vectors_of_one_norm_apart_and_names_just_the_patched_layers(model):
    transcript, place = Transcript(model.model.chat), last(model, "resid_pre", [1, 4])
    vectors = {"plus": VECTORS[0], "minus": -VECTORS[0], "shuffled": VECTORS[0].flip(0)}
    transcript.columns({name: place.add(vector).run for name, vector in vectors.items()})
    patches = [json.loads(text)[0] for text in transcript.take()["transcript_runs"]["patches"]]
    assert len(patches) == 3 and "the input of layers 1, 4 (counted from 1)" in _describe_patch(patches[0])
