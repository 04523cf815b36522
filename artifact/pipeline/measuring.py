"""The two kinds of heavy stage: drawing stimuli, and measuring one model with a manifest."""

import json
import platform
import resource
import shutil
import subprocess
import time
import warnings
from importlib.metadata import version
from pkgutil import resolve_name

import datasets

from artifact import files
from artifact.errors import CannotRunError
from artifact.job import Job
from artifact.paths import CLONE
from artifact.pipeline.groups import GROUPS, STIMULI
from artifact.pipeline.workspace import FORMAT, Task, Workspace

PACKAGES = ("torch", "torchvision", "transformers", "tokenizers", "accelerate", "datasets", "scikit-learn", "numpy")

datasets.disable_progress_bars()


def draw_stimuli(workspace: Workspace, kind: str) -> None:
    stimuli = datasets.Dataset.from_list(resolve_name(STIMULI[kind].entry)(workspace.params, workspace.profile))
    if "image" in stimuli.column_names:
        stimuli = stimuli.cast_column("image", datasets.Image(decode=False))
    with files.new_folder(workspace.stimuli_folder(kind)) as folder:
        stimuli.save_to_disk(folder)
        (folder / "fingerprint").write_text(workspace.stimuli_fingerprint(kind))


def _stimuli(workspace: Workspace, kind: str) -> datasets.Dataset:
    if not workspace.stimuli_are_current(kind):
        raise CannotRunError(f"The stimuli are missing or stale. Run `dvc repro stimuli-{kind}@{workspace.name}`.")
    return datasets.Dataset.load_from_disk(workspace.stimuli_folder(kind))


def measure(workspace: Workspace, task: Task) -> None:
    import torch

    from artifact.models.hooks import on_input
    from artifact.models.model import load
    from artifact.models.self_check import self_check

    group, spec = GROUPS[task.group], workspace.params.models[task.model]
    fingerprint, started = workspace.fingerprint(task), time.monotonic()
    stimuli = {kind: _stimuli(workspace, kind) for kind in group.stimuli}
    passes: list[int] = []  # The tokens of each.
    try:
        with warnings.catch_warnings(record=True, action="default") as warned:
            model = load(spec, task.dtype)
            self_check(model)
            job = Job(workspace.params, workspace.profile, task.model, task.dtype, model, stimuli)
            with (
                model.products.holding_weights(model.network.get_memory_footprint()),
                on_input(model.layers[0], lambda states: passes.append(states.shape[1])),
            ):
                tables = resolve_name(group.entry)(job)
    except torch.OutOfMemoryError:
        raise CannotRunError("The GPU ran out of memory. Stop other work on it, or use a larger one.") from None
    gpus = range(torch.cuda.device_count())
    cpu = f"CPU ({platform.machine()}, {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads)"
    manifest = {
        "format": FORMAT,
        "fingerprint": fingerprint,
        "commit": _commit(),
        "packages": {"python": platform.python_version()} | {name: version(name) for name in PACKAGES},
        "device": ", ".join(map(torch.cuda.get_device_name, gpus)) or cpu,
        "checkpoint": spec.repo,
        "revision": spec.revision,
        "random_weights": spec.random_weights,
        "precision": task.dtype,
        "widened_products": model.products.widened,
        "attention": sorted(model.back_ends),
        "warnings": list(dict.fromkeys(f"{each.category.__name__}: {each.message}" for each in warned)),
        "seeds": workspace.profile.seeds if group.roles == ("routing",) else job.sample_seeds,
        "prompts": model.chat.digest.hexdigest(),
        "passes": len(passes),
        "tokens": sum(passes),
        "seconds": round(time.monotonic() - started, 1),
        "peak_memory_gb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, 1),
        "peak_gpu_memory_gb": round(sum(map(torch.cuda.max_memory_allocated, gpus)) / 1e9, 1),
    }
    with files.new_folder(workspace.folder(task)) as folder:
        for name, table in tables.items():
            table.to_parquet(folder / f"{name}.parquet", index=False)
        sizes = {path.name: path.stat().st_size for path in sorted(folder.iterdir())}
        (folder / "manifest.json").write_text(json.dumps(manifest | {"files": sizes}, indent=2))


def _commit() -> str:
    if CLONE and (CLONE / ".git").exists() and shutil.which("git"):
        command = ["git", "-C", str(CLONE), "rev-parse", "HEAD"]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
    return f"none (release {version('counting-artifact')})"
