"""Run one experiment on one model, and collect the facts that its manifest records.

Experiments that run in the same process can share one loaded model, and each still gives the bits that it gives alone.
The model's caches last only for one `fixed_weights` block, which is one experiment, and torch is seeded anew for each.
"""

import ctypes
import gc
import hashlib
import time
import warnings
from collections.abc import Collection
from contextlib import ExitStack, suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch

from artifact.base.errors import CannotRunError
from artifact.base.schema import Dtype
from artifact.models import devices
from artifact.models.hooks import PassCounter
from artifact.models.model import Model, load
from artifact.models.spec import ModelSpec
from artifact.patching.self_check import self_check
from artifact.patching.transcript import Transcript
from artifact.study.experiment import Experiment, Job, Tables
from artifact.study.kept_model import KeptModel, LoadedModel
from artifact.study.params import Params, Profile
from artifact.study.steps import Steps, described
from artifact.study.untrained import restore_weights, spare_weights


def checked(spec: ModelSpec, dtype: Dtype, completion: str) -> Model:
    """Load a model, and check that the engine gives the same results on it as plain transformers."""
    model = load(spec, dtype, completion, compact=True)
    self_check(model)
    return model


def _load(spec: ModelSpec, dtype: Dtype, completion: str) -> LoadedModel:
    with warnings.catch_warnings(record=True, action="default") as caught:
        model = checked(spec, dtype, completion)
    return LoadedModel(model, frozenset(model.back_ends), described(caught))


def release_memory() -> None:
    """Give back the memory that the last experiment used, and start to count peak memory afresh.

    Only Linux can reset the peak of main memory. Elsewhere, it also covers the process's earlier experiments.
    """
    gc.collect()
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
        for gpu in range(torch.cuda.device_count()):
            torch.cuda.reset_peak_memory_stats(gpu)
    with suppress(AttributeError):  # Only glibc has this function.
        ctypes.CDLL(None).malloc_trim(0)
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def run(
    experiment: Experiment,
    params: Params,
    profile: Profile,
    key: str,
    dtype: Dtype,
    stimuli: Any,
    unfinished: Path,
    only: Collection[str] = (),
    shared: Path | None = None,
    kept: KeptModel | None = None,
) -> tuple[Tables, dict[str, Any]]:
    """Load the model, check it and measure it. Return the tables, and the facts of the run for its manifest.

    Each finished step is saved in the folder `unfinished`, and a step that is already there is not run again. `Steps`
    explains `only` and `shared`.

    A model that is in `kept` is not loaded again, and it is left there for the next experiment unless this one fails.
    Weights that the experiment overwrites are put back. Only if main memory has no room for a copy of them does the
    next experiment have to load the model again.
    """
    kept = kept or KeptModel()
    loaded, kept.loaded = kept.loaded, None
    has_to_load = loaded is None
    tally, started = PassCounter(), time.monotonic()
    try:
        with warnings.catch_warnings(record=True, action="default") as caught, ExitStack() as undo:
            undo.callback(torch.set_warn_always, torch.is_warn_always_enabled())
            torch.set_warn_always(True)  # Otherwise some warnings would reach only the first experiment of a process.
            loaded = loaded or _load(params.models[key], dtype, params.completion)
            model = loaded.model
            spare = spare_weights(model) if experiment.changes_weights and kept.is_needed_later else None
            model.back_ends = set(loaded.back_ends)
            torch.manual_seed(0)
            device = devices.facts(model.network)["device"]
            shared_on_device = shared and shared / device.replace("/", " ")
            steps = Steps(Transcript(model.chat), unfinished, only, shared_on_device, device)
            job = Job(params, profile, key, dtype, model, stimuli, steps)
            with model.fixed_weights(), model.layers[0].register_forward_pre_hook(tally):
                tables = resolve_name(experiment.entry)(job) | steps.transcript_tables()
    except torch.OutOfMemoryError:
        raise CannotRunError("The GPU ran out of memory. Stop other work on it, or use a larger one.") from None
    if spare:
        restore_weights(model, spare)
    if spare or not experiment.changes_weights:
        kept.loaded = loaded
    resumed = [step for step in steps.records if step["resumed"]]
    prompts = tables["transcript_prompts"]["id"] if "transcript_prompts" in tables else []
    warned = [*loaded.warnings, *described(caught), *(text for step in steps.records for text in step["warnings"])]
    return tables, {
        **devices.facts(model.network),
        "device": "; ".join(sorted({device, *(step["device"] for step in steps.records)})),
        "hub_kernels": model.network.use_kernels,
        "parameters": model.network.num_parameters(),
        "prompt_format": "chat" if model.chat.has_template else "completion",
        "widened_products": bool(dtype == "bf16" and model.matmul_mode and model.matmul_mode.widened),
        "decoder_dtype": str(model.dtype).removeprefix("torch."),
        "attention": sorted(model.back_ends),
        "warnings": list(dict.fromkeys(warned)),
        "seeds": job.sample_seeds if experiment.sampled else profile.seeds,
        "prompts": hashlib.sha256(" ".join(sorted(prompts)).encode()).hexdigest(),
        "functions": {table: step["function"] for step in steps.records for table in step["tables"]},
        "resumed_steps": [step["name"] for step in resumed],
        "tables_from_the_store": steps.borrowed,
        "loaded_the_model": has_to_load,  # If so, the seconds and the peak memory include the load and the self-check.
        "seconds": round(time.monotonic() - started + sum(step["seconds"] for step in resumed), 1),
        "passes": tally.passes,
        "tokens": tally.tokens,
    }
