"""The diff: what passes, and all that must not."""

import csv
import json
import math
import shutil
from dataclasses import replace

import pytest
from tiny import PARAMS, cli

from artifact.errors import UsageError
from artifact.exhibits.cells import KEY_COLUMNS, Cell
from artifact.exhibits.results import Results
from artifact.pipeline.selection import Selection
from artifact.pipeline.workspace import Task
from artifact.verify.expected import PUBLISHED, REFERENCE, Expected
from artifact.verify.review import Review
from artifact.verify.verdicts import judge


@pytest.fixture
def published():
    """The published values, as if a run had measured them."""
    rows = [row for path in PUBLISHED for row in csv.DictReader(path.read_text().splitlines())]
    return [
        row | {"dtype": dtype, "seed": ""}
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
    done = cli("verify", "--cells", path, "--strict", "--json", env={"PYTHONPATH": str(tmp_path)})
    assert done.returncode == 0, done.stderr
    assert [verdict["verdict"] for verdict in json.loads(done.stdout)["verdicts"]] == ["match"] * len(published)


def test_one_headline_value_past_its_tolerance_exits_1_and_is_named(published, tmp_path):
    row = first(published, source="paper", kind="r2", alternatives="")
    row["value"] = float(row["value"]) - 0.031
    done = cli("verify", "--cells", saved(tmp_path / "cells.csv", published))
    assert done.returncode == 1
    (line,) = [line for line in done.stdout.splitlines() if " yes" in line and "differs" in line]
    assert all(row[column] in line for column in ("exhibit", "model", "cell"))
    assert "partly reconstructed" in done.stdout and "A result of zero" in done.stdout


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
    assert {each.status for each in review.claims if (each.claim.paper, each.claim.number) == ("routing", 3)} == {
        "not-run"
    }


def test_a_file_as_a_spreadsheet_saves_it(published, tmp_path):
    rows = [row | {"value": row["value"] + ".0" * row["value"].isdigit(), "seed": "42.0"} for row in published]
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
    assert judge(Cell("x", value, kind, ties), row, PARAMS.tolerances)[0] == word


def test_the_committed_cells_agree_with_the_reference_which_holds_both_precisions():
    small = Selection("small").workspace()
    assert Review.of_file(small, small.tables / "cells.csv").exit_code == 0
    names = {"bf16": set(), "fp32": set()}
    for row in csv.DictReader(REFERENCE.read_text().splitlines()):
        names[row["dtype"]].add((row["exhibit"], row["model"]))
    assert names["bf16"] == names["fp32"] != set()
