"""The tests behind the routing claims, on the wrong answer that a model settles on, over lengths and words.

Two numbers may begin alike, as 10 and 12 do where digits are split. So the lens looks where they part: the tokens
that they share are appended to the prompt, and each candidate for the next token stands for the number so far.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from statistics import median

import numpy as np

from artifact.base.progress import progress
from artifact.base.readings import Reading, largest
from artifact.models import exact
from artifact.models.hooks import zero_mlp
from artifact.models.prompts import Prompt
from artifact.papers.routing import rules
from artifact.papers.routing.controls.measure.task import ControlTask
from artifact.papers.routing.measure.contrast import Logits, single_token_digits
from artifact.papers.routing.measure.mechanism import ABLATIONS
from artifact.papers.routing.params import NAMED_FORMATS
from artifact.papers.routing.stimuli import Case
from artifact.patching.engine import Row
from artifact.study.experiment import Job, Tables

LENGTHS, ENOUGH_LENGTHS = 4, 3
OTHER_MLPS = 3  # Zeroed in turn, as the null for zeroing the writer.


def shared_tokens(task: ControlTask, wrong: int, n: int) -> tuple[int, ...]:
    pairs = zip(task.model.number(wrong), task.model.number(n), strict=False)
    return tuple(token for token, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


class WholeNumberLens:
    """The logit lens at the token where a wrong answer and the right count part."""

    def __init__(self, task: ControlTask, case: Case, wrong: int) -> None:
        self.task, self.model, self.case, self.shared = task, task.model, case, shared_tokens(task, wrong, case.count)
        self.prompt = Prompt(task.prompt(case).ids + self.shared, ())
        self.trace = exact.trace(self.model, self.prompt)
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
        return largest(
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
        """Return what a layer's MLP adds to the wrong answer's lead."""
        _, before, after = self.at(layer)
        return self.margin(after) - self.margin(before)

    def zeroed(self, layer: int) -> float:
        """Return how far zeroing a layer's MLP moves the output toward the right count."""
        with zero_mlp(self.model, layer):
            return self.margin(self.trace.logits) - self.margin(exact.trace(self.model, self.prompt).logits)


def chosen_lengths(task: ControlTask, wrong: int, lengths: Sequence[int]) -> list[int]:
    """Return a few lengths that part from the wrong answer at the same digit, early, and if possible differ there.

    1 parts from 12 only by ending. The lens would then find what ends any reply, so such lengths are left out.
    """
    by_start: dict[tuple[int, ...], list[int]] = {}
    for n in lengths:
        if (start := shared_tokens(task, wrong, n)) not in (task.model.number(wrong), task.model.number(n)):
            by_start.setdefault(start, []).append(n)
    if not by_start:
        return []
    start, alike = max(by_start.items(), key=lambda item: (min(len(item[1]), ENOUGH_LENGTHS), -len(item[0])))
    distinct = sorted({task.model.number(n)[: len(start) + 1]: n for n in alike}.values())
    spread = [distinct[round(index)] for index in np.linspace(0, len(distinct) - 1, min(LENGTHS, len(distinct)))]
    return sorted([*spread, *(n for n in alike if n not in spread)][:LENGTHS])


def row(task: ControlTask, case: Case, name: str, kind: str, value: object, intervention: str = "") -> Row:
    reading = value if isinstance(value, Reading) else Reading(value)
    return task.labels(case, intervention) | {"name": name, "kind": kind} | reading.answer_columns()


def writers(task: ControlTask, case: Case, wrong: int, thoroughly: bool) -> Iterator[Row]:
    """Claims 5 to 8 on one failing prompt. `thoroughly` adds the ablation and the other delimiters."""
    lens, name = WholeNumberLens(task, case, wrong), f"{case.word.replace('.', '_')}.n{case.n}"
    lock_in = lens.lock_in()
    yield row(task, case, f"{name}.layer", "exact", lock_in)
    if (layer := lock_in.value) is None:
        return
    digits = [*map(lens.top, lens.at(layer))]
    label = rules.label(lens.wrong, *digits)
    yield row(task, case, f"{name}.label", "exact", label)
    yield row(task, case, f"{name}.entering", "digit", digits[0])
    yield row(task, case, f"{name}.right", "exact", lens.right)
    if not thoroughly or "mlp" not in label.options:
        return
    others = [each for each in range(1, len(task.model.layers) + 1) if each != layer]
    null = (
        [lens.zeroed(others[round(index)]) for index in np.linspace(0, len(others) - 1, OTHER_MLPS + 2)[1:-1]]
        if others
        else [0]
    )
    yield row(task, case, f"{name}.delta", "logit", lens.zeroed(layer), ABLATIONS["zero"].format(layer))
    yield row(task, case, f"{name}.other_deltas", "logit", median(null))
    for style in NAMED_FORMATS:
        varied = replace(case, format=style)
        push = (lens if varied == case else WholeNumberLens(task, varied, wrong)).push(layer)
        yield row(task, varied, f"{name}.{style}_push", "logit", push)


def failures(task: ControlTask) -> Iterator[Row]:
    """Claims 5 to 9: find the settled wrong answer, and analyse it at a few lengths for each word and digit."""
    tokens, stimuli = task.method.sweep_tokens, task.cases.params
    answers = {n: task.answer(case, tokens).value for n, case in progress("lengths", task.cases.analysable().items())}
    wrong, lengths = rules.settled(answers)
    yield row(task, task.cases.p1(lengths[0] if lengths else None), "wrong_answer", "answer", wrong)
    if wrong is None:
        return
    words = list(dict.fromkeys([stimuli.word, *task.controls.words]))[: task.samples.words]
    digits = [symbol for symbol in stimuli.symbols if symbol.isdigit()]
    for n in progress("failures", chosen_lengths(task, wrong, lengths)):
        for word in [*words, *digits]:
            case = replace(task.cases.p1(n), word=word)
            answer = task.answer(case, tokens)
            yield row(task, case, f"{word.replace('.', '_')}.n{n}.answer", "answer", answer)
            if word in words and answer.value == wrong:
                yield from writers(task, case, wrong, thoroughly=word == stimuli.word)


def intruders(task: ControlTask) -> Iterator[Row]:
    """Claim 10: around the paper's length, wherever the model counts a plain list right, add one intruder."""
    stimuli = task.cases.params
    for n in range(max(stimuli.n - 2, stimuli.intruder_index + 1), stimuli.n + 3):
        plain, intruded = task.cases.p1(n), task.cases.intruded((stimuli.intruder_index,), n)
        counted = task.answer(plain, task.method.sweep_tokens).value == n
        yield row(
            task,
            intruded,
            f"intruder{n}",
            "answer",
            task.answer(intruded, task.method.sweep_tokens) if counted else "untried",
        )


def measure(job: Job) -> Tables:
    task = ControlTask(job)
    return task.step("failures", failures) | task.step("intruders", intruders)
