"""How far a run of `small` lies from the reference: each kind's largest drift, and the claims whose status changed."""

import argparse
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from artifact.pipeline.selection import Selection
from artifact.store.expected import REFERENCE
from artifact.verify.review import Review
from artifact.verify.verdicts import Verdict


def share(verdict: Verdict) -> float:
    """Return a cell's drift as a share of its tolerance. What a near tie explains is counted apart."""
    values = verdict.cell.value, verdict.expected.value
    if verdict.status == "near-tie" or not verdict.tolerance or not all(isinstance(v, int | float) for v in values):
        return 0
    return abs(values[0] - values[1]) / verdict.tolerance


def drifts(review: Review) -> Iterator[str]:
    judged = [verdict for verdict in review.verdicts if verdict.decisive and verdict.cell]
    yield f"{'Kind':12}{'Cells':>6}{'Near ties':>10}{'Differ':>7}  Largest drift, as a share of the tolerance"
    for kind in sorted({verdict.expected.kind for verdict in judged}):
        own = [verdict for verdict in judged if verdict.expected.kind == kind]
        words, worst = Counter(verdict.status for verdict in own), max(own, key=share)
        where = f"{share(worst):.2f}  {worst.cell.exhibit} {worst.cell.model} {worst.cell.name}" if share(worst) else ""
        yield f"{kind:12}{len(own):6}{words['near-tie']:10}{words['differs']:7}  {where}"


def changed_claims(review: Review) -> list[str]:
    before = replace(Review.of_file(review.workspace, REFERENCE), dtypes=review.dtypes).claims
    recorded = {(finding.claim, finding.model): finding for finding in before}
    return [
        f"{now.claim.paper} {now.claim.number}, {now.model}: {column} {then} became {getattr(now, column)}"
        for now in review.claims
        for column in ("papers_test", "status")
        if getattr(now, column) not in ("not-run", then := getattr(recorded[now.claim, now.model], column))
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cells", type=Path, help="the run's cells.csv")
    run = Review.of_file(Selection("small").workspace(), parser.parse_args().cells)
    print(*drifts(run), *changed_claims(run) or ["No claim changed its status."], sep="\n")
