"""Is the writer special, and is it the same for other tokens, numbers, words and dates?"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import pandas as pd
import torch

from artifact.controls.measure.bench import Bench, at_last_token
from artifact.models import exact
from artifact.models.hooks import zero_mlp
from artifact.models.prompts import Chat, Prompt
from artifact.patching.engine import Row
from artifact.patching.runs import Answer, Run
from artifact.progress import progress
from artifact.readings import derive
from artifact.routing import rules
from artifact.routing.measure.subject import top_digit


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
        prompt, answer = bench.prompt(bench.cases.p1(n)), bench.answer(bench.cases.p1(n)).value
        wrong = None if answer == n else answer
        numbers = {m: model.number(m) for m in sorted({*range(1, bench.method.greatest_digit + 1), n, wrong or n})}
        begun = sorted({tokens[:length] for tokens in numbers.values() for length in range(len(tokens))})
        states = bench.hidden_states([Prompt(prompt.ids + tokens, ()) for tokens in begun])
        log_p = {tokens: bench.lens(each).log_softmax(dim=-1) for tokens, each in zip(begun, states, strict=True)}
        scores = torch.zeros(len(model.layers), len(numbers))
        for column, tokens in enumerate(numbers.values()):
            for length, token in enumerate(tokens):
                scores[:, column] += log_p[tokens[:length]][:, token]
            if tokens in log_p:  # A longer number begins so.
                scores[:, column] += log_p[tokens][:, ~model.starts_with_digit].logsumexp(dim=-1)
        columns = {m: column for column, m in enumerate(numbers)}
        for layer, row in enumerate(scores, start=1):
            margin = float(row[columns[wrong]] - row[columns[n]]) if wrong else float("nan")
            top = top_digit(row, columns, bench.tie_window)
            yield {"n": n, "wrong": str(wrong or "none"), "layer": layer, "margin": margin, **top.columns()}


def every_ablation(bench: Bench) -> pd.DataFrame:
    """Zero each MLP in turn. Δ is how far the margin moves to the right count."""
    n, rows = bench.failing_n, []
    before = bench.margin(bench.trace(bench.cases.p1(n)).logits, n)
    for layer in progress("ablating every MLP", range(1, len(bench.model.layers) + 1)):
        delta = None
        if before is not None:
            with zero_mlp(bench.model, layer):
                after = bench.margin(exact.trace(bench.model, bench.prompt(bench.cases.p1(n))).logits, n)
            delta = before - (after or 0)
        rows.append({"layer": layer, "delta": delta, "writer": layer == bench.writer})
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
    asked = {
        key: (Answer(Run(prompt), bench.method.sweep_tokens), at_last_token(prompt)) for key, prompt in prompts.items()
    }
    results = bench.engine.read((readout for pair in asked.values() for readout in pair), "words and wordings")
    for (varied, name, word), (reply, states) in asked.items():
        answer, d2 = results[reply], map(bench.top_digit, bench.lens(results[states]))
        wrong = bench.as_digit(answer.value, n)
        lock_in = derive(lambda *digits, wrong=wrong: rules.lock_in(wrong, digits), *d2)
        labels = {"varied": varied, "name": name, "prompt": f"{name} {word}", "count": n}
        yield labels | answer.columns() | {f"lock_in_{column}": text for column, text in lock_in.columns().items()}
