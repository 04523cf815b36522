"""The measure of drift finds what was planted in a copy of the reference."""

import runpy
from dataclasses import replace

import pytest

from artifact.base.paths import DATA
from artifact.pipeline.selection import Selection
from artifact.store.expected import REFERENCE
from artifact.verify.review import Review

DRIFT = runpy.run_path(str(DATA / "benchmarks/drift.py"))


@pytest.fixture(scope="module")
def recorded():
    return Review.of_file(Selection("small").workspace(), REFERENCE)


def test_a_planted_drift_is_given_as_its_share_of_the_tolerance(recorded):
    victim = next(
        cell for cell in recorded.cells if (cell.exhibit, cell.dtype, cell.kind) == ("routing-f3", "fp32", "r2")
    )
    cells = [replace(cell, value=cell.value - 0.0012) if cell is victim else cell for cell in recorded.cells]
    [line] = [line for line in list(DRIFT["drifts"](replace(recorded, cells=cells)))[1:] if len(line.split()) > 4]
    assert line.split()[4:] == ["0.60", "routing-f3", victim.model, victim.name]  # The tolerance is 0.002.


def test_a_claim_that_changes_its_status_is_named(recorded):
    assert DRIFT["changed_claims"](recorded) == []
    cells = [replace(cell, value=0.0) if cell.kind == "r2" else cell for cell in recorded.cells]
    changed = DRIFT["changed_claims"](replace(recorded, cells=cells))
    assert {"papers_test holds became fails", "status inconclusive became fails"} == {
        line.removeprefix("routing 4, smol-1.7b: ") for line in changed if line.startswith("routing 4, smol-1.7b")
    }
