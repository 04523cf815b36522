"""The routing paper's measurements, against scikit-learn and planted effects."""

from dataclasses import replace

import numpy as np
import pandas as pd
import plain_counting as plain
import pytest
import tiny
import torch
from matplotlib.text import Text
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error, r2_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.preprocessing import StandardScaler

from artifact.base.near_ties import Reading
from artifact.base.replies import first_integer, last_integer
from artifact.calibration.repeated_words import RepeatedWordCounter
from artifact.catalog.papers import EXHIBITS, EXPERIMENTS
from artifact.papers.routing import rules, stimuli
from artifact.papers.routing.controls.measure.failures import (
    chosen_lengths,
    gives_the_count,
    nearly_settled,
    usual_wrong_answer,
)
from artifact.papers.routing.controls.measure.whole_number_lens import WholeNumberLens
from artifact.papers.routing.controls.present.failures import failure_cells
from artifact.papers.routing.measure import behaviour, mechanism
from artifact.papers.routing.measure.probe import probe
from artifact.papers.routing.measure.task import RepeatedTokenTask
from artifact.papers.routing.present import writer
from artifact.papers.routing.present.ablation import fixed
from artifact.papers.routing.present.attention import count_above
from artifact.patching.runs import Probability, Run
from artifact.patching.transcript import Transcript
from artifact.patching.unpacked import UnpackedRunner
from artifact.pipeline.selection import Selection
from artifact.report.rendering import Rendering
from artifact.store.results import Results
from artifact.study.experiment import Job
from artifact.study.steps import Steps
from artifact.verify.review import Review


def measured(folder, writes, groups=EXPERIMENTS, edit=lambda _: None):
    checkpoint = tiny.save(tiny.planted(writes), folder / "planted")
    params = tiny.edited_params(folder / "edited.yaml", edit)
    selection = Selection("smoke", models=[str(checkpoint)], dtype="fp32", params=params, workdir=folder / "run")
    return Results(tiny.measure_here(selection, groups))


@pytest.fixture(scope="module")
def with_writer(tmp_path_factory):
    """It would answer 5, which is right at the first length of the sweep, but MLP 5 writes 8."""
    return measured(tmp_path_factory.mktemp("writer"), {1: "5", 5: "8"})


@pytest.fixture(scope="module")
def wordy(tmp_path_factory):
    return measured(tmp_path_factory.mktemp("wordy"), {1: "apple"})


def values(results, exhibit):
    return {cell.name: cell.value for cell in results.cells(EXHIBITS[exhibit])}


def test_the_probe_is_scikit_learns_leave_one_out():
    rng, counts = np.random.default_rng(0), np.arange(3, 16)
    states = rng.normal(size=(13, 3, 40)) + counts[:, None, None] * np.array([0, 0.1, 1])[:, None]
    ours = probe(states, counts, alpha=10)
    for layer in range(3):
        features = StandardScaler().fit_transform(states[:, layer])
        predicted = cross_val_predict(Ridge(alpha=10), features, counts, cv=LeaveOneOut())
        assert ours["r2"][layer] == pytest.approx(r2_score(counts, predicted))
        assert ours["mae"][layer] == pytest.approx(mean_absolute_error(counts, predicted))


