"""The table with which each report begins: every claim, with both verdicts."""

from collections import Counter

from artifact.report import wording
from artifact.study.claims import Claim
from artifact.study.exhibit import Table
from artifact.verify.claims import ALL_MODELS, in_authors_runs
from artifact.verify.review import Review

HEADER = ("Claim", "Model", "The paper's test", "After our controls", "Place", "Evidence", "The author's own run")
LEGEND = (
    "The paper's test says whether the paper's own evidence came out again. The next column says whether the claim "
    "stands after our controls, and the place says whether that is at the paper's tokens and depths. The last column "
    "is not ours: it is the paper's test on a run that its own author recorded on the real checkpoints."
)


def in_authors_run(claim: Claim) -> str:
    """Say on how many of the author's checkpoints the paper's test has each outcome."""
    counted = Counter(
        each.papers_test.replace("not-run", "not recorded") for each in in_authors_runs() if each.claim == claim
    )
    return ", ".join(f"{status} on {count}" for status, count in sorted(counted.items(), key=lambda each: each[0]))


def claims_table(review: Review) -> Table:
    """A verdict that differs in the other precision says so in brackets."""
    (precision, there), rows = review.in_other_precision, []
    others = {(each.claim.paper, each.claim.number, each.model): each for each in there}

    def shown(own: str, other: str) -> str:
        return own if own == other or "not-run" in (own, other) else f"{own} ({other} in {precision})"

    for findings in review.by_claim:
        claim = findings[0].claim
        once = [f"{claim.paper} {claim.number}. {claim.text}", in_authors_run(claim)]
        for each in (finding for finding in findings if finding.model != ALL_MODELS):
            other = others.get((claim.paper, claim.number, each.model), each)
            verdicts = shown(each.papers_test, other.papers_test), shown(each.status, other.status)
            rows.append([once[0], each.model, *verdicts, wording.place(each), wording.key_figure(each.ours), once[1]])
            once = ["", ""]
    return Table(HEADER, rows)
