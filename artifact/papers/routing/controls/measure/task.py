"""The routing paper's task, extended to prompts that the paper does not have."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from artifact.base.near_ties import Reading
from artifact.base.progress import progress
from artifact.models.prompts import Prompt
from artifact.papers.routing.measure.task import RepeatedTokenTask
from artifact.papers.routing.stimuli import Case
from artifact.patching.engine import Row
from artifact.patching.runs import Run, States
from artifact.study.experiment import Job

ENOUGH_LENGTHS = 3  # A wrong answer is analysed if the model gives it at this many lengths.


class ControlTask(RepeatedTokenTask):
    """The task for our controls, under the first seed. It takes any case, not only those of the stored stimuli."""

    def __init__(self, job: Job) -> None:
        super().__init__(job, job.profile.seeds[0])
        self.controls, self.samples = job.params.controls, job.profile.controls

    def stimulus(self, case: Case) -> Row:
        """Write a case's message, with the character span of each list item."""
        return self.cases.write(case)

    def short_answer(self, case: Case) -> Reading:
        """Return the answer within the token limit of the paper's sweeps."""
        return self.answer(case, self.method.sweep_tokens)

    @cached_property
    def readings(self) -> dict[int, Reading]:
        """The answer to P1 at each length of Figure 2, shortest first."""
        return {n: self.short_answer(self.cases.p1(n)) for n in progress("lengths", sorted(self.cases.params.lengths))}

    @property
    def sweep(self) -> dict[int, int | None]:
        """The same answers as plain numbers."""
        return {n: reading.value for n, reading in self.readings.items()}

    @property
    def counted(self) -> list[int]:
        """The lengths at which the model counts correctly."""
        return [n for n, answer in self.sweep.items() if answer == n]

    def words(self, count: int) -> list[str]:
        """Return this many words to repeat, starting with the paper's."""
        stimuli = self.cases.params
        return list(dict.fromkeys([stimuli.word, *self.controls.words, *stimuli.unique_words]))[:count]

    def row(self, case: Case, name: str, kind: str, value: object, intervention: str = "") -> Row:
        """Return a row that holds one cell, with the cell's name and kind."""
        reading = value if isinstance(value, Reading) else Reading(value)
        return self.labels(case, intervention) | {"name": name, "kind": kind} | reading.answer_columns()

    def hidden_states(self, prompts: Sequence[Prompt], title: str | None = None) -> Float[np.ndarray, "prompt layer d"]:
        """Return the hidden states of each prompt's last token, from the packed engine."""
        wanted = [States.at_end(Run(prompt)) for prompt in prompts]
        states = self.engine.read(wanted, title)
        return np.stack([states[readout] for readout in wanted])

    def lenses(self, prompts: Sequence[Prompt]) -> Iterator[Float[Tensor, "layer vocab"]]:
        """Yield each prompt's logits after each layer, under eager attention as in the paper's own lens."""
        with self.model.eager_attention():
            by_prompt = torch.from_numpy(self.hidden_states(prompts))
        for hidden_states in by_prompt:
            states = hidden_states.to(self.model.device, self.model.dtype)
            inner = self.model.final_norm(states[1:-1])  # The last state has already passed the final norm.
            yield self.model.unembed(torch.cat([inner, states[-1:].to(inner.device)])).cpu()
