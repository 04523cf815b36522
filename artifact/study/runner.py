"""Run one experiment on one model, and collect the facts that its manifest records."""

import hashlib
import time
import warnings
from collections.abc import Collection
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
from artifact.study.params import Params, Profile
from artifact.study.steps import Steps, described


def checked(spec: ModelSpec, dtype: Dtype, completion: str) -> Model:
    """Load a model, and check that the engine gives the same results on it as plain transformers."""
    model = load(spec, dtype, completion, compact=True)
    self_check(model)
    return model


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
) -> tuple[Tables, dict[str, Any]]:
    """Load the model, check it and measure it. Return the tables, and the facts of the run for its manifest.

    Each finished step is saved in the folder `unfinished`, and a step that is already there is not run again. `Steps`
    explains `only` and `shared`.
    """
    tally, started = PassCounter(), time.monotonic()
    try:
        with warnings.catch_warnings(record=True, action="default") as caught:
            model = checked(params.models[key], dtype, params.completion)
            device = devices.facts(model.network)["device"]
            shared_on_device = shared and shared / device.replace("/", " ")
            steps = Steps(Transcript(model.chat), unfinished, only, shared_on_device, device)
            job = Job(params, profile, key, dtype, model, stimuli, steps)
            with model.fixed_weights(), model.layers[0].register_forward_pre_hook(tally):
                tables = resolve_name(experiment.entry)(job) | steps.transcript_tables()
    except torch.OutOfMemoryError:
        raise CannotRunError("The GPU ran out of memory. Stop other work on it, or use a larger one.") from None
    resumed = [step for step in steps.records if step["resumed"]]
    prompts = tables["transcript_prompts"]["id"] if "transcript_prompts" in tables else []
    warned = [*described(caught), *(text for step in steps.records for text in step["warnings"])]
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
        "seconds": round(time.monotonic() - started + sum(step["seconds"] for step in resumed), 1),
        "passes": tally.passes,
        "tokens": tally.tokens,
    }
