"""The docs against the parameters and the code that they describe."""

import re
from collections import Counter
from functools import reduce

import pytest
from tiny import PARAMS

from artifact.base.paths import DATA
from artifact.catalog.papers import CLAIMS
from artifact.verify.calibration import recorded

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


def test_the_claims_page_states_every_claim_under_its_number():
    text = (DATA / "docs/claims.md").read_text()
    stated = re.findall(r"^### (\w+) (\d+): .+\n\n> (.+)", text, re.MULTILINE)
    assert stated == [(claim.paper.capitalize(), str(claim.number), claim.text) for claim in CLAIMS]


def test_the_claims_page_gives_the_value_of_every_threshold():
    text = " ".join((DATA / "docs/claims.md").read_text().split())
    stated = re.findall(r"([\d.–]+)(?: %| nats)? \(`(\w+)`\)", text)
    assert {name: [*map(float, value.split("–"))] for value, name in stated} == {
        name: [*value] if isinstance(value, tuple) else [value] for name, value in PARAMS.claims.model_dump().items()
    }


def test_the_calibration_page_agrees_with_the_record():
    text, trials = (DATA / "docs/calibration.md").read_text(), recorded()
    for test, result in {"The paper's test": "papers_result", "Our test": "result"}.items():
        counts = Counter(getattr(trial, result) for trial in trials)
        assert f"| {test} | {counts['right']} | {counts['undecided']} | {counts['wrong']} |" in text
    listed = {
        (paper, int(number), case)
        for paper, numbers, cases in re.findall(r"^\| (routing|countscope) (.+?) \| (.+?) \|", text, re.MULTILINE)
        for number in numbers.split(" and ")
        for case in re.findall(r"`(.+?)`", cases)
    }
    fooled = (trial for trial in trials if (trial.papers_test, trial.status) == ("holds", "fails"))
    assert listed == {(trial.paper, trial.claim, trial.case) for trial in fooled}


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
def test_the_front_page_links_to_each_papers_claims(paper):
    page = f"paper_tables/small/results-{paper}.md"
    assert f"]({page}#claims)" in (DATA / "RESULTS.md").read_text()
    text = (DATA / page).read_text()
    assert [claim.number for claim in CLAIMS if claim.paper == paper and claim.text not in text] == []


@pytest.mark.parametrize("profile", ["small", "followup"])
def test_the_result_pages_link_every_exhibit_to_its_cells(profile):
    folder = DATA / "paper_tables" / profile
    pages = "".join(page.read_text() for page in folder.glob("results-*.md"))
    links = {
        section.partition("\n")[0]: link.groups()
        for section in pages.split("\n### ")
        if (link := re.search(r"\[All (\d+) of its cells\.\]\((.+?)#L(\d+)\)", section))
    }
    (cells,) = {file for _, file, _ in links.values()}
    exhibits = [line.partition(",")[0] for line in (folder / cells).read_text().splitlines()]
    assert links == {
        name: (str(exhibits.count(name)), cells, str(exhibits.index(name) + 1)) for name in {*exhibits[1:]}
    }
