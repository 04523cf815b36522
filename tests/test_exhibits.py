"""Tables, figures and the report, from a rehearsal of the paper profile."""

import csv
import io
import re
from dataclasses import replace

import pytest
from tiny import PARAMS

from artifact.catalog.papers import EXHIBITS
from artifact.report.html_page import page
from artifact.report.rendering import Rendering, outputs
from artifact.report.sections import sections
from artifact.store import expected
from artifact.store.results import Results
from artifact.study import tables
from artifact.study.exhibit import Table
from artifact.verify.review import Review


@pytest.fixture(scope="module")
def results(rehearsed):
    return Results(rehearsed)


def test_every_published_key_is_a_cell_of_the_paper_profile(results):
    made = {(cell.exhibit, cell.model, cell.name) for cell in Review.of(results).cells}
    published = {(row.exhibit, row.model, row.cell) for row in expected.of(PARAMS.profiles["paper"])}
    assert len(published) > 2100
    assert not published - made


def test_no_two_cells_share_a_key(results):
    keys = [cell.id for cell in Review.of(results).cells]
    assert len(keys) == len(set(keys))


def test_every_table_and_figure_of_both_papers_is_an_exhibit():
    counts = {"routing-t": 11, "routing-f": 7, "countscope-s": 4, "countscope-t": 21, "countscope-f": 13}
    numbered = {f"{kind}{number}" for kind, last in counts.items() for number in range(1, last + 1)}
    assert numbered <= EXHIBITS.keys()


@pytest.mark.parametrize(
    ("name", "printed"),  # Some rows as the paper prints them: k, the source, and the targets 2 to 9.
    [
        ("countscope-t12", [[1, 9, 10, 11, 12, 13, 14, 15, 16, 17], [3, 2, 1, 2, 3, 4, 5, 6, 7, 8]]),
        ("countscope-t16", [[1, 2, 2, 2, 3, 4, 5, 6, 7, 8], [3, 4, 4, 4, 4, 4, 4, 4, 5, 6]]),
    ],
)
def test_the_grids_of_expected_answers_are_whole(name, printed):
    rows = EXHIBITS[name].table(None).rows
    assert len(rows) == 3 * 8 and all(row in rows for row in printed)


def test_the_embeddings_r2_is_the_closed_form(results):
    """All prompts end in one token, so each count is predicted as the mean of the twelve others."""
    cells = {(cell.model, cell.key): cell.value for cell in results.cells(EXHIBITS["routing-f3"])}
    assert cells["llama-1b", ("repeated", "L0", "r2")] == pytest.approx(1 - (13 / 12) ** 2, abs=1e-4)


def test_a_rehearsal_is_marked_and_gets_no_verdicts_or_claims(results):
    review = Review.of(results)
    assert (review.verdicts, review.claims, review.exit_code) == ([], [], 3)
    assert "rehearsal on random weights" in Rendering.of(results, EXHIBITS["routing-t1"]).notes[-1]


@pytest.mark.parametrize("name", ["routing-t1", "routing-f3", "countscope-t3", "countscope-f5"])
def test_rendering_again_changes_no_byte(rehearsed, name, monkeypatch):
    renderings = []
    for epoch in ("0", "1800000000"):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", epoch)
        Rendering.of(Results(rehearsed), EXHIBITS[name]).write()
        renderings.append([path.read_bytes() for path in outputs(rehearsed, EXHIBITS[name])])
    assert renderings[0] == renderings[1] and all(renderings[0])


def test_users_text_stays_text_in_tables():
    text = 'a|b <i> 50% $x_1 & "\\end{tabular}", ~#^'
    table = Table(["Word"], [[text]])
    assert list(csv.reader(io.StringIO(tables.as_csv(table))))[1] == [text]
    latex = tables.as_latex(table, "Caption", [])
    assert latex.count(r"\end{tabular}") == 1 and r"50\% \$x\_1 \&" in latex
    assert re.search(r"(?<!\\)<i>|a\|b", tables.as_markdown(table, "Caption", [])) is None


def test_the_report_needs_no_network_escapes_text_and_explains_a_dispute(rehearsed):
    profile = rehearsed.profile.model_copy(update={"expected": "published", "label": "<script>alert(1)</script>"})
    workspace = replace(rehearsed, params=rehearsed.params.model_copy(update={"profiles": {"rehearsal": profile}}))
    review = Review.of(Results(workspace), ["routing-t1", "routing-t3"])
    row = next(row for row in expected.of(profile) if row.exhibit in review.selected and row.alternatives)
    other = {"value": row.alternatives[0], "ties": {}}
    edited = [
        replace(cell, **other) if (cell.exhibit, cell.model, cell.name) == (row.exhibit, row.model, row.cell) else cell
        for cell in review.cells
    ]
    review = replace(review, cells=edited)
    html = page(review, sections(review))
    assert "<script" not in html and "&lt;script&gt;" in html
    assert re.findall(r'(?:src|href)="(?!#|data:)', html) == []
    assert "It agrees with the authors&#39; other value" in html
    assert "profiles.rehearsal.label is" in html
    assert "--only routing-t3" in html and "countscope.method.rescale" in html
