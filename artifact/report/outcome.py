"""What a page says first: whether the run agrees with its expected values, and if it does not, which values and why."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from artifact.base.near_ties import to_text
from artifact.report import remarks
from artifact.store.grouping import group_by
from artifact.study.exhibit import Table
from artifact.verify.review import Review
from artifact.verify.verdicts import Verdict

MOST_LISTED = 8  # So many rows fit on the first screen.
EXPECTED_FROM = {"published": "the papers' published values", "reference": "our recorded run of the same models"}


@dataclass(frozen=True)
class Outcome:
    """A run's own result, as the HTML report and the Markdown front page both give it."""

    review: Review

    @property
    def headline(self) -> str:
        """The exit code and its meaning, or else that the run has no expected values."""
        review = self.review
        if not review.verdicts:
            return f"The run produced {len(review.cells):,} values. None has an expected value, so none is compared."
        return f"Exit {review.exit_code}: {remarks.meaning(review, review.exit_code)}."

    @property
    def tally(self) -> str:
        """How many values were compared, with what, and how many have each verdict."""
        if not (verdicts := self.review.verdicts):
            return ""
        against = EXPECTED_FROM[self.review.workspace.profile.expected]
        return f"The expected values are from {against}. Verdicts: {_counted(verdicts)}."

    @cached_property
    def problems(self) -> list[Verdict]:
        """The verdicts that a reader must see: those that fail the run, the missing values, then other differences."""
        verdicts = self.review.verdicts
        missing = (verdict for verdict in verdicts if verdict.decisive and verdict.status == "not-run")
        supporting = (verdict for verdict in verdicts if not verdict.decisive and verdict.status == "differs")
        return [*self.review.failures, *missing, *supporting]

    @property
    def table(self) -> Table:
        """The first of the `problems`. Each row starts with an exhibit's id, which a page turns into a link."""
        header = ["Exhibit", "Model", "Value", "Expected", "Measured", "Verdict", "Sets the exit code"]
        return Table(header, [self._row(verdict) for verdict in self.problems[:MOST_LISTED]])

    def _row(self, verdict: Verdict) -> list[str]:
        expected, spec = verdict.expected, self.review.workspace.params.models.get(verdict.expected.model)
        seed = "" if verdict.seed is None else f", seed {verdict.seed}"
        return [
            expected.exhibit,
            f"{spec.name if spec else expected.model} ({verdict.dtype}{seed})",
            expected.cell,
            to_text(expected.value) + (f" ± {verdict.tolerance:.3g}" if verdict.tolerance else ""),
            to_text(verdict.cell.value) if verdict.cell else "–",
            verdict.status,
            "yes" if verdict.decisive else "no",
        ]

    @property
    def by_exhibit(self) -> dict[str, str]:
        """The number of `problems` in each exhibit, or nothing if the table shows them all."""
        if len(self.problems) <= MOST_LISTED:
            return {}
        grouped = group_by(self.problems, lambda verdict: verdict.expected.exhibit)
        return {exhibit: _counted(verdicts) for exhibit, verdicts in grouped.items()}

    @property
    def absences(self) -> list[str]:
        """A sentence for each reason why something did not run, which names the models that it affects."""
        missing = [(absence.reason, task.model) for task, absence in self.review.unmeasured.items()]
        missing += [(verdict.note, verdict.expected.model) for verdict in self.problems if not verdict.cell]
        return [
            f"Not run, wholly or in part: {', '.join(model for _, model in pairs)}. {reason}"
            for reason, pairs in group_by(dict.fromkeys(missing), lambda pair: pair[0]).items()
        ]


def _counted(verdicts: list[Verdict]) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in Counter(v.status for v in verdicts).most_common())
