"""`artifact sweep`: one run for each setting of some parameters, in workspaces side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, product
from pathlib import Path

from artifact.base.errors import UsageError
from artifact.base.paths import CLONE
from artifact.catalog import settings
from artifact.catalog.papers import EXHIBITS, PAPERS
from artifact.models.checkpoint import slug
from artifact.pipeline import driver
from artifact.pipeline.placement import Placement
from artifact.pipeline.selection import Selection, short_hash, with_needs
from artifact.pipeline.workspace_setup import claim
from artifact.report.terminal import say
from artifact.store.workspace import Workspace
from artifact.verify.review import Review

CHOICES, AS_CHOSEN = "choices", "as chosen"
MOST_SETTINGS = 200


@dataclass(frozen=True)
class Sweep:
    """The planned runs of a sweep, and the folder that holds their workspaces."""

    root: Path
    runs: dict[str, Selection]  # By label. The first is the one that the others are compared with.
    left_out: Sequence[str] = ()  # Choices that have no effect on the selection.


def plan(selection: Selection, varied: Sequence[str]) -> Sweep:
    """Plan a run for each combination of the `KEY=A,B` in `varied`, or for each open choice if it is `["choices"]`.

    Every setting is checked before anything runs. No run of a sweep is compared with expected values.
    """
    usual = selection.workspace()
    name = usual.name if usual.root == CLONE else usual.root.name
    root = selection.workdir or (CLONE or Path.cwd()) / "runs" / f"sweep-{name}"
    if root.is_file() or (root / "params.yaml").exists():
        raise UsageError(f"{root} is a file or one run's workspace. Give --workdir a folder for the sweep.")
    dtype = "bf16" if selection.headline else selection.dtype
    base = replace(selection, only=selection.exhibits(usual), headline=False, dtype=dtype)

    def under(*changes: str) -> Selection:
        folder = "as-chosen"
        if changes:
            folder = f"{slug(changes[0].partition('=')[0].rpartition('.')[2])}-{short_hash(*changes)}"
        unjudged = f"profiles.{selection.profile}.expected=nothing"
        return replace(base, settings=[*base.settings, *changes, unjudged], workdir=root / folder)

    if CHOICES in varied:
        if len(varied) > 1:
            raise UsageError("--vary choices changes one choice at a time. Fix any other parameter with --set.")
        first = under().workspace()
        tried = {choice.setting: choice.roles for paper in PAPERS.values() for choice in paper.alternatives}
        runs = {name: under(name) for name, roles in tried.items() if _has_effect(first, under(name), name, roles)}
        return Sweep(root, {AS_CHOSEN: under()} | runs, [name for name in tried if name not in runs])
    options = [list(dict.fromkeys(settings.each_value(text))) for text in varied]
    keys = {settings.split(text, "--vary")[0] for text in varied}
    if len(keys) < len(varied):
        raise UsageError("A key is varied twice. Give all its values in one KEY=A,B.")
    if also_set := keys & {settings.split(text)[0] for text in selection.settings}:
        raise UsageError(f"{min(also_set)} is given to both --set and --vary. Leave out one of them.")
    settings.require_flags_hold([*chain(*options)], selection.answer_prefix, selection.revision, selection.tokenizer)
    combinations = list(islice(product(*options), MOST_SETTINGS + 1))
    if len(combinations) > MOST_SETTINGS:
        raise UsageError(f"That makes over {MOST_SETTINGS} settings. Vary fewer keys or values at a time.")
    runs = {", ".join(changes): under(*changes) for changes in combinations}
    for selected in runs.values():
        claim(selected.workspace())
    return Sweep(root, runs)


def _has_effect(usual: Workspace, changed: Selection, setting: str, roles: tuple[str, ...]) -> bool:
    """Return whether a setting changes a measurement of the selection, or how one of its exhibits is derived."""
    if not (models := usual.profile.models.of(*roles)):
        return False
    other = changed.workspace()
    exhibits = [EXHIBITS[name] for name in with_needs(usual, changed.exhibits(usual))]
    read = [name for exhibit in exhibits for name in PAPERS[exhibit.paper].reading]
    read += ["statistics" for exhibit in exhibits if exhibit.ours]  # Ours give intervals even if the paper does not.
    tasks = [task for task in changed.tasks(usual) if task.model in models]
    remeasured = any(usual.fingerprint(task) != other.fingerprint(task) for task in tasks)
    return remeasured or (other.params != usual.params and setting.startswith(tuple(read)))


def run(sweep: Sweep, force: bool, placement: Placement) -> Iterator[tuple[str, Review]]:
    """Run each setting in turn, and yield its label and its review."""
    for number, (label, selection) in enumerate(sweep.runs.items(), start=1):
        say(f"\nSetting {number} of {len(sweep.runs)}: {label}")
        yield label, driver.run(selection, force, False, placement).review
