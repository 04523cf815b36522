"""The notebook API against hooks written by hand."""

import io
import json
import re

import by_hand
import numpy as np
import pandas as pd
import pytest
import tiny
import torch
from PIL import Image
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.preprocessing import StandardScaler

from artifact import api
from artifact.base.errors import UsageError
from artifact.base.paths import DATA
from artifact.patching.engine import Engine
from artifact.patching.runs import Add, Probability, Run, Swap, Zero

pytestmark = pytest.mark.filterwarnings("ignore::artifact.base.errors.Caution")


def loaded(family, **options):
    built = tiny.model(family)
    return api.load(built.network, built.chat.processor or built.chat.tokenizer, **options)


@pytest.fixture(scope="module")
def counter():
    return loaded("qwen2")


def whole(counter, run, n):
    """P(n) as a whole number: its digits in turn, and then none."""
    tokens = counter.model.chat.tokenizer.encode(str(n), add_special_tokens=False)
    p = by_hand.forward(counter.model, run, tokens)[1][len(run.prompt) - 1 :].softmax(dim=-1)
    return float(p[range(len(tokens)), tokens].prod() * (1 - p[-1, counter.model.starts_with_digit].sum()))


def test_roles_hold_the_tokens_that_they_name(counter):
    prompt = counter.list_prompt(["fig", "plum", "pear"])
    assert [text.strip() for text in prompt.items.text] == ["fig", "plum", "pear"] and prompt.separators.text == [
        ","
    ] * 2
    assert "".join(prompt.question.text).startswith("Question") and prompt.question.text[-1].startswith("?")
    own = counter.prompt("I saw a cat; a dog; a cow. How many?", animals="cat|dog|cow", marks=[(11, 12), (18, 19)])
    assert own.animals.text == [" cat", " dog", " cow"] and (own.marks[-1] + own.animals[0]).text == [" cat", ";"]
    assert "\n" not in repr(counter) and "qwen2, 4 layers" in repr(counter)


def test_a_swap_over_chosen_layers_scores_counts_beyond_nine(counter):
    source, target = counter.list_prompt(12), counter.list_prompt(3)
    found = counter.swap(source.separators[-1], target.separators[-1], layers=[2, 4])
    swap = Swap(target.separators.positions[-1:], (1, 3), source.clean, source.separators.positions[-1:], True)
    assert list(found.index) == list(range(1, 16))
    assert list(found[[1, 5, 12]]) == pytest.approx(
        [whole(counter, Run(target.encoded, (swap,)), n) for n in (1, 5, 12)], rel=1e-4
    )
    zeroed = Run(target.encoded, (Zero(target.items.positions, (0,)),))
    assert counter.zero(target.items, layers=1)[3] == pytest.approx(whole(counter, zeroed, 3), rel=1e-4)
    states = torch.stack(by_hand.forward(counter.model, target.clean)[0])
    np.testing.assert_allclose(
        counter.states(target.items[1], layers=3)[0, 0], states[2, target.items.positions[1]], atol=1e-4
    )


def test_each_entry_of_a_map_and_of_its_null_is_one_patch(counter):
    source, other, target = (counter.list_prompt([fruit] * n) for fruit, n in {"fig": 5, "plum": 4, "pear": 3}.items())
    tokens = target.items[-1].onward()
    donors = {"p": source.items[-1].onward(), "null": other.items[-1].onward()}
    found = counter.patch_map(donors["p"], tokens, null=donors["null"])
    assert found["effect"].shape == (tiny.LAYERS, len(tokens)) and found["effect"].equals(found["p"] - found["null"])
    for measure, donor in donors.items():
        for layer, index in [(1, 0), (2, 1), (3, 0), (4, len(tokens) - 1), (4, 0)]:
            swap = Swap(tokens[index].positions, (layer - 1,), donor.prompt.clean, donor[index].positions, True)
            expected = whole(counter, Run(target.encoded, (swap,)), 5)
            assert found[measure].loc[layer, tokens.positions[index]] == pytest.approx(expected, rel=1e-4)
    figure = api.draw(found)
    assert [image.get_clim() for ax in figure.axes for image in ax.images] == [(0, 1), (0, 1), (-1, 1)]


