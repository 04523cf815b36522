"""The routing paper's subject, with prompts that the paper does not have and the packed engine to run them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from artifact.job import Job
from artifact.models.prompts import Prompt
from artifact.patching.engine import Engine
from artifact.patching.runs import Run, States
from artifact.routing.measure.subject import Subject
from artifact.routing.stimuli import Case


class Bench(Subject):
    def __init__(self, job: Job) -> None:
        super().__init__(job, job.profile.seeds[0])
        self.controls, self.samples = job.params.controls, job.profile.controls
        self.engine = Engine(job.model, job.profile.token_budget, tie_window=self.tie_window)

    def stimulus(self, case: Case) -> dict[str, Any]:
        return self.cases.write(case)

    def hidden_states(self, prompts: Sequence[Prompt], title: str | None = None) -> Float[np.ndarray, "prompt layer d"]:
        wanted = [at_last_token(prompt) for prompt in prompts]
        states = self.engine.read(wanted, title)
        return np.stack([states[readout] for readout in wanted])

    def lens(self, hidden_states: Float[np.ndarray, "layer_and_embedding d"]) -> Float[Tensor, "layer vocab"]:
        """The logits after each layer. The last state is normed already."""
        states = torch.from_numpy(hidden_states).to(self.model.device, self.model.network.dtype)
        inner = self.model.final_norm(states[1:-1])
        return self.model.unembed(torch.cat([inner, states[-1:].to(inner.device)])).cpu()


def at_last_token(prompt: Prompt) -> States:
    return States(Run(prompt), len(prompt) - 1)
