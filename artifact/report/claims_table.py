"""The table with which each report begins: every claim, with both verdicts."""

from collections import Counter

from artifact.report import wording
from artifact.study.claims import Claim
from artifact.study.exhibit import Table
from artifact.verify.claims import ALL_MODELS, in_authors_runs
from artifact.verify.review import Review

HEADER = ("Claim", "Model", "The paper's test", "After our controls", "Place", "Evidence", "The author's own run")
LEGEND = (
    "Each claim is tested twice. “The paper's test” says whether we reproduced the paper's own evidence, and “After "
    "our controls” says whether the claim still stands when we add control experiments. “Place” says whether it holds "
    "at the paper's tokens and layers or elsewhere. An effect is the probability that a patch gives the expected "
    "answer, minus that from a control patch. The last column is not our measurement: it applies the paper's test to a "
    "run that the paper's author recorded on the original checkpoints, and counts the models with each result."
)


def in_authors_run(claim: Claim) -> str:
    """Say on how many of the author's checkpoints the paper's test has each status."""
    statuses = [result.papers_test for result in in_authors_runs() if result.claim == claim]
    counts = Counter(sorted(status.replace("not-run", "not recorded") for status in statuses))
    return ", ".join(f"{status} on {count}" for status, count in counts.items())


def claims_table(review: Review) -> Table:
    """Return a row for each claim and model. A status that differs in the other precision is added in brackets."""
    precision, other_results = review.in_other_precision
    others = {(result.claim, result.model): result for result in other_results}

    def shown(status: str, other: str) -> str:
        return status if status == other or "not-run" in (status, other) else f"{status} ({other} in {precision})"

    rows = []
    for results in review.by_claim:
        claim = results[0].claim
        title, authors = f"{claim.paper} {claim.number}. {claim.text}", in_authors_run(claim)
        for result in (result for result in results if result.model != ALL_MODELS):
            other = others.get((claim, result.model), result)
            verdicts = shown(result.papers_test, other.papers_test), shown(result.status, other.status)
            figure = wording.key_figure(result.ours)
            rows.append([title, result.model, *verdicts, wording.place(result), figure, authors])
            title = authors = ""  # Only a claim's first row has them.
    return Table(HEADER, rows)
