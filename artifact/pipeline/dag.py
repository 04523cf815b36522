"""Writing dvc.yaml from what the papers declare.

The stages run in the order fingerprints, stimuli, measurements, exhibits, report. The first hashes the code, parameters
and weights behind each later stage into a small file, and that stage depends on the file. So DVC reruns a model only if
its fingerprint has changed, and not after every edit to the package.
"""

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
from artifact.store.expected import AUTHORS_RUNS, PUBLISHED, REFERENCE, UNPUBLISHED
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
UNCACHED = "{cache: false}"  # Every output has these flags, so dvc.yaml writes them once, as a YAML anchor.
TRACKED = ("paper", "small")  # If params.yaml has several profiles, only these get stages in dvc.yaml.
OTHER_PRECISION = ".other-precision"  # See `write_receipt`.
SOURCES = [PACKAGE, LOCK, *PUBLISHED, *AUTHORS_RUNS, *UNPUBLISHED, REFERENCE.parent, CHOICES, COMPARISONS]
DvcStages = Iterator[tuple[str, dict[str, Any]]]  # Entries of dvc.yaml, each with its name.


def _mark(workspace: Workspace, name: str = "") -> Path:
    """Return the file that holds a stage's fingerprint, or without a name the folder of these files."""
    return workspace.results / "fingerprints" / name


def _staged(workspace: Workspace, groups: Iterable[str] = EXPERIMENTS) -> list[Task]:
    """Return the measurements that have a stage. A clone has one for each precision, whichever its profiles use."""
    return workspace.tasks(groups, () if workspace.is_for_one_selection else DTYPES)


def write_receipt(workspace: Workspace, task: Task) -> None:
    """Write a placeholder output for a stage in a precision that the profile does not use.

    Exhibits depend on an experiment's whole folder. If such a stage declared its measurement there as its output, DVC
    would run it for every exhibit.
    """
    if task in _staged(workspace):
        files.write(_declared_output(workspace, task, OTHER_PRECISION), workspace.fingerprint(task))


def _declared_output(workspace: Workspace, task: Task, suffix: str) -> Path:
    folder = workspace.folder(task)
    return workspace.results / f"{folder.parent.name}{suffix}" / folder.name


def write_fingerprints(workspace: Workspace) -> None:
    """Run the stage `fingerprints`. Exhibits share one hash of all the source, since redrawing them is cheap."""
    values = workspace.params.model_dump(mode="json") | {"profiles": workspace.profile.model_dump(mode="json")}
    files.write(workspace.results / "drawing", hashed(files.checksums(*SOURCES), values))
    for task in _staged(workspace):
        files.write(_mark(workspace, "-".join(task)), workspace.fingerprint(task))
    for kind in {*map(workspace.stimuli_of, workspace.tasks())}:
        files.write(_mark(workspace, kind), workspace.stimuli_fingerprint(kind))
    content_hashes.save_checksums(workspace.known_files)


def text(workspace: Workspace) -> str:
    """Return the contents of dvc.yaml for a workspace."""
    names = [name for name in workspace.params.profiles if name in TRACKED or workspace.is_for_one_selection]
    runs = [replace(workspace, name=name) for name in names]
    at = replace(workspace, name="${item}")  # Paths in `at` have DVC's placeholder for the profile's name.
    shared: dict[str, Any] = {"run": "exec python3 -m artifact.pipeline.stage"}
    stages = [*_preparing(runs, at), *_measuring(runs, shared), *_presenting(runs, at)]
    written = yaml_text({"vars": [shared], "stages": {name: stage for name, stage in stages if stage["foreach"]}})
    return HEADER + written.replace(UNCACHED, "*plain").replace("*plain", f"&plain {UNCACHED}", 1)


def require_current(workspace: Workspace) -> None:
    """Refuse an outdated dvc.yaml. It lists each measurement, so it cannot follow a change of models or precisions."""

    def measurements(dvc_yaml: str) -> str:
        return dvc_yaml.partition("\nvars:")[2].partition("\nstages:")[0]

    if measurements((workspace.root / "dvc.yaml").read_text("utf-8")) != measurements(text(workspace)):
        command = "artifact pipeline" if workspace.root == CLONE else "artifact reproduce"
        raise UsageError(
            "dvc.yaml no longer fits params.yaml, as a profile's models or precisions have changed. With that change "
            f"in params.yaml, run `{command}`, and then DVC again."
        )


