"""From flags to a workspace: which profile, models, precisions and seeds, and in which folder."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from artifact.base import files
from artifact.base.errors import UsageError, require_known
from artifact.base.paths import CLONE, DATA
from artifact.base.schema import DTYPES
from artifact.base.writing import yaml_text
from artifact.catalog import params_file
from artifact.catalog.papers import EXHIBITS, PAPERS, ROLES
from artifact.catalog.params import AllParams
from artifact.models import checkpoint
from artifact.models.families import FAMILIES
from artifact.models.spec import ModelSpec
from artifact.pipeline import dag, machine
from artifact.store import expected
from artifact.store.cells_file import read_cells
from artifact.store.results import presentable
from artifact.store.workspace import Workspace
from artifact.study.params import Params

HEADER = "# Written by `artifact` for one selection. To change a value, edit a copy and pass it with --params.\n"
DVC_CONFIG = "[core]\n    analytics = false\n    check_update = false\n    no_scm = true\n"
WRITTEN = ("params.yaml", "dvc.yaml", "dvc.lock", "results", "paper_tables", "figures", "RESULTS.md")


def default_profile() -> tuple[str, str]:
    """The profile and the reason. The driver is asked, as torch takes seconds to import."""
    return ("paper", "there is a CUDA device") if machine.driver_version() else ("small", "there is no CUDA device")


def profile_of(cells: Path, params: Path | None) -> str | None:
    """The first profile that has a model of this file, and values to expect of it."""
    models = {cell.model for cell in read_cells(cells).values()}
    profiles = params_file.load(params or DATA / "params.yaml").profiles
    return next((name for name, p in profiles.items() if p.expected != "nothing" and models & {*p.models.of()}), None)


def adopt(values: dict[str, Any], profile: dict[str, Any], spec: ModelSpec, answer_prefix: str) -> None:
    """Make a researcher's own checkpoint the profile's one model."""
    key, vision = checkpoint.key_of(spec, answer_prefix), bool(FAMILIES[spec.family].vision)
    values["models"][key] = spec.model_dump()
    for paper in PAPERS.values():
        paper.adopt(values, key, spec, answer_prefix)
    profile["models"] = {name: [key] if role.vision == vision else [] for name, role in ROLES.items()}
    profile |= {"label": f"{spec.name}, which neither paper studied", "expected": "nothing"}


class StandIns(Protocol):
    """Models that take the place of a profile's checkpoints."""

    @property
    def full_size(self) -> bool: ...

    def edit(self, values: dict[str, Any], profile: dict[str, Any], root: Path) -> None: ...

    def write_models(self, workspace: Workspace) -> None: ...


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
    rehearsal: StandIns | None = None

    def __post_init__(self) -> None:
        for name in self.only:
            require_known("exhibit", name, EXHIBITS)
        if self.dtype is not None:
            require_known("precision", self.dtype, [*DTYPES, "all"])
        if self.headline and self.dtype not in (None, "bf16"):
            raise UsageError("--headline runs in bf16, as the papers did. Leave out --dtype or --headline.")
        if not all(0 <= seed < 2**32 for seed in self.seeds):
            raise UsageError(f"A seed is a whole number from 0 to {2**32 - 1}.")

    def workspace(self) -> Workspace:
        """Nothing is written yet. Only a clone's own profiles, as they stand, use its root."""
        source = params_file.load(self.params or DATA / "params.yaml")
        name = require_known("profile", self.profile, source.profiles)
        values = source.model_dump(mode="json")
        usual, profile = source.profiles[name].model_dump(mode="json"), values["profiles"][name]
        if dtype := "bf16" if self.headline else self.dtype:
            profile["dtypes"] = list(DTYPES) if dtype == "all" else [dtype]
        profile["seeds"] = list(dict.fromkeys(self.seeds)) or profile["seeds"]
        name = self._choose_models(source, values, profile)
        if (
            CLONE
            and self._is_plain(CLONE)
            and name in dag.TRACKED
            and profile == usual
            and all(usual["models"].values())
        ):
            return Workspace(CLONE, source, name)
        words = [name, *self._differences(profile, usual)]
        root = (self.workdir or (CLONE or Path.cwd()) / "runs" / "-".join(words)).resolve()
        if self.rehearsal:
            self.rehearsal.edit(values, profile, root)
        return Workspace(
            root, AllParams.model_validate(values | {"profiles": {name: profile}, "code": dag.code_hashes()}), name
        )

    def _is_plain(self, clone: Path) -> bool:
        own_params = self.params is None or self.params.resolve() == clone / "params.yaml"
        return own_params and (self.workdir is None or self.workdir.resolve() == clone)

    def _choose_models(self, source: Params, values: dict[str, Any], profile: dict[str, Any]) -> str:
        """Narrow the profile to the models asked for. Returns the name that the profile then has."""
        outside = [model for model in self.models if model not in source.models and checkpoint.names_checkpoint(model)]
        if outside and (len(self.models) > 1 or self.rehearsal):
            raise UsageError(f"A model of your own runs alone, with `artifact reproduce --model {outside[0]}`.")
        if outside:
            adopt(values, profile, checkpoint.describe(outside[0], self.revision), self.answer_prefix or "")
            return "own"
        if self.revision is not None or self.answer_prefix is not None:
            raise UsageError(
                "--revision and --answer-prefix go with --model HUB_ID_OR_FOLDER. Others are in params.yaml."
            )
        for model in self.models:
            homes = [name for name, each in source.profiles.items() if model in each.models.of()]
            if require_known("model", model, source.models) and self.profile not in homes:
                remedy = f"Add --profile {homes[0]}." if homes else "Add it to the profile in params.yaml."
                raise UsageError(f"The profile '{self.profile}' does not have the model '{model}'. {remedy}")
        for role, models in profile["models"].items() if self.models else ():
            profile["models"][role] = [model for model in models if model in self.models]
        return "rehearsal" if self.rehearsal else self.profile

    def _differences(self, profile: dict[str, Any], usual: dict[str, Any]) -> list[str]:
        models = dict.fromkeys(model for role in profile["models"].values() for model in role)
        return [
            *(["full-size"] if self.rehearsal and self.rehearsal.full_size else []),
            *(models if profile["models"] != usual["models"] else []),
            *(profile["dtypes"] if profile["dtypes"] != usual["dtypes"] else []),
            *(f"seed{seed}" for seed in profile["seeds"] if profile["seeds"] != usual["seeds"]),
            *([checkpoint.slug(self.params.stem)] if self.params else []),
        ]

    def exhibits(self, workspace: Workspace) -> list[str]:
        possible = presentable(workspace)
        for name in (name for name in self.only if name not in possible):
            raise UsageError(f"None of the chosen models is measured for {name}. `artifact list` shows which are.")
        chosen = [name for name in possible if name in self.only or not self.only]
        if self.headline:
            profile = workspace.profile
            if profile.expected == "nothing":
                profile = profile.model_copy(update={"expected": "published"})
            headlines = {row.exhibit for row in expected.of(profile) if row.headline}
            chosen = [name for name in chosen if name in headlines]
        if not chosen:
            raise UsageError("No exhibit is left in this selection. Widen --only or --model, or leave out --headline.")
        return chosen

    def command(self) -> str:
        """What reruns this selection, short of `--only`."""
        flags = {
            "--profile": None if self.rehearsal else self.profile,
            "--dtype": "bf16" if self.headline else self.dtype,
            "--workdir": self.workdir,
            "--params": self.params,
            "--revision": self.revision,
            "--answer-prefix": self.answer_prefix,
        }
        pairs = [*flags.items(), *(("--model", model) for model in self.models), *(("--seed", s) for s in self.seeds)]
        words = [str(word) for pair in pairs if pair[1] is not None for word in pair]
        verb = ["reproduce"]
        if self.rehearsal:
            verb = ["rehearse", "--full-size"] if self.rehearsal.full_size else ["rehearse"]
        return shlex.join(["artifact", *verb, *words])


