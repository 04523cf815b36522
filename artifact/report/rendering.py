"""An exhibit's table and figure, from stored measurements or from a file of cells."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path

import numpy as np

from artifact.base import files
from artifact.base.near_ties import to_text
from artifact.store import expected
from artifact.store.results import Results, Slot, slots
from artifact.store.workspace import Workspace
from artifact.study import plots, tables
from artifact.study.cells import Cell
from artifact.study.exhibit import Exhibit, Panel, Table, View
from artifact.study.keys import as_key

BESIDE = "The paper's values beside ours. They are of other models, so a difference is no failure to reproduce."


def outputs(workspace: Workspace, exhibit: Exhibit) -> list[Path]:
    shaped = [workspace.tables / f"{exhibit.id}.{suffix}" for suffix in ("csv", "md", "tex") if exhibit.table]
    return shaped + [workspace.figures / f"{exhibit.id}.{suffix}" for suffix in ("png", "pdf") if exhibit.figure]


def ranges(numbers: Iterable[int]) -> str:
    """Return numbers in order, as in `3 to 6, 9`."""
    runs = [[n for _, n in run] for _, run in groupby(enumerate(sorted(set(numbers))), lambda pair: pair[1] - pair[0])]
    return ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)


@dataclass(frozen=True)
class Rendering:
    workspace: Workspace
    exhibit: Exhibit
    cells: Sequence[Cell]
    results: Results | None = None  # None where the cells come from a file.

    @classmethod
    def of(cls, results: Results, exhibit: Exhibit) -> "Rendering":
        return cls(results.workspace, exhibit, results.cells(exhibit), results)

    @cached_property
    def published(self) -> dict[str, dict[str, expected.Expected]]:
        """The paper's values of this exhibit, by model and cell."""
        found: dict[str, dict[str, expected.Expected]] = {}
        for row in expected.published():
            if row.exhibit == self.exhibit.id and row.model in self.workspace.params.models:
                found.setdefault(row.model, {})[row.cell] = row
        return found

    def _counterpart(self, model: str) -> str | None:
        """Return the model whose published values go beside this one's: itself, or else one of its kind."""
        if self.workspace.profile.expected == "published" or self.workspace.params.models[model].random_weights:
            return model if model in self.published and self.workspace.profile.expected == "published" else None
        vision = bool(self.workspace.family(model).vision)
        return next((other for other in self.published if bool(self.workspace.family(other).vision) == vision), None)

    @cached_property
    def view(self) -> View:
        by_slot: dict[Slot, list[Cell]] = {}
        for cell in self.cells:
            by_slot.setdefault((cell.model, cell.dtype), []).append(cell)  # type: ignore[arg-type]
        tasks, models = slots(self.workspace, self.exhibit), self.workspace.params.models
        shown, panels, others = {model for model, _ in tasks}, [], dict[str, None]()
        for (model, dtype), cells in by_slot.items():
            if model in shown:
                first = {cell.key: cell for cell in cells if cell.seed == cells[0].seed}
                sources = (
                    {task.experiment: self.results.source(task) for task in tasks[model, dtype]} if self.results else {}
                )
                other = self._counterpart(model)
                rings = {as_key(name): row.value for name, row in self.published[other].items()} if other else {}
                others |= {models[other].name: None} if other and other != model else {}
                spec, depth = models[model], models[other or model].layers
                label = _published_on([models[other].name] if other and other != model else [])
                panels.append(Panel(model, spec.name, dtype, spec.layers, first, cells, rings, depth, label, sources))
        return View(self.workspace.params, panels, _published_on(others))

    @cached_property
    def beside(self) -> Table | None:
        """The published values next to those of models that the paper does not have."""
        panels = [panel for panel in self.view.panels if self._counterpart(panel.model) not in (None, panel.model)]
        if not panels:
            return None
        models = self.workspace.params.models
        header = [
            "Cell",
            *(f"Paper: {models[model].name}" for model in self.published),
            *(f"Ours: {panel.name}" for panel in panels),
        ]
        rows = [
            [
                name,
                *(to_text(own[name].value) if name in own else "–" for own in self.published.values()),
                *(panel.text(name, ".3g") for panel in panels),
            ]
            for name in dict.fromkeys(name for own in self.published.values() for name in own)
        ]
        return Table(header, rows)

    @cached_property
    def scope(self) -> str:
        """At which n, and on how many samples, the exhibit was measured."""
        phrases: dict[str, dict[str, None]] = {}
        for panel in self.view.panels:
            if phrase := _scope(panel):
                phrases.setdefault(phrase, {})[panel.name] = None
        if len(phrases) == 1:
            return f"Measured {next(iter(phrases))}."
        return " ".join(f"{' and '.join(names)}: {phrase}." for phrase, names in phrases.items())

    @property
    def not_applicable(self) -> list[str]:
        """The models to which the exhibit does not apply, wholly or in part."""
        specs = (self.workspace.params.models[model] for model, _ in slots(self.workspace, self.exhibit))
        return list(dict.fromkeys(spec.name for spec in specs if spec.parallel and self.exhibit.sequential))

    @cached_property
    def notes(self) -> list[str]:
        notes = [self.scope] if self.scope else []
        if self.exhibit.ours:
            notes.append(
                "A control of ours, in neither paper." if self.exhibit.group == "control" else "Ours, in neither paper."
            )
        notes.append(f"{self.workspace.profile.label}.")
        if parallel := self.not_applicable:
            what = "This exhibit" if self.exhibit.sequential == ".*" else "Part of this exhibit"
            notes.append(
                f"{what} does not apply to {', '.join(parallel)}, where attention and the MLP run in parallel."
            )
        if self.results and (missing := self.results.missing(self.exhibit)):
            models = self.workspace.params.models
            notes.append(f"Not run: {', '.join(f'{models[model].name} in {dtype}' for model, dtype in missing)}.")
        return notes

    def write(self) -> None:
        """Write the exhibit's files. A table holds every precision, and a figure the first."""
        exhibit, view, content = self.exhibit, self.view, dict[str, str | bytes]()
        if exhibit.table:
            table, caption = exhibit.table(view), f"{exhibit.number}. {exhibit.caption}"
            content["csv"] = tables.as_csv(table)
            content["tex"] = tables.as_latex(table, caption, self.notes)
            beside = "\n" + tables.as_markdown(self.beside, BESIDE, []) if self.beside else ""
            content["md"] = tables.as_markdown(table, caption, self.notes) + beside
        if exhibit.figure:
            panels = [panel for panel in view.panels if panel.dtype == view.panels[0].dtype]
            notes = [*self.notes, *(f"In {panel.dtype}." for panel in panels[:1])]
            content |= plots.files(exhibit.figure, replace(view, panels=panels), notes)
        for path in outputs(self.workspace, exhibit):
            aside = self._aside(path)
            if not self.is_partial:
                aside.unlink(missing_ok=True)
            # The copy aside shows whether what stands in the usual place is itself partial.
            if not (self.is_partial and path.exists()) or (aside.exists() and aside.read_bytes() == path.read_bytes()):
                files.write(path, content[path.suffix[1:]])
            if self.is_partial:
                files.write(aside, content[path.suffix[1:]])

    @cached_property
    def is_partial(self) -> bool:
        """Such an exhibit replaces no whole one, and is written under `results/` too."""
        return bool(self.results and self.results.missing(self.exhibit))

    def _aside(self, path: Path) -> Path:
        return self.workspace.out / "results" / self.workspace.name / "partial" / path.name

    @property
    def picture(self) -> Path:
        path = self.workspace.figures / f"{self.exhibit.id}.png"
        return self._aside(path) if self.is_partial else path


def _published_on(others: Iterable[str]) -> str:
    return f"published, on another model ({names})" if (names := ", ".join(others)) else "published"


def _scope(panel: Panel) -> str:
    indices: dict[tuple[str, str], set[int]] = {}
    for cell in panel.by_key.values():
        for table, index in cell.rows:
            indices.setdefault((cell.experiment, table), set()).add(index)
    used = [panel.sources[experiment].tables[table].iloc[sorted(at)] for (experiment, table), at in indices.items()]
    lengths = [int(n) for rows in used if "n" in rows for entry in rows["n"] for n in np.atleast_1d(entry)]
    parts = [f"at n = {ranges(lengths)}"] if lengths else []
    if samples := [cell.n for cell in panel.by_key.values() if cell.n]:
        least, most = min(samples), max(samples)
        parts.append(
            f"on {most if least == most else f'{least} to {most}'} {'sample' if most == 1 else 'samples'} a cell"
        )
    elif runs := {
        run.partition("=")[2] for rows in used if "runs" in rows for entry in set(rows["runs"]) for run in entry.split()
    }:
        parts.append("on one run of one prompt" if len(runs) == 1 else f"on {len(runs)} runs in all")
    return ", ".join(parts)
