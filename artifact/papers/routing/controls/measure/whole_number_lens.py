"""The logit lens at the first token in which a wrong answer and the right count differ.

Two numbers may begin with the same token, as 10 and 12 do under a tokenizer that splits digits. The shared tokens
("1") are then appended to the prompt, and each candidate for the next token ("0", "2") represents the number so far.
"""

from collections.abc import Iterable
from functools import cached_property
from itertools import takewhile

import numpy as np
import torch

from artifact.base.layers import by_layer_number, layer_index
from artifact.base.near_ties import Reading
from artifact.models.prompts import Prompt
from artifact.papers.routing import rules
from artifact.papers.routing.controls.measure.task import ControlTask
from artifact.papers.routing.measure.contrast import Logits, single_token_digits, top_digit
from artifact.papers.routing.measure.mechanism import with_mlps_zeroed
from artifact.papers.routing.stimuli import Case
from artifact.patching.runs import Run
from artifact.patching.unpacked import Trace


def shared_tokens(task: ControlTask, wrong: int, n: int) -> tuple[int, ...]:
    """Return the tokens with which both numbers begin."""
    pairs = zip(task.model.number(wrong), task.model.number(n), strict=False)
    return tuple(token for token, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def differ_in_a_digit(task: ControlTask, wrong: int, n: int) -> bool:
    """Return whether the numbers differ in a digit, and neither is just the beginning of the other.

    1 differs from 12 only by ending, so the lens would find whatever ends any reply.
    """
    return shared_tokens(task, wrong, n) not in (task.model.number(wrong), task.model.number(n))


class WholeNumberLens:
    """The lens on one case, for a wrong answer against the case's count. Layers count from 1."""

    def __init__(self, task: ControlTask, case: Case, wrong: int) -> None:
        self.task, self.model, self.case, self.shared = task, task.model, case, shared_tokens(task, wrong, case.count)
        self.prompt = Prompt(task.prompt(case).ids + self.shared, ())
        self.trace = task.runner.trace(Run(self.prompt))
        beginnings = (self.model.number(n)[: len(self.shared) + 1] for n in (wrong, case.count))
        self.wrong, self.right = (int(self.model.chat.decode(tokens)) for tokens in beginnings)

    @cached_property
    def tokens(self) -> dict[int, int]:
        """The next token of each number that the lens ranks. If it ends here, that is the likeliest non-digit."""
        if not self.shared:
            return single_token_digits(self.model, self.task.method.greatest_digit, self.wrong, self.right)
        begun = int(self.model.chat.decode(self.shared))
        ending = int(self.trace.logits.masked_fill(self.model.starts_with_digit, -np.inf).argmax())
        longer = {10 * begun + digit: self.model.number(digit)[0] for digit in range(10)}
        return {begun: ending} | longer | {n: self.model.number(n)[-1] for n in (self.wrong, self.right)}

    def top(self, logits: Logits) -> Reading:
        """Return the number whose next token has the highest logit."""
        return top_digit(logits, self.tokens, self.task.tie_window)

    def margin(self, logits: Logits) -> float:
        """Return the wrong answer's logit minus the right count's."""
        return float(logits[self.tokens[self.wrong]] - logits[self.tokens[self.right]])

    def lock_in(self) -> Reading:
        """Return the first layer from which the wrong answer stays on top."""
        return rules.lock_in(self.wrong, [*map(self.top, self.model.lens(self.trace.resid_post))])

    def at(self, layer: int) -> list[Logits]:
        """Return the logits entering a layer, after its attention and after its MLP."""
        sites = self.trace.resid_pre, self.trace.resid_mid, self.trace.resid_post
        return [self.model.lens(states[layer_index(layer)]) for states in sites]

    def push(self, layer: int) -> float:
        """Return what a layer's MLP adds to the wrong answer's lead, as the lens shows it in that layer."""
        _, before, after = self.at(layer)
        return self.margin(after) - self.margin(before)

    def shares(self, trace: Trace) -> dict[int, float]:
        """Return each MLP's direct effect: how far the margin falls if its output is taken from the final state."""
        final = trace.resid_post[-1:]
        whole, *without = map(self.margin, self.model.lens(torch.cat([final, final - trace.mlp_out])))
        return by_layer_number(whole - margin for margin in without)

    def zeroed(self, layers: Iterable[int]) -> Trace:
        """Run the prompt with these layers' MLPs zeroed."""
        return self.task.runner.trace(with_mlps_zeroed(self.prompt, layers))

    def moved(self, trace: Trace) -> float:
        """Return how far another pass moves the margin toward the right count, compared with the clean pass."""
        return self.margin(self.trace.logits) - self.margin(trace.logits)
