"""One model facing the paper's prompts under one seed. No pass is run twice."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor

from artifact.job import Job, Tables
from artifact.models import exact
from artifact.models.model import Model
from artifact.models.prompts import Prompt
from artifact.readings import Reading, with_rivals
from artifact.routing import rules
from artifact.routing.params import LONGEST_ANALYSED
from artifact.routing.stimuli import Case, Cases


def single_token_digits(model: Model, greatest: int) -> dict[int, int]:
    return {n: model.number(n)[0] for n in range(1, greatest + 1) if len(model.number(n)) == 1}


def top_digit(logits: Float[Tensor, " vocab"], digits: dict[int, int], tie_window: float) -> Reading:
    scores = dict(zip(digits, logits[list(digits.values())].tolist(), strict=True))
    top = max(scores, key=lambda n: scores[n])
    return with_rivals(
        top, [(n, scores[top] - score) for n, score in scores.items() if scores[top] - score <= tie_window]
    )


class Subject:
    def __init__(self, job: Job, seed: int) -> None:
        torch.manual_seed(seed)
        self.model, self.seed, self.tie_window = job.model, seed, job.params.tie_window
        self.method, self.own = job.params.routing.method, job.params.routing.models[job.key]
        self.cases = Cases(job.params.routing.stimuli)
        self.stimuli = {row["id"]: row for row in job.stimuli["routing"]}
        self.penalty = self.own.repetition_penalty or self.model.network.generation_config.repetition_penalty or 1.0
        self.digits = single_token_digits(self.model, self.method.greatest_digit)
        self._answers: dict[Case, Reading] = {}
        self.trace = cache(lambda case: exact.trace(self.model, self.prompt(case)))

    def stimulus(self, case: Case) -> dict[str, Any]:
        return self.stimuli[case.id]

    def prompt(self, case: Case) -> Prompt:
        return self.model.chat.prompt(self.stimulus(case)["message"])

    def list_tokens(self, case: Case) -> list[int]:
        prompt = self.prompt(case)
        return [prompt.tokens(*span)[-1] for span in self.stimulus(case)["spans"]]

    def answer(self, case: Case, max_tokens: int | None = None) -> Reading:
        if case not in self._answers:
            limit = max_tokens or self.method.answer_tokens
            self._answers[case] = exact.answer(self.model, self.prompt(case), limit, self.penalty, self.tie_window)
        return self._answers[case]

    @cached_property
    def failing_n(self) -> int:
        """The length that params.yaml names, or else the first of the sweep that the model gets wrong."""
        lengths = sorted(n for n in self.cases.params.lengths if 2 <= n <= LONGEST_ANALYSED)
        failures = (n for n in lengths if self.answer(self.cases.p1(n)).value != n)
        return self.own.failing_n or next(failures, self.cases.params.n)

    @cached_property
    def wrong(self) -> int | None:
        """w: the answer at `failing_n`, if it is a number and not the right one."""
        answer = self.answer(self.cases.p1(self.failing_n)).value
        return None if answer == self.failing_n else answer

    def as_digit(self, number: int | None, against: int | None = None) -> int | None:
        """What stands for a number in the lens: its first token, unless the other number shares it."""
        if number is None or (against is not None and self.model.number(number)[0] == self.model.number(against)[0]):
            return None
        return int(self.model.chat.decode(self.model.number(number)[:1]))

    @cached_property
    def wrong_digit(self) -> int | None:
        return self.as_digit(self.wrong, self.failing_n)

    def top_digit(self, logits: Float[Tensor, " vocab"]) -> Reading:
        return top_digit(logits, self.digits, self.tie_window)

    def margin(self, logits: Float[Tensor, " vocab"], n: int) -> float | None:
        """The logit of w minus that of the right count. A model without a w is contrasted with n − 1."""
        rival = self.as_digit(n - 1 if self.wrong is None else self.wrong, n)
        return None if rival is None else float(logits[self.model.number(rival)[0]] - logits[self.model.number(n)[0]])

    @cached_property
    def lock_in(self) -> int | None:
        d2 = self.model.lens(self.trace(self.cases.p1(self.failing_n)).resid_post)
        return rules.lock_in(self.wrong_digit, [self.top_digit(logits).value for logits in d2])

    @property
    def writer(self) -> int | None:
        return self.own.writer or self.lock_in

    def around_failure(self, lengths: list[int] | None) -> list[int]:
        return lengths or [n for n in range(self.failing_n - 2, self.failing_n + 3) if 1 <= n <= LONGEST_ANALYSED]


def for_seeds(job: Job, seeds: list[int], measure: Callable[[Subject], Tables]) -> Tables:
    """Really rerun a measurement for each seed. With greedy decoding, only non-determinism can tell them apart."""
    runs = {}
    for seed in seeds:
        with job.model.products.reusing_rows():
            runs[seed] = measure(Subject(job, seed))
    names = dict.fromkeys(name for tables in runs.values() for name in tables)
    return {
        name: pd.concat([tables[name].assign(seed=seed) for seed, tables in runs.items() if name in tables])
        for name in names
    }


def full_seeds(job: Job) -> list[int]:
    """The seeds under which every experiment runs. Table 1 and the localisation run under all."""
    return job.profile.seeds if job.profile.routing.every_seed else job.profile.seeds[:1]
