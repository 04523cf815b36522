"""Which precision sets the exit code, and how bf16's rounding is told from a real difference."""

import csv
import random

import pandas as pd
import pytest
from test_verify import first, published_rows, saved
from tiny import PARAMS, cli

from artifact.catalog.papers import EXHIBITS
from artifact.papers.routing.present.probe import error_cells
from artifact.pipeline.selection import Selection
from artifact.report import remarks
from artifact.report.rendering import Rendering
from artifact.store import expected
from artifact.store.expected import REFERENCE
from artifact.study.cells import COLUMNS, EXACT_KINDS, Cell
from artifact.study.exhibit import Source
from artifact.verify.review import Review

PROBE_ERROR = {"exhibit": "routing-text", "model": "smol-360m", "seed": "42", "cell": "probe.repeated.L16.mae"}


def recorded(*dtypes):
    """The reference's rows, as a run of `small` in these precisions would write them."""
    rows = csv.DictReader(REFERENCE.read_text().splitlines())
    of_small = [row for row in rows if not row["exhibit"].startswith("followup")]
    return [row for row in of_small if row["dtype"] in dtypes or row["exhibit"] == "routing-robustness"]


def has_decimals(row):
    return row["kind"] not in EXACT_KINDS and row["value"] != "none"


@pytest.fixture
def review(tmp_path):
    def of(profile, rows, **options):
        return Review.of_file(Selection(profile).workspace(), saved(tmp_path / "cells.csv", rows, COLUMNS), **options)

    return of


def test_in_fp32_every_cell_sets_the_exit_code_and_a_change_of_a_hundredth_is_caught(review):
    rows = recorded("fp32")
    changed = [row for row in rows if row["dtype"] == "fp32" and has_decimals(row)]
    for row in changed:
        scale = float(row["value"]) if row["cell"] == "indirect_effect" else 1
        row |= {"value": float(row["value"]) + 0.01 * scale, "ties": "", "elsewhere": ""}
    run = review("small", rows)
    assert all(verdict.decisive for verdict in run.verdicts if verdict.dtype == "fp32")
    assert (run.exit_code, len(run.failures)) == (1, len(changed))


def test_in_fp32_the_differences_between_machines_pass(review):
    rng = random.Random(0)
    rows = [
        row | {"value": float(row["value"]) + rng.choice([-2e-4, 2e-4])} if has_decimals(row) else row
        for row in recorded("fp32")
    ]
    run = review("small", rows)
    assert run.exit_code == 0 and {verdict.status for verdict in run.verdicts} == {"match"}


@pytest.mark.parametrize(("gap", "code"), [(0.001, 0), (0.1, 1)])
def test_in_fp32_only_a_tie_as_close_as_its_rounding_excuses_another_answer(review, gap, code):
    row = first(rows := recorded("fp32"), exhibit="routing-t1", kind="answer")
    row |= {"value": 77, "ties": f"{row['value']}:{gap}"}
    assert review("small", rows).exit_code == code


def test_beside_fp32_no_bf16_cell_of_small_sets_the_exit_code(review):
    rows = [row | {"value": 777} if row["dtype"] == "bf16" else row for row in recorded("bf16", "fp32")]
    run = review("small", rows)
    assert run.exit_code == 0 and "The bf16 cells do not set the exit code" in " ".join(remarks.caveats(run))
    assert review("small", rows, strict=True).exit_code == 1


def test_a_file_of_both_precisions_that_lacks_an_exhibit_in_fp32_is_incomplete(review):
    rows = [row for row in recorded("bf16", "fp32") if (row["exhibit"], row["dtype"]) != ("routing-t4", "fp32")]
    assert review("small", rows).exit_code == 3


def test_a_bf16_run_of_small_is_excused_only_by_an_fp32_exhibit_that_agrees_throughout(review):
    first(bf16 := recorded("bf16"), **PROBE_ERROR)["value"] = 0.411  # As on an Ice Lake Xeon.
    alone = review("small", bf16)
    assert alone.exit_code == 1 and "routing-text may be rounding" in " ".join(remarks.caveats(alone))
    check = [row for row in recorded("fp32") if (row["exhibit"], row["model"]) == ("routing-text", "smol-360m")]
    checked = review("small", bf16 + check)
    (note,) = [verdict.note for verdict in checked.verdicts if verdict.status == "rounding"]
    assert checked.exit_code == 0 and "0.411 in bf16 and 0.1237 in fp32" in note
    assert review("small", bf16 + check[:-1]).exit_code == 1
    other = first(check, cell="probe.unique.L20.mae")
    other["value"] = float(other["value"]) + 0.01
    assert review("small", bf16 + check).exit_code == 1


