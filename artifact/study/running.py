"""Running one experiment on one model."""

import platform
import warnings
from pkgutil import resolve_name
from typing import Any

import torch

from artifact.base.errors import CannotRunError
from artifact.base.schema import Dtype
from artifact.models.hooks import on_input
from artifact.models.model import load
from artifact.patching.self_check import self_check
from artifact.study.experiment import Experiment, Job, Tables
from artifact.study.params import Params, Profile


def run(
    experiment: Experiment, params: Params, profile: Profile, key: str, dtype: Dtype, stimuli: Any
) -> tuple[Tables, dict[str, Any]]:
    """Load the model, check it and measure it. Return the tables, and the facts of the run for its manifest."""
    passes: list[int] = []  # The tokens of each.
    try:
        with warnings.catch_warnings(record=True, action="default") as warned:
            model = load(params.models[key], dtype)
            self_check(model)
            job = Job(params, profile, key, dtype, model, stimuli)
            with model.frozen(), on_input(model.layers[0], lambda states: passes.append(states.shape[1])):
                tables = resolve_name(experiment.entry)(job)
    except torch.OutOfMemoryError:
        raise CannotRunError("The GPU ran out of memory. Stop other work on it, or use a larger one.") from None
    gpus = range(torch.cuda.device_count())
    cpu = f"CPU ({platform.machine()}, {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads)"
    return tables, {
        "device": ", ".join(map(torch.cuda.get_device_name, gpus)) or cpu,
        "widened_products": bool(model.products and model.products.widened),
        "attention": sorted(model.back_ends),
        "warnings": list(dict.fromkeys(f"{each.category.__name__}: {each.message}" for each in warned)),
        "seeds": job.sample_seeds if experiment.sampled else profile.seeds,
        "prompts": model.chat.digest.hexdigest(),
        "passes": len(passes),
        "tokens": sum(passes),
        "peak_gpu_memory_gb": round(sum(map(torch.cuda.max_memory_allocated, gpus)) / 1e9, 1),
    }
