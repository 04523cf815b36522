"""DVC in a workspace: one run at a time, and in a way that a kill cannot spoil."""

import fcntl
import logging
import os
import sqlite3
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from artifact.base.errors import CannotRunError, UsageError, one_line
from artifact.base.interrupts import sigint_blocked
from artifact.base.process import end_with_parent
from artifact.pipeline.subprocesses import stage_environment


@dataclass(frozen=True)
class Dvc:
    root: Path
    guard: int  # DVC inherits the locked file, so the folder stays taken while it lives.

    @property
    def _site(self) -> str:
        return str(self.root / ".dvc" / "tmp" / "site")

    def repro(self, stages: Sequence[str], *, quiet: bool = True) -> bool:
        """Run just these stages, in this order. Return whether all succeeded."""
        from dvc.schema import COMPILED_LOCKFILE_SCHEMA
        from dvc.utils import strictyaml

        self._mend_lock(lambda: strictyaml.load(str(self.root / "dvc.lock"), COMPILED_LOCKFILE_SCHEMA))
        # No output is in DVC's cache, so its run cache could restore nothing.
        flags = ["--force", "--single-item", "--keep-going", "--no-run-cache", *["--quiet"] * quiet]
        sys.stdout.flush()
        with sigint_blocked():
            process = subprocess.Popen(
                [sys.executable, "-m", "dvc", "repro", *flags, *stages],
                cwd=self.root,
                env={**os.environ, **stage_environment(), "DVC_SITE_CACHE_DIR": self._site},
                preexec_fn=end_with_parent,
                pass_fds=[self.guard],
            )
        return process.wait() == 0

    def explain(self, stages: Sequence[str]) -> NoReturn:
        self.repro(stages, quiet=False)
        raise CannotRunError("DVC stopped for the reason above. Mend that, and the same command resumes.")

    def _mend_lock(self, read: Callable[[], Any]) -> None:
        """DVC rewrites its lock in place, so a kill or a full disk can cut it. No measurement needs it."""
        from dvc.exceptions import DvcException

        try:
            read()
        except (DvcException, FileNotFoundError):
            (self.root / "dvc.lock").unlink(missing_ok=True)

    @contextmanager
    def stages(self) -> Iterator[tuple[Mapping[str, Any], list[Any]]]:
        """Yield DVC's stages by name, and a list. Those put in it are recorded as `dvc commit` does, but at once."""
        from dvc.dvcfile import ProjectFile
        from dvc.exceptions import DvcException
        from dvc.repo import Repo, lock_repo

        logging.getLogger("dvc").setLevel(logging.ERROR)
        try:
            with Repo(str(self.root), config={"core": {"site_cache_dir": self._site}}) as repo, lock_repo(repo):
                file, done = ProjectFile(repo, str(self.root / "dvc.yaml")), list[Any]()
                self._mend_lock(lambda: file.lockfile_contents)
                yield file.stages, done
                done = [stage for stage in done if all(each.exists for each in stage.deps)]
                for stage in done:
                    stage.save(run_cache=False)
                if done:
                    file.dump_stages(done, update_pipeline=False)
        except (DvcException, sqlite3.Error) as error:
            raise CannotRunError(f"DVC stopped ({one_line(error)}). Mend that, and the same command resumes.") from None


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
        yield Dvc(root, guard.fileno())
