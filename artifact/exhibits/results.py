"""A workspace's current measurements, as cells, tables and figures."""

from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from artifact import files
from artifact.exhibits import style, tables
from artifact.exhibits.cells import Cell
from artifact.exhibits.exhibit import Exhibit, Panel, Source, View
from artifact.exhibits.registry import EXHIBITS
from artifact.pipeline.workspace import Absence, Task, Workspace
from artifact.schema import Dtype
from artifact.verify import expected

Slot = tuple[str, Dtype]  # A model in a precision.


def outputs(workspace: Workspace, exhibit: Exhibit) -> list[Path]:
    shaped = [workspace.tables / f"{exhibit.id}.{suffix}" for suffix in ("csv", "md", "tex") if exhibit.table]
    return shaped + [workspace.figures / f"{exhibit.id}.{suffix}" for suffix in ("png", "pdf") if exhibit.figure]


def presentable(workspace: Workspace) -> list[str]:
    """The exhibits for which the profile has a model."""
    return [name for name, exhibit in EXHIBITS.items() if not exhibit.reads or workspace.tasks(exhibit.reads)]


def measured_slots(workspace: Workspace, exhibit: Exhibit) -> dict[Slot, list[Task]]:
    found: dict[Slot, list[Task]] = {}
    for task in workspace.tasks(exhibit.reads):
        found.setdefault((task.model, task.dtype), []).append(task)
    return found


def slots(workspace: Workspace, exhibit: Exhibit) -> dict[Slot, list[Task]]:
    """The measurements behind each panel. Where a profile has the models that the paper shows, it shows those."""
    found = measured_slots(workspace, exhibit)
    return {slot: tasks for slot, tasks in found.items() if slot[0] in exhibit.paper_models} or found


class Results:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.params = workspace, workspace.params
        self.absence = cache(workspace.absence)
        self._source = cache(lambda task: Source(workspace.folder(task), workspace.params, task.model))
        self._cells: dict[tuple[str, Slot], list[Cell]] = {}

    @cached_property
    def expected(self) -> list[expected.Expected]:
        return expected.of(self.workspace.profile)

    def missing(self, exhibit: Exhibit) -> dict[Slot, Absence]:
        """A panel is made from current measurements or not at all."""
        absences = {
            slot: next(filter(None, map(self.absence, tasks)), None)
            for slot, tasks in slots(self.workspace, exhibit).items()
        }
        return {slot: absence for slot, absence in absences.items() if absence}

    def cells(self, exhibit: Exhibit) -> list[Cell]:
        """For every measured model, shown or not."""
        return [
            cell
            for slot, tasks in measured_slots(self.workspace, exhibit).items()
            if not any(map(self.absence, tasks))
            for cell in self._derive(exhibit, slot, tasks)
        ]

    def _derive(self, exhibit: Exhibit, slot: Slot, tasks: list[Task]) -> list[Cell]:
        if (exhibit.id, slot) not in self._cells:
            self._cells[exhibit.id, slot] = [
                replace(cell, exhibit=exhibit.id, model=task.model, dtype=task.dtype)
                for task in tasks
                for cell in exhibit.reads[task.group](self._source(task))
            ]
        return self._cells[exhibit.id, slot]

    def view(self, exhibit: Exhibit) -> View:
        panels, missing = [], self.missing(exhibit)
        for (model, dtype), tasks in slots(self.workspace, exhibit).items():
            if (model, dtype) in missing or not (cells := self._derive(exhibit, (model, dtype), tasks)):
                continue
            first = {cell.name: cell for cell in cells if cell.seed == cells[0].seed}
            overlaid = {
                each.cell: each.value
                for each in reversed(self.expected)
                if (each.exhibit, each.model) == (exhibit.id, model) and each.dtype in (None, dtype)
            }
            spec, sources = self.params.models[model], {task.group: self._source(task) for task in tasks}
            panels.append(Panel(model, spec.name, dtype, spec.layers, first, cells, overlaid, sources))
        return View(self.params, panels, expected.NAMES[self.workspace.profile.expected])

    def notes(self, exhibit: Exhibit) -> list[str]:
        absent = [f"{self.params.models[model].name} in {dtype}" for model, dtype in self.missing(exhibit)]
        ours = ["A control of ours, in neither paper."] * (exhibit.paper == "control")
        return [*ours, f"{self.workspace.profile.label}.", *[f"Not run: {', '.join(absent)}."] * bool(absent)]

    def render(self, exhibit: Exhibit) -> None:
        """A table holds every precision, and a figure the first."""
        view, notes, content = self.view(exhibit), self.notes(exhibit), dict[str, str | bytes]()
        if exhibit.table:
            table, caption = exhibit.table(view), f"{exhibit.number}. {exhibit.caption}"
            content["csv"] = tables.as_csv(table)
            content["md"] = tables.as_markdown(table, caption, notes)
            content["tex"] = tables.as_latex(table, caption, notes)
        if exhibit.figure:
            panels = [panel for panel in view.panels if panel.dtype == view.panels[0].dtype]
            notes += [f"In {panel.dtype}." for panel in panels[:1]]
            content |= style.files(exhibit.figure, replace(view, panels=panels), notes)
        for path in outputs(self.workspace, exhibit):
            files.write(path, content[path.suffix[1:]])
