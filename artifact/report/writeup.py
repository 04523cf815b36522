"""Renders RESULTS.md, the write-up of our recorded runs, from the templates in `artifact/papers/writeup/`.

The prose is in the templates, and every number in it is looked up from the recorded measurements, or from the values
of the papers' authors. Because the prose draws conclusions, each such sentence states its condition beside it:

    {% set smol = small.model("smol-1.7b") %}
    {% set lowest = smol.series("control-untrained", "untrained.L#.r2").values() | min %}
    {% do require(lowest > 0.9) %}
    The probe works on untrained weights too, with an R² of at least {{ lowest | fmt }}.

If a new recording makes a condition false or lacks a value, `writeup` raises an error that names the template's line.
"""

import re
import traceback
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined, UndefinedError

from artifact.base.errors import CannotRunError
from artifact.base.paths import PACKAGE
from artifact.catalog import params_file
from artifact.catalog.papers import EXHIBITS
from artifact.report import claim_summaries, examples, markdown, wording
from artifact.report.paths import SIGNATURE, paper_page
from artifact.report.rendering import Rendering, outputs
from artifact.store import expected
from artifact.store.cells_file import read_cells
from artifact.store.grouping import group_by
from artifact.store.workspace import Task, Workspace
from artifact.study.cells import Cell
from artifact.study.tables import escape_markdown
from artifact.verify.changed_params import SHIPPED
from artifact.verify.claims import in_authors_runs
from artifact.verify.review import Review

TEMPLATES = PACKAGE / "papers" / "writeup"
AUTHORS = "authors"  # The folder under figures/ for those that are drawn from an author's values.


class UnsupportedError(Exception):
    """The data do not support what a template says."""


def require(condition: bool) -> None:
    """State the condition on which a sentence of the write-up is true."""
    if not condition:
        raise UnsupportedError("the condition on that line is false")


class Values:
    """One model's cells, by exhibit and dotted name. Where a cell has several seeds, this holds the first."""

    def __init__(self, cells: Iterable[Cell]) -> None:
        self._cells = {key: same[0] for key, same in group_by(cells, lambda cell: (cell.exhibit, cell.name)).items()}

    def cell(self, exhibit: str, name: str) -> Cell:
        """Return a cell, which has its `value`, and for a mean also `n`, `low` and `high`."""
        if (exhibit, name) not in self._cells:
            raise UnsupportedError(f"{exhibit} has no cell {name}")
        return self._cells[exhibit, name]

    def value(self, exhibit: str, name: str) -> Any:
        """Return a cell's value."""
        return self.cell(exhibit, name).value

    def series(self, exhibit: str, pattern: str) -> dict[int, Any]:
        """Return the values of the cells such as `L#.r2`, by the number at `#`. Every `#` is the same number."""
        regex = re.escape(pattern).replace(r"\#", r"(\d+)", 1).replace(r"\#", r"\1")
        matches = (re.fullmatch(regex, name) for of_exhibit, name in self._cells if of_exhibit == exhibit)
        if not (series := {int(match[1]): self.value(exhibit, match[0]) for match in matches if match}):
            raise UnsupportedError(f"{exhibit} has no cells {pattern}")
        return dict(sorted(series.items()))


class MeasuredValues(Values):
    """One model's cells in a recorded run, in its deciding precision, and the measurements behind them."""

    def __init__(self, review: Review, model: str) -> None:
        if not review.results:
            raise UnsupportedError("the run has cells but no measurements")
        self._results, self._slot = review.results, (model, review.deciding_dtype)
        super().__init__(cell for cell in review.cells if (cell.model, cell.dtype) == self._slot)

    def rows(self, experiment: str, table: str) -> pd.DataFrame:
        """Return a stored table."""
        if absence := self._results.absence(task := Task(experiment, *self._slot)):  # type: ignore[arg-type]
            raise UnsupportedError(absence.reason.rstrip("."))
        return self._results.source(task)[table]

    def example(self, exhibit: str, name: str, **columns: Any) -> examples.Example:
        """Return a prompt and reply behind a cell, from a row that has these column values."""
        if not (example := examples.behind(self._results, self.cell(exhibit, name), **columns)):
            raise UnsupportedError(f"no prompt and reply are stored behind {name} of {exhibit}")
        return example


@dataclass(frozen=True)
class RecordedRun:
    """A recorded run as the templates see it. Its links are relative to `page`."""

    review: Review
    page: Path

    def model(self, key: str) -> MeasuredValues:
        """Return the values of the model that has this key in params.yaml."""
        return MeasuredValues(self.review, key)

    def link(self, exhibit: str) -> str:
        """Return a link to an exhibit's table and figure."""
        return markdown.to_exhibit(self.page, self.review, EXHIBITS[exhibit])

    def link_to_paper(self, paper: str, text: str, anchor: str = "") -> str:
        """Return a link to the page that has a paper's claims and exhibits."""
        return markdown.link(self.page, text, paper_page(self.review.workspace, paper), anchor)

    def figure(self, exhibit: str) -> str:
        """Return the Markdown that shows an exhibit's figure."""
        return "!" + markdown.link(self.page, exhibit, self.review.workspace.figures / f"{exhibit}.png")

    def outcomes(self, paper: str, model: str) -> dict[str, list[claim_summaries.ListedClaim]]:
        """Return a paper's claims under the heading of their outcome on one model."""
        return claim_summaries.by_outcome(self.review, paper, [model])


