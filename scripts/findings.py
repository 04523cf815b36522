"""Rewrites the README's table of findings from the recorded run's claims.csv."""

import csv
import re

from artifact.base.paths import DATA
from artifact.catalog.papers import CLAIMS

COLUMNS = {
    "Holds": ("holds",),
    "Does not hold": ("fails",),
    "Could not be tested": ("untestable", "not-applicable", "inconclusive"),
}
BLOCK = re.compile(r"(?<=<!-- findings -->\n).*?(?=<!-- /findings -->)", re.DOTALL)


def table() -> str:
    rows = list(csv.DictReader((DATA / "paper_tables/small/claims.csv").read_text("utf-8").splitlines()))
    lines = [["Claim", *COLUMNS], ["---"] * (len(COLUMNS) + 1)]
    for claim in CLAIMS:
        own = [
            row
            for row in rows
            if (row["paper"], row["claim"]) == (claim.paper, str(claim.number)) and row["model"] != "all"
        ]
        entries = (
            ", ".join(
                row["model"] + ("" if row["status"] == statuses[0] else f" ({row['status']})")
                for row in own
                if row["status"] in statuses
            )
            for statuses in COLUMNS.values()
        )
        lines.append([f"{claim.paper} {claim.number}. {claim.text}", *entries])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


if __name__ == "__main__":
    readme = DATA / "README.md"
    readme.write_text(BLOCK.sub(lambda _: table(), readme.read_text("utf-8")), "utf-8")