def test_the_numbers_of_section_5_are_those_of_plain_transformers(tmp_path):
    model = tiny.build("llama", 6)
    model.network.lm_head.weight.data[[model.number(n)[0] for n in range(1, 20)]] *= 2
    selection = Selection(
        "smoke",
        models=[str(folder := tiny.save(model, tmp_path / "model"))],
        dtype="fp32",
        params=tiny.edited_params(tmp_path / "edited.yaml", lambda _: None),
        workdir=tmp_path / "run",
    )
    results = Results(tiny.measure_here(selection, ["routing-behaviour", "routing-mechanism"]))
    cells, reference = values(results, "routing-text"), plain.Plain(folder, vision=False)
    reference.network.set_attn_implementation("eager")
    cases, n = stimuli.Cases(tiny.PARAMS.routing.stimuli), cells["failing_n"]

    def run(case):
        turns = [{"role": "user", "content": cases.write(case)["message"]}]
        prompt = plain.Prompt(
            reference, reference.tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
        )
        listed = prompt.span(prompt.text.index("list:") + 5, prompt.text.index(". Respond"))
        return reference.network(**prompt.inputs(), output_hidden_states=True, output_attentions=True), listed

    def lens(case):
        *inner, last = (state[0, -1] for state in run(case)[0].hidden_states[1:])
        return reference.network.lm_head(torch.stack([*map(reference.network.model.norm, inner), last]))

    def stays_from(truths):
        return next((layer + 1 for layer in range(6) if all(truths[layer:])), None)

    sink = results.source(*results.workspace.tasks(["routing-mechanism"]))["sink"]
    for phase, case in {"p1": cases.p1(), "p2": cases.p2(), "p3": cases.p3()}.items():
        output, listed = run(case)
        rows = torch.stack(output.attentions)[:, 0, :, -1]
        shares = (rows[..., listed] / rows[..., listed].sum(dim=-1, keepdim=True)).mean(dim=1)
        stored = sink[sink["phase"] == phase][["first", "greatest_other"]]
        np.testing.assert_allclose(stored.T, [rows.mean(dim=1)[:, 0], rows.mean(dim=1)[:, 1:].amax(dim=1)], rtol=1e-4)
        assert cells[f"{phase}.first_token_layers"] == (rows.mean(dim=1).argmax(dim=1) == 0).sum()
        assert cells[f"{phase}.leading_position"] == shares.mean(dim=0).argmax()
        assert cells[f"{phase}.leading_positions"] == len(shares.argmax(dim=1).unique())
    digits, p1 = reference.tokenizer.convert_tokens_to_ids([*map(str, range(1, 20))]), lens(cases.p1(n))
    among = (p1.topk(5).indices == digits[n - 1]).any(dim=1).tolist()
    stored = results.source(*results.workspace.tasks(["routing-mechanism"]))["top_five"]
    assert (list(stored["lead"] > 0), cells["right_in_top_five.layer"]) == (among, stays_from(among))
    assert cells["p2_parts.layer"] == stays_from(
        p1[:, digits].argmax(dim=1) != lens(cases.p2(n))[:, digits].argmax(dim=1)
    )
    for condition, case, last in (("repeated", cases.p1, 15), ("unique", cases.p3, 13)):
        counts = np.arange(3, last + 1)
        features = StandardScaler().fit_transform([run(case(n))[0].hidden_states[3][0, -1].double() for n in counts])
        error = mean_absolute_error(counts, cross_val_predict(Ridge(alpha=10), features, counts, cv=LeaveOneOut()))
        assert cells[f"probe.{condition}.L3.mae"] == pytest.approx(error, abs=1e-3)


@pytest.mark.parametrize(("counts_intruder", "fires"), [(True, "yes"), (False, "no")])
def test_the_writer_fires_on_p2_only_if_the_intruder_is_counted(tmp_path, counts_intruder, fires):
    """It fires from nine words on, and P2 has eight and the intruder."""
    options = {"layers": 8, "writers": (7,), "counts_intruder": counts_intruder}
    RepeatedWordCounter(("apple",), "banana", **options).write(tiny.PARAMS, tmp_path / "model")
    selection = Selection("smoke", models=[str(tmp_path / "model")], dtype="fp32", workdir=tmp_path / "run")
    results = Results(tiny.measure_here(selection, ["routing-mechanism"]))
    cells = {
        cell.name: cell.value
        for cell in writer.prose_cells(results.source(*results.workspace.tasks(["routing-mechanism"])))
    }
    assert cells["first_writer.fires_on_p2"] == fires


@pytest.mark.slow
def test_the_failures_have_the_same_cells_whichever_sublayer_writes_the_answer(with_writer, tmp_path):
    model = tiny.planted({1: "5", 5: "8"}, attention_bias=True)
    layer = model.layers[4]
    layer.self_attn.o_proj.bias.data, layer.mlp.down_proj.bias.data = (
        share * layer.mlp.down_proj.bias.data for share in (1, 0)
    )
    params = tiny.edited_params(tmp_path / "edited.yaml", lambda _: None)
    folder = tiny.save(model, tmp_path / "model")
    selection = Selection("smoke", models=[str(folder)], dtype="fp32", params=params, workdir=tmp_path / "run")
    results = Results(tiny.measure_here(selection, ["routing-mechanism", "controls-failures"]))
    by_mlp, by_attention = (values(run, "control-failures") for run in (with_writer, results))
    for label, cells in {"mlp": by_mlp, "attention": by_attention}.items():
        assert {value for name, value in cells.items() if name.endswith(".label")} == {label}
    assert by_mlp.keys() == by_attention.keys()


