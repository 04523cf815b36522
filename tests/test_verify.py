"""The diff: what passes, and all that must not."""

import csv
import json
import math
import re
import shutil
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny import PARAMS, cli, cli_process, planted, save

from artifact.base.errors import UsageError
from artifact.base.paths import DATA
from artifact.pipeline.selection import Selection
from artifact.pipeline.workspace_setup import prepare
from artifact.report import remarks
from artifact.report.run_files import as_json
from artifact.report.summary import print_summary
from artifact.store.cells_file import read_cells
from artifact.store.expected import PUBLISHED, REFERENCE, UNPUBLISHED, Expected
from artifact.store.results import Results
from artifact.store.workspace import Task
from artifact.study.cells import COLUMNS, KEY_COLUMNS, Cell
from artifact.verify.changed_params import SHIPPED, departures, noteworthy_departures
from artifact.verify.review import Review
from artifact.verify.verdicts import judge


@pytest.fixture
def published():
    return published_rows()


def published_rows(files=(*PUBLISHED, *UNPUBLISHED)):
    """The values that `paper` is compared with, as if a run had measured them."""
    rows = [row for path in files for row in csv.DictReader(path.read_text().splitlines())]
    return [
        row | {"dtype": dtype, "seed": "", "value": row["value"].partition(" to ")[0]}
        for row in rows
        for dtype in ["bf16", *["fp32"] * (row["exhibit"] == "routing-robustness")]
    ]


def saved(path, rows, columns=KEY_COLUMNS, encoding="utf-8", **dialect):
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore", **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def reviewed(path, **options):
    return Review.of_file(Selection("paper").workspace(), path, **options)


def first(rows, **wanted):
    return next(row for row in rows if wanted.items() <= row.items())