def _published(model: str) -> Values:
    """Return a model's values from the papers, and from the experiments that their authors did not publish."""
    rows = (row for row in (*expected.published(), *expected.unpublished()) if row.model == model)
    return Values(Cell(row.cell, row.value, row.kind, exhibit=row.exhibit) for row in rows)  # type: ignore[arg-type]


def _authors_renderings(folder: Path) -> dict[str, Rendering]:
    """Return a rendering of each experiment that the papers' authors recorded and did not publish."""
    params = params_file.load(SHIPPED)
    label = "Drawn from the author's own values on the paper's checkpoints, which we have not rerun"
    profile = params.profiles["paper"].model_copy(update={"label": label})
    workspace = Workspace(folder, params.model_copy(update={"profiles": {AUTHORS: profile}}), AUTHORS)
    cells = (cell for file in expected.UNPUBLISHED for cell in read_cells(file).values())
    by_exhibit = group_by(cells, lambda cell: cell.exhibit)
    return {name: Rendering(workspace, replace(EXHIBITS[name], table=None), by_exhibit[name]) for name in by_exhibit}


def authors_figures(page: Path) -> list[Path]:
    """Return the paths of the files that `write_authors_figures` writes."""
    renderings = _authors_renderings(page.parent).values()
    return [path for rendering in renderings for path in outputs(rendering.workspace, rendering.exhibit)]


def write_authors_figures(page: Path) -> None:
    """Draw the figures of the authors' values that the write-up at `page` shows, in figures/authors/ beside it."""
    for rendering in _authors_renderings(page.parent).values():
        rendering.write()


def _with_interval(cell: Cell, spec: str = "z.2f") -> str:
    """Return a mean with its interval, as in `0.60 (0.49 to 0.71)`."""
    return f"{cell.value:{spec}} ({cell.low:{spec}} to {cell.high:{spec}})"


def _slopes(rows: pd.DataFrame, x: str, y: str, by: str) -> dict[Any, float]:
    """Return the least-squares slope of the column `y` against `x`, for each value in the column `by`."""
    return {value: np.polyfit(group[x], group[y], 1)[0] for value, group in rows.groupby(by)}


def _between(series: dict[int, Any], first: int, last: int | None = None) -> list[Any]:
    """Return the values of a series from `first` to `last` inclusive, or to its end."""
    return [value for at, value in series.items() if first <= at and (last is None or at <= last)]


def _miscounted(answers: dict[int, int]) -> list[int]:
    """Return the lengths at which the answer is not the length."""
    return [length for length, answer in answers.items() if answer != length]


def _mean_error(answers: dict[int, int]) -> float:
    """Return the mean absolute difference between the answers and the lengths."""
    return sum(abs(answer - length) for length, answer in answers.items()) / len(answers)


def _environment() -> Environment:
    jinja = Environment(
        loader=FileSystemLoader(TEMPLATES),
        undefined=StrictUndefined,
        extensions=["jinja2.ext.do"],
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    jinja.filters |= {"fmt": wording.fmt, "literal": escape_markdown, "with_interval": _with_interval}
    jinja.filters |= {"slopes": _slopes, "between": _between, "miscounted": _miscounted, "mean_error": _mean_error}
    jinja.globals |= {"require": require, "published": _published, "in_authors_runs": in_authors_runs}
    jinja.globals |= {"anchor": claim_summaries.anchor, "signature": SIGNATURE}
    return jinja


def writeup(small: Review, followup: Review | None, page: Path) -> str:
    """Return the write-up of the recorded runs, with its links relative to `page`.

    `small` must be a review of measurements that include every control. The follow-up's findings are left out if
    `followup` is None.
    """
    names = {
        "small": RecordedRun(small, page),
        "followup": followup and RecordedRun(followup, page),
        "authors_figure": {name: drawn.picture for name, drawn in _authors_renderings(page.parent).items()},
        "link": partial(markdown.link, page),
    }
    try:
        return _environment().get_template("results.md.jinja").render(names)
    except (UnsupportedError, UndefinedError) as error:
        frame = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.endswith(".jinja")][-1]
        raise CannotRunError(
            f"{page.name} was not written, because the recorded data do not support line {frame.lineno} of "
            f"{frame.filename}: {error}. Record the whole run with --all-controls, or rewrite that passage."
        ) from None
