"""Derives cells from a workspace's measurements, and says which measurements each exhibit needs.

An exhibit is a table or a figure, and a cell is one number or label in it. An exhibit has a panel for each model and
precision.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import cache, cached_property, reduce
from operator import getitem
from typing import Any

from artifact.base.schema import Dtype
from artifact.catalog.papers import EXHIBITS, EXPERIMENTS, OF_THE_PAPERS
from artifact.catalog.params import AllParams
from artifact.store.grouping import group_by
from artifact.store.measurements import Measurement
from artifact.store.workspace import NotMeasured, Task, Workspace
from artifact.study.cells import Cell
from artifact.study.exhibit import Exhibit, Source
from artifact.study.params import OWN, Params

Slot = tuple[str, Dtype]  # A model in a precision.


def available_exhibits(workspace: Workspace) -> list[str]:
    """Return the exhibits for which the profile has a model.

    An exhibit that reads no measurement is available if the profile runs any of the papers' experiments.
    """
    return [name for name, exhibit in EXHIBITS.items() if workspace.tasks(exhibit.reads or OF_THE_PAPERS)]


def on_request(workspace: Workspace, experiments: Iterable[str]) -> bool:
    """Return whether this profile runs any of these experiments only when the user asks for it."""
    return workspace.profile.expected == "reference" and any(EXPERIMENTS[name].on_request for name in experiments)


def by_default(workspace: Workspace, at_hand: Collection[str] = ()) -> list[str]:
    """Return the exhibits of a run without `--only`. Those made on request are included if they are `at_hand`."""
    exhibits = map(EXHIBITS.__getitem__, available_exhibits(workspace))
    return [exhibit.id for exhibit in exhibits if not on_request(workspace, exhibit.reads) or exhibit.id in at_hand]


def is_whole(workspace: Workspace, exhibits: Iterable[str]) -> bool:
    """Return whether these exhibits include all those of a run without `--only`."""
    return {*exhibits} >= {*by_default(workspace)}


def once_measured(workspace: Workspace) -> set[str]:
    """Return the exhibits that were measured here. Stale and damaged ones count, so that none drops out unnoticed."""
    experiments = {task.experiment for task in workspace.tasks() if Measurement.is_in(workspace.folder(task))}
    return {name for name, exhibit in EXHIBITS.items() if experiments >= {*exhibit.reads}}


def measured_slots(workspace: Workspace, exhibit: Exhibit) -> dict[Slot, list[Task]]:
    """Return the tasks that an exhibit reads, by model and precision."""
    return group_by(workspace.tasks(exhibit.reads), lambda task: (task.model, task.dtype))


def slots(workspace: Workspace, exhibit: Exhibit) -> dict[Slot, list[Task]]:
    """Return the tasks behind each panel. If the profile has models that the paper shows here, only those get one."""
    measured = measured_slots(workspace, exhibit)
    shown = {slot: tasks for slot, tasks in measured.items() if slot[0] in exhibit.paper_models}
    return shown if shown and workspace.name != OWN else measured


def tasks_behind(workspace: Workspace, exhibits: Iterable[str]) -> list[Task]:
    """Return the measurements that these exhibits show, in the workspace's order."""
    needed = {task for name in exhibits for tasks in slots(workspace, EXHIBITS[name]).values() for task in tasks}
    return [task for task in workspace.tasks() if task in needed]


def applicable(cells: Iterable[Cell], exhibit: Exhibit, parallel: bool) -> Iterable[Cell]:
    """Blank the cells that assume attention comes before the MLP, if the model runs the two in `parallel`."""
    if not (parallel and exhibit.sequential):
        return cells
    if exhibit.sequential == ".*":
        return []
    blank: dict[str, Any] = {"value": None, "ties": {}, "elsewhere": {}}
    return [replace(cell, **blank) if re.fullmatch(exhibit.sequential, cell.name) else cell for cell in cells]


