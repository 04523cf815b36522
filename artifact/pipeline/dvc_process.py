"""Running DVC in a workspace: one run at a time, and in a way that a kill cannot spoil."""

import fcntl
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from artifact.base.errors import UsageError
from artifact.base.paths import CLONE
from artifact.base.process import end_with_parent
from artifact.base.stopping import sheltered
from artifact.pipeline.measuring import REUSE, SHARED

# What DVC says of its own bookkeeping. All other output is a stage's, and is passed on.
DVC_CHATTER = re.compile(
    r"\s*$|> |Stage '.+' didn't change|(Updating|Generating) lock file|To track the changes|To enable auto staging"
    r"|\t(git add|dvc config) |Use `dvc push`|Data and pipelines are up to date"
)


@dataclass(frozen=True)
class Dvc:
    root: Path
    guard: int  # Stages inherit the locked file, so the folder stays taken while any of them lives.

    def repro(
        self, targets: Sequence[str], on_stage: Callable[[str], None], environment: Mapping[str, str], *, force: bool
    ) -> bool:
        """Return whether every stage succeeded."""
        # No output is in DVC's cache, so its run cache could restore nothing.
        flags = ["--keep-going", "--no-run-cache", *(["--force"] if force else [])]
        with sheltered():
            process = subprocess.Popen(
                [sys.executable, "-m", "dvc", "repro", *flags, *targets],
                cwd=self.root,
                env={**os.environ, **environment, "DVC_SITE_CACHE_DIR": str(self.root / ".dvc" / "tmp" / "site")},
                stdout=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
                preexec_fn=end_with_parent,
                pass_fds=[self.guard],
            )
        with process:
            assert process.stdout
            try:
                for line in process.stdout:
                    if running := re.match(r"Running stage '(.+)':", line):
                        on_stage(running[1])
                    elif not DVC_CHATTER.match(line):
                        print(line, end="", flush=True)
            except BaseException:
                process.kill()  # The stage ends with it. What either was writing is a draft, or is checked on opening.
                raise
        return process.returncode == 0


def stage_environment(*, offline: bool, reuse: bool = True, shared: Path | None = None) -> dict[str, str]:
    """Return what a stage's process needs on top of its parent's environment."""

    def leading(name: str, folder: Path) -> str:
        return os.pathsep.join(filter(None, [str(folder), os.environ.get(name)]))

    return (
        {"PATH": leading("PATH", Path(sys.executable).parent), "PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1"}
        | {"SHELL": "/bin/sh"}  # DVC runs each stage through it, and a service account's runs nothing.
        | {REUSE: "1" if reuse else "", SHARED: str(shared or "")}
        | ({"PYTHONPATH": leading("PYTHONPATH", CLONE)} if CLONE else {})
        | ({"HF_HUB_OFFLINE": "1"} if offline else {})
    )


@contextmanager
def holding(root: Path) -> Iterator[Dvc]:
    scratch = root / ".dvc" / "tmp"
    scratch.mkdir(parents=True, exist_ok=True)
    with (scratch / "artifact.lock").open("w") as guard:
        try:
            fcntl.flock(guard, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"Another run is using {root}. Wait for it, or give this one a --workdir.") from None
        (scratch / "rwlock").unlink(missing_ok=True)  # In a container, a new process may have a dead one's id.
        if not _is_sound(root / "dvc.lock"):  # Measurements that are current are kept without it.
            (root / "dvc.lock").unlink(missing_ok=True)
        yield Dvc(root, guard.fileno())


def _is_sound(lock: Path) -> bool:
    """DVC rewrites its lock in place, so a kill or a full disk can cut it short. A whole one ends on a size."""
    return lock.exists() and re.search(rb"\n +(size|nfiles): \d+\n\Z", lock.read_bytes()) is not None
