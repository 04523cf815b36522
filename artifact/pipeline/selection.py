"""From flags to a workspace: which profile, models, precisions and seeds, and in which folder."""

import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from artifact.base.errors import UsageError, require_known
from artifact.base.paths import CLONE, DATA
from artifact.base.schema import DTYPES
from artifact.catalog import params_file, settings
from artifact.catalog.papers import EXHIBITS, PAPERS
from artifact.models import checkpoint
from artifact.pipeline import dag, machine
from artifact.pipeline.own_models import OwnModels
from artifact.rehearsal.plan import Rehearsal
from artifact.store import expected
from artifact.store.fingerprints import hashed
from artifact.store.results import available_exhibits, by_default, is_whole, on_request, once_measured, tasks_behind
from artifact.store.workspace import Task, Workspace
from artifact.study.cells import Cell
from artifact.study.params import OWN, Params
from artifact.verify.claims import needed_with


def default_profile() -> tuple[str, str]:
    """The profile and the reason. The driver is asked first, as torch takes seconds to import."""
    if not machine.driver_version():
        return "small", "there is no CUDA device"
    found = machine.inspect()
    return (
        ("paper", "there is a CUDA device") if found.cards or found.driver_too_old else ("small", "CUDA cannot start")
    )


def profile_of(cells: Iterable[Cell], params: Path | None) -> str | None:
    """The first profile that measures a model of this file for one of its exhibits, and has values to expect."""
    held = {(cell.exhibit, cell.model) for cell in cells if cell.exhibit in EXHIBITS}
    values = params_file.load(params or DATA / "params.yaml")
    for workspace in (Workspace(DATA, values, name) for name, p in values.profiles.items() if p.expected != "nothing"):
        if any(task.model == model for exhibit, model in held for task in workspace.tasks(EXHIBITS[exhibit].reads)):
            return workspace.name
    return None


def with_needs(workspace: Workspace, exhibits: Sequence[str]) -> list[str]:
    """Return the exhibits, and those that the claims about them need."""
    wanted = {*exhibits, *needed_with(exhibits)}
    return [name for name in available_exhibits(workspace) if name in wanted]


def short_hash(*texts: str) -> str:
    return hashed(*texts)[:6]


def _models_of(profile: dict[str, Any]) -> list[str]:
    return list(dict.fromkeys(model for role in profile["models"].values() for model in role))