def test_the_published_values_pass_without_torch(published, tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    path = saved(tmp_path / "cells.csv", published)
    done = cli_process("verify", "--cells", path, "--strict", "--json", env={"PYTHONPATH": str(tmp_path)})
    assert done.returncode == 0, done.stderr
    assert [verdict["verdict"] for verdict in json.loads(done.stdout)["verdicts"]] == ["match"] * len(published)


def test_one_headline_value_past_its_tolerance_exits_1_and_is_named(published, tmp_path):
    row = first(published, source="paper", kind="r2", alternatives="")
    row["value"] = float(row["value"]) - 0.031
    done = cli("verify", "--cells", saved(tmp_path / "cells.csv", published))
    assert done.returncode == 1
    (line,) = [line for line in done.stdout.splitlines() if " yes" in line and "differs" in line]
    assert all(row[column] in line for column in ("exhibit", "model", "cell"))
    assert "partly reconstructed" in done.stdout and "zero is also within their tolerance" in done.stdout


def test_supporting_cells_and_fp32_count_only_under_strict_or_alone(published, tmp_path):
    fp32 = [row | {"dtype": "fp32"} for row in published if row["exhibit"] != "routing-robustness"]
    first(fp32, source="paper", kind="r2")["value"] = -5
    robustness = [row for row in published if row["exhibit"] == "routing-robustness"]
    assert reviewed(saved(tmp_path / "alone.csv", fp32 + robustness)).exit_code == 1
    both = saved(tmp_path / "both.csv", published + fp32)
    assert [reviewed(both, strict=strict).exit_code for strict in (False, True)] == [0, 1]
    first(published, source="authors-run")["value"] = -50
    supporting = saved(tmp_path / "supporting.csv", published)
    assert [reviewed(supporting, strict=strict).exit_code for strict in (False, True)] == [0, 1]


@pytest.mark.parametrize(
    ("value", "word"),
    [
        (0.02, "differs"),
        (0.04, "match"),
        (0.2, "match"),
        (0.3, "match"),
        (0.32, "differs"),
        ("0.09 to 0.25", "differs"),
    ],
)
def test_a_published_range_is_judged_as_one(published, tmp_path, value, word):
    row = first(published, cell="probe.repeated.L8.mae") | {"value": value}
    review = reviewed(saved(tmp_path / "cells.csv", [row]), only=["routing-text"])
    assert [verdict.status for verdict in review.verdicts if verdict.cell] == [word]


def test_a_missing_model_is_incomplete_and_that_wins_over_a_difference(published, tmp_path):
    first(published, source="paper", model="qwen-7b")["value"] = -5
    review = reviewed(saved(tmp_path / "cells.csv", [row for row in published if row["model"] != "llama-3b"]))
    assert (review.exit_code, len(review.failures)) == (3, 1)


def test_an_empty_file_never_passes(tmp_path):
    assert reviewed(saved(tmp_path / "header.csv", [])).exit_code == 3
    (tmp_path / "empty.csv").touch()
    assert cli("verify", "--cells", tmp_path / "empty.csv").returncode == 2


def test_a_stale_or_cut_measurement_gives_no_cells(rehearsed, tmp_path):
    task = Task("routing-mechanism", "llama-1b", "fp32")
    copy = replace(rehearsed, root=shutil.copytree(rehearsed.root, tmp_path / "copy"))
    method = copy.params.routing.method.model_copy(update={"ridge_alpha": 1})
    routing = copy.params.routing.model_copy(update={"method": method})
    edited = replace(copy, params=copy.params.model_copy(update={"routing": routing}))
    assert not Review.of(Results(copy), ["routing-t4"]).incomplete
    review = Review.of(Results(edited), ["routing-t4"])
    assert (review.exit_code, review.cells) == (3, [])
    assert "stale" in review.unmeasured[task].reason
    lens = copy.folder(task) / "lens.parquet"
    lens.write_bytes(lens.read_bytes()[:-9])
    assert list(Review.of(Results(copy), ["routing-t4"]).unmeasured) == [task]


@pytest.mark.parametrize("text", ["#N/A", "none"])
def test_text_in_place_of_numbers_differs_and_supports_no_claim(published, tmp_path, text):
    rows = [row | {"value": text} if row["kind"] == "attention" else row for row in published]
    review = reviewed(saved(tmp_path / "cells.csv", rows))
    assert review.exit_code == 1
    assert {
        result.papers_test for result in review.claims if (result.claim.paper, result.claim.number) == ("routing", 3)
    } == {"not-run"}


def test_a_file_as_a_spreadsheet_saves_it(published, tmp_path):
    rows = [row | {"value": row["value"] + ".0" * row["value"].isdigit()} for row in published]
    rows = [row | {"seed": f"{seed}.0"} for row in rows for seed in (42, 123, 456)]
    path = saved(tmp_path / "cells.csv", [*rows[:5], {}, *rows[5:], {}], KEY_COLUMNS[::-1], "utf-8-sig")
    assert path.read_bytes().startswith(b"\xef\xbb\xbfvalue,") and b"\r\n,,,,,\r\n" in path.read_bytes()
    assert reviewed(path, strict=True).exit_code == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dtype": "bfloat16"}, "line 3: there is no precision 'bfloat16'. Did you mean 'bf16'"),
        ({"model": "lama-1b"}, "line 3: There is no model 'lama-1b'. Did you mean 'llama-1b'"),
        ({"seed": "x"}, "line 3: seed must be a whole number"),
        ({"value": ""}, "line 3: value is empty"),
        ({}, "line 3: this cell is also on line 2"),
    ],
)
def test_a_faulty_row_is_named_by_its_line(published, tmp_path, change, message):
    with pytest.raises(UsageError, match=message):
        reviewed(saved(tmp_path / "cells.csv", [published[0], published[0] | change]))


@pytest.mark.parametrize(
    ("kind", "expected", "value", "ties", "word"),
    [
        ("answer", {"value": 8}, 8, {}, "match"),
        ("answer", {"value": 8}, 9, {8: 0.25}, "near-tie"),
        ("answer", {"value": 8}, 9, {8: 0.375}, "differs"),
        ("answer", {"value": 8, "ties": {9: 0.125}}, 9, {8: 0.375}, "near-tie"),
        ("answer", {"value": 8, "ties": {9: 0.375, 7: 0}}, 9, {8: 0.375}, "differs"),
        ("answer", {"value": 8, "alternatives": (9,)}, 9, {}, "disputed"),
        ("answer", {"value": 0}, None, {}, "differs"),
        ("exact", {"value": None}, None, {}, "match"),
        ("r2", {"value": 0.9}, math.nan, {}, "differs"),
        ("probability", {"value": 0.73}, 0.78, {}, "match"),
        ("probability", {"value": 0.73}, 0.79, {}, "differs"),
        ("probability", {"value": 0.73, "spread": 0.1}, 0.79, {}, "match"),
        ("ratio", {"value": 2}, 2.19, {}, "match"),
        ("ratio", {"value": 2}, 2.21, {}, "differs"),
    ],
)
def test_verdicts(kind, expected, value, ties, word):
    row = Expected("routing-t1", "llama-1b", "x", kind=kind, headline=True, **expected)
    assert judge(Cell("x", value, kind, ties), row, PARAMS.tolerances, ties_count=True, picks={})[0] == word


