"""A file of cells that lacks rows never passes, no command loses a file, and one exhibit's fault costs nothing else."""

import csv
import re
import shutil
from dataclasses import replace

import pytest
import tiny
import torch
from test_verify import first, published_rows, saved
from typer.testing import CliRunner

from artifact.base.errors import UsageError, exiting_cleanly
from artifact.base.paths import DATA
from artifact.catalog.papers import EXHIBITS
from artifact.commands.app import app
from artifact.pipeline.selection import Selection
from artifact.report import markdown
from artifact.report.comparison import write as write_comparison
from artifact.report.rendering import Rendering
from artifact.report.run_files import rebuild
from artifact.report.sections import sections
from artifact.report.summary import print_summary
from artifact.store.cells_file import read_cells
from artifact.store.discovery import workspaces_in
from artifact.store.results import Results
from artifact.study.cells import COLUMNS
from artifact.verify.comparison import Comparison
from artifact.verify.review import Review

COMMITTED = DATA / "paper_tables/small/cells.csv"


def committed_rows():
    return list(csv.DictReader(COMMITTED.read_text().splitlines()))


def report(*words):
    return CliRunner().invoke(app, ["report", *map(str, words)], catch_exceptions=False)


@pytest.mark.parametrize(
    ("keep", "named"),
    [
        (lambda _, row: row["dtype"] != "fp32", "routing-t1"),
        (lambda _, row: row["dtype"] != "bf16", "routing-robustness"),
        (lambda _, row: not row["exhibit"].startswith("control"), "control-map"),
        (lambda line, _: line < 4575, "control-map"),
    ],
    ids=["no fp32", "no bf16", "no controls", "cut"],
)
def test_the_committed_file_without_some_rows_is_incomplete_and_they_are_named(tmp_path, keep, named):
    rows = [row for line, row in enumerate(committed_rows()) if keep(line, row)]
    done = tiny.cli("verify", "--cells", saved(tmp_path / "cells.csv", rows, COLUMNS))
    assert done.returncode == 3 and named in done.stdout.partition("The cells are missing from: ")[2].splitlines()[0]


def test_a_file_of_paper_without_its_supporting_cells_passes_only_as_a_headline_run(tmp_path):
    path = saved(tmp_path / "cells.csv", [row for row in published_rows() if row["exhibit"] != "routing-f2"])
    assert [tiny.cli("verify", "--cells", path, *flags).returncode for flags in ([], ["--headline"])] == [3, 0]


def test_a_report_replaces_neither_its_input_nor_a_file_that_it_did_not_write(tmp_path):
    (tables := tmp_path / "paper_tables/small").mkdir(parents=True)
    flags, mine = ["--workdir", tmp_path, "--only", "routing-t4"], tables / "routing-t4.md"
    with pytest.raises(UsageError, match="its own input"):
        report("--cells", shutil.copy(COMMITTED, tables), *flags)
    assert (tables / "cells.csv").read_bytes() == COMMITTED.read_bytes()
    (tables / "cells.csv").unlink()
    assert report("--cells", COMMITTED, *flags).exit_code == report("--cells", COMMITTED, *flags).exit_code == 0
    mine.write_text("My notes.")
    with pytest.raises(UsageError, match=r"routing-t4\.md was not written by a run"):
        report("--cells", COMMITTED, *flags)
    assert mine.read_text() == "My notes."


@pytest.mark.parametrize("text", ["=1+1", "@SUM(A1)", "+A1", "-1+A1", "-A1"])
def test_a_value_that_looks_like_a_formula_stays_text_and_is_read_back(tmp_path, text):
    rows = [first(committed_rows(), exhibit="routing-t4") | {"value": text}]
    workspace = replace(Selection("small").workspace(), elsewhere=tmp_path / "out")
    written = rebuild(Review.of_file(workspace, saved(tmp_path / "cells.csv", rows, COLUMNS), ["routing-t4"]))
    for path in (written.cells, written.verdicts):
        assert f"'{text}" in [row["value"] for row in csv.DictReader(path.read_text().splitlines())]
    assert [cell.value for cell in read_cells(written.cells).values()] == [text]


@pytest.mark.parametrize("exhibit", [f"countscope-f{number}" for number in (3, 4, 5, 6, 7, 9)])
def test_a_figure_is_drawn_from_probabilities_that_are_all_whole_numbers(exhibit):
    committed = [cell for cell in read_cells(COMMITTED).values() if cell.exhibit == exhibit]
    cells = [
        replace(cell, value=round(cell.value)) if cell.kind == "probability" and cell.value else cell
        for cell in committed
    ]
    view = Rendering(Selection("small").workspace(), EXHIBITS[exhibit], cells).view
    assert EXHIBITS[exhibit].figure(view).axes


@pytest.mark.parametrize("part", ["figure", "reads"])
def test_an_exhibit_that_crashes_is_reported_and_the_rest_is_written(tmp_path, monkeypatch, part):
    (workspace,) = workspaces_in(tiny.unpacked("format-2", tmp_path))
    broken = {"figure": lambda _: 1 / 0, "reads": dict.fromkeys(EXHIBITS["routing-f3"].reads, lambda _: 1 / 0)}
    monkeypatch.setitem(EXHIBITS, "routing-f3", replace(EXHIBITS["routing-f3"], **{part: broken[part]}))
    review = Review.of(Results(workspace, stale_too=True), ["routing-f3", "routing-t4"])
    written = rebuild(review)
    assert review.incomplete and "routing-f3 could not be made (ZeroDivisionError" in written.page.read_text()
    assert "routing-t4" in written.verdicts.read_text() and (workspace.tables / "routing-t4.md").exists()


def test_every_page_says_that_a_claim_about_items_does_not_hold_as_stated_if_only_the_commas_pass(tmp_path, capsys):
    workspace = replace(Selection("small").workspace(), elsewhere=tmp_path)
    review = Review.of_file(workspace, COMMITTED, ["countscope-f4"])
    written, comparison = rebuild(review), Comparison.of({"small": review})
    write_comparison(comparison, tmp_path / "compared", "Runs")
    print_summary(review, 0)
    pages = [written.page, *(tmp_path / "compared" / f"compare.{suffix}" for suffix in ("md", "html"))]
    texts = [capsys.readouterr().out, *(re.sub("</?span.*?>", "", page.read_text()) for page in pages)]
    front, *of_papers = markdown.pages(review, sections(review)).values()
    texts += of_papers
    assert len(texts) == 5 and all("does not hold as stated: the commas hold the position" in text for text in texts)
    assert "Instead, the commas hold the position." in front.partition("**Not supported as stated")[2]
    rows = csv.DictReader(written.claims.read_text().splitlines())
    row = next(row for row in rows if (row["paper"], row["claim"], row["model"]) == ("countscope", "4", "smol-1.7b"))
    assert (row["status"], row["place"]) == ("holds", "elsewhere")


def test_running_out_of_memory_on_a_cpu_is_one_sentence(capsys):
    with pytest.raises(SystemExit, match="3"), exiting_cleanly():
        torch.empty(2**60, dtype=torch.uint8)
    assert capsys.readouterr().err.startswith("Error: This machine ran out of memory")
