"""A run's pages open with its outcome, and the write-up states nothing that the recorded data contradict."""

import re
from dataclasses import replace

import pytest
import tiny

from artifact.base.errors import CannotRunError
from artifact.base.paths import DATA
from artifact.pipeline.selection import Selection
from artifact.report import claim_summaries, html_page, markdown, writeup
from artifact.report.sections import sections
from artifact.store.cells_file import read_cells
from artifact.store.discovery import workspaces_in
from artifact.store.results import Results
from artifact.verify.review import Review

COMMITTED = DATA / "paper_tables/small/cells.csv"
ANSWER = ("routing-f2", "smol-1.7b", "n12.answer")


def edited(review, address, **changes):
    """Return the review with one cell changed, or without that cell if there are no changes."""
    named = [cell for cell in review.cells if (cell.exhibit, cell.model, cell.name) == address]
    assert named
    cells = (
        replace(cell, **changes) if cell in named else cell for cell in review.cells if changes or cell not in named
    )
    return replace(review, cells=list(cells))


def openings(review):
    """Return what the HTML report and the front page say before their first other section."""
    shown = sections(review)
    front = next(iter(markdown.pages(review, shown).values()))
    html = html_page.page(review, shown).partition("<header>")[2].partition("</header>")[0]
    return html, front.partition("## Outcome")[2].partition("\n## ")[0]


@pytest.fixture
def answers(tmp_path):
    return Review.of_file(replace(Selection("small").workspace(), elsewhere=tmp_path), COMMITTED, ["routing-f2"])


def test_a_run_that_agrees_opens_by_saying_so_and_lists_no_value(answers):
    for text in openings(answers):
        assert "Exit 0" in text and f"{len(answers.verdicts)} match" in text and "Expected" not in text


def test_a_value_that_differs_is_named_first_with_both_values_and_a_link(answers):
    html, front = openings(edited(answers, ANSWER, value=77, ties={}))
    assert "Exit 1" in html and re.search(r'href="#routing-f2".*SmolLM2-1\.7B.*<td>n12\.answer<td>10<td>77<', html)
    assert "| n12.answer | 10 | 77 | differs | yes |" in front and "results-routing.md#routing-f2" in front


def test_a_value_that_did_not_run_is_named_first_with_the_reason(answers):
    for text in openings(edited(answers, ANSWER)):
        assert "Exit 3" in text and "n12.answer" in text and "has no row for these cells" in text


def test_many_differences_are_counted_by_exhibit(answers):
    review = replace(answers, cells=[replace(cell, value=77, ties={}) for cell in answers.cells])
    for text in openings(review):
        assert text.count("77") == 8 and f"({len(answers.cells)} differ)" in text


def test_the_front_page_shows_a_stored_prompt_and_its_reply(tmp_path):
    (workspace,) = workspaces_in(tiny.unpacked("format-2", tmp_path))
    review = Review.of(Results(workspace, stale_too=True), ["routing-t1"])
    task = next(iter(markdown.pages(review, sections(review)).values())).partition("## The task")[2]
    prompt, _, reply = task.partition("The model replied:\n\n    ")
    assert f"in this list: {' '.join(['apple'] * 10)}." in prompt and reply.startswith(str(review.cells[0].value))


@pytest.mark.parametrize("paper", ["routing", "countscope"])
def test_every_row_of_claims_has_evidence_and_a_status_from_the_key(paper):
    review = Review.of_file(Selection("small").workspace(), COMMITTED)
    rows = claim_summaries.claims_table(review, paper).rows
    statuses = tuple(claim_summaries.STATUS_KEY)
    assert all(row[2].startswith(statuses) and row[3].startswith(statuses) and row[4].endswith(".") for row in rows)
    listed = [entry for entries in claim_summaries.by_outcome(review, paper).values() for entry in entries]
    assert sum(len(entry.remarks) for entry in listed) == len(rows) > 0


def test_the_authors_figures_are_drawn_from_his_values_into_their_own_folder(tmp_path):
    writeup.write_authors_figures(page := tmp_path / "RESULTS.md")
    written = {path for path in tmp_path.rglob("*") if path.is_file()}
    assert (
        written == {*writeup.authors_figures(page)}
        and tmp_path / "figures/authors/control-unique-lengths.png" in written
    )


def test_a_series_is_looked_up_by_the_number_in_its_names():
    values = writeup.Values(cell for cell in read_cells(COMMITTED).values() if cell.model == "smol-1.7b")
    diagonal = values.series("countscope-f4", "monotypic.position#.decoded#.p")
    assert list(diagonal) == [*range(1, 10)]
    assert diagonal[4] == values.value("countscope-f4", "monotypic.position4.decoded4.p")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    (workspace,) = workspaces_in(DATA / "recorded/small", "small", tmp_path_factory.mktemp("write-up"))
    return Review.of(Results(workspace, stale_too=True))


def written_up(review):
    return writeup.writeup(review, None, review.workspace.out / "RESULTS.md")


@pytest.mark.slow
def test_the_write_up_takes_its_numbers_from_the_cells_and_is_short(recorded):
    text = written_up(edited(recorded, ("control-length", "smol-1.7b", "paper_probe.n3.reading"), value=12.34))
    assert "12.3 to" in " ".join(text.split()) and "](figures/small/control-length.png)" in text
    assert len(text.split()) < 2500 and "No published value has been reproduced" in text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("exhibit", "name", "changes"),
    [
        ("control-untrained", "untrained.L5.r2", {"value": 0.2}),
        ("control-map", "greatest_larger.item.all.effect", {"value": 0.8, "low": 0.7, "high": 0.9}),
        ("routing-f2", "n20.answer", {"value": 20}),
        ("control-map", "position.item.all.effect", {}),
    ],
)
def test_data_that_contradict_the_write_up_stop_it_and_name_the_line(recorded, exhibit, name, changes):
    with pytest.raises(CannotRunError, match=r"do not support line \d+ of .*results\.md\.jinja"):
        written_up(edited(recorded, (exhibit, "smol-1.7b", name), **changes))