@dataclass(frozen=True)
class Selection:
    profile: str
    only: Sequence[str] = ()
    headline: bool = False
    models: Sequence[str] = ()
    dtype: str | None = None
    seeds: Sequence[int] = ()
    workdir: Path | None = None
    params: Path | None = None
    revision: str | None = None
    answer_prefix: str | None = None
    rehearsal: Rehearsal | None = None
    tokenizer: str | None = None
    settings: Sequence[str] = ()  # Each is KEY=VALUE.
    all_controls: bool = False

    def __post_init__(self) -> None:
        for name in self.only:
            require_known("exhibit", name, EXHIBITS)
        if self.dtype is not None:
            require_known("precision", self.dtype, [*DTYPES, "all"])
        if self.headline and self.dtype not in (None, "bf16"):
            raise UsageError("--headline runs in bf16, as the papers did. Leave out --dtype or --headline.")
        for key in (settings.split(setting)[0] for setting in self.settings):
            if key.startswith("profiles.") and not f"{key}.".startswith(f"profiles.{self.profile}."):
                raise UsageError(
                    f"{key} would change nothing, as the profile is {self.profile}. Change it, or --profile."
                )
        if not all(0 <= seed < 2**32 for seed in self.seeds):
            raise UsageError(f"A seed is a whole number from 0 to {2**32 - 1}.")

    def workspace(self) -> Workspace:
        """Nothing is written yet. Only a clone's own profiles, as they stand, use its root."""
        written = params_file.load(self.params or params_file.SHIPPED)
        # A setting that names a model which is yet to be adopted has to wait for it.
        late = [each for each in self.settings if settings.is_for_chosen_models(each)]
        early = [each for each in self.settings if each not in late]
        source = self._with_settings(written.model_dump(mode="json"), early)
        name = require_known("profile", self.profile, source.profiles)
        values = source.model_dump(mode="json")
        usual, profile = source.profiles[name].model_dump(mode="json"), values["profiles"][name]
        if dtype := "bf16" if self.headline else self.dtype:
            profile["dtypes"] = list(DTYPES) if dtype == "all" else [dtype]
        profile["seeds"] = list(dict.fromkeys(self.seeds)) or profile["seeds"]
        refused: dict[str, str] = {}
        if any(checkpoint.names_checkpoint(model, source.models) for model in self.models):
            name, refused = OWN, self._own_models().adopt(values, profile)
        else:
            name = self._narrow(source, profile)
        if (
            CLONE
            and self._is_plain(CLONE)
            and name in dag.TRACKED
            and profile == usual
            and all(usual["models"].values())
        ):
            return Workspace(CLONE, source, name)
        words = [name, *self._differences(profile, usual, several_own=name == OWN and len(self.models) > 1)]
        root = (self.workdir or (CLONE or Path.cwd()) / "runs" / "-".join(words)).resolve()
        if self.rehearsal:
            self.rehearsal.edit(values, profile, root)
        flags = {"seeds": "--seed", "dtypes": "--headline" if self.headline else "--dtype", "models": "--model"}
        other = "a rehearsal" if self.rehearsal else "--model"
        settings.require_not_undone(early, source.model_dump(mode="json"), values, flags, other)
        values |= {"profiles": {name: profile}}
        return Workspace(root, self._with_settings(values, late, _models_of(profile)), name, refused=refused)

    @staticmethod
    def _with_settings(values: dict[str, Any], changes: Sequence[str], models: Sequence[str] = ()) -> Params:
        for change in changes:
            values = settings.apply(values, change, models)
        return params_file.validated(values, lambda _: "--set" if changes else "In this selection")

    def _is_plain(self, clone: Path) -> bool:
        own_params = self.params is None or self.params.resolve() == clone / "params.yaml"
        here = self.workdir is None or self.workdir.resolve() == clone
        return own_params and here and not self.settings

    def _own_models(self) -> OwnModels:
        if self.rehearsal:
            raise UsageError("A rehearsal has stand-ins for the papers' models only. Use `artifact reproduce`.")
        return OwnModels(list(dict.fromkeys(self.models)), self.revision, self.tokenizer, self.answer_prefix)

    def _narrow(self, source: Params, profile: dict[str, Any]) -> str:
        """Narrow the profile to the models asked for. Returns the name that the profile then has."""
        for model in self.models:
            homes = [name for name, each in source.profiles.items() if model in each.models.of()]
            if require_known("model", model, source.models) and self.profile not in homes:
                remedy = f"Add --profile {homes[0]}." if homes else "Add it to the profile in params.yaml."
                raise UsageError(f"The profile '{self.profile}' does not have the model '{model}'. {remedy}")
        if {self.revision, self.tokenizer, self.answer_prefix} != {None}:
            raise UsageError(
                "--revision, --tokenizer and --answer-prefix go with --model HUB_ID_OR_FOLDER. For a model of "
                "params.yaml, use --set."
            )
        for role, models in profile["models"].items() if self.models else ():
            profile["models"][role] = [model for model in models if model in self.models]
        return "rehearsal" if self.rehearsal else self.profile

    def _differences(self, profile: dict[str, Any], usual: dict[str, Any], *, several_own: bool) -> list[str]:
        models = _models_of(profile) if profile["models"] != usual["models"] else []
        if several_own:  # Named for what was typed, so that mending one model keeps the others' measurements.
            models = [f"{len(self.models)}-models", short_hash(*sorted(self.models), self.answer_prefix or "")]
        return [
            *(["full-size"] if self.rehearsal and self.rehearsal.full_size else []),
            *models,
            *(profile["dtypes"] if profile["dtypes"] != usual["dtypes"] else []),
            *(f"seed{seed}" for seed in profile["seeds"] if profile["seeds"] != usual["seeds"]),
            *([checkpoint.slug(self.params.stem)] if self.params else []),
            *(["set", short_hash(*self.settings)] if self.settings else []),
        ]

    def exhibits(self, workspace: Workspace, in_file: Collection[str] | None = None) -> list[str]:
        """`in_file` are the exhibits of a file of cells that is judged in place of the workspace's measurements."""
        possible = available_exhibits(workspace)
        for name in (name for name in self.only if name not in possible):
            if (paper := PAPERS[EXHIBITS[name].group]).apart and self.profile != paper.name:
                raise UsageError(f"{name} has a profile of its own. Give --profile {paper.name}.")
            raise UsageError(f"None of the chosen models is measured for {name}. `artifact list` shows which are.")
        at_hand = once_measured(workspace) if in_file is None else in_file
        wanted = self.only or (possible if self.all_controls else by_default(workspace, at_hand))
        chosen = [name for name in possible if name in wanted]
        if self.headline:
            profile = workspace.profile
            if profile.expected == "nothing":
                profile = profile.model_copy(update={"expected": "published"})
            headlines = {row.exhibit for row in expected.of(profile) if row.headline}
            chosen = [name for name in chosen if name in headlines]
        if not chosen:
            raise UsageError("No exhibit is left in this selection. Widen --only or --model, or leave out --headline.")
        return chosen

    def tasks(self, workspace: Workspace) -> list[Task]:
        asked = self.exhibits(workspace)
        shown, whole = tasks_behind(workspace, with_needs(workspace, asked)), is_whole(workspace, asked)
        return [
            task
            for task in workspace.tasks()
            if task in shown or (whole and not on_request(workspace, [task.experiment]))
        ]

    def command(self) -> str:
        """What reruns this selection, short of `--only`."""
        flags = {
            "--profile": None if self.rehearsal else self.profile,
            "--dtype": "bf16" if self.headline else self.dtype,
            "--workdir": self.workdir,
            "--params": self.params,
            "--revision": self.revision,
            "--tokenizer": self.tokenizer,
            "--answer-prefix": self.answer_prefix,
        }
        pairs = [*flags.items(), *(("--model", model) for model in self.models), *(("--seed", s) for s in self.seeds)]
        pairs += [("--set", setting) for setting in self.settings]
        words = [str(word) for pair in pairs if pair[1] is not None for word in pair]
        verb = ["reproduce"]
        if self.rehearsal:
            verb = ["rehearse", "--full-size"] if self.rehearsal.full_size else ["rehearse"]
        return shlex.join(["artifact", *verb, *words])
