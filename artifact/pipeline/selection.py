"""Turning flags into a workspace: which profile, models, precisions and seeds, and in which folder."""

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
from artifact.pipeline import dag, machine, own_models
from artifact.rehearsal.plan import Rehearsal
from artifact.store import expected
from artifact.store.fingerprints import hashed
from artifact.store.results import available_exhibits, by_default, is_whole, on_request, once_measured, tasks_behind
from artifact.store.workspace import Task, Workspace
from artifact.study.cells import Cell
from artifact.study.params import OWN, Params
from artifact.verify.claims import needed_with


def default_profile() -> tuple[str, str]:
    """Return the profile that suits this machine, and why. The driver is asked first, as torch is slow to import."""
    if not machine.driver_version():
        return "small", "there is no CUDA device"
    if machine.inspect().cards or machine.inspect().driver_too_old:
        return "paper", "there is a CUDA device"
    return "small", "CUDA cannot start"


def profile_of(cells: Iterable[Cell], params: Path | None) -> str | None:
    """Guess the profile of a file of cells: the first with expected values that measures one of its models."""
    in_file = {(cell.exhibit, cell.model) for cell in cells if cell.exhibit in EXHIBITS}
    values = params_file.load(params or DATA / "params.yaml")
    for workspace in (Workspace(DATA, values, name) for name, p in values.profiles.items() if p.expected != "nothing"):
        if any(task.model == model for exhibit, model in in_file for task in workspace.tasks(EXHIBITS[exhibit].reads)):
            return workspace.name
    return None


def with_needs(workspace: Workspace, exhibits: Sequence[str]) -> list[str]:
    """Return these exhibits, together with those that the claims about them need."""
    wanted = {*exhibits, *needed_with(exhibits)}
    return [name for name in available_exhibits(workspace) if name in wanted]


def short_hash(*texts: str) -> str:
    """Return a hash of six characters, for use in a name."""
    return hashed(*texts)[:6]


def _models_of(profile: dict[str, Any]) -> list[str]:
    return list(dict.fromkeys(model for role in profile["models"].values() for model in role))


@dataclass(frozen=True)
class Selection:
    """What the user asked for. Each field is a flag of `artifact reproduce`."""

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
                fix = "Change it, or --profile."
                raise UsageError(f"{key} would change nothing, as the profile is {self.profile}. {fix}")
        if not all(0 <= seed < 2**32 for seed in self.seeds):
            raise UsageError(f"A seed is a whole number from 0 to {2**32 - 1}.")

    def workspace(self) -> Workspace:
        """Return the workspace for this selection, without writing anything.

        A clone's tracked profiles, if nothing is changed, run in the clone's root. Any other selection gets a folder
        under `runs/` that is named for how it differs, such as `runs/small-smol-360m-bf16`.
        """
        written = params_file.load(self.params or params_file.SHIPPED)
        # Settings about the chosen models are applied last, once any new models have their entries.
        late = list(filter(settings.is_for_chosen_models, self.settings))
        early = [setting for setting in self.settings if setting not in late]
        source = self._with_settings(written.model_dump(mode="json"), early)
        name = require_known("profile", self.profile, source.profiles)
        values = source.model_dump(mode="json")
        usual = source.profiles[name].model_dump(mode="json")
        profile = values["profiles"][name]
        if dtype := "bf16" if self.headline else self.dtype:
            profile["dtypes"] = list(DTYPES) if dtype == "all" else [dtype]
        profile["seeds"] = list(dict.fromkeys(self.seeds)) or profile["seeds"]
        refused: dict[str, str] = {}
        if any(checkpoint.is_checkpoint_name(model, source.models) for model in self.models):
            if self.rehearsal:
                raise UsageError("A rehearsal has stand-ins for the papers' models only. Use `artifact reproduce`.")
            name = OWN
            models = list(dict.fromkeys(self.models))
            refused = own_models.adopt(values, profile, models, self.revision, self.tokenizer, self.answer_prefix or "")
        else:
            name = self._narrow(source, profile)
        as_tracked = name in dag.TRACKED and profile == usual and all(usual["models"].values())
        if as_tracked and CLONE and self._is_plain(CLONE):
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

    def _narrow(self, source: Params, profile: dict[str, Any]) -> str:
        """Limit the profile to the models that were asked for, and return the name that it then has."""
        for model in self.models:
            profiles = [name for name in source.profiles if model in source.profiles[name].models.of()]
            if require_known("model", model, source.models) and self.profile not in profiles:
                fix = f"Add --profile {profiles[0]}." if profiles else "Add it to the profile in params.yaml."
                raise UsageError(f"The profile '{self.profile}' does not have the model '{model}'. {fix}")
        if {self.revision, self.tokenizer, self.answer_prefix} != {None}:
            raise UsageError(
                "--revision, --tokenizer and --answer-prefix go with --model HUB_ID_OR_FOLDER. For a model of "
                "params.yaml, use --set."
            )
        if self.models:
            for role, models in profile["models"].items():
                profile["models"][role] = [model for model in models if model in self.models]
        return "rehearsal" if self.rehearsal else self.profile

    def _differences(self, profile: dict[str, Any], usual: dict[str, Any], *, several_own: bool) -> list[str]:
        """Return the words that set this selection's folder apart from that of the usual profile."""
        models = _models_of(profile) if profile["models"] != usual["models"] else []
        if several_own:  # Use the names as typed, so that fixing a refused model does not change the folder.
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
        """Return the ids of the selected exhibits.

        If a file of cells is being checked in place of the workspace's measurements, `in_file` are its exhibits.
        """
        possible = available_exhibits(workspace)
        if name := next((name for name in self.only if name not in possible), None):
            if (paper := PAPERS.get(EXHIBITS[name].group)) and paper.apart and self.profile != paper.name:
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
        """Return the measurements that the selection needs. A whole run also has those that no exhibit shows."""
        asked = self.exhibits(workspace)
        wanted = set(tasks_behind(workspace, with_needs(workspace, asked)))
        if is_whole(workspace, asked):
            wanted |= {task for task in workspace.tasks() if not on_request(workspace, [task.experiment])}
        return [task for task in workspace.tasks() if task in wanted]

    def command(self) -> str:
        """Return the command that reruns this selection, without the flags that only choose exhibits."""
        words = ["artifact", "reproduce", "--profile", self.profile]
        if self.rehearsal:
            words = ["artifact", "rehearse", *(["--full-size"] if self.rehearsal.full_size else [])]
        flags: dict[str, Sequence] = {
            "--dtype": ["bf16" if self.headline else self.dtype],
            "--workdir": [self.workdir],
            "--params": [self.params],
            "--revision": [self.revision],
            "--tokenizer": [self.tokenizer],
            "--answer-prefix": [self.answer_prefix],
            "--model": self.models,
            "--seed": self.seeds,
            "--set": self.settings,
        }
        words += [word for flag in flags for value in flags[flag] if value is not None for word in (flag, str(value))]
        return shlex.join(words)
