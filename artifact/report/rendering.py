"""Makes one exhibit's table and figure, from stored measurements or from a file of cells."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import numpy as np

from artifact.base import files
from artifact.base.near_ties import to_text
from artifact.store import expected
from artifact.store.cells_file import read_cells
from artifact.store.grouping import group_by
from artifact.store.results import Results, slots
from artifact.store.workspace import Workspace
from artifact.study import plots, tables
from artifact.study.cells import Cell
from artifact.study.exhibit import Exhibit, Panel, Table, View
from artifact.study.keys import Key, as_key
from artifact.verify.changed_params import departures

BESIDE = "The paper's values beside ours. They are of other models, so a difference is no failure to reproduce."


def outputs(workspace: Workspace, exhibit: Exhibit) -> list[Path]:
    """Return the paths of an exhibit's table and figure, in each format."""
    shaped = [workspace.tables / f"{exhibit.id}.{suffix}" for suffix in ("csv", "md", "tex") if exhibit.table]
    return shaped + [workspace.figures / f"{exhibit.id}.{suffix}" for suffix in ("png", "pdf") if exhibit.figure]


def attachments(workspace: Workspace, exhibit: Exhibit) -> dict[str, Path]:
    """Return the path of each model's attachment to an exhibit."""
    if not exhibit.attachment:
        return {}
    return {
        model: workspace.tables / exhibit.attachment.name.format(model=model) for model, _ in slots(workspace, exhibit)
    }


def ranges(numbers: Iterable[int]) -> str:
    """Return numbers in order, as in `3 to 6, 9`."""
    runs = [[n for _, n in run] for _, run in groupby(enumerate(sorted(set(numbers))), lambda pair: pair[1] - pair[0])]
    return ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)


