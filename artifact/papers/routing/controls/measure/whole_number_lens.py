"""The logit lens at the token where a wrong answer and the right count part.

Two numbers may begin alike, as 10 and 12 do where digits are split. So the tokens that they share are appended to the
prompt, and each candidate for the next token stands for the number so far.
"""

from collections.abc import Iterable
from functools import cached_property
from itertools import takewhile

import numpy as np
import torch

from artifact.base.near_ties import Reading, argmax
from artifact.models.prompts import Prompt
from artifact.papers.routing import rules
from artifact.papers.routing.controls.measure.task import ControlTask
from artifact.papers.routing.measure.contrast import Logits, single_token_digits
from artifact.papers.routing.measure.mechanism import with_mlps_zeroed
from artifact.papers.routing.stimuli import Case
from artifact.patching.runs import Run
from artifact.patching.unpacked import Trace


def shared_tokens(task: ControlTask, wrong: int, n: int) -> tuple[int, ...]:
    pairs = zip(task.model.number(wrong), task.model.number(n), strict=False)
    return tuple(token for token, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def part_by_a_digit(task: ControlTask, wrong: int, n: int) -> bool:
    """1 parts from 12 only by ending. The lens would then find what ends any reply."""
    return shared_tokens(task, wrong, n) not in (task.model.number(wrong), task.model.number(n))


class WholeNumberLens:
    def __init__(self, task: ControlTask, case: Case, wrong: int) -> None:
        self.task, self.model, self.case, self.shared = task, task.model, case, shared_tokens(task, wrong, case.count)
        self.prompt = Prompt(task.prompt(case).ids + self.shared, ())
        self.trace = task.runner.trace(Run(self.prompt))
        self.wrong, self.right = (
            int(self.model.chat.decode(self.model.number(n)[: len(self.shared) + 1])) for n in (wrong, case.count)
        )

    @cached_property
    def tokens(self) -> dict[int, int]:
        """The next token of each number that the lens ranks. One that ends here has the model's own ending."""
        if not self.shared:
            return single_token_digits(self.model, self.task.method.greatest_digit, self.wrong, self.right)
        begun = int(self.model.chat.decode(self.shared))
        ending = int(self.trace.logits.masked_fill(self.model.starts_with_digit, -np.inf).argmax())
        longer = {10 * begun + digit: self.model.number(digit)[0] for digit in range(10)}
        return {begun: ending} | longer | {n: self.model.number(n)[-1] for n in (self.wrong, self.right)}

    def top(self, logits: Logits) -> Reading:
        return argmax(
            dict(zip(self.tokens, logits[list(self.tokens.values())].tolist(), strict=True)), self.task.tie_window
        )

    def margin(self, logits: Logits) -> float:
        return float(logits[self.tokens[self.wrong]] - logits[self.tokens[self.right]])

    def lock_in(self) -> Reading:
        return rules.lock_in(self.wrong, [*map(self.top, self.model.lens(self.trace.resid_post))])

    def at(self, layer: int) -> list[Logits]:
        """Return the logits entering a layer, after its attention and after its MLP."""
        return [
            self.model.lens(states[layer - 1])
            for states in (self.trace.resid_pre, self.trace.resid_mid, self.trace.resid_post)
        ]

    def push(self, layer: int) -> float:
        """Return what a layer's MLP adds to the wrong answer's lead, as the lens shows it in that layer."""
        _, before, after = self.at(layer)
        return self.margin(after) - self.margin(before)

    def shares(self, trace: Trace) -> dict[int, float]:
        """Return how much of the wrong answer's final lead goes when each MLP's output is taken from the last state."""
        final = trace.resid_post[-1:]
        whole, *without = map(self.margin, self.model.lens(torch.cat([final, final - trace.mlp_out])))
        return {layer: whole - margin for layer, margin in enumerate(without, start=1)}

    def zeroed(self, layers: Iterable[int]) -> Trace:
        return self.task.runner.trace(with_mlps_zeroed(self.prompt, layers))

    def moved(self, trace: Trace) -> float:
        """Return how far another pass lies from the clean one, toward the right count."""
        return self.margin(self.trace.logits) - self.margin(trace.logits)
