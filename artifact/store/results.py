"""A workspace's measurements, as cells."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cache, cached_property, reduce
from operator import getitem
from typing import Any

from artifact.base.schema import Dtype
from artifact.catalog.papers import EXHIBITS, EXPERIMENTS, OF_THE_PAPERS
from artifact.catalog.params import AllParams
from artifact.store.measurements import Measurement
from artifact.store.workspace import NotMeasured, Task, Workspace
from artifact.study.cells import Cell
from artifact.study.exhibit import Exhibit, Source
from artifact.study.params import OWN, Params

Slot = tuple[str, Dtype]  # A model in a precision.


def available_exhibits(workspace: Workspace) -> list[str]:
    """The exhibits for which the profile has a model. One that needs none goes with any of the papers' experiments."""
    return [name for name, exhibit in EXHIBITS.items() if workspace.tasks(exhibit.reads or OF_THE_PAPERS)]


def on_request(workspace: Workspace, experiments: Iterable[str]) -> bool:
    return workspace.profile.expected == "reference" and any(EXPERIMENTS[name].on_request for name in experiments)


def by_default(workspace: Workspace, at_hand: Collection[str] = ()) -> list[str]:
    """The exhibits of a selection that names none. One that is made on request is among them if it is at hand."""
    exhibits = map(EXHIBITS.__getitem__, available_exhibits(workspace))
    return [each.id for each in exhibits if not on_request(workspace, each.reads) or each.id in at_hand]


def is_whole(workspace: Workspace, exhibits: Iterable[str]) -> bool:
    """Whether these are all the exhibits of a selection that names none."""
    return {*exhibits} >= {*by_default(workspace)}


def once_measured(workspace: Workspace) -> set[str]:
    """The exhibits that have a measurement here. A stale or damaged one counts, so that it cannot drop out unseen."""
    groups = {task.experiment for task in workspace.tasks() if Measurement.is_in(workspace.folder(task))}
    return {name for name, exhibit in EXHIBITS.items() if groups >= {*exhibit.reads}}


def measured_slots(workspace: Workspace, exhibit: Exhibit) -> dict[Slot, list[Task]]:
    found: dict[Slot, list[Task]] = {}
    for task in workspace.tasks(exhibit.reads):
        found.setdefault((task.model, task.dtype), []).append(task)
    return found


def slots(workspace: Workspace, exhibit: Exhibit) -> dict[Slot, list[Task]]:
    """The measurements behind each panel. Where a profile has the models that the paper shows, it shows those."""
    found = measured_slots(workspace, exhibit)
    shown = {slot: tasks for slot, tasks in found.items() if slot[0] in exhibit.paper_models}
    return shown if shown and workspace.name != OWN else found


def tasks_behind(workspace: Workspace, exhibits: Iterable[str]) -> list[Task]:
    """Return the measurements that these exhibits show, in the workspace's order."""
    needed = {task for name in exhibits for tasks in slots(workspace, EXHIBITS[name]).values() for task in tasks}
    return [task for task in workspace.tasks() if task in needed]


def applicable(cells: Iterable[Cell], exhibit: Exhibit, parallel: bool) -> Iterable[Cell]:
    """Where attention and the MLP run in parallel, a cell about their order has no value."""
    if not (parallel and exhibit.sequential):
        return cells
    if exhibit.sequential == ".*":
        return []
    blank: dict[str, Any] = {"value": None, "ties": {}, "elsewhere": {}}
    return [replace(cell, **blank) if re.fullmatch(exhibit.sequential, cell.name) else cell for cell in cells]


class Results:
    """With `stale_too`, a measurement is read whichever code and parameters made it. Those in `failed` are not read."""

    def __init__(
        self, workspace: Workspace, *, stale_too: bool = False, failed: Mapping[Task, NotMeasured] | None = None
    ) -> None:
        self.workspace, self.params = workspace, workspace.params
        self._open = cache(lambda task: (failed or {}).get(task) or workspace.open(task, stale_too=stale_too))
        self.source = cache(self._source)
        self.transcript = cache(lambda task, part: self._stored(task).transcript(part))
        self._cells: dict[tuple[str, Slot], list[Cell]] = {}

    def absence(self, task: Task) -> NotMeasured | None:
        return found if isinstance(found := self._open(task), NotMeasured) else None

    @cached_property
    def measurements(self) -> dict[Task, Measurement]:
        return {task: found for task in self.workspace.tasks() if isinstance(found := self._open(task), Measurement)}

    @cached_property
    def stale(self) -> list[Task]:
        """Those that other code, parameters or weights than today's have made."""
        made = {task: stored.manifest["fingerprint"] for task, stored in self.measurements.items()}
        return [task for task in made if made[task] != self.workspace.fingerprint(task)]

    def _stored(self, task: Task) -> Measurement:
        found = self._open(task)
        assert isinstance(found, Measurement), found
        return found

    def _stored_values(self, task: Task) -> list[tuple[list[str], Any]]:
        """Return the parameters that a measurement was made under, where the workspace now has others."""
        if task not in self.stale:
            return []
        stored, now = self._stored(task).manifest.get("params", []), self.workspace.values_read_by(task)
        return [(each["name"], each["value"]) for each in stored if (each["name"], each["value"]) not in now]

    def changed_since(self, task: Task) -> list[str]:
        """Both sides are validated, so that a default which a later release added is no change."""
        if not (paths := [path for path, _ in self._stored_values(task)]):
            return []
        then, now = (each.model_dump(mode="json") for each in (self.params_of(task), self.params))
        return [".".join(path) for path in paths if reduce(getitem, path, then) != reduce(getitem, path, now)]

    def params_of(self, task: Task) -> Params:
        """Return the workspace's parameters, with those that a measurement was made under in their places."""
        if not (stored := self._stored_values(task)):
            return self.params
        values = self.params.model_dump(mode="json")
        for (*section, name), value in stored:
            reduce(getitem, section, values)[name] = value
        return AllParams.model_validate(
            values | {"profiles": {self.workspace.name: values["profiles"][self.workspace.name]}}
        )

    def _source(self, task: Task) -> Source:
        params = self.params_of(task)
        return Source(self._stored(task).tables(EXPERIMENTS[task.experiment].upgrades, params), params, task.model)

    def missing(self, exhibit: Exhibit) -> dict[Slot, NotMeasured]:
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
                replace(
                    cell,
                    exhibit=exhibit.id,
                    model=task.model,
                    dtype=task.dtype,
                    experiment=task.experiment,
                    function=cell.function or exhibit.reads[task.experiment],
                )
                for task in tasks
                for cell in applicable(
                    exhibit.reads[task.experiment](self.source(task)), exhibit, self.params.models[task.model].parallel
                )
            ]
        return self._cells[exhibit.id, slot]