def _stage(at: Workspace, foreach: Any, command: str, deps: list[Path], outs: list[Path], **flags: bool) -> dict:
    def named(path: Path) -> str:
        return (path.relative_to(at.root) if path.is_relative_to(at.root) else path).as_posix()

    do = {"cmd": f"${{run}} {command}", "deps": [*map(named, deps)]}
    return {"foreach": foreach, "do": do | {"outs": [{named(path): {"cache": False, **flags}} for path in outs]}}


def _preparing(runs: list[Workspace], at: Workspace) -> DvcStages:
    sources = [*filter(Path.exists, SOURCES)]
    outs = [_mark(at), at.results / "drawing"]
    stage = _stage(at, [run.name for run in runs], f"fingerprints {at.name}", sources, outs)
    stage["do"]["params"] = [f"profiles.{at.name}" if name == "profiles" else name for name, _ in at.params]
    if any(at.params.models[key].folders() for run in runs for key in run.profile.models.of()):
        stage["do"]["always_changed"] = True  # DVC would judge a folder of weights by size and date alone.
    yield "fingerprints", stage
    for kind in STIMULI:
        profiles = [run.name for run in runs if kind in map(run.stimuli_of, run.tasks())]
        outs = [at.stimuli_folder(kind)]
        yield f"stimuli-{kind}", _stage(at, profiles, f"stimuli {at.name} {kind}", [_mark(at, kind)], outs)


def _measuring(runs: list[Workspace], shared: dict[str, Any]) -> DvcStages:
    """Yield the measuring stages. Those that run on the same models share one list of them, added to `shared`."""
    at = replace(runs[0], name="${item.profile}")
    for group, experiment in EXPERIMENTS.items():
        task = Task(group, "${item.model}", "${item.dtype}")  # type: ignore[arg-type]
        varies = experiment.stimuli_for_vision
        if items := {
            run.stage(staged).partition("@")[2]: {"profile": run.name, "model": staged.model, "dtype": staged.dtype}
            | {"suffix": "" if staged in run.tasks([group]) else OTHER_PRECISION}
            | ({"stimuli": run.stimuli_of(staged)} if varies else {})
            for run in runs
            for staged in _staged(run, [group])
        }:
            variable = next((name for name in shared if shared[name] == items), f"for-{group}")
            shared[variable] = items
            deps = [_mark(at, "-".join(task)), at.stimuli_folder("${item.stimuli}" if varies else experiment.stimuli)]
            command = f"measure {at.name} {' '.join(task)}"
            outs = [_declared_output(at, task, "${item.suffix}")]
            # Without `persist`, DVC would delete a measurement that the store may not have seen yet.
            yield f"measure-{group}", _stage(at, f"${{{variable}}}", command, deps, outs, persist=True)


def _presenting(runs: list[Workspace], at: Workspace) -> DvcStages:
    def read(groups: Iterable[str]) -> list[Path]:
        measured = (group for group in groups if any(run.tasks([group]) for run in runs))
        return [*map(at.results.joinpath, measured), at.results / "drawing"]

    shown = {run.name: available_exhibits(run) for run in runs}
    for name, exhibit in EXHIBITS.items():
        profiles = [profile for profile in shown if name in shown[profile]]
        yield name, _stage(at, profiles, f"draw {at.name} {name}", read(exhibit.reads), outputs(at, exhibit))
    drawn = [outputs(at, EXHIBITS[name])[0] for name in EXHIBITS if all(name in names for names in shown.values())]
    stage = _stage(at, [*shown], f"report {at.name}", [*read(EXPERIMENTS), *drawn], [*report_files(at, at.tables)])
    stage["do"]["metrics"] = [stage["do"]["outs"].pop()]
    yield "report", stage
