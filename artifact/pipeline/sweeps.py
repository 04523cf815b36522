"""One run for each setting, in workspaces side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, product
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
    root: Path
    runs: dict[str, Selection]  # By label. The first is the one that the others are compared with.
    left_out: Sequence[str] = ()  # Choices that do not bear on the selection.


def plan(selection: Selection, varied: Sequence[str]) -> Sweep:
    """Check every setting before any runs. No run of a sweep is compared with an expected value."""
    usual = selection.workspace()
    root = (
        selection.workdir
        or (CLONE or Path.cwd()) / "runs" / f"sweep-{usual.name if usual.root == CLONE else usual.root.name}"
    )
    if root.is_file() or (root / "params.yaml").exists():
        raise UsageError(f"{root} is a file or one run's workspace. Give --workdir a folder for the sweep.")
    base = replace(
        selection,
        only=selection.exhibits(usual),
        headline=False,
        dtype="bf16" if selection.headline else selection.dtype,
    )

    def under(*changes: str) -> Selection:
        folder = (
            f"{slug(changes[0].partition('=')[0].rpartition('.')[2])}-{short_hash(*changes)}"
            if changes
            else "as-chosen"
        )
        unjudged = f"profiles.{selection.profile}.expected=nothing"
        return replace(base, settings=[*base.settings, *changes, unjudged], workdir=root / folder)

    if CHOICES in varied:
        if len(varied) > 1:
            raise UsageError("--vary choices changes one choice at a time. Fix any other parameter with --set.")
        first = under().workspace()
        tried = {each.setting: each.roles for paper in PAPERS.values() for each in paper.alternatives}
        runs = {name: under(name) for name, roles in tried.items() if _bears(first, under(name), name, roles)}
        return Sweep(root, {AS_CHOSEN: under()} | runs, [name for name in tried if name not in runs])
    options = [list(dict.fromkeys(settings.each_value(text))) for text in varied]
    keys = {settings.split(text, "--vary")[0] for text in varied}
    if len(keys) < len(varied):
        raise UsageError("A key is varied twice. Give all its values in one KEY=A,B.")
    for key in keys & {settings.split(text)[0] for text in selection.settings}:
        raise UsageError(f"{key} is given to both --set and --vary. Leave out one of them.")
    settings.require_flags_hold([*chain(*options)], selection.answer_prefix, selection.revision, selection.tokenizer)
    combinations = [each for _, each in zip(range(MOST_SETTINGS + 1), product(*options), strict=False)]
    if len(combinations) > MOST_SETTINGS:
        raise UsageError(f"That makes over {MOST_SETTINGS} settings. Vary fewer keys or values at a time.")
    runs = {", ".join(changes): under(*changes) for changes in combinations}
    for each in runs.values():
        claim(each.workspace())
    return Sweep(root, runs)


def _bears(usual: Workspace, changed: Selection, setting: str, roles: tuple[str, ...]) -> bool:
    """Return whether a choice reaches a measurement of the selection, or how one is read."""
    if not usual.profile.models.of(*roles):
        return False
    other = changed.workspace()
    exhibits = with_needs(usual, changed.exhibits(usual))
    read = tuple(name for exhibit in exhibits for name in PAPERS[EXHIBITS[exhibit].group].reading)
    tasks = [task for task in changed.tasks(usual) if task.model in usual.profile.models.of(*roles)]
    remeasured = any(usual.fingerprint(task) != other.fingerprint(task) for task in tasks)
    return remeasured or (other.params != usual.params and setting.startswith(read))


def run(sweep: Sweep, force: bool, placement: Placement) -> Iterator[tuple[str, Review]]:
    for number, (label, selection) in enumerate(sweep.runs.items(), start=1):
        say(f"\nSetting {number} of {len(sweep.runs)}: {label}")
        yield label, driver.run(selection, force, False, placement).review
