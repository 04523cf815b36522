"""The checks behind `artifact doctor`, which find whatever would stop a measurement before anything is downloaded."""

import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from artifact.base.errors import CannotRunError
from artifact.base.schema import Dtype
from artifact.models import file_layout, gpus, hub
from artifact.pipeline import time_estimate
from artifact.pipeline.machine import LEAST_DRIVER, TYPICAL_GPU, Machine
from artifact.store import packages
from artifact.store.workspace import NotMeasured, Task, Workspace
from artifact.verify.changed_params import is_shipped

RESULTS_GB = 0.2
WIDENED_SHARE = 0.25  # About the largest share of a model's parameters that lies outside its decoder's matrices.


@dataclass
class Diagnosis:
    """The findings to print, the tasks that cannot run, and the models that have to be downloaded."""

    lines: list[tuple[str, str]] = field(default_factory=list)  # A topic, and what was found.
    ruled_out: dict[Task, NotMeasured] = field(default_factory=dict)
    to_download: list[str] = field(default_factory=list)

    def rule_out(self, tasks: Sequence[Task], absence: NotMeasured) -> None:
        """Note that these tasks cannot run. A task that is already ruled out keeps its first reason."""
        self.ruled_out = dict.fromkeys(tasks, absence) | self.ruled_out


def diagnose(workspace: Workspace, tasks: Sequence[Task], machine: Machine | None, needs_fp32: bool) -> Diagnosis:
    """Check the devices, memory, disk and access to checkpoints that these tasks need.

    If `machine` is None, the stages run elsewhere, and only the disk and the checkpoints are checked. Unless
    `needs_fp32`, an fp32 task that does not fit in memory is skipped without making the run incomplete.
    """
    diagnosis = Diagnosis([*_device(machine), *_container(workspace, machine)] if machine else [])
    if unlike := packages.unlike_the_lock():
        note = "Values may differ from ours, and measurements made with other versions are not reused."
        diagnosis.lines.append(("Packages", f"These differ from requirements.lock: {', '.join(unlike)}. {note}"))
    if machine and (obstacle := _obstacle(machine)):
        diagnosis.rule_out(tasks, NotMeasured(obstacle))
        return diagnosis
    cache = _hub_cache()
    disk = _free_gb(cache)
    diagnosis.lines.append(("Disk", f"{disk:.0f} GB free for models in {cache}"))
    if _free_gb(workspace.root) < RESULTS_GB:
        raise CannotRunError(f"{workspace.root} has under {RESULTS_GB} GB free. Make room, or use --workdir.")
    for key in dict.fromkeys(task.model for task in tasks):
        of_model = [task for task in tasks if task.model == key]
        memory = list(_memory(diagnosis, workspace, of_model, machine, needs_fp32)) if machine else []
        wanted = any(task not in diagnosis.ruled_out for task in of_model)
        try:
            size = _download_gb(workspace, key, disk)
        except CannotRunError as error:
            diagnosis.rule_out(of_model, NotMeasured(str(error)))
            access = f"will be skipped. {error}"
        else:
            access = "on disk" if size is None else f"{size:.1f} GB to download"
            if size is not None and wanted:
                diagnosis.to_download.append(key)
                disk -= size
        diagnosis.lines.append((key, "; ".join([*memory, access])))
    runnable = [task for task in tasks if task not in diagnosis.ruled_out]
    gflops = machine.gflops if machine else TYPICAL_GPU
    diagnosis.lines.append(("Time", time_estimate.describe(workspace, runnable, gflops)))
    return diagnosis


def weights_held(workspace: Workspace, task: Task, machine: Machine) -> tuple[float, Dtype]:
    """Return the billions of parameters that a stage holds, and in which precision.

    On a CPU, an fp32 stage leaves the matrices of a bf16 checkpoint as they are. The shipped checkpoints are all
    in bf16. Any other is counted in full, since its weights may not have been downloaded yet.
    """
    spec = workspace.params.models[task.model]
    if task.dtype == "fp32" and is_shipped(spec) and not machine.cards:
        return spec.billions * (1 + WIDENED_SHARE), "bf16"
    return spec.billions, spec.decoder_dtype(task.dtype)