class Results:
    """A workspace's measurements, each opened once.

    With `stale_too`, a measurement is read whichever code and parameters made it. The tasks in `failed` count as not
    measured. `source(task)` returns a measurement's tables, and `transcript(task, part)` its stored prompts or runs.
    """

    def __init__(
        self, workspace: Workspace, *, stale_too: bool = False, failed: Mapping[Task, NotMeasured] | None = None
    ) -> None:
        self.workspace, self.params = workspace, workspace.params
        self._open: Callable = cache(lambda task: (failed or {}).get(task) or workspace.open(task, stale_too=stale_too))
        self.source = cache(self._source)
        self.transcript = cache(lambda task, part: self._open(task).transcript(part))
        self._cells: dict[tuple[str, Task], list[Cell]] = {}

    def absence(self, task: Task) -> NotMeasured | None:
        """Return why a task has no usable measurement, or None if it has one."""
        return opened if isinstance(opened := self._open(task), NotMeasured) else None

    @cached_property
    def measurements(self) -> dict[Task, Measurement]:
        """The usable measurements of the profile's tasks."""
        return {task: opened for task in self.workspace.tasks() if isinstance(opened := self._open(task), Measurement)}

    @cached_property
    def stale(self) -> list[Task]:
        """The tasks whose measurements were made with other code, parameters or weights than the present ones."""
        made = {task: stored.manifest["fingerprint"] for task, stored in self.measurements.items()}
        return [task for task in made if made[task] != self.workspace.fingerprint(task)]

    def _stored_values(self, task: Task) -> list[tuple[list[str], Any]]:
        """Return the parameters that a measurement was made under, where the workspace now has others."""
        stored = self.measurements[task].manifest.get("params", []) if task in self.stale else []
        now = self.workspace.values_read_by(task)
        return [(entry["name"], entry["value"]) for entry in stored if (entry["name"], entry["value"]) not in now]

    def changed_since(self, task: Task) -> list[str]:
        """Return the names of the parameters that have changed since a task was measured.

        Both sets of parameters are validated first, so a default that a later release added does not count as a change.
        """
        paths = [path for path, _ in self._stored_values(task)]
        then, now = (params.model_dump(mode="json") for params in (self.params_of(task), self.params))
        return [".".join(path) for path in paths if reduce(getitem, path, then) != reduce(getitem, path, now)]

    def params_of(self, task: Task) -> Params:
        """Return the workspace's parameters, with the values that a measurement was made under restored."""
        if not (stored := self._stored_values(task)):
            return self.params
        values = self.params.model_dump(mode="json")
        for (*section, name), value in stored:
            reduce(getitem, section, values)[name] = value
        values["profiles"] = {self.workspace.name: values["profiles"][self.workspace.name]}
        return AllParams.model_validate(values)

    def _source(self, task: Task) -> Source:
        params = self.params_of(task)
        return Source(self._open(task).tables(EXPERIMENTS[task.experiment].upgrades, params), params, task.model)

    def missing(self, exhibit: Exhibit) -> dict[Slot, NotMeasured]:
        """Return the reason for each panel of an exhibit that cannot be made. A panel needs all its measurements."""
        panels = slots(self.workspace, exhibit).items()
        return {slot: absence for slot, tasks in panels if (absence := self.first_absence(tasks))}

    def first_absence(self, tasks: Iterable[Task]) -> NotMeasured | None:
        """Return the reason for the first of these tasks that has no usable measurement, if there is one."""
        return next(filter(None, map(self.absence, tasks)), None)

    def cells(self, exhibit: Exhibit) -> list[Cell]:
        """Return an exhibit's cells for every measured model, including those that its table or figure leaves out."""
        by_slot = measured_slots(self.workspace, exhibit)
        complete = (tasks for tasks in by_slot.values() if not self.first_absence(tasks))
        return [cell for tasks in complete for task in tasks for cell in self.derive(exhibit, task)]

    def derive(self, exhibit: Exhibit, task: Task) -> list[Cell]:
        """Return the cells that an exhibit derives from one measurement, each labelled with where it comes from."""
        if (exhibit.id, task) not in self._cells:
            derive = exhibit.reads[task.experiment]
            cells = applicable(derive(self.source(task)), exhibit, self.params.models[task.model].parallel)
            self._cells[exhibit.id, task] = [
                replace(cell, exhibit=exhibit.id, function=cell.function or derive, **task._asdict()) for cell in cells
            ]
        return self._cells[exhibit.id, task]
