"""dvc.yaml, written from what the papers declare."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from artifact.base import files
from artifact.base.paths import DATA, PACKAGE
from artifact.base.writing import yaml_text
from artifact.catalog.papers import EXHIBITS, EXPERIMENTS, STIMULI
from artifact.models import identity
from artifact.report.places import CHOICES, COMPARISONS, report_files
from artifact.report.rendering import outputs
from artifact.store.expected import PUBLISHED, REFERENCE
from artifact.store.fingerprints import LOCK, hashed
from artifact.store.results import presentable
from artifact.store.workspace import Task, Workspace

HEADER = """\
# Written by `artifact pipeline`. Edits here are lost.
# fingerprints -> stimuli-* -> measure-* -> one stage for each exhibit -> report
#
# `fingerprints` hashes the code, parameters and model behind each stage into a small file. A measuring stage
# copies its result from the store if that has its fingerprint, and otherwise runs the model.
"""
TRACKED = ("paper", "small")  # Of a params.yaml with several profiles, those that its dvc.yaml has.
SOURCES = [PACKAGE, LOCK, *PUBLISHED, REFERENCE.parent, CHOICES, COMPARISONS]
Stage = dict[str, Any]


def _mark(workspace: Workspace, name: str = "") -> Path:
    return workspace.results / "fingerprints" / name


def write_fingerprints(workspace: Workspace) -> None:
    """What the stage `fingerprints` does. Any edit redraws the exhibits, as that runs no model."""
    values = workspace.params.model_dump(mode="json") | {"profiles": workspace.profile.model_dump(mode="json")}
    files.write(workspace.results / "drawing", hashed(files.checksums(*SOURCES), values))
    for task in workspace.tasks():
        files.write(_mark(workspace, "-".join(task)), workspace.fingerprint(task))
    for kind in {*map(workspace.stimuli_of, workspace.tasks())}:
        files.write(_mark(workspace, kind), workspace.stimuli_fingerprint(kind))
    identity.pass_on(workspace.known_files)


def text(workspace: Workspace) -> str:
    params, root = workspace.params, workspace.root
    every = [
        Workspace(root, params, name) for name in params.profiles if name in TRACKED or workspace.is_for_one_selection
    ]
    at = Workspace(root, params, "${item}")  # Its paths hold DVC's placeholder where the profile's name goes.

    def stage(each: Any, command: str, deps: Iterable[Path], outs: Iterable[Path], **flags: bool) -> Stage:
        def named(path: Path) -> str:
            return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()

        do = {"cmd": f"${{run}} {command}", "deps": [*map(named, deps)]}
        return {"foreach": each, "do": do | {"outs": [{named(path): {"cache": False, **flags}} for path in outs]}}

    def measured(groups: Iterable[str]) -> list[Path]:
        return [at.results / group for group in groups if any(each.tasks([group]) for each in every)]

    names, sources = [each.name for each in every], [path for path in SOURCES if path.exists()]
    stages = {
        "fingerprints": stage(
            names,
            f"fingerprints {at.name}",
            sources if root == DATA else sources[:2],
            [_mark(at), at.results / "drawing"],
        )
    }
    stages["fingerprints"]["do"]["params"] = [
        f"profiles.{at.name}" if name == "profiles" else name for name in type(params).model_fields
    ]
    if any(params.models[key].folders() for each in every for key in each.profile.models.of()):
        stages["fingerprints"]["do"]["always_changed"] = True  # DVC would know weights by their size and time.
    for kind in STIMULI:
        profiles = [each.name for each in every if kind in map(each.stimuli_of, each.tasks())]
        stages[f"stimuli-{kind}"] = stage(
            profiles, f"stimuli {at.name} {kind}", [_mark(at, kind)], [at.stimuli_folder(kind)]
        )
    shared: dict[str, Any] = {"run": "exec python3 -m artifact.pipeline.stage"}
    one = Workspace(root, params, "${item.profile}")
    for group, experiment in EXPERIMENTS.items():
        task, varies = Task(group, "${item.model}", "${item.dtype}"), experiment.stimuli_for_vision  # type: ignore[arg-type]
        items = {
            each.stage(own).partition("@")[2]: {"profile": each.name, "model": own.model, "dtype": own.dtype}
            | ({"stimuli": each.stimuli_of(own)} if varies else {})
            for each in every
            for own in each.tasks([group])
        }
        if not items:
            continue
        # Experiments on the same models share one list of them.
        among = next((name for name, each in shared.items() if each == items), f"for-{group}")
        shared[among] = items
        deps = [_mark(one, "-".join(task)), one.stimuli_folder("${item.stimuli}" if varies else experiment.stimuli)]
        # Without `persist`, DVC would delete a measurement that the store may not have seen yet.
        command = f"measure {one.name} {' '.join(task)}"
        stages[f"measure-{group}"] = stage(f"${{{among}}}", command, deps, [one.folder(task)], persist=True)
    shown = [presentable(each) for each in every]
    for name, exhibit in EXHIBITS.items():
        profiles = [each for each, exhibits in zip(names, shown, strict=True) if name in exhibits]
        deps = [*measured(exhibit.reads), at.results / "drawing"]
        stages[name] = stage(profiles, f"draw {at.name} {name}", deps, outputs(at, exhibit))
    drawn = [outputs(at, exhibit)[0] for name, exhibit in EXHIBITS.items() if all(name in each for each in shown)]
    *outs, metrics = report_files(at, at.tables)
    stages["report"] = stage(
        names, f"report {at.name}", [*measured(EXPERIMENTS), at.results / "drawing", *drawn], [*outs, metrics]
    )
    stages["report"]["do"]["metrics"] = [stages["report"]["do"]["outs"].pop()]
    return HEADER + yaml_text(
        {"vars": [shared], "stages": {name: each for name, each in stages.items() if each["foreach"]}}
    )