def test_the_default_null_shuffles_the_donor(counter):
    source, target = counter.list_prompt(5), counter.list_prompt(3)
    (at,), found = target.items[-1].positions, counter.patch_map(source.items[-1], target.items[-1], layers=2)
    donor, own = (torch.from_numpy(counter.states(each.items[-1], layers=2)[0, 0]) for each in (source, target))
    shuffled = (
        donor[torch.randperm(len(donor), generator=torch.Generator().manual_seed(at))] * own.norm() / donor.norm()
    )

    def put(_, inputs):
        inputs[0][0, at] = shuffled

    with counter.model.layers[1].register_forward_pre_hook(put):
        assert found["null"].loc[2, at] == pytest.approx(whole(counter, target.clean, 5), rel=1e-4)


def test_a_vision_model_is_patched_by_objects_and_background():
    counter = loaded("qwen2_5_vl")
    source, target = counter.image_prompt(["star"] * 4), counter.image_prompt(2, seed=1)
    assert (len(source.objects), len(source.background)) == (4, 96)
    assert list(counter.swap(source.context, target.context)) == pytest.approx(list(counter.answer(source)), rel=0.2)
    assert list(counter.swap(target.objects, target.objects)) == pytest.approx(list(counter.answer(target)), rel=1e-4)
    assert list(counter.read(source.objects)) != pytest.approx(list(counter.read(source.background)), rel=1e-3)
    own = counter.prompt("How many?", image=Image.new("RGB", (112, 56)), points=[(100, 30)], asks="many")
    assert own.objects.positions == (own.encoded.image_tokens[-1],) and len(own.background) == 7


@pytest.mark.parametrize(
    "call",
    [
        lambda counter, prompt: counter.zero(prompt.items, layers=0),
        lambda counter, prompt: counter.zero(prompt.items, layers=range(3, 6)),
        lambda counter, prompt: counter.zero(prompt.items, layers=[]),
        lambda counter, prompt: counter.zero(prompt.items[3]),
        lambda counter, prompt: counter.zero(prompt.items[2:9]),
        lambda counter, prompt: counter.zero(prompt.items[2:2]),
        lambda counter, prompt: counter.swap(prompt.items, prompt.separators),
        lambda counter, prompt: counter.patch_map(prompt.items[0], prompt.items, layers=5),
        lambda counter, prompt: counter.patch(["fig"], ["fig"], {1: 2}),
        lambda counter, prompt: counter.prompt("One fig.", fruit="plum"),
        lambda counter, prompt: counter.prompt("One fig.", fruit=[(4, 99)]),
        lambda counter, prompt: prompt.objects,
        lambda counter, prompt: counter.image_prompt(2),
    ],
)
def test_a_place_that_does_not_exist_is_refused(counter, call):
    with pytest.raises(UsageError):
        call(counter, counter.list_prompt(3))


def test_changed_parameters_reach_the_prompts():
    asks = {"first": "问题：有多少个{items}？\n{list}", "last": "{list}\n问题：有多少个{items}？"}
    counter = loaded("llama", params={"countscope": {"prompts": asks, "method": {"question_starts": "问题"}}})
    prompt = counter.list_prompt(2, layout="last")
    assert (
        counter.model.chat.decode([prompt.encoded.ids[at] for at in prompt.question.positions])
        == "问题：有多少个items？"
    )


def test_patch_moves_the_items_that_it_is_told_to(counter):
    source, target = ["fig", "plum", "pear"], ["fig", "apple"]
    expected = [by_hand.probability(counter.model, counter.list_prompt(target).clean, n) for n in range(1, 10)]
    assert list(counter.patch(source, target, {1: 1})) == pytest.approx(expected, rel=1e-4)
    assert list(counter.patch(source, target, {3: 1})) != pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("rescale", [True, False])