def _memory(
    diagnosis: Diagnosis, workspace: Workspace, of_model: list[Task], machine: Machine, needs_fp32: bool
) -> Iterator[str]:
    """Yield what one model's tasks need in each precision, and rule out those that do not fit."""
    for dtype in dict.fromkeys(task.dtype for task in of_model):
        sizes = (weights_held(workspace, task, machine) for task in of_model if task.dtype == dtype)
        size = max(sizes, key=lambda size: gpus.needed_gb(*size))
        needed = gpus.needed_gb(*size)
        chosen = gpus.gpus_for_model(machine.cards, *size)
        if chosen if machine.cards else needed <= machine.memory_gb:
            yield f"{dtype} needs {needed:.0f} GB{', spread over the GPUs' if chosen[1:] else ''}"
            continue
        if machine.cards:
            reason = gpus.does_not_fit_message(machine.cards, *size)
        else:
            reason = f"In {dtype} it needs {needed:.0f} GB of memory, and there are {machine.memory_gb:.0f}."
            reason += " Free some, or use a larger machine."
        if dtype == "fp32" and "bf16" not in workspace.profile.dtypes:
            reason += " --dtype bf16 needs less."
        absence = NotMeasured(reason, dtype == "fp32" and not needs_fp32)
        diagnosis.rule_out([task for task in of_model if task.dtype == dtype], absence)
        yield f"{dtype} needs {needed:.0f} GB, does not fit and will be skipped"


def _download_gb(workspace: Workspace, key: str, free_gb: float) -> float | None:
    """Return the size of a model's download, or None if it is on disk. Raise if it cannot be downloaded."""
    spec = workspace.params.models[key]
    if hub.is_cached(spec):
        return None
    if spec.is_folder and not file_layout.has_weights(Path(spec.repo)):
        raise CannotRunError(f"{spec.repo} lacks weights. Save them there, or correct the path.")
    size = 0 if spec.is_folder else hub.weights_size(spec.repo, spec.revision) / 1e9
    if size > free_gb:
        raise CannotRunError(f"It takes {size:.1f} GB, and {free_gb:.1f} would be free. Make room, or move HF_HOME.")
    return size


def _obstacle(machine: Machine) -> str | None:
    """Return why nothing can run, if that is so. The CPU replaces a GPU only if CUDA cannot start at all."""
    if machine.driver_too_old:
        needs = f"CUDA 13 needs {LEAST_DRIVER} or later"
        return f"The NVIDIA driver is {machine.driver}, and {needs}. Update it, or {gpus.USE_THE_CPU}."
    return gpus.none_usable(machine.cards)


def _device(machine: Machine) -> Iterator[tuple[str, str]]:
    for card in machine.cards:
        state = f"{card.fault}, so it is passed over" if card.fault else f"has {card.free_gb:.0f} GB free"
        yield f"GPU {card.label}", f"{card.name} {state}. Its driver is {machine.driver}."
    if obstacle := _obstacle(machine):
        yield "Device", obstacle
    elif not machine.cards:
        if machine.driver:
            yield "Driver", f"Driver {machine.driver} is there, but CUDA cannot start, so the CPU will run."
        yield "CPU", f"{machine.cores} cores, {machine.memory_gb:.0f} GB of memory, no GPU in use"
    if machine.lacks_bf16:
        rates = ", ".join(f"{dtype} {rate:.0f} GFLOP/s" for dtype, rate in machine.gflops.items())
        faster = max(machine.gflops, key=machine.gflops.__getitem__)
        yield "Precision", f"This CPU has no bf16 instructions: {rates}. --dtype {faster} is the faster."


def _container(workspace: Workspace, machine: Machine) -> Iterator[tuple[str, str]]:
    def mounted(path: Path) -> bool:
        return any(os.path.ismount(folder) for folder in [path, *path.parents][:-1])

    if not os.environ.get("ARTIFACT_CONTAINER") or os.environ.get("APPTAINER_CONTAINER"):  # The advice is Docker's.
        return
    if not machine.cards and not machine.driver:
        yield "Container", "It was started without --gpus, so it sees no GPU. Add --gpus all to use one."
    if not mounted(workspace.root):
        yield "Container", 'The outputs will be lost with it. Add -v "$PWD/out:/work" to keep them.'
    if not mounted(_hub_cache()):
        yield "Container", "The downloads will be lost with it. Add -v counting-models:/models to keep them."


def _hub_cache() -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE)


def _free_gb(path: Path) -> float:
    return shutil.disk_usage(next(folder for folder in [path, *path.parents] if folder.exists())).free / 1e9
