"""dvc.yaml, written from the declarations of the stages and the registry of exhibits.

In a clone's root, stages depend on source files. In any other workspace the code is outside DVC's reach, so
its hash is a parameter.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from artifact.config import Params
from artifact.exhibits.exhibit import Exhibit
from artifact.exhibits.registry import EXHIBITS, PAPERS
from artifact.exhibits.results import outputs, presentable
from artifact.params_file import yaml_text
from artifact.paths import DATA, PACKAGE
from artifact.pipeline.groups import GROUPS, STIMULI, Group
from artifact.pipeline.workspace import LOCK, Task, Workspace, digest
from artifact.report.places import CHOICES, report_files
from artifact.verify.expected import PUBLISHED, REFERENCE

HEADER = "# Written by `artifact pipeline` from the registry of exhibits and params.yaml. Edits here are lost.\n"
RUN = "python3 -m artifact.pipeline.stage"
TRACKED = ("paper", "small")  # The profiles of a clone's own dvc.yaml.

Stage = dict[str, Any]


def _package(*paths: str) -> list[Path]:
    return [PACKAGE / path for path in paths]


_PRESENTING = {
    "routing": _package("routing/present"),
    "countscope": _package("countscope/present", "countscope/pairs.py", "countscope/params.py"),
    "control": _package(
        "controls/present", "routing/present", "countscope/present", "countscope/pairs.py", "countscope/params.py"
    ),
}
_EXPECTED = [*PUBLISHED, REFERENCE.parent]
_JUDGING = _package("verify", "report", "routing/claims.py", "countscope/claims.py")
CODE: dict[str, list[Path]] = {
    **{f"stimuli-{name}": [LOCK, *_package(*group.code)] for name, group in STIMULI.items()},
    **{f"measure-{name}": [LOCK, *_package(*group.code)] for name, group in GROUPS.items()},
    **{paper: [LOCK, *_package("exhibits"), *_PRESENTING[paper]] for paper in PAPERS},
    "overlays": _EXPECTED,
    "report": [LOCK, *_package("exhibits"), *dict.fromkeys(_PRESENTING["control"]), *_JUDGING, *_EXPECTED, CHOICES],
}
_READING = {
    "routing": ["routing.reading", "tolerances.ratio"],
    "countscope": ["statistics", "countscope.reading", "countscope.pairs"],
    "control": ["statistics", "countscope.reading"],
}


def code_hashes() -> dict[str, str]:
    return {name: digest(*paths) for name, paths in CODE.items()}


def text(params: Params, profiles: Sequence[str]) -> str:
    workspaces = [Workspace(Path(), params, name) for name in profiles if name in params.profiles]
    stages = {
        **{f"stimuli-{name}": _stimuli(workspaces, group) for name, group in STIMULI.items()},
        **{f"measure-{name}": _measure(workspaces, group) for name, group in GROUPS.items()},
        **{name: _exhibit(workspaces, exhibit) for name, exhibit in EXHIBITS.items()},
        "report": _report(workspaces),
    }
    return HEADER + yaml_text({"stages": {name: stage for name, stage in stages.items() if stage["foreach"]}})


def _stage(
    at: Workspace, each: Any, command: str, code: list[str], inputs: list[Path], params: list[str], outs: list[Path]
) -> Stage:
    hashed = bool(at.params.code)
    sources = [] if hashed else [path.relative_to(DATA) for name in code for path in CODE[name]]
    do = {
        "cmd": f"{RUN} {command}",
        "deps": [path.as_posix() for path in [*inputs, *sources]],
        "params": list(dict.fromkeys([*params, *(f"code.{name}" for name in code if hashed)])),
        "outs": [{path.as_posix(): {"cache": False}} for path in outs],
    }
    return {"foreach": each, "do": do}


def _templated(workspaces: list[Workspace], profile: str = "${item}") -> Workspace:
    """A workspace whose paths hold DVC's placeholder where the profile's name goes."""
    return Workspace(Path(), workspaces[0].params, profile)


def _measured(workspaces: list[Workspace], at: Workspace, groups: Iterable[str]) -> list[Path]:
    return [at.results / group for group in groups if any(workspace.tasks([group]) for workspace in workspaces)]


def _stimuli(workspaces: list[Workspace], group: Group) -> Stage:
    at, name = _templated(workspaces), group.name
    readers = [each.name for each in GROUPS.values() if name in each.stimuli]
    profiles = [workspace.name for workspace in workspaces if workspace.tasks(readers)]
    keys = [key.replace(".", "?") for workspace in workspaces for key in workspace.profile.models.images]
    params = [param.format(profile=at.name, image_model=key) for param in group.params for key in keys or ["*"]]
    return _stage(at, profiles, f"stimuli {at.name} {name}", [f"stimuli-{name}"], [], params, [at.stimuli_folder(name)])


def _measure(workspaces: list[Workspace], group: Group) -> Stage:
    at = _templated(workspaces, "${item.profile}")
    task = Task(group.name, "${item.model}", "${item.dtype}")  # type: ignore[arg-type]
    # DVC splits a parameter's name at dots, and takes `?` for any character.
    items = {
        workspace.stage(each).partition("@")[2]: {
            "profile": workspace.name,
            "model": each.model,
            "dtype": each.dtype,
            "key": each.model.replace(".", "?"),
        }
        for workspace in workspaces
        for each in workspace.tasks([group.name])
    }
    params = [param.format(profile=at.name, model="${item.key}") for param in group.params]
    stimuli = [at.stimuli_folder(kind) for kind in group.stimuli]
    command = f"measure {at.name} {' '.join(task)}"
    return _stage(at, items, command, [f"measure-{group.name}"], stimuli, params, [at.folder(task)])


def _exhibit(workspaces: list[Workspace], exhibit: Exhibit) -> Stage:
    at = _templated(workspaces)
    profiles = [workspace.name for workspace in workspaces if exhibit.id in presentable(workspace)]
    code = [exhibit.paper, *["overlays"] * bool(exhibit.figure)]
    params = [*_READING[exhibit.paper], f"profiles.{at.name}.label", f"profiles.{at.name}.expected"]
    inputs = _measured(workspaces, at, exhibit.reads)
    return _stage(at, profiles, f"exhibit {at.name} {exhibit.id}", code, inputs, params, outputs(at, exhibit))


def _report(workspaces: list[Workspace]) -> Stage:
    at = _templated(workspaces)
    shown = [exhibit for name, exhibit in EXHIBITS.items() if all(name in presentable(each) for each in workspaces)]
    rendered = [path for exhibit in shown for path in outputs(at, exhibit) if path.suffix in (".csv", ".png")]
    params = ["tolerances", "claims", "statistics", "routing.reading", "countscope.reading", f"profiles.{at.name}"]
    *outs, metrics = report_files(at, at.tables)
    inputs = [*_measured(workspaces, at, GROUPS), *rendered]
    stage = _stage(at, [each.name for each in workspaces], f"report {at.name}", ["report"], inputs, params, outs)
    stage["do"]["metrics"] = [{metrics.as_posix(): {"cache": False}}]
    return stage