def test_the_papers_calls_follow_its_choices_of_layers_and_rescaling(rescale):
    counter = loaded("qwen2", params={"countscope": {"method": {"activations": "outputs", "rescale": rescale}}})
    source, target, placeholder = (counter.list_prompt(items) for items in (["fig"] * 3, ["plum"] * 2, 1))

    def expected(into, layers, offline=False):
        swap = Swap(into.positions, layers, source.clean, source.items[-1].positions, rescale)
        return pytest.approx(whole(counter, Run(into.prompt.encoded, (swap,), offline), 3), rel=1e-4)

    assert counter.patch(["fig"] * 3, ["plum"] * 2, {3: 1})[3] == expected(target.items[0], (1, 2, 3))
    assert counter.countscope(["fig"] * 3, 3)[3] == expected(placeholder.items, (1, 2, 3))
    assert counter.read(source.items[-1])[3] == expected(placeholder.items, (0, 1, 2, 3))
    for offline in (False, True):
        swapped = counter.swap(source.items[-1], target.items[0], offline=offline)
        assert swapped[3] == expected(target.items[0], (0, 1, 2, 3), offline)


def test_the_examples_in_the_docs_run(counter, monkeypatch):
    monkeypatch.setattr(api, "load", lambda *_, **__: counter)
    exec("\n".join(re.findall(r"```python\n(.+?)```", (DATA / "docs" / "api.md").read_text(), re.DOTALL)), names := {})
    assert names["in_short"].equals(names["in_full"])
    assert list(names["lens"].columns) == ["d0", "d1", "d2", "top_token"]
    assert names["probe"]["r2"][0] == pytest.approx(1 - (7 / 6) ** 2)


@pytest.mark.slow
def test_the_notebook_runs_in_five_lines_and_draws_what_it_has_stored():
    cells = json.loads((DATA / "notebooks" / "last-separator.ipynb").read_text())["cells"]
    experiment, table = [cell for cell in cells if cell["cell_type"] == "code"]
    names = {}

    def shown(cell):
        """Run a cell as a notebook does, which shows the value of its last line."""
        *first, last = cell["source"]
        exec("".join(first), names)
        return eval(last, names)

    def numbers(text):
        return [float(number) for number in re.findall(r"-?\d\.\d+", text)]

    assert len(experiment["source"]) <= 5 and "._" not in "".join(experiment["source"])
    assert Image.open(io.BytesIO(shown(experiment)._repr_png_())).format == "PNG"
    stored = numbers("".join(table["outputs"][-1]["data"]["text/plain"]))
    assert len(stored) > 10 and numbers(repr(shown(table))) == pytest.approx(stored, abs=0.05)
    names.clear()


@pytest.mark.slow
def test_each_task_of_the_second_notebook_takes_under_15_lines_of_documented_names_and_runs(monkeypatch, tmp_path):
    cells = json.loads((DATA / "notebooks" / "going-further.ipynb").read_text())["cells"]
    opening, *tasks = [cell["source"] for cell in cells if cell["cell_type"] == "code"]
    calls = set(re.findall(r"\b(?:model|probe|api)\.(\w+)", "".join(line for task in tasks for line in task)))
    assert calls <= set(re.findall(r"[`.](\w+)[`(]", (DATA / "docs" / "api.md").read_text()))
    assert len(tasks) == 5 and max(map(len, tasks)) < 15
    small = api.load("smol-360m", dtype="fp32")
    monkeypatch.setattr(api, "load", lambda *_, **__: small)
    (tmp_path / "pairs.csv").write_text("\n".join((DATA / "notebooks" / "pairs.csv").read_text().splitlines()[:2]))
    monkeypatch.chdir(tmp_path)
    exec("".join(opening), names := {})
    heads, steered, repaired, scanned, thoughts = (
        exec("".join(first), names) or eval(last, names) for *first, last in tasks
    )
    assert len(heads) == 8 and (heads["estimate"] * heads["recovered"] > 0).mean() > 0.5
    assert (steered.loc["shift"] != steered.loc["no edit"]).any()
    assert repaired.loc["after"].isin([*"23456789"]).all()
    assert Image.open(io.BytesIO(scanned._repr_png_())).format == "PNG"
    assert thoughts["goes on"][1:8] in thoughts["whole"] and thoughts["edited"] != thoughts["goes on"]


