"""Section 3.2: the repeated-token task on one model."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any

import pandas as pd

from artifact.base.near_ties import Reading
from artifact.models.prompts import Prompt
from artifact.papers.routing import rules
from artifact.papers.routing.measure.contrast import Contrast
from artifact.papers.routing.params import LONGEST_ANALYSED
from artifact.papers.routing.stimuli import Case, Cases
from artifact.patching.runs import Answer, Run
from artifact.patching.unpacked import UnpackedRunner
from artifact.study.experiment import Job, Tables


class RepeatedTokenTask:
    """The paper's prompts on one model under one seed. Each answer and each pass is computed once."""

    def __init__(self, job: Job, seed: int) -> None:
        job.model.reset(seed)
        self.model, self.seed, self.tie_window = job.model, seed, job.params.tie_window
        self.method, self.own = job.params.routing.method, job.params.routing.models[job.key]
        self.cases = Cases(job.params.routing.stimuli)
        self.job = job
        self.penalty = self.own.repetition_penalty or self.model.network.generation_config.repetition_penalty or 1.0
        self._answers: dict[tuple[Case, int], Reading] = {}
        self.runner = UnpackedRunner(self.model, tie_window=self.tie_window)
        self.trace = cache(lambda case: self.runner.trace(Run(self.prompt(case))))

    @cached_property
    def stimuli(self) -> dict[str, dict[str, Any]]:
        return {row["id"]: row for row in self.job.stimuli}

    def step(self, name: str, experiment: Callable[..., Any], *arguments: Any) -> Tables:
        """Run `experiment(self, *arguments)` as one step. It returns a table, its rows, or several tables by name."""

        def measure() -> Tables:
            result = experiment(self, *arguments)
            tables = result if isinstance(result, dict) else {name: pd.DataFrame(result)}
            return {key: table.assign(seed=self.seed) for key, table in tables.items()}

        return self.job.steps.run(f"{name}-{self.seed}", experiment, measure)

    def labels(self, case: Case, intervention: str = "") -> dict[str, Any]:
        """Return the columns that say what a row was measured on."""
        run = self.job.steps.transcript.columns({"prompt": self.prompt(case)}, intervention)
        return {"case": case.id, "n": case.n} | run

    def with_prompts(self, table: pd.DataFrame, cases: Sequence[Case]) -> pd.DataFrame:
        """Return a table that rests on all these cases at once, with columns that say so."""
        runs = self.job.steps.transcript.of_prompts(map(self.prompt, cases))
        return table.assign(n=[[case.n for case in cases]] * len(table), **runs)

    def stimulus(self, case: Case) -> dict[str, Any]:
        return self.stimuli[case.id]

    def prompt(self, case: Case) -> Prompt:
        return self.model.chat.prompt(self.stimulus(case)["message"])

    def list_tokens(self, case: Case) -> list[int]:
        prompt = self.prompt(case)
        return [prompt.tokens(*span)[-1] for span in self.stimulus(case)["spans"]]

    def answer(self, case: Case, max_tokens: int | None = None) -> Reading:
        limit = max_tokens or self.method.answer_tokens
        if (case, limit) not in self._answers:
            self._answers[case, limit] = self.runner.read(
                Answer(Run(self.prompt(case)), limit, repetition_penalty=self.penalty)
            )
        return self._answers[case, limit]

    @cached_property
    def failing_n(self) -> int:
        """The length that params.yaml names, or else the first of the sweep that the model gets wrong."""
        failures = (n for n, case in self.cases.analysable().items() if self.answer(case).value != n)
        return self.own.failing_n or next(failures, self.cases.params.n)

    def contrast(self, wrong: int | None, count: int) -> Contrast:
        return Contrast(self.model, wrong, count, self.method.greatest_digit, self.tie_window)

    @cached_property
    def contrasts(self) -> list[Contrast]:
        """One for the wrong answer at `failing_n`, then one for each that nearly came out in its place."""
        wrong = rules.wrong_answer(self.answer(self.cases.p1(self.failing_n)), self.failing_n)
        return [self.contrast(each, self.failing_n) for each in wrong.closest().options]

    def intervened(self, contrast: Contrast) -> Reading:
        """Return the layer to intervene on: the one that params.yaml names, or else the lock-in."""
        if self.own.intervened:
            return Reading(self.own.intervened)
        return contrast.lock_in(self.model.lens(self.trace(self.cases.p1(self.failing_n)).resid_post)).closest()

    def around_failure(self, lengths: list[int] | None) -> list[int]:
        return lengths or [n for n in range(self.failing_n - 2, self.failing_n + 3) if 1 <= n <= LONGEST_ANALYSED]
