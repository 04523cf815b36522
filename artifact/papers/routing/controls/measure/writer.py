"""Controls on the writer, the MLP that the paper finds to write the wrong answer.

They ablate every other MLP too, and vary the tokenisation, the size of the numbers, the word, the wording and the date.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import product

import pandas as pd
import torch

from artifact.base.layers import by_layer_number, layer_numbers
from artifact.base.near_ties import argmax, to_text
from artifact.base.progress import progress
from artifact.models.prompts import Prompt
from artifact.papers.routing.controls.measure.task import ControlTask
from artifact.papers.routing.measure.contrast import Contrast
from artifact.papers.routing.measure.mechanism import ABLATIONS, with_mlps_zeroed
from artifact.patching.engine import Row
from artifact.patching.runs import Answer, Run


def token_structure(task: ControlTask) -> Iterator[Row]:
    """Ask about a list of words, of digits, and of words tokenised like digits, with a space token between items."""
    digit, word = str(task.controls.digit), task.model.chat.tokens_alone(task.cases.params.word)
    for n in sorted({task.failing_n, task.cases.params.n}):
        words, digits = task.cases.p1(n), replace(task.cases.p1(n), word=digit)
        frame = task.cases.intruded(range(n), n, digit)  # Asks about the word, and lists digits.
        slots, ids = task.list_tokens(frame), task.prompt(frame).ids
        split = tuple(token for at, original in enumerate(ids) for token in (word if at in slots else (original,)))
        lists = {
            "words": (task.prompt(words), task.list_tokens(words), 0),
            "digits": (task.prompt(digits), task.list_tokens(digits), 0),
            "split_words": (Prompt(split, ()), slots, len(split) - len(ids)),
        }
        for name, (prompt, items, added) in lists.items():
            answer = task.generate(prompt, task.method.sweep_tokens)
            labels = {"n": n, "payload": name} | task.record_prompts([prompt])
            yield labels | {"tokens": items[-1] - items[0] + 1 + added, **answer.answer_columns()}


def whole_numbers(task: ControlTask) -> Iterator[Row]:
    """Apply the lens to whole numbers, not just to their first tokens.

    A number's score is the log probability of each of its tokens in turn, and of no further digit after them.
    """
    model = task.model
    for n in sorted({task.failing_n, task.controls.long_n}):
        prompt, wrong = task.prompt(task.cases.p1(n)), task.wrong_answer(n)
        usual = {*range(1, task.method.greatest_digit + 1), n}
        numbers = {m: model.number(m) for m in sorted(usual | wrong.options.keys() - {None})}
        begun = sorted({tokens[:length] for tokens in numbers.values() for length in range(len(tokens))})
        lenses = task.lenses([Prompt(prompt.ids + tokens, ()) for tokens in begun])
        log_p = {tokens: logits.log_softmax(dim=-1) for tokens, logits in zip(begun, lenses, strict=True)}
        scores = torch.zeros(len(model.layers), len(numbers))
        for column, tokens in enumerate(numbers.values()):
            for length, token in enumerate(tokens):
                scores[:, column] += log_p[tokens[:length]][:, token]
            if tokens in log_p:  # A longer number begins with the same tokens.
                scores[:, column] += log_p[tokens][:, ~model.starts_with_digit].logsumexp(dim=-1)
        asked = task.labels(task.cases.p1(n))
        for w, (layer, row) in product(wrong.options, by_layer_number(scores.tolist()).items()):
            score = {m: value for m, value in zip(numbers, row, strict=True) if m in usual or m == w}
            labels = asked | {"wrong": to_text(w), "layer": layer, **wrong.columns("answer_")}
            margin = math.nan if w is None else score[w] - score[n]
            yield labels | {"margin": margin, **argmax(score, task.tie_window).columns()}


def every_ablation(task: ControlTask) -> pd.DataFrame:
    """Zero each MLP in turn. `delta` is how far that moves the margin toward the right count."""
    case = task.failing_case
    zeroed = cache(lambda layer: task.runner.trace(with_mlps_zeroed(task.prompt(case), [layer])).logits)
    writer = cache(task.intervened)

    def ablate(layer: int, contrast: Contrast) -> Iterator[Row]:
        before, after = (contrast.margin(logits, case.n) for logits in (task.trace(case).logits, zeroed(layer)))
        delta = None if before is None or after is None else before - after
        failure = contrast.labels | task.answer(case).columns("answer_") | writer(contrast).columns("writer_")
        yield task.labels(case, ABLATIONS["zero"].format(layer)) | {"layer": layer, "delta": delta} | failure

    layers = progress("ablating every MLP", layer_numbers(len(task.model.layers)))
    return task.across_near_ties(ablate, layers).astype({"delta": float})


def many_prompts(task: ControlTask) -> Iterator[Row]:
    """Find the answer and the lock-in for each word and wording, and for each date if the chat template shows one."""
    n, chat = task.failing_n, task.model.chat
    wordings, words = task.cases.paraphrases(n), task.controls.words[: task.samples.words]
    cases = {("wording", name, word): replace(wordings[name], word=word) for name, word in product(wordings, words)}
    prompts = {key: task.prompt(case) for key, case in cases.items()}
    message = task.stimulus(task.failing_case)["message"]
    dated = {("date", date, ""): chat.with_date(date).prompt(message) for date in task.controls.dates}
    prompts |= dated if len(set(dated.values())) > 1 else {}
    asked = [Answer(Run(prompt), task.method.sweep_tokens) for prompt in prompts.values()]
    answers = task.engine.read(asked, "words and wordings")
    for (varied, name, word), reply, logits in zip(prompts, asked, task.lenses([*prompts.values()]), strict=True):
        lock_in = answers[reply].then(lambda answer, logits=logits: task.contrast(answer, n).lock_in(logits))
        labels = {"varied": varied, "name": name, "prompt": f"{name} {word}", "count": n, "n": n}
        yield labels | task.record(answer=reply.run) | answers[reply].answer_columns() | lock_in.columns("lock_in_")