@dataclass(frozen=True)
class Rendering:
    """One exhibit with its cells, ready to be laid out, drawn and written."""

    workspace: Workspace
    exhibit: Exhibit
    cells: Sequence[Cell]
    results: Results | None = None  # None where the cells come from a file.

    @classmethod
    def of(cls, results: Results, exhibit: Exhibit) -> "Rendering":
        """Return the rendering of an exhibit whose cells are derived from these measurements."""
        return cls(results.workspace, exhibit, results.cells(exhibit), results)

    @cached_property
    def published(self) -> dict[str, dict[str, expected.Expected]]:
        """The paper's values of this exhibit, by model and by the cell's name."""
        models = self.workspace.params.models
        rows = (row for row in expected.published() if row.exhibit == self.exhibit.id and row.model in models)
        return {model: {r.cell: r for r in group} for model, group in group_by(rows, lambda row: row.model).items()}

    def _counterpart(self, model: str) -> str | None:
        """Return the model whose published values are shown beside this one's, if there is one.

        For the papers' checkpoints that is the model itself. For another trained model it is the paper's first text
        model, or its first vision model if this one takes images.
        """
        if self.workspace.profile.expected == "published":
            return model if model in self.published else None
        vision = bool(self.workspace.family(model).vision)
        alike = (other for other in self.published if bool(self.workspace.family(other).vision) == vision)
        return None if self.workspace.params.models[model].random_weights else next(alike, None)

    def _published_label(self, model: str) -> str:
        """Return the label for the published values that are drawn beside this model."""
        other = self._counterpart(model)
        if other is None or other == model:
            return plots.PUBLISHED
        return f"{plots.PUBLISHED}, on another model ({self.workspace.params.models[other].name})"

    @cached_property
    def view(self) -> View:
        """What the exhibit's `table` and `figure` functions are given: a panel for each model and precision."""
        tasks, models, panels = slots(self.workspace, self.exhibit), self.workspace.params.models, []
        shown = [cell for cell in self.cells if cell.model in {model for model, _ in tasks}]
        for (model, dtype), cells in group_by(shown, attrgetter("model", "dtype")).items():
            first = _first_seed(cells)
            sources = {t.experiment: self.results.source(t) for t in tasks[model, dtype]} if self.results else {}
            other = self._counterpart(model)
            published = {as_key(name): row.value for name, row in self.published[other].items()} if other else {}
            spec, depth, label = models[model], models[other or model].layers, self._published_label(model)
            panels.append(Panel(model, spec.name, dtype, spec.layers, first, cells, published, depth, label, sources))
        return View(self.workspace.params, panels, plots.PUBLISHED, [*self._from_reference(panels)])

    @cached_property
    def figure_view(self) -> View:
        """The part of the view that the figure shows. Most figures show only the first precision."""
        view, figure = self.view, self.exhibit.figure
        if not self.exhibit.both_precisions:
            view = replace(view, panels=[panel for panel in view.panels if panel.dtype == view.panels[0].dtype])
        return figure.narrow(view) if isinstance(figure, plots.Chart) else view

    def _from_reference(self, panels: Sequence[Panel]) -> Iterator[Panel]:
        """Yield the reference run's panels in the precision that this run lacks, if the exhibit compares the two.

        A run with other parameters gets none, because it would differ from the reference in more than its precision.
        """
        workspace = self.workspace
        if not self.exhibit.both_precisions or workspace.profile.expected != "reference":
            return
        changes = departures(workspace.params, workspace.name)
        if any(not change.parameter.startswith("profiles.") for change in changes):
            return
        recorded = (cell for cell in read_cells(expected.REFERENCE).values() if cell.exhibit == self.exhibit.id)
        by_model, measured = {panel.model: panel for panel in panels}, {(panel.model, panel.dtype) for panel in panels}
        for (model, dtype), cells in group_by(recorded, attrgetter("model", "dtype")).items():
            if model in by_model and (model, dtype) not in measured:
                yield replace(by_model[model], dtype=dtype, by_key=_first_seed(cells), all_seeds=cells, sources={})

    @cached_property
    def beside(self) -> Table | None:
        """A table of the published values next to ours, or None unless ours are of models that the paper lacks."""
        panels = [panel for panel in self.view.panels if self._counterpart(panel.model) not in (None, panel.model)]
        models, rows = self.workspace.params.models, []
        header = [f"Paper: {models[key].name}" for key in self.published] + [f"Ours: {panel.name}" for panel in panels]
        for name in dict.fromkeys(name for values in self.published.values() for name in values):
            papers = (to_text(values[name].value) if name in values else "–" for values in self.published.values())
            rows.append([name, *papers, *(panel.text(name, ".3g") for panel in panels)])
        return Table(["Cell", *header], rows) if panels else None

    @cached_property
    def scope(self) -> str:
        """A sentence that says on which prompts the table was measured, or the figure if there is no table."""
        return _scope(self.view if self.exhibit.table else self.figure_view)

    @property
    def not_applicable(self) -> list[str]:
        """The names of the models to which the exhibit does not apply, wholly or in part."""
        specs = (self.workspace.params.models[model] for model, _ in slots(self.workspace, self.exhibit))
        return list(dict.fromkeys(spec.name for spec in specs if spec.parallel and self.exhibit.sequential))

    @cached_property
    def notes(self) -> list[str]:
        """The sentences that go under the table, or under the figure if there is no table."""
        return self._notes(self.scope)

    @cached_property
    def figure_notes(self) -> list[str]:
        """The sentences that go under the figure. They describe only the cells that it shows."""
        panels = [] if self.exhibit.both_precisions else self.figure_view.panels
        notes = self._notes(_scope(self.figure_view)) if self.exhibit.table else self.notes
        return [*notes, *(f"In {panel.dtype}." for panel in panels[:1])]

    def _notes(self, scope: str) -> list[str]:
        notes = [scope] if scope else []
        if dtypes := " and ".join(dict.fromkeys(panel.dtype for panel in self.view.from_reference)):
            notes.append(f"The {dtypes} values are from our reference run, not from this one.")
        if self.exhibit.credit:
            notes.append(self.exhibit.credit)
        elif self.exhibit.ours:
            notes.append(f"{'A control of ours' if self.exhibit.group == 'control' else 'Ours'}, in neither paper.")
        notes.append(f"{self.workspace.profile.label}.")
        if parallel := ", ".join(self.not_applicable):
            what = "This exhibit" if self.exhibit.sequential == ".*" else "Part of this exhibit"
            notes.append(f"{what} does not apply to {parallel}, where attention and the MLP run in parallel.")
        if self.results and (missing := self.results.missing(self.exhibit)):
            models = self.workspace.params.models
            notes.append(f"Not run: {', '.join(f'{models[model].name} in {dtype}' for model, dtype in missing)}.")
        return notes

    def write(self) -> None:
        """Write the exhibit's files."""
        exhibit, view, content = self.exhibit, self.view, dict[str, str | bytes]()
        if exhibit.table:
            table, caption = exhibit.table(view), f"{exhibit.number}. {exhibit.caption}"
            content["csv"] = tables.as_csv(table)
            content["tex"] = tables.as_latex(table, caption, self.notes)
            beside = "\n" + tables.as_markdown(self.beside, BESIDE, []) if self.beside else ""
            content["md"] = tables.as_markdown(table, caption, self.notes) + beside
        if exhibit.figure:
            content |= plots.files(exhibit.figure, self.figure_view, self.figure_notes)
        for panel in view.panels:
            if exhibit.attachment and (attached := exhibit.attachment.content(panel)):
                files.write(attachments(self.workspace, exhibit)[panel.model], attached)
        for path in outputs(self.workspace, exhibit):
            aside = self._aside(path)
            if not self.is_partial:
                aside.unlink(missing_ok=True)
            # A file in the usual place may be replaced if it is itself partial, which it is if it equals the copy.
            if not (self.is_partial and path.exists()) or (aside.exists() and aside.read_bytes() == path.read_bytes()):
                files.write(path, content[path.suffix[1:]])
            if self.is_partial:
                files.write(aside, content[path.suffix[1:]])

    @cached_property
    def is_partial(self) -> bool:
        """Whether a panel's measurements are missing.

        A partial exhibit never replaces a complete one. A copy of it is always written to `results/<profile>/partial/`.
        """
        return bool(self.results and self.results.missing(self.exhibit))

    def _aside(self, path: Path) -> Path:
        return self.workspace.out / "results" / self.workspace.name / "partial" / path.name

    @property
    def picture(self) -> Path:
        """The path of the PNG file that shows these cells."""
        path = self.workspace.figures / f"{self.exhibit.id}.png"
        return self._aside(path) if self.is_partial else path


