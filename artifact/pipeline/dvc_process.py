"""Running DVC in a workspace, one run at a time, so that the next run can recover if this one is killed."""

import fcntl
import logging
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from artifact.base.errors import CannotRunError, UsageError, one_line
from artifact.pipeline.subprocesses import start_python


@dataclass(frozen=True)
class Dvc:
    """DVC in a workspace whose lock this process holds. `holding` returns one."""

    root: Path
    guard: int  # The descriptor of the workspace's lock file. DVC inherits it, so the lock is held while DVC runs.

    @property
    def _site(self) -> str:
        return str(self.root / ".dvc" / "tmp" / "site")

    def repro(self, stages: Sequence[str], *, quiet: bool = True) -> bool:
        """Run just these stages, in this order. Return whether all succeeded."""
        from dvc.schema import COMPILED_LOCKFILE_SCHEMA
        from dvc.utils import strictyaml

        self._drop_damaged_lock(lambda: strictyaml.load(str(self.root / "dvc.lock"), COMPILED_LOCKFILE_SCHEMA))
        # No output is in DVC's cache, so its run cache could restore nothing.
        flags = ["--force", "--single-item", "--keep-going", "--no-run-cache", *["--quiet"] * quiet]
        env = {"DVC_SITE_CACHE_DIR": self._site}
        process = start_python("dvc", "repro", *flags, *stages, env=env, cwd=self.root, pass_fds=[self.guard])
        return process.wait() == 0

    def explain(self, stages: Sequence[str]) -> NoReturn:
        """Run failed stages again with DVC's messages shown, and then raise an error that points to them."""
        self.repro(stages, quiet=False)
        raise CannotRunError("DVC stopped for the reason above. Fix that, and the same command resumes.")

    def _drop_damaged_lock(self, read: Callable[[], Any]) -> None:
        """Delete dvc.lock if `read` cannot read it.

        DVC rewrites the file in place, so a kill or a full disk can truncate it. No measurement depends on it.
        """
        from dvc.exceptions import DvcException

        try:
            read()
        except (DvcException, FileNotFoundError):
            (self.root / "dvc.lock").unlink(missing_ok=True)

    @contextmanager
    def stages(self) -> Iterator[tuple[Mapping[str, Any], list[Any]]]:
        """Yield DVC's stages by name, and an empty list.

        The stages that the caller appends to the list are recorded as up to date, as by `dvc commit`, in one write.
        """
        from dvc.dvcfile import ProjectFile
        from dvc.exceptions import DvcException
        from dvc.repo import Repo, lock_repo

        logging.getLogger("dvc").setLevel(logging.ERROR)
        try:
            with Repo(str(self.root), config={"core": {"site_cache_dir": self._site}}) as repo, lock_repo(repo):
                file = ProjectFile(repo, str(self.root / "dvc.yaml"))
                done: list[Any] = []
                self._drop_damaged_lock(lambda: file.lockfile_contents)
                yield file.stages, done
                done = [stage for stage in done if all(dependency.exists for dependency in stage.deps)]
                for stage in done:
                    stage.save(run_cache=False)
                if done:
                    file.dump_stages(done, update_pipeline=False)
        except (DvcException, sqlite3.Error) as error:
            raise CannotRunError(f"DVC stopped ({one_line(error)}). Fix that, and the same command resumes.") from None


@contextmanager
def holding(root: Path) -> Iterator[Dvc]:
    """Lock a workspace for the duration of the block, or refuse if another run has it."""
    scratch = root / ".dvc" / "tmp"
    scratch.mkdir(parents=True, exist_ok=True)
    with (scratch / "artifact.lock").open("w") as guard:
        try:
            fcntl.flock(guard, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"Another run is using {root}. Wait for it, or give this one a --workdir.") from None
        # DVC's own lock names a process id, and in a container a new process may have the id of a dead one.
        (scratch / "rwlock").unlink(missing_ok=True)
        yield Dvc(root, guard.fileno())