@pytest.mark.slow
def test_each_task_of_the_training_notebook_takes_under_15_lines_of_documented_names_and_runs(
    smol, monkeypatch, tmp_path
):
    cells = json.loads((DATA / "notebooks" / "training-edits.ipynb").read_text())["cells"]
    opening, *tasks = [cell["source"] for cell in cells if cell["cell_type"] == "code"]
    calls = set(re.findall(r"\b(?:model|gpt2|api)\.(\w+)", "".join(line for task in tasks for line in task)))
    assert calls <= set(re.findall(r"[`.](\w+)[`(]", (DATA / "docs" / "api.md").read_text()))
    assert len(tasks) == 4 and max(map(len, tasks)) < 15
    small, load, fit = (
        api.load(smol.network, smol.chat.tokenizer, answer_prefix="The answer is "),
        api.load,
        api.Counter.fit,
    )
    monkeypatch.setattr(api, "load", lambda name, **options: load(name, **options) if name == "gpt2" else small)
    monkeypatch.setattr(api.Counter, "fit", lambda *arguments, **options: fit(*arguments, **options | {"steps": 2}))
    monkeypatch.chdir(tmp_path)
    exec("".join(opening), names := {})
    steered, swapped, attention, scanned = (exec("".join(first), names) or eval(last, names) for *first, last in tasks)
    assert names["vector"].any() and steered.shape[0] == swapped.shape[0] == 3
    commas = names["pattern"].iloc[:, list(names["prompt"].separators.positions)]
    assert commas.shape == (11, 5) and (commas == 0).all(axis=None)
    assert all(Image.open(io.BytesIO(figure._repr_png_())).format == "PNG" for figure in (attention, scanned))


def test_the_lens_and_the_probe_read_the_prompt_with_its_answer_prefix():
    counter, asks = loaded("qwen2", answer_prefix="It is "), [f"Count: {'fig ' * n}" for n in range(3, 7)]
    network, tokenizer = counter.model.network, counter.model.chat.tokenizer
    passes = [
        network(torch.tensor([ids], device=network.device), output_hidden_states=True)
        for ids in (tokenizer.encode(f"{counter.model.chat.render(ask)}It is ") for ask in asks)
    ]
    assert counter.lens(asks[0])["top_token"].iloc[-1] == tokenizer.decode(passes[0].logits[0, -1].argmax())
    states = StandardScaler().fit_transform([each.hidden_states[2][0, -1].tolist() for each in passes])
    read = cross_val_predict(Ridge(tiny.PARAMS.routing.method.ridge_alpha), states, range(3, 7), cv=LeaveOneOut())
    assert counter.probe(asks, range(3, 7))["r2"][2] == pytest.approx(r2_score(range(3, 7), read), abs=1e-3)


def test_a_probe_learns_no_arbitrary_labels_from_copies(counter):
    asks, labels = ["fig", "plum", "pear", "apple", "cat", "dog", "car"], [4, 1, 7, 2, 6, 3, 5]
    # Three copies of each row weigh as a third of the penalty does.
    once = loaded("qwen2", params={"routing": {"method": {"ridge_alpha": tiny.PARAMS.routing.method.ridge_alpha / 3}}})
    np.testing.assert_allclose(counter.probe(asks * 3, labels * 3), once.probe(asks, labels), atol=1e-6)


def test_the_engine_gives_3_no_credit_for_30(counter):
    asked = Probability(counter.list_prompt(3).clean, 3)
    assert Engine(counter.model, 2048).read([asked])[asked] == pytest.approx(whole(counter, asked.run, 3), rel=1e-4)