def test_the_committed_cells_agree_with_the_reference_which_holds_both_precisions():
    small = Selection("small").workspace()
    assert Review.of_file(small, small.tables / "cells.csv").exit_code == 0
    names = {"bf16": set(), "fp32": set()}
    for row in csv.DictReader(REFERENCE.read_text().splitlines()):
        names[row["dtype"]].add((row["exhibit"], row["model"]))
    followup = Selection("followup").workspace()
    recorded = Review.of_file(followup, DATA / "paper_tables/followup/cells.csv")
    assert recorded.exit_code == 0
    assert names["fp32"] == names["bf16"] | {(cell.exhibit, cell.model) for cell in recorded.cells}


def test_an_exhibit_without_headline_cells_is_decided_by_its_supporting_ones(published, tmp_path):
    wrong = [row | {"value": 777} if row["exhibit"] == "routing-f2" else row for row in published]
    path = saved(tmp_path / "cells.csv", wrong)
    assert (
        reviewed(path, only=["routing-f2"]).exit_code
        == reviewed(path, only=["routing-f2", "routing-t1"]).exit_code
        == 1
    )
    whole = reviewed(path)
    assert whole.exit_code == 0 and "50 differ" in remarks.meaning(whole, 0)
    one_row = saved(tmp_path / "one.csv", [first(wrong, exhibit="routing-f2")])
    assert reviewed(one_row, only=["routing-f2"]).exit_code == 3


def reference_rows():
    return [
        row
        for row in csv.DictReader(REFERENCE.read_text().splitlines())
        if (row["dtype"] == "fp32" and "followup" not in row["exhibit"]) or row["exhibit"] == "routing-robustness"
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("profile", "rows"), [("paper", published_rows(PUBLISHED)), ("small", reference_rows())], ids=["paper", "small"]
)
@given(data=st.data())
def test_spoiling_any_judged_cell_under_any_selection_that_holds_it_never_passes(profile, rows, data, tmp_path_factory):
    workspace, path = Selection(profile).workspace(), tmp_path_factory.getbasetemp() / "spoilt.csv"
    exhibits = sorted({row["exhibit"] for row in rows})
    only = data.draw(st.lists(st.sampled_from(exhibits), unique=True, max_size=3))
    clean = Review.of_file(workspace, saved(path, rows, COLUMNS), only)
    judged = [verdict for verdict in clean.verdicts if verdict.decisive]
    assert clean.exit_code == 0 and {verdict.expected.exhibit for verdict in judged} >= set(only)
    wanted = data.draw(st.sampled_from(judged)).cell.row()
    victim = first(rows, **{name: wanted[name] for name in KEY_COLUMNS[:-1]})
    damage = data.draw(st.sampled_from([{"value": 777}, {"value": "nan"}, {"value": "#N/A"}, {"cell": "typo"}]))
    spoilt = [row | {"ties": "", "elsewhere": ""} | damage if row is victim else row for row in rows]
    missing_second_precision = "cell" in damage and victim["dtype"] == "fp32"
    review = Review.of_file(workspace, saved(path, spoilt, COLUMNS), only, strict=missing_second_precision)
    assert review.exit_code != 0


@pytest.mark.parametrize("kind", ["r2", "attention", "depth", "logit", "ratio", "probability", "accuracy", "layer"])
def test_no_tie_excuses_a_value_that_no_argmax_could_give(published, tmp_path, kind):
    row = first(published, kind=kind)
    path = saved(tmp_path / "cells.csv", [row | {"value": 777, "ties": f"{row['value']}:0.1"}], COLUMNS)
    assert [verdict.status for verdict in reviewed(path).verdicts if verdict.cell] == ["differs"]


def test_a_tie_does_not_excuse_a_plausible_value_of_a_smooth_kind_but_does_a_hit_rate(published, tmp_path):
    rows = [first(published, exhibit="countscope-t20", cell=name) for name in ("k1.ci", "k1.hit_rate")]
    path = saved(
        tmp_path / "cells.csv", [row | {"value": 0.01, "ties": f"{row['value']}:0.1"} for row in rows], COLUMNS
    )
    words = {verdict.expected.cell: verdict.status for verdict in reviewed(path).verdicts if verdict.cell}
    assert words == {"k1.ci": "differs", "k1.hit_rate": "near-tie"}