def claim(workspace: Workspace) -> None:
    """Refuse a folder whose files a run would overwrite, unless an earlier run wrote them."""
    root, params = workspace.root, workspace.root / "params.yaml"
    if root.exists() and not root.is_dir():
        raise UsageError(f"{root} is a file. Give --workdir a folder.")
    ours = not workspace.params.code or (params.is_file() and params.read_bytes().startswith(HEADER[:24].encode()))
    for name in (name for name in WRITTEN if not ours and (root / name).exists()):
        raise UsageError(f"{root} already has a {name} that a run would overwrite. Give --workdir a new folder.")


def claim_for_report(workspace: Workspace, *, from_file: bool) -> None:
    """Refuse to write a report over another run's files."""
    out = workspace.out
    if out.exists() and not out.is_dir():
        raise UsageError(f"{out} is a file. Give --workdir a folder.")
    if (from_file or out != workspace.root) and (out / "params.yaml").exists():
        raise UsageError(f"{out} is a workspace with results of its own. Give --workdir a new folder.")


def prepare(workspace: Workspace, command: str) -> None:
    """Write what DVC reads."""
    root, params = workspace.root, workspace.params
    if params.code:
        files.write(root / "params.yaml", HEADER + yaml_text(params.model_dump(mode="json")))
        files.write(root / ".dvc" / "config", DVC_CONFIG)
    elif not (root / ".git").exists():
        files.write(root / ".dvc" / "config.local", DVC_CONFIG)
    files.write(root / "dvc.yaml", dag.text(params, [workspace.name] if params.code else dag.TRACKED))
    files.write(workspace.results / "command", command)


def rewrite_tracked_pipeline() -> Path:
    if CLONE is None:
        raise UsageError("Only a clone tracks a dvc.yaml. Elsewhere, each run writes its own.")
    files.write(CLONE / "dvc.yaml", dag.text(params_file.load(CLONE / "params.yaml"), dag.TRACKED))
    return CLONE / "dvc.yaml"
