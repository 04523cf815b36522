"""How each claim's test did on cases whose truth is known."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import Literal, NamedTuple, get_args

from artifact.base.csv_io import records
from artifact.base.paths import DATA
from artifact.catalog.papers import CLAIMS
from artifact.study.claims import Claim

RECORD = DATA / "paper_tables" / "reference" / "calibration.csv"


Result = Literal["right", "undecided", "wrong"]


class Trial(NamedTuple):
    paper: str
    claim: int
    case: str
    on: str  # `model` or `cells`.
    truth: str
    status: str
    evidence: str
    papers_truth: str
    papers_test: str
    place: str

    @property
    def result(self) -> Result:
        """A claim that holds at the wrong place is wrong."""
        misplaced = self.status == "holds" and (self.place == "elsewhere") != (self.truth == "elsewhere")
        return "wrong" if misplaced else self._judged(self.truth, self.status)

    @property
    def papers_result(self) -> Result:
        return self._judged(self.papers_truth, self.papers_test)

    def _judged(self, truth: str, status: str) -> Result:
        """A status is wrong if it asserts what is not so, and undecided if it holds back where it need not."""
        about_some = any(each.some_models for each in CLAIMS if (each.paper, each.number) == (self.paper, self.claim))
        right = {
            "true": ["holds"],
            "elsewhere": ["holds"],
            "false": ["not-applicable" if about_some else "fails"],  # One model cannot refute a claim about some.
            "untestable": ["untestable", "not-applicable"],
        }
        if status in right[truth]:
            return "right"
        return "wrong" if status in ("holds", "fails", "not-run") else "undecided"


def tally(results: Iterable[Result]) -> str:
    counted = Counter(results)
    return ", ".join(f"{counted[result]} {result}" for result in get_args(Result))


@cache
def recorded() -> list[Trial]:
    rows = (row for _, row in records(RECORD, Trial._fields))
    return [Trial(row["paper"], int(row["claim"]), *(row[name] for name in Trial._fields[2:])) for row in rows]


def record_of(claim: Claim) -> str:
    """Return a sentence on how a claim's test did in the recorded calibration."""
    trials = [trial for trial in recorded() if (trial.paper, trial.claim) == (claim.paper, claim.number)]
    if not trials:
        return "Its test has not been calibrated."
    on_cells = sum(trial.on == "cells" for trial in trials)
    cases = f"{len(trials)} known cases" + (f" ({on_cells} on constructed cells)" if on_cells else "")
    papers, ours = tally(trial.papers_result for trial in trials), tally(trial.result for trial in trials)
    return f"Calibration on {cases}: the paper's test has {papers}, and ours {ours}."