@pytest.mark.parametrize("gap", ["-inf", "-0.1", "nan"])
def test_an_impossible_gap_is_refused(published, tmp_path, gap):
    with pytest.raises(UsageError, match="line 2: a tie's gap"):
        reviewed(saved(tmp_path / "cells.csv", [published[0] | {"ties": f"8:{gap}"}], COLUMNS))


@pytest.mark.parametrize(
    ("value", "elsewhere", "word"),
    [
        (0.5, "0.37:0.02@routing-text/most_ignoring.layer=28", "near-tie"),
        (0.5, "0.37:0.02@routing-text/most_ignoring.layer=27", "differs"),
        (0.5, "0.37:0.3@routing-text/most_ignoring.layer=28", "differs"),
        (0.36, "0.45:0.2@routing-text/most_ignoring.layer=28", "differs"),
        (0.36, "0.37:0.02@routing-text/most_ignoring.layer=28", "match"),
    ],
)
def test_a_cell_read_at_a_picked_place_is_judged_at_the_expected_place(published, tmp_path, value, elsewhere, word):
    row = first(published, cell="most_ignoring.ratio") | {"value": value, "elsewhere": elsewhere}
    assert [v.status for v in reviewed(saved(tmp_path / "cells.csv", [row], COLUMNS)).verdicts if v.cell] == [word]


def test_every_seed_is_judged_whichever_seeds_are_asked_for(tmp_path):
    row = {"exhibit": "routing-t1", "model": "smol-1.7b", "dtype": "bf16", "cell": "p1_space.answer"}
    path = saved(tmp_path / "cells.csv", [row | {"seed": 42, "value": 10}, row | {"seed": 123, "value": 99}])
    review = Review.of_file(Selection("small", seeds=[42, 123, 7]).workspace(), path)
    words = {v.seed: v.status for v in review.verdicts if row.items() <= v.row().items()}
    assert words == {42: "match", 123: "differs", 7: "not-run"}


def test_one_seed_of_three_is_incomplete_unless_it_is_all_that_was_asked_for(published, tmp_path):
    rows = [row | {"seed": 42} if row["exhibit"].startswith("routing") else row for row in published]
    whole, asked = (
        cli("verify", "--cells", saved(tmp_path / "cells.csv", rows), *more) for more in ([], ["--seed", 42])
    )
    assert whole.returncode == 3 and "Seed 123 is missing" in whole.stdout and "Seed 456 is missing" in whole.stdout
    assert asked.returncode == 0 and "leaves out the profile's seeds 123, 456" in asked.stdout


def test_rows_that_match_no_expected_cell_are_counted_and_named(published, tmp_path):
    path = saved(tmp_path / "cells.csv", [*published, published[0] | {"cell": "p1_spaec.answer"}])
    assert re.search(r"not judged: 1\..*\n.*llama-1b p1_spaec.answer", cli("verify", "--cells", path).stdout)
    assert [row["cell"] for row in json.loads(cli("verify", "--cells", path, "--json").stdout)["unmatched"]] == [
        "p1_spaec.answer"
    ]


def test_many_unpublished_cells_take_one_line_of_the_summary(published, tmp_path):
    more = [published[0] | {"cell": f"unpublished{n}.answer"} for n in range(100)]
    done = cli("verify", "--cells", saved(tmp_path / "cells.csv", [*published, *more]))
    assert done.returncode == 0 and "not judged: 100." in done.stdout and "unpublished0" not in done.stdout


def test_a_cell_given_both_pooled_and_for_a_seed_is_refused(published, tmp_path):
    with pytest.raises(UsageError, match="line 3: this cell is also on line 2"):
        reviewed(saved(tmp_path / "cells.csv", [published[0], published[0] | {"seed": 42, "value": 3}]))


def test_every_changed_parameter_is_named(published, tmp_path):
    text = (DATA / "params.yaml").read_text()
    assert SHIPPED.read_text() == text, f"To ship a changed params.yaml, copy it to {SHIPPED}."
    (tmp_path / "wide.yaml").write_text(text.replace("within: 0.03", "within: 9").replace("effect: 0.3", "effect: 0"))
    flags = ["verify", "--cells", saved(tmp_path / "cells.csv", published), "--params", tmp_path / "wide.yaml"]
    assert "tolerances.r2.within is 9.0 (shipped: 0.03)" in cli(*flags).stdout
    changed = json.loads(cli(*flags, "--json").stdout)["changed_parameters"]
    assert [change["parameter"] for change in changed] == ["tolerances.r2.within", "claims.effect"]