def test_the_failures_have_the_same_cells_if_a_prompt_gives_another_answer(with_writer):
    (task,) = with_writer.workspace.tasks(["controls-failures"])
    source = with_writer.source(task)
    rows = source["failures"]
    prompt = next(name for name in rows["name"] if name.endswith(".delta")).removesuffix("delta")
    unanalysed = rows[~rows["name"].str.startswith(prompt) | (rows["name"] == f"{prompt}answer")]
    usual, flipped = (
        {cell.name: cell for cell in failure_cells(replace(source, tables={"failures": table}))}
        for table in (rows, unanalysed)
    )
    assert {name: cell.kind for name, cell in usual.items()} == {name: cell.kind for name, cell in flipped.items()}
    assert (usual[f"{prompt}layer"].value, flipped[f"{prompt}layer"].value) == (5, None)


def test_each_word_is_analysed_for_its_own_wrong_answer_and_each_answer_is_ablated_once(tmp_path):
    options = {"layers": 8, "writers": (7,), "other_words_get": 2}
    RepeatedWordCounter(("apple", "cat", "table"), "banana", **options).write(tiny.PARAMS, tmp_path / "model")
    selection = Selection("small", models=[str(tmp_path / "model")], dtype="fp32", workdir=tmp_path / "run")
    results = Results(tiny.measure_here(selection, ["controls-failures"]))
    source = results.source(*results.workspace.tasks(["controls-failures"]))
    cells = {cell.key: cell.value for cell in failure_cells(source)}

    def seen(word, part):
        return {value for key, value in cells.items() if (key[0], key[-1]) == (word, part)}

    assert [cells[*word, "wrong_answer"] for word in ((), ("cat",), ("table",))] == [8, 2, 2]
    assert [seen(word, "label") for word in ("apple", "cat", "table")] == [{"mlp"}, {"attention"}, {"attention"}]
    assert None not in seen("apple", "delta") | seen("cat", "delta") and seen("table", "delta") == {None}


@pytest.mark.parametrize(
    ("answers", "wrong"), [([10, 2, 2, 14], 2), ([None, None, 13, 0], 0), ([11, 12, None, 14], None)]
)
def test_a_words_wrong_answer_is_its_most_frequent_wrong_number(answers, wrong):
    assert usual_wrong_answer(dict(enumerate(answers, start=11))) == wrong


@pytest.mark.parametrize(("reply", "corrupted"), [(14, True), (10, False)])
def test_an_ablation_restores_the_count_only_if_all_its_digits_are_right(monkeypatch, reply, corrupted):
    task = task_of(tiny.model("qwen2"))
    lens = WholeNumberLens(task, task.cases.p1(14), wrong=2)
    monkeypatch.setattr(lens, "top", lambda _: Reading(1))
    monkeypatch.setattr(UnpackedRunner, "read", lambda *_: Reading(reply))
    assert gives_the_count(lens, lens.trace, 1) == corrupted


def test_the_pipeline_names_a_planted_writer(with_writer):
    cells = values(with_writer, "routing-t8")
    assert (cells["writer.layer"], cells["writer.label"]) == (5, "mlp")
    assert cells["writer.depth"] == pytest.approx(100 * 5 / 6, abs=1e-3)
    assert values(with_writer, "routing-text")["failing_n"] == 5
    assert values(with_writer, "routing-t3")["wrong_answer"] == 8
    assert values(with_writer, "routing-robustness")["writer.layer"] == 5


def test_ablating_the_planted_writer_restores_the_answer(with_writer):
    cells = values(with_writer, "routing-t6")
    assert (cells["n5.normal"], cells["n5.ablated"]) == (8, 5)
    assert values(with_writer, "routing-t7")["n5.zero.delta"] > 1


def test_the_controls_find_the_planted_writer_too(with_writer):
    assert values(with_writer, "control-ablation")["writer.rank"] == 1
    cells = values(with_writer, "control-prompts")
    assert (cells["wording.attractor"], cells["wording.writer"], cells["wording.writer.share"]) == (8, 5, 100)
    tokens = values(with_writer, "control-digits")
    assert [tokens[f"n10.{name}.tokens"] for name in ("words", "digits", "split_words")] == [10, 19, 19]


