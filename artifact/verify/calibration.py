"""The record of how each claim's tests did on cases whose true answer is known, as `artifact calibrate` writes it."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import Any, Literal, NamedTuple, get_args

from artifact.base.csv_io import records
from artifact.base.paths import DATA
from artifact.catalog.papers import CLAIMS
from artifact.study.claims import Claim

RECORD = DATA / "paper_tables" / "reference" / "calibration.csv"


Result = Literal["right", "undecided", "wrong"]


class CalibrationTrial(NamedTuple):
    """One claim tested on one known case: the truth and the status for our test, and the same for the paper's."""

    paper: str
    claim: int
    case: str
    on: str  # `model` for a model with a planted mechanism, or `cells` for constructed values.
    truth: str
    status: str
    evidence: str
    papers_truth: str
    papers_test: str
    place: str

    @property
    def result(self) -> Result:
        """Whether our test was right. Saying that a claim holds, but at the wrong place, counts as wrong."""
        misplaced = self.status == "holds" and (self.place == "elsewhere") != (self.truth == "elsewhere")
        return "wrong" if misplaced else self._judged(self.truth, self.status)

    @property
    def papers_result(self) -> Result:
        """Whether the paper's own test was right."""
        return self._judged(self.papers_truth, self.papers_test)

    def _judged(self, truth: str, status: str) -> Result:
        """A status is wrong if it asserts something false, and undecided if it needlessly asserts nothing."""
        about_some = any(c.some_models for c in CLAIMS if (c.paper, c.number) == (self.paper, self.claim))
        if_false = "not-applicable" if about_some else "fails"  # One model cannot refute a claim about some models.
        right = {"false": [if_false], "untestable": ["untestable", "not-applicable"]}
        if status in (["holds"] if truth in ("true", "elsewhere") else right[truth]):
            return "right"
        return "wrong" if status in ("holds", "fails", "not-run") else "undecided"


def tally(results: Iterable[Result]) -> str:
    """Count results, as in `5 right, 1 undecided, 0 wrong`."""
    counted = Counter(results)
    return ", ".join(f"{counted[result]} {result}" for result in get_args(Result))


@cache
def recorded() -> list[CalibrationTrial]:
    """Return the trials of the calibration that ships with the package."""
    rows: list[Any] = [row | {"claim": int(row["claim"])} for _, row in records(RECORD, CalibrationTrial._fields)]
    return [CalibrationTrial(**row) for row in rows]


def record_of(claim: Claim) -> str:
    """Return a sentence on how a claim's test did in the recorded calibration."""
    trials = [trial for trial in recorded() if (trial.paper, trial.claim) == (claim.paper, claim.number)]
    if not trials:
        return "Its test has not been calibrated."
    on_cells = sum(trial.on == "cells" for trial in trials)
    cases = f"{len(trials)} cases with a known answer" + (f" ({on_cells} on constructed cells)" if on_cells else "")
    papers, ours = tally(trial.papers_result for trial in trials), tally(trial.result for trial in trials)
    return f"Both tests were checked on {cases}. The paper's test: {papers}. Our test: {ours}."