def noteworthy(selection):
    workspace = selection.workspace()
    assert departures(workspace.params, workspace.name)
    return [change.parameter for change in noteworthy_departures(workspace.params, workspace.name, selection.command())]


@pytest.mark.parametrize(
    "flags",
    [
        {"models": ["smol-360m"]},
        {"headline": True},
        {"dtype": "all", "seeds": [7]},
        {"settings": ["routing.method.ridge_alpha=2", "countscope.answer_prefix.*=It is "]},
        {"settings": ["profiles.small.lists={series: 5, pairs: null}", "profiles.small.token_budget=512"]},
    ],
)
def test_the_summary_leaves_out_changes_that_were_asked_for(flags):
    assert noteworthy(Selection("small", **flags)) == []


@pytest.mark.parametrize(
    "setting",
    [
        "tolerances.r2.within=9",
        "claims.effect=0",
        "tie_window=1",
        "statistics.resamples=100",
        "profiles.paper.expected=nothing",
        "profiles.paper.lists.series=2",
        "profiles.paper.lists.pairs=50",
        "profiles.paper.seeds=[42]",
        "profiles.paper.routing.every_seed=false",
    ],
)
def test_the_summary_lists_a_typed_change_that_can_weaken_a_check(setting):
    assert noteworthy(Selection("paper", dtype="bf16", settings=[setting])) == [setting.partition("=")[0]]


def test_the_summary_lists_an_edit_in_a_file_but_not_the_entries_of_a_users_model(tmp_path):
    (edits := tmp_path / "edits.yaml").write_text("routing: {method: {ridge_alpha: 2}}")
    models = [str(save(planted({1: "5"}), tmp_path / "model")), "smol-360m"]
    typed = ["routing.method={answer_tokens: 20}", "routing.models.*.failing_n=7", "profiles.small.lists.series=1"]
    selection = Selection("small", models=models, answer_prefix="It is", params=edits, settings=typed)
    assert noteworthy(selection) == ["routing.method.ridge_alpha", "profiles.own.lists.series"]


def test_the_summary_reads_the_workspaces_command_and_json_keeps_every_change(tmp_path, capsys):
    selection = Selection("small", models=["smol-360m"], workdir=tmp_path)
    review = Review.of(Results(selection.workspace()), ["routing-t4"])
    print_summary(review, review.exit_code)
    assert "differ from the shipped ones:\n  profiles.small.models.routing is" in capsys.readouterr().out
    prepare(review.workspace, selection.command())
    print_summary(review, review.exit_code)
    assert "shipped" not in capsys.readouterr().out
    printed = json.loads(as_json(review))
    assert len(printed["changed_parameters"]) == 3
    assert list(printed["unmeasured"][0]) == ["group", "model", "dtype", "reason", "excused", "damaged"]


@pytest.mark.parametrize(("delimiter", "point"), [(";", "."), (";", ","), ("\t", "."), ("\t", ","), (",", ",")])
def test_semicolons_tabs_and_decimal_commas_give_the_cells_of_a_clean_file(tmp_path, delimiter, point):
    numeric = ("value", "sd", "low", "high")
    rows = [row | {name: row[name].replace(".", point) for name in numeric} for row in reference_rows()]
    clean = read_cells(saved(tmp_path / "clean.csv", reference_rows(), COLUMNS))
    assert read_cells(saved(tmp_path / "cells.csv", rows, COLUMNS, delimiter=delimiter)) == clean


def test_the_authors_own_run_differs_nowhere_and_refutes_none_of_their_claims():
    review = reviewed(DATA / "paper_tables/authors/routing-may-2026.csv")
    assert Counter(verdict.status for verdict in review.verdicts if verdict.cell) == {"match": 463, "disputed": 17}
    tests = {
        (result.claim.number, result.model): result.papers_test
        for result in review.claims
        if result.claim.paper == "routing"
    }
    assert set(tests.values()) == {"holds", "not-applicable", "not-run"}
    assert tests[4, "qwen-1.5b"] == tests[6, "llama-3b"] == tests[6, "qwen-1.5b"] == tests[7, "llama-1b"] == "holds"
    assert (tests[1, "all"], tests[1, "qwen-3b"]) == ("holds", "not-applicable")
