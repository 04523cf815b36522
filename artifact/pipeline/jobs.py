"""Measuring stages as submitit jobs: what a job is, and how they run side by side on this machine."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import submitit

from artifact.base.interrupts import sigint_blocked
from artifact.base.process import end_with_parent
from artifact.catalog.papers import EXPERIMENTS
from artifact.models.gpus import needed_gb, usable
from artifact.pipeline import time_estimate
from artifact.pipeline.machine import Machine
from artifact.pipeline.preflight import weights_held
from artifact.pipeline.subprocesses import stage_environment
from artifact.report.terminal import say
from artifact.store.workspace import Task, Workspace

SIGNAL_SECONDS = 5
HELD_GB = 4.2  # Of weights that a stage on a CPU keeps laid out. Stages that start together all find room for them.
NO_LIMIT_MINUTES = 10**6


class Piece(NamedTuple):
    """The work of one job: a measuring stage, or one part of it."""

    task: Task
    part: int | None = None

    def name(self, workspace: Workspace) -> str:
        return workspace.stage(self.task) + ("" if self.part is None else f" (part {self.part + 1})")


Logs = dict[Piece, Path]


def pieces(workspace: Workspace, tasks: Sequence[Task], workers: int, rates: time_estimate.Rates) -> list[Piece]:
    """Return the jobs, longest first. A stage is split only if it would outlast a worker's share of the whole."""
    whole = {task: time_estimate.seconds(workspace, task, rates) for task in tasks}
    share, found = sum(whole.values()) / workers, []
    for task in tasks:
        parts = range(len(EXPERIMENTS[task.experiment].parts) if whole[task] > share else 0)
        found += [Piece(task, part) for part in parts] or [Piece(task)]
    return sorted(found, key=lambda piece: -time_estimate.seconds(workspace, piece.task, rates, piece.part))


@dataclass(frozen=True)
class Stage(submitit.helpers.Checkpointable):
    """What a job runs. Run again, it resumes at the step that was cut, so submitit may requeue it as it is."""

    root: Path
    arguments: Sequence[str]
    environment: Mapping[str, str]

    @classmethod
    def of(cls, workspace: Workspace, piece: Piece, again: bool, **place: str) -> "Stage":
        part = [] if piece.part is None else [str(piece.part)]
        arguments = ["remeasure" if again else "measure", workspace.name, *piece.task, *part]
        return cls(workspace.root, arguments, stage_environment() | place)

    def run(self) -> int:
        command = [sys.executable, "-m", "artifact.pipeline.stage", *self.arguments]
        with sigint_blocked():
            process = subprocess.Popen(
                command, cwd=self.root, env={**os.environ, **self.environment}, preexec_fn=end_with_parent
            )
        return process.wait()

    def __call__(self) -> None:
        os.environ.setdefault("OMP_NUM_THREADS", os.environ.get("SLURM_CPUS_ON_NODE", "1"))
        code = self.run()
        if code in (128 + signal.SIGTERM, -signal.SIGTERM):  # On pre-emption, the signal to requeue follows this one.
            time.sleep(SIGNAL_SECONDS)
        if code:
            sys.exit(f"The stage ended with code {code}.")


def log_folder(workspace: Workspace) -> Path:
    return workspace.results / "jobs"


def places(machine: Machine, workers: int) -> list[tuple[dict[str, str], float]]:
    """Return the environment of each worker, and the memory that it alone may use."""
    gpus = usable(machine.cards)
    count = min(workers, len(gpus) or machine.cores)
    threads = {"OMP_NUM_THREADS": str(max(1, machine.cores // count))}
    if not gpus:
        return [(threads | {"CUDA_VISIBLE_DEVICES": "-1"}, machine.memory_gb)] * count
    return [(threads | {"CUDA_VISIBLE_DEVICES": card.label}, card.free_gb) for card in gpus[:count]]


def run_here(workspace: Workspace, tasks: Sequence[Task], workers: int, machine: Machine, again: bool) -> Logs:
    """Run the stages that fit one device. One that needs all the memory, or several GPUs, is left to the serial run."""

    def memory(task: Task) -> float:
        spec = workspace.params.models[task.model]
        held = min(HELD_GB, 4 * spec.billions) if not machine.cards else 0
        return needed_gb(*weights_held(workspace, task, machine)) + held

    executor = submitit.LocalExecutor(log_folder(workspace))
    executor.update_parameters(timeout_min=NO_LIMIT_MINUTES, stderr_to_stdout=True)
    slots = dict(enumerate(places(machine, workers)))
    fitting = [task for task in tasks if memory(task) <= max(room for _, room in slots.values())]
    waiting, logs = pieces(workspace, fitting, len(slots), machine.rates), Logs()
    running: dict[Future, tuple[int, Piece]] = {}
    with ThreadPoolExecutor(len(slots)) as watchers:
        while waiting or running:
            for slot in sorted(slots.keys() - {slot for slot, _ in running.values()}):
                place, room = slots[slot]
                taken = 0 if machine.cards else sum(memory(piece.task) for _, piece in running.values())
                if piece := next((each for each in waiting if memory(each.task) <= room - taken), None):
                    waiting.remove(piece)
                    with sigint_blocked():
                        job = executor.submit(Stage.of(workspace, piece, again, **place))
                        running[watchers.submit(job.wait)], logs[piece] = (slot, piece), job.paths.stdout
                    say(f"Running {piece.name(workspace)}")
            running = {future: running[future] for future in wait(running, return_when=FIRST_COMPLETED).not_done}
    return logs
