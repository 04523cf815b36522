"""Controls on the writer: every other MLP, and other tokens, numbers, words and dates."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import pandas as pd
import torch

from artifact.base.near_ties import argmax, to_text
from artifact.base.progress import progress
from artifact.models.prompts import Prompt
from artifact.papers.routing import rules
from artifact.papers.routing.controls.measure.task import ControlTask
from artifact.papers.routing.measure.mechanism import ABLATIONS, with_mlps_zeroed
from artifact.patching.engine import Row
from artifact.patching.runs import Answer, Run


def token_structure(task: ControlTask) -> Iterator[Row]:
    """Words, digits, and words tokenised as digits are: a bare token each, with a space token between."""
    digit, word = str(task.controls.digit), task.model.chat.tokens_alone(task.cases.params.word)
    for n in sorted({task.failing_n, task.cases.params.n}):
        words, digits = task.cases.p1(n), replace(task.cases.p1(n), word=digit)
        frame = task.cases.intruded(range(n), n, digit)  # Asks about the word, and lists digits.
        slots, ids = task.list_tokens(frame), task.prompt(frame).ids
        split = tuple(token for at, own in enumerate(ids) for token in (word if at in slots else (own,)))
        lists = {
            "words": (task.prompt(words), task.list_tokens(words), 0),
            "digits": (task.prompt(digits), task.list_tokens(digits), 0),
            "split_words": (Prompt(split, ()), slots, len(split) - len(ids)),
        }
        for name, (prompt, items, added) in lists.items():
            answer = task.runner.read(Answer(Run(prompt), task.method.sweep_tokens, repetition_penalty=task.penalty))
            labels = {"n": n, "payload": name} | task.job.steps.transcript.of_prompts([prompt])
            yield labels | {"tokens": items[-1] - items[0] + 1 + added, **answer.answer_columns()}


def whole_numbers(task: ControlTask) -> Iterator[Row]:
    """The lens on whole numbers: the log probability of each token in turn, and of no digit after them."""
    model = task.model
    for n in sorted({task.failing_n, task.controls.long_n}):
        prompt, wrong = (
            task.prompt(task.cases.p1(n)),
            rules.wrong_answer(task.answer(task.cases.p1(n)), n).closest(),
        )
        usual = {*range(1, task.method.greatest_digit + 1), n}
        numbers = {m: model.number(m) for m in sorted(usual | wrong.options.keys() - {None})}
        begun = sorted({tokens[:length] for tokens in numbers.values() for length in range(len(tokens))})
        lenses = task.lenses([Prompt(prompt.ids + tokens, ()) for tokens in begun])
        log_p = {tokens: logits.log_softmax(dim=-1) for tokens, logits in zip(begun, lenses, strict=True)}
        scores = torch.zeros(len(model.layers), len(numbers))
        for column, tokens in enumerate(numbers.values()):
            for length, token in enumerate(tokens):
                scores[:, column] += log_p[tokens[:length]][:, token]
            if tokens in log_p:  # A longer number begins so.
                scores[:, column] += log_p[tokens][:, ~model.starts_with_digit].logsumexp(dim=-1)
        asked = task.labels(task.cases.p1(n))
        for w, (layer, row) in product(wrong.options, enumerate(scores.tolist(), start=1)):
            score = {m: value for m, value in zip(numbers, row, strict=True) if m in usual or m == w}
            labels = asked | {"wrong": to_text(w), "layer": layer, **wrong.columns("answer_")}
            margin = math.nan if w is None else score[w] - score[n]
            yield labels | {"margin": margin, **argmax(score, task.tie_window).columns()}


def every_ablation(task: ControlTask) -> pd.DataFrame:
    """Zero each MLP in turn. Δ is how far the margin moves to the right count."""
    n, case, rows = task.failing_n, task.cases.p1(task.failing_n), []
    labels = {
        contrast: contrast.labels | task.answer(case).columns("answer_") | task.intervened(contrast).columns("writer_")
        for contrast in task.contrasts
    }
    prompt, clean = task.prompt(case), task.trace(case).logits
    for layer in progress("ablating every MLP", range(1, len(task.model.layers) + 1)):
        zeroed = task.runner.trace(with_mlps_zeroed(prompt, [layer])).logits
        for contrast in task.contrasts:
            before, after = contrast.margin(clean, n), contrast.margin(zeroed, n)
            delta = None if before is None or after is None else before - after
            rows.append(
                task.labels(case, ABLATIONS["zero"].format(layer)) | {"layer": layer, "delta": delta} | labels[contrast]
            )
    return pd.DataFrame(rows).astype({"delta": float})


def many_prompts(task: ControlTask) -> Iterator[Row]:
    """The answer and the lock-in for each word in each wording, and on each date if the template prints one."""
    n, chat = task.failing_n, task.model.chat
    wordings, words = task.cases.paraphrases(n), task.controls.words[: task.samples.words]
    prompts = {
        ("wording", name, word): task.prompt(replace(wordings[name], word=word))
        for name, word in product(wordings, words)
    }
    message = task.stimulus(task.cases.p1(n))["message"]
    dated = {("date", date, ""): chat.with_date(date).prompt(message) for date in task.controls.dates}
    prompts |= dated if len(set(dated.values())) > 1 else {}
    asked = [Answer(Run(prompt), task.method.sweep_tokens) for prompt in prompts.values()]
    answers = task.engine.read(asked, "words and wordings")
    for (varied, name, word), reply, logits in zip(prompts, asked, task.lenses([*prompts.values()]), strict=True):
        lock_in = answers[reply].then(lambda answer, logits=logits: task.contrast(answer, n).lock_in(logits))
        labels = {"varied": varied, "name": name, "prompt": f"{name} {word}", "count": n, "n": n}
        yield (
            labels
            | task.job.steps.transcript.of_row({"answer": reply})
            | answers[reply].answer_columns()
            | lock_in.columns("lock_in_")
        )