@pytest.mark.parametrize(
    ("cell", "bf16", "fp32", "word"),
    [  # The paper gives 0.09 to 0.25 for the error, with a tolerance of 0.06, and 4 for the count of layers.
        ("probe.repeated.L8.mae", 0.41, 0.12, "rounding"),
        ("probe.repeated.L8.mae", 0.41, 0.60, "rounding"),
        ("probe.repeated.L8.mae", 0.41, 0.40, "differs"),
        ("probe.repeated.L8.mae", 0.90, 0.70, "differs"),
        ("probe.repeated.L8.mae", 0.41, "inf", "differs"),
        ("probe.repeated.L8.mae", 0.41, "none", "differs"),
        ("probe.repeated.L8.mae", "nan", 0.12, "differs"),
        ("probe.repeated.L8.mae", "#N/A", 0.12, "differs"),
        ("probe.lower_error_layers", 1, 4, "rounding"),
        ("probe.lower_error_layers", 1, 2, "differs"),
        ("probe.lower_error_layers", 1, 1, "differs"),
    ],
)
def test_a_published_value_is_excused_where_the_precisions_lie_as_far_apart(review, cell, bf16, fp32, word):
    row = first(rows := published_rows(), cell=cell)
    row["value"] = bf16
    rows.append(row | {"dtype": "fp32", "value": fp32})
    run = review("paper", rows)
    assert [verdict.status for verdict in run.verdicts if verdict.status != "match"] == [word]
    assert run.exit_code == (word == "differs")
    assert review("paper", rows, strict=True).failures


def test_a_fault_of_bf16_alone_is_caught_where_the_paper_compares_the_precisions(review):
    fp32 = [row | {"dtype": "fp32"} for row in published_rows() if row["exhibit"] != "routing-robustness"]
    rows = [row | {"value": 777} if row["dtype"] == "bf16" else row for row in published_rows()]
    run = review("paper", rows + fp32)
    assert run.exit_code == 1 and {verdict.expected.exhibit for verdict in run.failures} == {"routing-robustness"}


def test_the_summary_shows_both_values_of_a_cell_that_rounding_explains(tmp_path):
    row = first(rows := published_rows(), cell="probe.repeated.L8.mae")
    row["value"] = 0.41
    done = cli("verify", "--cells", saved(tmp_path / "cells.csv", [*rows, row | {"dtype": "fp32", "value": 0.12}]))
    assert done.returncode == 0 and "0.41 in bf16 and 0.12 in fp32" in done.stdout
    assert "that rounding can explain" in done.stdout.splitlines()[-1]


def test_the_count_of_lower_errors_allows_whatever_errors_within_their_tolerance_would_give():
    def count(repeated, unique):
        errors = {"repeated": repeated, "unique": unique}
        rows = [(name, layer, mae) for name, mae in errors.items() for layer in range(17)]
        probe = pd.DataFrame(rows, columns=["condition", "layer", "mae"]).assign(seed=42)
        probe["row"] = [("probe", index) for index in probe.index]
        source = Source({"probe": probe, "setup": pd.DataFrame({"seed": [42]})}, PARAMS, "llama-1b")
        return next(cell for cell in error_cells(source) if cell.name == "probe.lower_error_layers")

    assert count(0.20 + 0.059, 0.31 - 0.059).value == 0
    assert count(0.20, 0.31).reading.options.keys() == {0, 1, 2, 3, 4}
    assert count(0.20, 0.33).reading.options.keys() == {4}


def probe_errors(model, dtype, repeated):
    """The cells of `control-precision`, with these errors on repeated words and 0.3 on unique words."""
    errors = {"repeated": repeated, "unique": [0.3] * len(repeated)}
    return [
        Cell(f"probe.{name}.L{layer}.mae", error, "error", exhibit="control-precision", model=model, dtype=dtype)
        for name in errors
        for layer, error in enumerate(errors[name], start=8)
    ]


@pytest.mark.parametrize(
    ("errors", "outcome"),
    [
        ({"bf16": [0.2, 0.2], "fp32": [0.1, 0.1]}, "in both precisions"),
        ({"bf16": [0.2, 0.2], "fp32": [0.1, 0.4]}, "only in bf16"),
        ({"bf16": [0.4, 0.2], "fp32": [0.1, 0.1]}, "only in fp32"),
        ({"bf16": [0.4, 0.4], "fp32": [0.4, 0.4]}, "in neither precision"),
        ({"bf16": [0.2, 0.2]}, "yes in bf16; fp32 was not run"),
    ],
)
def test_a_run_of_paper_says_in_which_precisions_the_lower_probe_error_is_found(errors, outcome):
    cells = [cell for dtype in errors for cell in probe_errors("llama-1b", dtype, errors[dtype])]
    exhibit = EXHIBITS["control-precision"]
    view = Rendering(Selection("paper").workspace(), exhibit, cells).view
    rows = exhibit.table(view).rows
    assert [row[1] for row in rows] == [*errors] and rows[0][-1] == outcome
    (ax,) = exhibit.figure(view).axes
    assert [[*line.get_ydata()] for line in ax.lines[::2]] == [*errors.values()]


def test_small_takes_the_other_precision_from_the_reference_and_says_so_unless_a_parameter_differs(
    tmp_path, monkeypatch
):
    reference = [*probe_errors("smol-360m", "bf16", [0.4]), *probe_errors("smol-360m", "fp32", [0.2])]
    monkeypatch.setattr(expected, "REFERENCE", saved(tmp_path / "ref.csv", [cell.row() for cell in reference], COLUMNS))
    exhibit, cells = EXHIBITS["control-precision"], probe_errors("smol-360m", "fp32", [0.1])
    usual = Rendering(Selection("small").workspace(), exhibit, cells)
    rows = exhibit.table(usual.view).rows
    assert [(row[1], row[3]) for row in rows] == [("bf16 (our reference run)", "0.40"), ("fp32", "0.10")]
    assert "The bf16 values are from our reference run" in " ".join(usual.notes)
    changed = Selection("small", settings=["routing.method.ridge_alpha=1"], workdir=tmp_path / "run").workspace()
    assert not Rendering(changed, exhibit, cells).view.from_reference
