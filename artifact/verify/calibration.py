"""How each claim's test did on cases whose truth is known."""

from collections import Counter
from functools import cache
from typing import Literal, NamedTuple

from artifact.base.paths import DATA
from artifact.catalog.papers import CLAIMS
from artifact.store.cells_file import records
from artifact.study.evidence import Claim

RECORD = DATA / "paper_tables" / "reference" / "calibration.csv"


class Trial(NamedTuple):
    paper: str
    claim: int
    case: str
    on: str  # `model` or `cells`.
    truth: str
    status: str
    evidence: str

    @property
    def result(self) -> Literal["right", "undecided", "wrong"]:
        """A status is wrong if it asserts what is not so, and undecided if it holds back where it need not."""
        about_some = any(each.some_models for each in CLAIMS if (each.paper, each.number) == (self.paper, self.claim))
        right = {
            "true": ["holds"],
            "false": ["not-applicable" if about_some else "fails"],  # One model cannot refute a claim about some.
            "untestable": ["untestable", "not-applicable"],
        }
        if self.status in right[self.truth]:
            return "right"
        return "wrong" if self.status in ("holds", "fails", "not-run") else "undecided"


@cache
def recorded() -> list[Trial]:
    rows = (row for _, row in records(RECORD, Trial._fields))
    return [Trial(row["paper"], int(row["claim"]), *(row[name] for name in Trial._fields[2:])) for row in rows]


def record_of(claim: Claim) -> str:
    """Return a sentence on how a claim's test did in the recorded calibration."""
    trials = [trial for trial in recorded() if (trial.paper, trial.claim) == (claim.paper, claim.number)]
    if not trials:
        return "Its test has not been calibrated."
    results, on_cells = Counter(trial.result for trial in trials), sum(trial.on == "cells" for trial in trials)
    others = "".join(f", {results[result]} {result}" for result in ("undecided", "wrong") if results[result])
    constructed = f" ({on_cells} on constructed cells)" if on_cells else ""
    return f"Calibration: {results['right']} of {len(trials)} known cases right{others}{constructed}."
