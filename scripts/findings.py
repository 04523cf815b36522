"""Rewrites the README's table of findings from the recorded run's cells."""

import re

from artifact.base.paths import DATA
from artifact.pipeline.selection import Selection
from artifact.report.claims_table import claims_table
from artifact.study.tables import markdown_rows
from artifact.verify.review import Review

BLOCK = re.compile(r"(?<=<!-- findings -->\n).*?(?=<!-- /findings -->)", re.DOTALL)


def table() -> str:
    review = Review.of_file(Selection("small").workspace(), DATA / "paper_tables/small/cells.csv")
    return markdown_rows(claims_table(review.by_claim)) + "\n"


if __name__ == "__main__":
    readme = DATA / "README.md"
    readme.write_text(BLOCK.sub(lambda _: table(), readme.read_text("utf-8")), "utf-8")
