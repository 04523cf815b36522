"""The table with which the README and each report begin: every claim, with both verdicts."""

from collections import Counter
from collections.abc import Sequence

from artifact.study.evidence import Claim
from artifact.study.exhibit import Table
from artifact.verify.claims import ALL_MODELS, Finding, in_authors_runs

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


def claims_table(by_claim: Sequence[Sequence[Finding]]) -> Table:
    rows = []
    for findings in by_claim:
        claim = findings[0].claim
        once = [f"{claim.paper} {claim.number}. {claim.text}", in_authors_run(claim)]
        for each in (finding for finding in findings if finding.model != ALL_MODELS):
            rows.append([once[0], each.model, each.papers_test, each.status, each.where, each.ours.figure, once[1]])
            once = ["", ""]
    return Table(HEADER, rows)
