"""Section 3.2: the repeated-token task on one model.

The paper analyses one failure of each model: a length at which it miscounts P1, the wrong answer that it gives there,
and the layer at which that answer locks in. The last two are argmaxes, so rounding on another device could select a
runner-up instead. An experiment is therefore written for one wrong answer and one layer, and `across_near_ties` repeats
it for the runners-up. A run that selected one of those can then still be compared with this one.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from typing import Any

import pandas as pd

from artifact.base.near_ties import Reading
from artifact.models.prompts import Prompt
from artifact.papers.routing import rules
from artifact.papers.routing.measure.contrast import Contrast
from artifact.papers.routing.params import LONGEST_ANALYSED
from artifact.papers.routing.stimuli import Case, Cases
from artifact.patching.engine import Row
from artifact.patching.runs import Answer, Run
from artifact.patching.unpacked import UnpackedRunner
from artifact.study.experiment import Job
from artifact.study.harness import Harness, engine_for


class RepeatedTokenTask(Harness):
    """The paper's prompts on one model under one seed. Each answer and each `trace(case)` is computed only once."""

    def __init__(self, job: Job, seed: int) -> None:
        super().__init__(engine_for(job), job.steps, seed)
        job.model.reset(seed)
        self.job, self.model, self.seed, self.tie_window = job, job.model, seed, job.params.tie_window
        self.method, self.model_params = job.params.routing.method, job.params.routing.models[job.key]
        self.cases = Cases(job.params.routing.stimuli)
        checkpoints_penalty = self.model.network.generation_config.repetition_penalty
        self.penalty = self.model_params.repetition_penalty or checkpoints_penalty or 1.0
        self.runner = UnpackedRunner(self.model, tie_window=self.tie_window)
        self.trace = cache(lambda case: self.runner.trace(Run(self.prompt(case))))
        self._answer = cache(lambda case, max_tokens: self.generate(self.prompt(case), max_tokens))

    @cached_property
    def _stimuli(self) -> dict[str, Row]:
        return {row["id"]: row for row in self.job.stimuli}

    def stimulus(self, case: Case) -> Row:
        """Return a case's message, with the character span of each list item."""
        return self._stimuli[case.id]

    def prompt(self, case: Case) -> Prompt:
        """Return a case's message as a tokenised prompt."""
        return self.model.chat.prompt(self.stimulus(case)["message"])

    def list_tokens(self, case: Case) -> list[int]:
        """Return the position of each list item's last token."""
        prompt = self.prompt(case)
        return [prompt.tokens(*span)[-1] for span in self.stimulus(case)["spans"]]

    def labels(self, case: Case, intervention: str = "") -> Row:
        """Record a case's prompt, and return the columns that identify it in a row."""
        return {"case": case.id, "n": case.n} | self.record(intervention, prompt=self.prompt(case))

    def with_prompts(self, table: pd.DataFrame, cases: Sequence[Case]) -> pd.DataFrame:
        """Add the columns `n` and `runs` to a table in which every row depends on all these cases."""
        runs = self.record_prompts(map(self.prompt, cases))
        return table.assign(n=[[case.n for case in cases]] * len(table), **runs)

    def generate(self, prompt: Prompt, max_tokens: int) -> Reading:
        """Return the first integer of the greedy reply to any prompt, under the model's repetition penalty."""
        return self.runner.read(Answer(Run(prompt), max_tokens, repetition_penalty=self.penalty))

    def answer(self, case: Case, max_tokens: int | None = None) -> Reading:
        """Return the first integer of the greedy reply to a case."""
        return self._answer(case, max_tokens or self.method.answer_tokens)

    @cached_property
    def failing_n(self) -> int:
        """The length that params.yaml names, or else the shortest length of the sweep that the model miscounts."""
        failures = (n for n, case in self.cases.analysable().items() if self.answer(case).value != n)
        return self.model_params.failing_n or next(failures, self.cases.params.n)

    @property
    def failing_case(self) -> Case:
        """P1 at the failing length."""
        return self.cases.p1(self.failing_n)

    def around_failure(self, lengths: list[int] | None) -> list[int]:
        """Return the lengths that params.yaml gives, or else those within two of the failing length."""
        return lengths or [n for n in range(self.failing_n - 2, self.failing_n + 3) if 1 <= n <= LONGEST_ANALYSED]

    def wrong_answer(self, n: int) -> Reading:
        """Return the wrong answer to P1 at this length, or None if there is none, with its closest runners-up."""
        return rules.wrong_answer(self.answer(self.cases.p1(n)), n).closest()

    def contrast(self, wrong: int | None, count: int) -> Contrast:
        """Return the contrast between a wrong answer and the right count."""
        return Contrast(self.model, wrong, count, self.method.greatest_digit, self.tie_window)

    @cached_property
    def contrasts(self) -> list[Contrast]:
        """The contrast for the wrong answer at the failing length, followed by one for each runner-up."""
        return [self.contrast(wrong, self.failing_n) for wrong in self.wrong_answer(self.failing_n).options]

    def intervened(self, contrast: Contrast) -> Reading:
        """Return the layer to intervene on: the one that params.yaml names, or else the lock-in layer."""
        if self.model_params.intervened:
            return Reading(self.model_params.intervened)
        return contrast.lock_in(self.model.lens(self.trace(self.failing_case).resid_post)).closest()

    def across_near_ties(
        self, measure: Callable[..., Iterable[Row]], conditions: Iterable[Any], *, intervening: bool = False
    ) -> pd.DataFrame:
        """Return the rows of `measure(condition, contrast)`, for the wrong answer and for each of its runners-up.

        With `intervening`, the call is `measure(condition, contrast, layer)`, for the layer to intervene on and for
        each of its runners-up. The layer is None if the wrong answer never locks in. As `measure` is called several
        times for one condition, it must cache its forward passes.
        """
        outcomes: list[tuple] = [(contrast,) for contrast in self.contrasts]
        if intervening:
            outcomes = [(contrast, layer) for contrast in self.contrasts for layer in self.intervened(contrast).options]
        measured = (measure(condition, *outcome) for condition in conditions for outcome in outcomes)
        return pd.DataFrame(row for rows in measured for row in rows)
