"""The docs against the parameters and the code that they describe."""

import re
from functools import reduce

import pytest
from tiny import PARAMS

from artifact.base.paths import DATA
from artifact.catalog.papers import CLAIMS
from artifact.pipeline.selection import Selection
from artifact.report.claim_summaries import claims_table
from artifact.study.tables import markdown_rows
from artifact.verify.review import Review

PAGES = [
    DATA / "README.md",
    DATA / "REPRODUCE.md",
    DATA / "RESULTS.md",
    DATA / "CHANGELOG.md",
    *sorted((DATA / "docs").glob("*.md")),
    *sorted((DATA / "paper_tables").glob("*/results-*.md")),
]


def test_the_choices_page_names_real_parameters_and_every_choice_of_method():
    rows = [line.split(" | ")[0] for line in (DATA / "docs/choices.md").read_text().splitlines() if line[:3] == "| `"]
    listed = {name for row in rows for name in re.findall(r"`([\w.-]+)`", row)}
    for name in listed:
        reduce(dict.__getitem__, name.split("."), PARAMS.model_dump())
    sections = {name: PARAMS.countscope.model_dump()[name] for name in ("method", "pairs", "reading")}
    assert {f"countscope.{name}.{key}" for name, keys in sections.items() for key in keys} <= listed


def test_the_claims_page_has_every_claim_and_threshold():
    text = (DATA / "docs/claims.md").read_text()
    assert [claim.text for claim in CLAIMS if claim.text not in text] == []
    assert [name for name in PARAMS.claims.model_dump() if f"`{name}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_headings(page):
    def anchors(path):
        headings = re.findall(r"^#+ (.+)", path.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    links = re.findall(r"\]\((?!https?:)((?:[^)#]*\.md)?)#([^)]+)", page.read_text())
    assert [link for link in links if link[1] not in anchors(page.parent / (link[0] or page.name))] == []


@pytest.mark.parametrize("paper", ["routing", "countscope"])
def test_each_papers_page_has_the_recorded_claims(paper):
    review = Review.of_file(Selection("small").workspace(), DATA / "paper_tables/small/cells.csv")
    assert markdown_rows(claims_table(review, paper)) in (DATA / f"paper_tables/small/results-{paper}.md").read_text()


@pytest.mark.parametrize("profile", ["small", "followup"])
def test_each_exhibit_on_a_papers_page_links_to_its_cells(profile):
    folder = DATA / "paper_tables" / profile
    exhibits = [line.partition(",")[0] for line in (folder / "cells.csv").read_text().splitlines()]
    pages = "".join(page.read_text() for page in folder.glob("results-*.md"))
    for name in set(exhibits[1:]):
        link = rf"\[All {exhibits.count(name)} of its cells\.\]\([\w-]*cells\.csv#L{exhibits.index(name) + 1}\)"
        assert re.search(link, pages.partition(f"### {name}\n")[2].partition("###")[0])
