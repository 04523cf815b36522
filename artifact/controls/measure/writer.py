"""Is the writer special, and is it the same for other tokens, numbers, words and dates?"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import pandas as pd
import torch

from artifact.controls.measure.bench import Bench
from artifact.models import exact
from artifact.models.hooks import zero_mlp
from artifact.models.prompts import Chat, Prompt
from artifact.patching.engine import Row
from artifact.patching.runs import Answer, Run
from artifact.progress import progress
from artifact.readings import largest, show
from artifact.routing import rules


def token_structure(bench: Bench) -> Iterator[Row]:
    """Words, digits, and words tokenised as digits are: a bare token each, with a space token between."""
    digit, word = str(bench.controls.digit), bench.model.chat.bare(bench.cases.params.word)
    for n in sorted({bench.failing_n, bench.cases.params.n}):
        words, digits = bench.cases.p1(n), replace(bench.cases.p1(n), word=digit)
        frame = bench.cases.intruded(range(n), n, digit)  # Asks about the word, and lists digits.
        slots, ids = bench.list_tokens(frame), bench.prompt(frame).ids
        split = tuple(token for at, own in enumerate(ids) for token in (word if at in slots else (own,)))
        lists = {
            "words": (bench.prompt(words), bench.list_tokens(words), 0),
            "digits": (bench.prompt(digits), bench.list_tokens(digits), 0),
            "split_words": (Prompt(split, ()), slots, len(split) - len(ids)),
        }
        for name, (prompt, items, added) in lists.items():
            answer = exact.answer(bench.model, prompt, bench.method.sweep_tokens, bench.penalty, bench.tie_window)
            yield {"n": n, "payload": name, "tokens": items[-1] - items[0] + 1 + added, **answer.columns()}


def whole_numbers(bench: Bench) -> Iterator[Row]:
    """The lens on whole numbers: the log probability of each token in turn, and of no digit after them."""
    model = bench.model
    for n in sorted({bench.failing_n, bench.controls.long_n}):
        prompt, wrong = (
            bench.prompt(bench.cases.p1(n)),
            rules.wrong_answer(bench.answer(bench.cases.p1(n)), n).closest(),
        )
        usual = {*range(1, bench.method.greatest_digit + 1), n}
        numbers = {m: model.number(m) for m in sorted(usual | wrong.options.keys() - {None})}
        begun = sorted({tokens[:length] for tokens in numbers.values() for length in range(len(tokens))})
        lenses = bench.lenses([Prompt(prompt.ids + tokens, ()) for tokens in begun])
        log_p = {tokens: logits.log_softmax(dim=-1) for tokens, logits in zip(begun, lenses, strict=True)}
        scores = torch.zeros(len(model.layers), len(numbers))
        for column, tokens in enumerate(numbers.values()):
            for length, token in enumerate(tokens):
                scores[:, column] += log_p[tokens[:length]][:, token]
            if tokens in log_p:  # A longer number begins so.
                scores[:, column] += log_p[tokens][:, ~model.starts_with_digit].logsumexp(dim=-1)
        for w, (layer, row) in product(wrong.options, enumerate(scores.tolist(), start=1)):
            score = {m: value for m, value in zip(numbers, row, strict=True) if m in usual or m == w}
            labels = {"n": n, "wrong": show(w), "layer": layer, **wrong.columns("answer_")}
            margin = math.nan if w is None else score[w] - score[n]
            yield labels | {"margin": margin, **largest(score, bench.tie_window).columns()}


def every_ablation(bench: Bench) -> pd.DataFrame:
    """Zero each MLP in turn. Δ is how far the margin moves to the right count."""
    n, case, rows = bench.failing_n, bench.cases.p1(bench.failing_n), []
    labels = {
        contrast: contrast.labels
        | bench.answer(case).columns("answer_")
        | bench.intervened(contrast).columns("writer_")
        for contrast in bench.contrasts
    }
    clean = bench.trace(case).logits
    for layer in progress("ablating every MLP", range(1, len(bench.model.layers) + 1)):
        with zero_mlp(bench.model, layer):
            zeroed = exact.trace(bench.model, bench.prompt(case)).logits
        for contrast in bench.contrasts:
            before, after = contrast.margin(clean, n), contrast.margin(zeroed, n)
            delta = None if before is None or after is None else before - after
            rows.append({"n": n, "layer": layer, "delta": delta} | labels[contrast])
    return pd.DataFrame(rows).astype({"delta": float})


def many_prompts(bench: Bench) -> Iterator[Row]:
    """The answer and the lock-in for each word in each wording, and on each date if the template prints one."""
    n, chat = bench.failing_n, bench.model.chat
    wordings, words = bench.cases.paraphrases(n), bench.controls.words[: bench.samples.words]
    prompts = {
        ("wording", name, word): bench.prompt(replace(wordings[name], word=word))
        for name, word in product(wordings, words)
    }
    message = bench.stimulus(bench.cases.p1(n))["message"]
    dated = {("date", date, ""): Chat(chat.tokenizer, date).prompt(message) for date in bench.controls.dates}
    prompts |= dated if len(set(dated.values())) > 1 else {}
    asked = [Answer(Run(prompt), bench.method.sweep_tokens) for prompt in prompts.values()]
    answers = bench.engine.read(asked, "words and wordings")
    for (varied, name, word), reply, logits in zip(prompts, asked, bench.lenses([*prompts.values()]), strict=True):
        lock_in = answers[reply].then(lambda answer, logits=logits: bench.contrast(answer, n).lock_in(logits))
        labels = {"varied": varied, "name": name, "prompt": f"{name} {word}", "count": n}
        yield labels | answers[reply].columns() | lock_in.columns("lock_in_")