def test_add_takes_one_vector_or_a_row_for_each_patched_layer_or_for_each_layer(counter):
    prompt, rows = counter.list_prompt(3), torch.randn(4, 32, generator=torch.Generator().manual_seed(0))

    def chance(layers, vectors):
        asked = Probability(Run(prompt.encoded, [Add(np.array(prompt.items.positions), layers, vectors)]), 3)
        return Engine(counter.model, 2048).read([asked])[asked]

    def expected(vectors):
        return pytest.approx(
            whole(counter, Run(prompt.encoded, (Add(prompt.items.positions, (1, 3), vectors),)), 3), rel=1e-4
        )

    assert (
        chance([1, 3], rows) == chance([1, 3], rows[[1, 3]].numpy()) == chance([3, 1], rows[[3, 1]]) == expected(rows)
    )
    assert chance([1, 3], rows[0].double()) == expected(rows[[0] * 4])
    assert chance([3, 2, 1, 0], rows.flip(0)) == chance(range(4), rows)
    for layers, vectors in [((1, 3), rows[:3]), ((1,), rows[:, 0]), ((1,), rows[None]), ((1,), rows[[0] * 5])]:
        with pytest.raises(UsageError, match="The vectors have the shape"):
            chance(layers, vectors)


@pytest.mark.parametrize("role", ["count", "tokens", "clean", "pieces", "origin", "_own"])
def test_a_role_that_an_attribute_would_hide_is_refused(counter, role):
    with pytest.raises(UsageError, match=f"cannot be called '{role}'"):
        counter.prompt("One cat.", **{role: "cat"})


def test_numpys_and_pandas_values_work_as_pythons_do(counter):
    def results(one, several):
        source, target = counter.list_prompt(one(4)), counter.list_prompt(several(["fig", "plum"]))
        asks = several([f"Count: {'fig ' * n}" for n in (3, 4, 5)])
        return [
            counter.swap(source.items[one(3)], target.items[: one(1)], one(2), several([3, 200])),
            counter.patch_map(source.items[0], target.items[0], one(4), layers=several([1, 2])),
            counter.probe(asks, several([3, 4, 5])),
            counter.countscope(several(["fig", "fig"]), one(2)),
            counter.answer(counter.prompt("One cat.", animal=several([(4, 7)])).animal.prompt, one(3)),
        ]

    def labelled(values):
        return pd.Series(values, index=range(10, 10 + len(values)))

    plain = results(int, list)
    for other in (results(np.int64, np.array), results(np.uint8, labelled)):
        assert all(each.equals(same) for each, same in zip(plain, other, strict=True))
    assert counter.patch(["fig"] * 2, ["fig"], pd.Series({2: 1})).equals(counter.patch(["fig"] * 2, ["fig"], {2: 1}))
    vision = loaded("qwen2_5_vl", params={"routing": {"method": {"ridge_alpha": np.float32(2)}}})
    assert vision.image_prompt(np.int64(2), seed=np.int64(1)).encoded == vision.image_prompt(2, seed=1).encoded
    with pytest.raises(UsageError, match="must be an integer"):
        Probability(counter.list_prompt(3).clean, 3.0)


def test_each_result_says_whether_it_means_a_layers_input_or_its_output(counter):
    prompt, asks = counter.list_prompt(3), [f"Count: {'fig ' * n}" for n in (3, 4, 5)]
    states, probe = counter.states(prompt.items), counter.probe(asks, [3, 4, 5])
    assert (states.site, probe.attrs["site"]) == ("resid_pre", "resid_post")
    assert "layer's input" in repr(states[0]) and "layer's output" in repr(probe)
    assert counter.lens(asks[0]).attrs["site"]["d1"] == "resid_mid"
    assert counter.zero(prompt.items).attrs["site"] == counter.patch_map(prompt.items[0], prompt.items[0]).attrs["site"]