@pytest.mark.slow
def test_a_model_that_gives_no_number_yields_none_and_figures_that_say_so(wordy):
    assert values(wordy, "routing-t1")["p1_space.answer"] is None
    assert values(wordy, "routing-t8")["writer.layer"] is None
    for name, expected in {
        "routing-f2": "no number",
        "routing-f1": "no wrong number",
        "routing-f7": "no writer",
    }.items():
        figure = EXHIBITS[name].figure(Rendering.of(wordy, EXHIBITS[name]).view)
        assert expected in " ".join(text.get_text() for text in figure.findobj(Text)).lower().replace("\n", " ")
    for exhibit in (exhibit for name, exhibit in EXHIBITS.items() if name.startswith(("routing", "control"))):
        Rendering.of(wordy, exhibit).write()
    statuses = {(verdict.claim.paper, verdict.claim.number): verdict.status for verdict in Review.of(wordy).claims}
    assert statuses["routing", 5] == statuses["routing", 7] == "untestable"


@pytest.mark.parametrize(
    ("d2", "layer"), [([1, 8, 1, 8, 8], 4), ([8, 8], 1), ([8, 8, 1], None), ([1, 1, 8], 3), ([], None)]
)
def test_the_lock_in_is_where_the_wrong_answer_leads_to_the_end(d2, layer):
    assert rules.lock_in(8, [*map(Reading, d2)]) == Reading(layer)


def test_a_layer_at_the_threshold_of_over_attention_is_a_tie_and_others_are_not():
    reading = count_above(np.array([0.5, 1.2, 1.48, 2.0, 3.0]), threshold=1.5, within=0.1)
    assert (reading.value, reading.ties) == (2, {3: pytest.approx(np.log(1.5 / 1.48))})


def test_a_derived_value_inherits_ties():
    layer = rules.lock_in(8, [Reading(1, {8: 0.3}), Reading(1, {8: 0.4}), Reading(7, {8: 0.125}), Reading(8)])
    assert layer == Reading(4, {3: 0.125, 2: 0.4, 1: 0.4})


@pytest.mark.parametrize(
    ("reply", "first", "last"), [("10.", 10, 10), ("The 3rd of 12 is 7", 12, 7), ("none", None, None), ("", None, None)]
)
def test_integers_in_replies(reply, first, last):
    assert (first_integer(reply), last_integer(reply)) == (first, last)


@pytest.mark.parametrize("wrong", [0, 42])
def test_a_wrong_answer_outside_1_to_19_locks_in(tmp_path, wrong):
    cells = values(measured(tmp_path, {1: "5", 5: str(wrong)}, ["routing-mechanism"]), "routing-t8")
    assert (cells["writer.layer"], cells["writer.label"]) == (5, "mlp")


def task_of(model, key="qwen-1.5b", **changes):
    values = tiny.PARAMS.model_dump()
    values["routing"]["models"][key] |= changes
    params = type(tiny.PARAMS).model_validate(values)
    return RepeatedTokenTask(
        Job(
            params,
            params.profiles["smoke"],
            key,
            "fp32",
            model,
            stimuli.rows(params, None),
            Steps(Transcript(model.chat)),
        ),
        42,
    )


def test_fixed_is_yes_for_a_count_of_two_tokens_that_the_ablated_model_gives():
    """Each token names the next: the prompt's last gives 1, 1 gives 0, and 0 ends. But MLP 3 writes 8."""
    model = tiny.build("qwen2")
    for layer in model.layers:
        layer.mlp.down_proj.weight.data.zero_()
        layer.self_attn.o_proj.weight.data.zero_()
    task = task_of(model, intervened=3, ablation_lengths=[10, 11])
    chain = [task.prompt(task.cases.p1()).ids[-1], *model.number(10), model.chat.tokenizer.eos_token_id]
    axes = torch.eye(32, device=model.device)
    model.decoder.embed_tokens.weight.data[chain[:-1]] = axes[:3]
    model.network.lm_head.weight.data[[*chain[1:], *model.number(8)]] = 20 * axes[:4]
    model.layers[2].mlp.down_proj.bias = torch.nn.Parameter(9 * axes[3], requires_grad=False)
    zeroed = mechanism.ablations(task).query("ablation == 'zero'").assign(row=None)
    assert {row.n: (row.value, fixed(row, row.n).value) for row in zeroed.itertuples()} == {
        10: ("1", "yes"),
        11: ("1", "no"),
    }


