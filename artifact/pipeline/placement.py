"""Where measuring stages run: one after another, side by side here, or on a Slurm cluster."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from artifact.base.errors import UsageError
from artifact.pipeline import jobs, machine, slurm
from artifact.pipeline.selection import Selection
from artifact.store.workspace import NotMeasured, Task, Workspace


@dataclass(frozen=True)
class Placement:
    """The choice that `--jobs` and `--slurm` make. With neither, stages run one after another."""

    workers: int | None = None
    slurm: Mapping[str, Any] | None = None  # submitit's parameters.

    @classmethod
    def of(cls, workers: int | None, options: Sequence[str] | None, selection: Selection) -> "Placement":
        """Return the placement for these flags. Slurm jobs ask for a GPU if they run the papers' full-size models."""
        on_gpus = selection.profile == "paper" and (selection.rehearsal is None or selection.rehearsal.full_size)
        return cls(workers, slurm.parameters(options, on_gpus=on_gpus) if options else None)

    def require_free(self, workspace: Workspace) -> None:
        """Refuse to run on this machine while earlier Slurm jobs are still measuring in the workspace."""
        if self.slurm is None and (queued := slurm.still_queued(workspace)):
            raise UsageError(
                f"Slurm jobs are still measuring in {workspace.root}. Add --slurm to wait for them, or run "
                f"`scancel {' '.join(queued)}`."
            )

    def measure(self, workspace: Workspace, tasks: Sequence[Task], again: bool) -> list[Task]:
        """Run the stages that can run as jobs, and return the others. A failure's note gets the path of its log."""
        logs = jobs.Logs()
        if tasks and self.slurm is not None:
            logs = slurm.run(workspace, tasks, self.workers, self.slurm, again)
        elif tasks and self.workers and self.workers > 1:
            logs = jobs.run_here(workspace, tasks, self.workers, machine.inspect(), again)
        for task in (tried := {piece.task for piece in logs}):
            if cause := workspace.last_failure(task):
                named = ", ".join(str(log) for piece, log in logs.items() if piece.task == task)
                reason = f"{cause.reason} See the log of {workspace.stage(task)}: {named}"
                workspace.record_absence(task, NotMeasured(reason))
        return [task for task in tasks if task not in tried]


SERIAL = Placement()
