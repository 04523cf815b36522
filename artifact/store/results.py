"""A workspace's current measurements, as cells."""

from dataclasses import replace
from functools import cache

from artifact.base.schema import Dtype
from artifact.catalog.papers import EXHIBITS
from artifact.store.workspace import Absence, Task, Workspace
from artifact.study.cells import Cell
from artifact.study.exhibit import Exhibit, Source

Slot = tuple[str, Dtype]  # A model in a precision.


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
        self.source = cache(lambda task: Source(workspace.folder(task), workspace.params, task.model))
        self._cells: dict[tuple[str, Slot], list[Cell]] = {}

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
            for cell in self.derive(exhibit, slot, tasks)
        ]

    def derive(self, exhibit: Exhibit, slot: Slot, tasks: list[Task]) -> list[Cell]:
        if (exhibit.id, slot) not in self._cells:
            self._cells[exhibit.id, slot] = [
                replace(cell, exhibit=exhibit.id, model=task.model, dtype=task.dtype)
                for task in tasks
                for cell in exhibit.reads[task.group](self.source(task))
            ]
        return self._cells[exhibit.id, slot]