def test_a_step_takes_rows_with_or_without_readouts_or_tables_and_stores_nothing_for_no_rows():
    task = task_of(tiny.model("qwen2"))
    case, table = task.cases.p1(), pd.DataFrame({"x": [1]})
    read = task.step("read", lambda _: [{"p": Probability(Run(task.prompt(case)), 3)}])["read"]
    assert 0 < read["p"].item() < 1 and read["runs"].item().startswith("p=")
    assert task.step("rows", lambda _: [task.labels(case)])["rows"]["runs"].item().startswith("prompt=")
    assert task.step("one", lambda _: table)["one"].equals(table.assign(seed=42))
    assert list(task.step("two", lambda _: {"a": table, "b": table})) == ["a", "b"]
    assert task.step("none", lambda _: []) == {}
    assert [record["name"] for record in task.steps.records] == ["read-42", "rows-42", "one-42", "two-42", "none-42"]


def test_an_experiment_is_repeated_for_each_near_tie_of_the_answer_and_of_the_layer(monkeypatch):
    monkeypatch.setattr(UnpackedRunner, "read", lambda *_: Reading(8, {7: 0.125}))
    task = task_of(tiny.model("qwen2"), failing_n=10)
    task.intervened = lambda contrast: Reading(3, {2: 0.125}) if contrast.wrong == 8 else Reading(None)
    rows = task.across_near_ties(
        lambda n, contrast, layer: [{"at": (n, contrast.wrong, layer)}], [9, 10], intervening=True
    )
    assert list(rows["at"]) == [(n, *outcome) for n in (9, 10) for outcome in [(8, 3), (8, 2), (7, None)]]


def test_each_answer_gets_its_own_number_of_tokens(monkeypatch):
    monkeypatch.setattr(UnpackedRunner, "read", lambda _, answer: Reading(answer.max_tokens))
    task = task_of(tiny.model("qwen2"))
    rows, cases = pd.DataFrame(behaviour.sweeps(task)), task.cases
    assert (rows["value"].astype(int) == rows["max_tokens"]).all()
    limits = rows.groupby("case")["max_tokens"].agg(set)
    assert limits[cases.p1().id] == {8, 16}
    assert limits[cases.paraphrases(10)["tally"].id] == limits[cases.symbols(10)["cat"].id] == {8}


def test_table_5_of_qwen_is_at_its_own_layer_and_the_interventions_at_the_writer(rehearsed):
    cells = [
        cell for name in ("t5", "t6", "t7", "f7") for cell in Results(rehearsed).cells(EXHIBITS[f"routing-{name}"])
    ]
    assert [cell.value for cell in cells if (cell.model, cell.name) == ("qwen-1.5b", "layer")] == [23, 24, 24, 24]


def test_no_near_tie_within_a_settled_run_changes_its_lengths():
    answers = {8: Reading(8), 9: Reading(2), 10: Reading(10)} | dict.fromkeys(range(11, 20), Reading(10, {2: 0.125}))
    for n in range(11, 20):
        assert nearly_settled(answers | {n: Reading(2, {10: 0.125})}) == (10, [*range(11, 20)])
    assert nearly_settled(answers | {12: Reading(2)}) == (10, [*range(13, 20)])
    assert nearly_settled({n: Reading(n, {1: 0.125}) for n in (5, 6, 7)}) == (None, [])


@pytest.mark.parametrize(
    ("wrong", "lengths", "chosen"),
    [
        (1, range(5, 21), [5, 7, 8, 20]),
        (1, range(10, 20), []),
        (10, range(11, 21), [11, 14, 16, 19]),
        (10, [11, 12, 13, 25, 30, 35], [11, 12, 13]),
        (20, [25, 30, 35, 40], [30, 35, 40]),
        (10, [5, 6, 7, 11, 12, 13, 14], [5, 6, 7]),
    ],
)
def test_a_settled_answer_is_analysed_where_it_parts_from_the_count_by_a_digit(wrong, lengths, chosen):
    assert chosen_lengths(task_of(tiny.model("qwen2")), wrong, lengths) == chosen