def _first_seed(cells: Sequence[Cell]) -> dict[Key, Cell]:
    return {cell.key: cell for cell in cells if cell.seed == cells[0].seed}


def _scope(view: View) -> str:
    """Say how long the prompts behind a view's cells are and how many there are, by model if the models differ."""
    by_phrase = group_by(view.panels, _prompts_behind)
    if len(by_phrase) == 1:
        return "".join(f"Measured {phrase}." for phrase in by_phrase if phrase)
    names = {phrase: dict.fromkeys(panel.name for panel in panels) for phrase, panels in by_phrase.items() if phrase}
    return " ".join(f"{' and '.join(models)}: measured {phrase}." for phrase, models in names.items())


def _prompts_behind(panel: Panel) -> str:
    """Return a phrase such as `on prompts with 3 to 9 items, with 6 samples for each value`.

    The stored column `n` is the number of items in a list or an image. That need not be the count that was asked for,
    because a list can also hold other words, so the phrase names the items.
    """
    refs = {(cell.experiment, table, index) for cell in panel.by_key.values() for table, index in cell.rows}
    by_table = group_by(refs, lambda ref: ref[:2]).items()
    used = [panel.sources[name].tables[table].iloc[[ref[2] for ref in group]] for (name, table), group in by_table]
    lengths = [int(n) for rows in used if "n" in rows for entry in rows["n"] for n in np.atleast_1d(entry)]
    entries = {entry for rows in used if "runs" in rows for entry in rows["runs"]}
    runs = {run.partition("=")[2] for entry in entries for run in entry.split()}
    prompts = "one prompt" if len(runs) == 1 else "prompts"
    parts = [f"on {prompts} with {' or '.join(ranges(lengths).rsplit(', ', 1))} items"] if lengths else []
    if samples := [cell.n for cell in panel.by_key.values() if cell.n]:
        count = max(samples) if min(samples) == max(samples) else f"{min(samples)} to {max(samples)}"
        parts.append(f"with {count} {'sample' if count == 1 else 'samples'} for each value")
    elif len(runs) > 1:
        parts.append(f"in {len(runs)} runs of the model")
    return ", ".join(parts)
