"""dvc.yaml, written from what the papers declare."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from artifact.base import files
from artifact.base.errors import UsageError
from artifact.base.paths import CLONE, PACKAGE
from artifact.base.schema import DTYPES
from artifact.base.yaml_io import yaml_text
from artifact.catalog.papers import EXHIBITS, EXPERIMENTS, STIMULI
from artifact.models import content_hashes
from artifact.report.paths import CHOICES, COMPARISONS, report_files
from artifact.report.rendering import outputs
from artifact.store.expected import AUTHORS_RUNS, PUBLISHED, REFERENCE
from artifact.store.fingerprints import hashed
from artifact.store.packages import LOCK
from artifact.store.results import available_exhibits
from artifact.store.workspace import Task, Workspace

HEADER = """\
# Written by `artifact pipeline`. Edits here are lost.
# fingerprints -> stimuli-* -> measure-* -> one stage for each exhibit -> report
#
# `fingerprints` hashes the code, parameters and model behind each stage into a small file. A measuring stage
# copies its result from the store if that has its fingerprint, and otherwise runs the model.
"""
UNCACHED = "{cache: false}"  # Of every output. The first names it, and the others refer to that.
TRACKED = ("paper", "small")  # Of a params.yaml with several profiles, those that its dvc.yaml has.
OTHER_PRECISION = ".other-precision"  # See `write_receipt`.
SOURCES = [PACKAGE, LOCK, *PUBLISHED, *AUTHORS_RUNS, REFERENCE.parent, CHOICES, COMPARISONS]
Stage = dict[str, Any]
Stages = Iterator[tuple[str, Stage]]


def _mark(workspace: Workspace, name: str = "") -> Path:
    return workspace.results / "fingerprints" / name


def _staged(workspace: Workspace, groups: Iterable[str] = EXPERIMENTS) -> list[Task]:
    """Return the measurements that have a stage. A clone has one for each precision, whichever its profiles use."""
    return workspace.tasks(groups, () if workspace.is_for_one_selection else DTYPES)


def write_receipt(workspace: Workspace, task: Task) -> None:
    """Write what DVC takes for the output of a stage in a precision that the profile does not use.

    Exhibits depend on an experiment's whole folder. So if that stage's measurement were its declared output, DVC would
    run the stage for every exhibit.
    """
    if task in _staged(workspace):
        files.write(_declared_output(workspace, task, OTHER_PRECISION), workspace.fingerprint(task))


def _declared_output(workspace: Workspace, task: Task, suffix: str) -> Path:
    folder = workspace.folder(task)
    return workspace.results / f"{folder.parent.name}{suffix}" / folder.name


def write_fingerprints(workspace: Workspace) -> None:
    """What the stage `fingerprints` does. Any edit redraws the exhibits, as that runs no model."""
    values = workspace.params.model_dump(mode="json") | {"profiles": workspace.profile.model_dump(mode="json")}
    files.write(workspace.results / "drawing", hashed(files.checksums(*SOURCES), values))
    for task in _staged(workspace):
        files.write(_mark(workspace, "-".join(task)), workspace.fingerprint(task))
    for kind in {*map(workspace.stimuli_of, workspace.tasks())}:
        files.write(_mark(workspace, kind), workspace.stimuli_fingerprint(kind))
    content_hashes.pass_on(workspace.known_files)


def text(workspace: Workspace) -> str:
    names = [name for name in workspace.params.profiles if name in TRACKED or workspace.is_for_one_selection]
    every = [replace(workspace, name=name) for name in names]
    at = replace(workspace, name="${item}")  # Its paths hold DVC's placeholder where the profile's name goes.
    shared: dict[str, Any] = {"run": "exec python3 -m artifact.pipeline.stage"}
    stages = [*_preparing(every, at), *_measuring(every, shared), *_presenting(every, at)]
    written = yaml_text({"vars": [shared], "stages": {name: stage for name, stage in stages if stage["foreach"]}})
    return HEADER + written.replace(UNCACHED, "*plain").replace("*plain", f"&plain {UNCACHED}", 1)


def require_current(workspace: Workspace) -> None:
    """dvc.yaml lists the measurements, so DVC alone cannot follow a change of models or precisions."""

    def measurements(dvc_yaml: str) -> str:
        return dvc_yaml.partition("\nvars:")[2].partition("\nstages:")[0]

    if measurements((workspace.root / "dvc.yaml").read_text("utf-8")) != measurements(text(workspace)):
        command = "artifact pipeline" if workspace.root == CLONE else "artifact reproduce"
        raise UsageError(
            "dvc.yaml no longer fits params.yaml, as a profile's models or precisions have changed. With that change "
            f"in params.yaml, run `{command}`, and then DVC again."
        )


def _stage(at: Workspace, each: Any, command: str, deps: list[Path], outs: list[Path], **flags: bool) -> Stage:
    def named(path: Path) -> str:
        return (path.relative_to(at.root) if path.is_relative_to(at.root) else path).as_posix()

    do = {"cmd": f"${{run}} {command}", "deps": [*map(named, deps)]}
    return {"foreach": each, "do": do | {"outs": [{named(path): {"cache": False, **flags}} for path in outs]}}


def _preparing(every: list[Workspace], at: Workspace) -> Stages:
    sources, marks = [*filter(Path.exists, SOURCES)], [_mark(at), at.results / "drawing"]
    stage = _stage(at, [each.name for each in every], f"fingerprints {at.name}", sources, marks)
    stage["do"]["params"] = [f"profiles.{at.name}" if name == "profiles" else name for name, _ in at.params]
    if any(at.params.models[key].folders() for each in every for key in each.profile.models.of()):
        stage["do"]["always_changed"] = True  # DVC would know weights by their size and time.
    yield "fingerprints", stage
    for kind in STIMULI:
        profiles, outs = (
            [each.name for each in every if kind in map(each.stimuli_of, each.tasks())],
            at.stimuli_folder(kind),
        )
        yield f"stimuli-{kind}", _stage(at, profiles, f"stimuli {at.name} {kind}", [_mark(at, kind)], [outs])


def _measuring(every: list[Workspace], shared: dict[str, Any]) -> Stages:
    """Experiments on the same models get one list of them, which goes into `shared`."""
    at = replace(every[0], name="${item.profile}")
    for group, experiment in EXPERIMENTS.items():
        task, varies = Task(group, "${item.model}", "${item.dtype}"), experiment.stimuli_for_vision  # type: ignore[arg-type]
        if items := {
            each.stage(own).partition("@")[2]: {"profile": each.name, "model": own.model, "dtype": own.dtype}
            | {"suffix": "" if own in each.tasks([group]) else OTHER_PRECISION}
            | ({"stimuli": each.stimuli_of(own)} if varies else {})
            for each in every
            for own in _staged(each, [group])
        }:
            shared[among := next((name for name, each in shared.items() if each == items), f"for-{group}")] = items
            deps = [_mark(at, "-".join(task)), at.stimuli_folder("${item.stimuli}" if varies else experiment.stimuli)]
            command = f"measure {at.name} {' '.join(task)}"
            outs = [_declared_output(at, task, "${item.suffix}")]
            # Without `persist`, DVC would delete a measurement that the store may not have seen yet.
            yield f"measure-{group}", _stage(at, f"${{{among}}}", command, deps, outs, persist=True)


def _presenting(every: list[Workspace], at: Workspace) -> Stages:
    def read(groups: Iterable[str]) -> list[Path]:
        measured = (group for group in groups if any(each.tasks([group]) for each in every))
        return [*map(at.results.joinpath, measured), at.results / "drawing"]

    shown = {each.name: available_exhibits(each) for each in every}
    for name, exhibit in EXHIBITS.items():
        profiles = [profile for profile in shown if name in shown[profile]]
        yield name, _stage(at, profiles, f"draw {at.name} {name}", read(exhibit.reads), outputs(at, exhibit))
    drawn = [outputs(at, each)[0] for name, each in EXHIBITS.items() if all(name in some for some in shown.values())]
    stage = _stage(at, [*shown], f"report {at.name}", [*read(EXPERIMENTS), *drawn], [*report_files(at, at.tables)])
    stage["do"]["metrics"] = [stage["do"]["outs"].pop()]
    yield "report", stage
