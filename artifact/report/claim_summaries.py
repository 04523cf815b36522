"""Sums up the claims of one paper in two ways: as lists by outcome for a front page, and as a table with a key."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from artifact.report import wording
from artifact.store.grouping import group_by
from artifact.study.claims import Claim
from artifact.study.exhibit import Table
from artifact.verify.claims import ALL_MODELS, ClaimResult, in_authors_runs
from artifact.verify.review import Review

TWO_TESTS = (
    "Each claim is tested twice on each model. The paper's test repeats the paper's own experiment and reads it as the "
    "paper does. Our test adds control experiments that rule out other explanations of the same result."
)
STATUS_KEY = {
    "holds": "The test came out for the claim, and could have come out against it.",
    "fails": "The test came out against the claim, and could have come out for it.",
    wording.NOT_AS_STATED: "The effect is there, but in other tokens or layers than the claim names.",
    "inconclusive": "The result lies between the thresholds, or rounding or another seed could change it.",
    "untestable": "The model does not do the task, or the method does not work on it, so the test cannot decide.",
    "not-applicable": "The claim is about something that this model does not do.",
    "not-run": "A measurement that the test needs is missing.",
}
AUTHORS_COLUMN = "The paper's test on the author's own run"
AUTHORS_NOTE = (
    "The last column is not our measurement. It applies the paper's test to values that the paper's author recorded "
    "on the original checkpoints."
)
# The heading under which a front page lists a claim, by its status after our controls.
OUTCOMES = {
    "holds": "Supported",
    "fails": "Not supported",
    wording.NOT_AS_STATED: "Supported only at other tokens or layers than the claim names",
    "inconclusive": "Undecided",
    "untestable": "Could not be tested",
    "not-applicable": "Could not be tested",
    "not-run": "Not run",
}


class ListedClaim(NamedTuple):
    """A claim with the models on which it has one outcome, and a remark on each."""

    claim: Claim
    remarks: dict[str, str]  # By the model's name.


def anchor(claim: Claim) -> str:
    """Return the anchor of a claim's evidence. It is the one that Markdown gives the heading `<paper> claim <n>`."""
    return f"{claim.paper}-claim-{claim.number}"


def model_name(review: Review, model: str) -> str:
    """Return the name that readers see for the model of a claim's result."""
    return "All models together" if model == ALL_MODELS else review.workspace.params.models[model].name


def _results(review: Review, paper: str) -> list[ClaimResult]:
    return [result for result in review.claims if result.claim.paper == paper and result.model != ALL_MODELS]


def _in_other_precision(review: Review, result: ClaimResult) -> ClaimResult:
    """Return the same claim's result on the same model in the other precision, or else this result."""
    _, others = review.in_other_precision
    return next((other for other in others if (other.claim, other.model) == (result.claim, result.model)), result)


def _status(result: ClaimResult) -> str:
    return wording.split_verdict(wording.verdict(result))[0]


def _disagree(status: str, other: str) -> bool:
    return status != other and "not-run" not in (status, other)


def _remark(review: Review, result: ClaimResult) -> str:
    """Give the key evidence, and the status by the paper's test or in the other precision if that is another."""
    precision, _ = review.in_other_precision
    status, other = _status(result), _status(_in_other_precision(review, result))
    asides = [f"by the paper's own test: {result.papers_test}"] if result.papers_test != status else []
    asides += [f"in {precision}: {other}"] if _disagree(status, other) else []
    return wording.key_evidence(result) + (f" (Status {'; '.join(asides)}.)" if asides else "")


def by_outcome(review: Review, paper: str, models: Collection[str] = ()) -> dict[str, list[ListedClaim]]:
    """Return a paper's claims under the heading of each outcome that occurs, on these models or by default on all."""
    chosen = (result for result in _results(review, paper) if not models or result.model in models)
    grouped = group_by(chosen, lambda result: OUTCOMES[_status(result)])
    return {
        heading: [
            ListedClaim(claim, {model_name(review, result.model): _remark(review, result) for result in results})
            for claim, results in group_by(grouped[heading], lambda result: result.claim).items()
        ]
        for heading in dict.fromkeys(OUTCOMES.values())
        if heading in grouped
    }


def _in_authors_run(claim: Claim) -> str:
    """Say on how many of the author's checkpoints the paper's test has each status."""
    statuses = [result.papers_test for result in in_authors_runs() if result.claim == claim]
    counts = Counter(sorted(status.replace("not-run", "not recorded") for status in statuses))
    return ", ".join(f"{status} on {count} of {len(statuses)} models" for status, count in counts.items())


def claims_table(review: Review, paper: str) -> Table:
    """Return a row for each claim and model. A status that differs in the other precision is added in brackets."""
    precision, _ = review.in_other_precision

    def shown(status: str, other: str) -> str:
        return f"{status} ({other} in {precision})" if _disagree(status, other) else status

    header, rows = ["Claim", "Model", "The paper's test", "After our controls", "Evidence from our test"], []
    has_authors_run = any(result.claim.paper == paper for result in in_authors_runs())
    for claim, results in group_by(_results(review, paper), lambda result: result.claim).items():
        title, authors = f"{claim.number}. {claim.text}", _in_authors_run(claim)
        for result in results:
            other = _in_other_precision(review, result)
            papers = shown(result.papers_test, other.papers_test)
            ours = shown(wording.verdict(result), wording.verdict(other))
            row = [title, model_name(review, result.model), papers, ours, wording.key_evidence(result)]
            rows.append([*row, authors] if has_authors_run else row)
            title = authors = ""  # Only a claim's first row has them.
    return Table([*header, AUTHORS_COLUMN] if has_authors_run else header, rows)


def table_note(table: Table) -> str:
    """Return the paragraph that introduces a table of claims."""
    return f"{TWO_TESTS} {AUTHORS_NOTE}" if AUTHORS_COLUMN in table.header else TWO_TESTS
