"""Rough estimates of how long measuring takes.

Each experiment declares about how many tokens it runs for a profile's samples. A token costs two floating-point
operations for each of the model's parameters, and `machine.inspect` measures how many the device does in a second.
"""

from collections.abc import Iterable, Sequence

from artifact.catalog.papers import EXPERIMENTS
from artifact.pipeline.machine import TYPICAL_GPU, Gflops
from artifact.pipeline.measure_stage import by_model
from artifact.store.workspace import Task, Workspace
from artifact.study.experiment import Workload

START_SECONDS, LOAD_SECONDS_PER_BILLION = 10, 2
# A pass of one token has to read all the weights, so it takes as long as several tokens of a long pass. On a GPU,
# launching each layer's kernels takes longer still.
TOKENS_PER_PASS, LAYER_SECONDS = 20, 1e-3
HOST_SECONDS_PER_TOKEN = 12e-6  # Python prepares a pack while the GPU computes the last. benchmarks/host.py times that.
USUAL_GRID = 10  # Image tokens along one side, for a model whose grid depends on the image's size.


def workload(workspace: Workspace, task: Task) -> Workload:
    """Return what the experiment declares for this model and these samples."""
    experiment, profile = EXPERIMENTS[task.experiment], workspace.profile
    seeds = profile.sample_seeds(task.dtype) if experiment.sampled else profile.seeds
    vision = workspace.family(task.model).vision
    image_tokens = (vision.grid or USUAL_GRID) ** 2 if vision else 0
    members = experiment.members_for(profile, task.model) or [experiment]
    sizes = [member.size(profile, len(seeds), image_tokens) for member in members]
    return Workload(sum(size.tokens for size in sizes), sum(size.passes for size in sizes))


def seconds(workspace: Workspace, task: Task, gflops: Gflops) -> float:
    """Estimate the time of a measuring stage that has a process to itself, as a job does."""
    return _process_seconds(workspace, [task], gflops)


def _process_seconds(workspace: Workspace, tasks: Sequence[Task], gflops: Gflops) -> float:
    """Estimate the time of a process that starts, loads a model, and measures these tasks on it."""
    loading = LOAD_SECONDS_PER_BILLION * workspace.params.models[tasks[0].model].billions
    return START_SECONDS + loading + sum(_measuring_seconds(workspace, task, gflops) for task in tasks)


def _measuring_seconds(workspace: Workspace, task: Task, gflops: Gflops) -> float:
    spec = workspace.params.models[task.model]
    tokens, passes = workload(workspace, task)
    per_token = max(2 * spec.billions / gflops[spec.decoder_dtype(task.dtype)], HOST_SECONDS_PER_TOKEN)
    per_pass = max(TOKENS_PER_PASS * per_token, spec.layers * LAYER_SECONDS)
    return tokens * per_token + passes * per_pass


def duration(workspace: Workspace, tasks: Iterable[Task], gflops: Gflops | None) -> str:
    """Return the estimated time of these stages, one after another, as text, such as "12 min"."""
    if gflops is None:
        return "not known"
    total = sum(_process_seconds(workspace, group, gflops) for group in by_model(tasks))
    if total < 90:
        return f"{total:.0f} s"
    return f"{total / 60:.0f} min" if total < 2 * 3600 else f"{total / 3600:,.1f} h"


def describe(workspace: Workspace, tasks: Iterable[Task], gflops: Gflops | None) -> str:
    """Return the estimated time of these stages, and what the estimate is based on."""
    if gflops is None:
        return "not known, as torch does not start"
    device = "a typical 48 GB GPU, not of your nodes" if gflops is TYPICAL_GPU else "this machine"
    return f"about {duration(workspace, tasks, gflops)} of measuring, judging by the samples and the speed of {device}"
