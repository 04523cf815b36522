"""Two controls on the paper's probe, which might read the prompt's length and not a count.

One probes lists of a single length. The other probes a model with untrained weights.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from artifact.models.matmul import Fp32Activations
from artifact.models.model import Model
from artifact.papers.routing.controls.measure.task import ControlTask
from artifact.papers.routing.measure.probe import probe
from artifact.papers.routing.stimuli import Case
from artifact.study.experiment import Tables
from artifact.study.seeding import stream


def paper_counts(task: ControlTask) -> range:
    """Return the counts on which the paper fits its probe."""
    return range(task.method.probe_from, task.model_params.probe_repeated_to + 1)


def probed_states(task: ControlTask, cases: list[Case], title: str) -> np.ndarray:
    """Return the last token's hidden states, computed in fp32.

    Lists of one length give states so similar that standardising them would magnify the rounding errors of bf16.
    """
    with Fp32Activations():
        return task.hidden_states([task.prompt(case) for case in cases], title)


def repeated_states(task: ControlTask) -> np.ndarray:
    """Return the states on which the paper fits its probe."""
    return probed_states(task, [task.cases.p1(n) for n in paper_counts(task)], "repeated words")


def fixed_length(task: ControlTask, repeated: Callable[[], np.ndarray]) -> Tables:
    """Fit a probe on lists that intruders fill up to one length, and also apply the paper's probe to them."""
    length, alpha, rng = task.controls.list_length, task.method.ridge_alpha, stream(task.seed, "fixed length")
    counts = [*range(min(task.method.probe_from, length - 2), length + 1)] * task.samples.lists
    cases = [task.cases.intruded(tuple(sorted(rng.sample(range(length), length - n))), length) for n in counts]
    # The list without intruders is drawn several times, and a copy of the left-out list would give its count away.
    cases = list(dict.fromkeys(cases))
    counts = [case.count for case in cases]
    states, readings = probed_states(task, cases, "fixed length"), []
    labels = pd.DataFrame(map(task.labels, cases))
    for layer in range(states.shape[1]):
        papers_probe = make_pipeline(StandardScaler(), Ridge(alpha))
        papers_probe.fit(repeated()[:, layer].astype(float), paper_counts(task))
        reading = papers_probe.predict(states[:, layer].astype(float))
        readings.append(labels.assign(layer=layer, count=counts, reading=reading))
    scores = task.with_prompts(probe(states, counts, alpha), cases)
    return {"fixed_probe": scores, "fixed_readings": pd.concat(readings)}


def untrained(task: ControlTask, repeated: Callable[[], np.ndarray]) -> pd.DataFrame:
    """Score the paper's probe before and after the weights are reinitialised. The model is unusable afterwards."""
    weights = {"trained": repeated()}
    forget_training(task.model, task.seed)
    weights["untrained"] = repeated_states(task)
    counts, alpha = paper_counts(task), task.method.ridge_alpha
    scores = (probe(states, counts, alpha).assign(weights=name) for name, states in weights.items())
    return task.with_prompts(pd.concat(scores), [task.cases.p1(n) for n in counts])


def forget_training(model: Model, seed: int) -> None:
    """Reinitialise every weight. This happens in place, because a second model might not fit in memory."""
    model.forget_weights()
    deviation = model.network.config.initializer_range

    def redraw(name: str, weight: torch.Tensor) -> None:
        if weight.dim() > 1:
            generator = torch.Generator().manual_seed(stream(seed, "untrained", name).getrandbits(32))
            fresh = torch.empty(weight.shape).normal_(0, deviation, generator=generator)
        elif name.endswith("bias"):
            fresh = torch.zeros(weight.shape)
        elif "lora_" in name:  # DoRA's magnitudes.
            fresh = torch.ones(weight.shape)
        else:  # A norm, whose neutral weight is 1 in Llama and 0 in Gemma.
            fresh = type(model.network.get_submodule(name.removesuffix(".weight")))(len(weight)).weight.data
        weight.data = fresh.bfloat16().to(weight)  # Rounded, so that both precisions get the same weights.

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:  # One generator keeps only one core busy.
        list(pool.map(redraw, *zip(*model.network.named_parameters(), strict=True)))
