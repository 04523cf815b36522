"""Measuring stages as submitit jobs, and running them side by side on this machine for `--jobs`."""

import os
import signal
import sys
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import submitit

from artifact.base.interrupts import sigint_blocked
from artifact.catalog.papers import EXPERIMENTS
from artifact.models.gpus import needed_gb, usable
from artifact.pipeline import time_estimate
from artifact.pipeline.machine import Gflops, Machine
from artifact.pipeline.preflight import weights_held
from artifact.pipeline.subprocesses import stage_environment, start_python
from artifact.report.terminal import say
from artifact.store.workspace import Task, Workspace

SIGNAL_SECONDS = 5
# The most memory that a stage on a CPU uses for copies of weights that are laid out for fast matrix products. It is
# reserved for each stage, because stages that start together would all see the same memory as free.
HELD_GB = 4.2
NO_LIMIT_MINUTES = 10**6


class Piece(NamedTuple):
    """The work of one job: a measuring stage, or one part of it."""

    task: Task
    part: int | None = None

    def name(self, workspace: Workspace) -> str:
        """Return the name of its stage, with the part if it has one."""
        return workspace.stage(self.task) + ("" if self.part is None else f" (part {self.part + 1})")


Logs = dict[Piece, Path]


def pieces(workspace: Workspace, tasks: Sequence[Task], workers: int, gflops: Gflops) -> list[Piece]:
    """Return the jobs, longest stage first.

    A stage is split into its parts only if it would take longer than one worker's share of all the work.
    """
    seconds = {task: time_estimate.seconds(workspace, task, gflops) for task in tasks}
    share = sum(seconds.values()) / workers
    jobs: list[Piece] = []
    for task in sorted(tasks, key=seconds.__getitem__, reverse=True):
        parts = len(EXPERIMENTS[task.experiment].parts) if seconds[task] > share else 0
        jobs += [Piece(task, part) for part in range(parts)] or [Piece(task)]
    return jobs


@dataclass(frozen=True)
class StageJob(submitit.helpers.Checkpointable):
    """The callable that submitit runs. Run again, it resumes at the interrupted step, so it can be requeued as is."""

    root: Path
    arguments: Sequence[str]
    environment: Mapping[str, str]

    @classmethod
    def of(cls, workspace: Workspace, piece: Piece, again: bool, **place: str) -> "StageJob":
        """Return the job for a piece of work. `again` measures even what is stored, and `place` sets variables."""
        part = [] if piece.part is None else [str(piece.part)]
        arguments = ["remeasure" if again else "measure", workspace.name, *piece.task, *part]
        return cls(workspace.root, arguments, stage_environment() | place)

    def run(self) -> int:
        """Run the stage in a child process, and return its exit code."""
        return start_python("artifact.pipeline.stage", *self.arguments, env=self.environment, cwd=self.root).wait()

    def __call__(self) -> None:
        """Run the stage as a job, which fails if the stage does."""
        os.environ.setdefault("OMP_NUM_THREADS", os.environ.get("SLURM_CPUS_ON_NODE", "1"))
        code = self.run()
        if code in (128 + signal.SIGTERM, -signal.SIGTERM):  # On pre-emption, the signal to requeue follows this one.
            time.sleep(SIGNAL_SECONDS)
        if code:
            sys.exit(f"The stage ended with code {code}.")


def log_folder(workspace: Workspace) -> Path:
    """Return the folder in which submitit keeps the jobs' logs."""
    return workspace.results / "jobs"


def places(machine: Machine, workers: int) -> list[tuple[dict[str, str], float]]:
    """Return each worker's environment variables, and the memory in GB of its GPU, or else of the machine."""
    gpus = usable(machine.cards)
    count = min(workers, len(gpus) or machine.cores)
    threads = {"OMP_NUM_THREADS": str(max(1, machine.cores // count))}
    if not gpus:
        return [(threads | {"CUDA_VISIBLE_DEVICES": "-1"}, machine.memory_gb)] * count
    return [(threads | {"CUDA_VISIBLE_DEVICES": card.label}, card.free_gb) for card in gpus[:count]]


def run_here(workspace: Workspace, tasks: Sequence[Task], workers: int, machine: Machine, again: bool) -> Logs:
    """Run the stages that fit on one device, and return their logs. The others are left for the serial run."""

    def memory(task: Task) -> float:
        held = 0 if machine.cards else min(HELD_GB, 4 * workspace.params.models[task.model].billions)
        return needed_gb(*weights_held(workspace, task, machine)) + held

    executor = submitit.LocalExecutor(log_folder(workspace))
    executor.update_parameters(timeout_min=NO_LIMIT_MINUTES, stderr_to_stdout=True)
    slots = dict(enumerate(places(machine, workers)))
    fitting = [task for task in tasks if memory(task) <= max(room for _, room in slots.values())]
    waiting = pieces(workspace, fitting, len(slots), machine.gflops)
    logs = Logs()
    running: dict[Future, tuple[int, Piece]] = {}
    with ThreadPoolExecutor(len(slots)) as watchers:
        while waiting or running:
            for slot in sorted(slots.keys() - {slot for slot, _ in running.values()}):
                place, room = slots[slot]
                taken = 0 if machine.cards else sum(memory(piece.task) for _, piece in running.values())
                if piece := next((piece for piece in waiting if memory(piece.task) <= room - taken), None):
                    waiting.remove(piece)
                    with sigint_blocked():
                        job = executor.submit(StageJob.of(workspace, piece, again, **place))
                        running[watchers.submit(job.wait)] = slot, piece
                    logs[piece] = job.paths.stdout
                    say(f"Running {piece.name(workspace)}")
            running = {future: running[future] for future in wait(running, return_when=FIRST_COMPLETED).not_done}
    return logs
