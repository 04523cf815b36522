"""The logit lens at the three residual states of every layer, from one pass."""

import math

import pandas as pd

from artifact.job import Job, Tables
from artifact.models.model import Model
from artifact.routing.measure.contrast import Logits
from artifact.routing.measure.subject import Subject, for_seeds
from artifact.routing.stimuli import Case

TOKENS_COMPARED = 32


def is_numeric(model: Model, logits: Logits) -> tuple[bool, float]:
    """Return whether the top token is made of digits, and its lead over the best token of the other kind."""
    best = logits.topk(TOKENS_COMPARED)
    texts = [model.chat.decode([token]).strip() for token in [int(logits.argmax()), *best.indices.tolist()]]
    top, *kinds = (text.isascii() and text.isdigit() for text in texts)
    gaps = (best.values[0] - best.values).tolist()
    return top, next((gap for kind, gap in zip(kinds, gaps, strict=True) if kind != top), math.inf)


def decompose(subject: Subject, case: Case) -> pd.DataFrame:
    """d0 enters a layer, d1 follows its attention and d2 its MLP."""
    trace, rows = subject.trace(case), []
    after_mlp = subject.model.lens(trace.resid_post)
    states = {
        "d0": [*subject.model.lens(trace.resid_pre[:1]), *after_mlp[:-1]],
        "d1": [*subject.model.lens(trace.resid_mid)],
        "d2": [*after_mlp],
    }
    for state, by_layer in states.items():
        for layer, logits in enumerate(by_layer, start=1):
            numeric, gap = is_numeric(subject.model, logits)
            for contrast in subject.contrasts:
                rows.append(
                    {"case": case.id, "layer": layer, "state": state, **contrast.labels}
                    | contrast.top_digit(logits).columns()
                    | {"margin": contrast.margin(logits, case.count), "numeric": numeric, "numeric_gap": gap}
                )
    return pd.DataFrame(rows).astype({"margin": float})


def failure(subject: Subject) -> pd.DataFrame:
    """Where the model is asked, what it answers there, and what stands for each number in the lens."""
    answer = subject.answer(subject.cases.p1(subject.failing_n))
    return pd.DataFrame(
        {"failing_n": subject.failing_n, **answer.columns(), **contrast.labels}
        | {"wrong_digit": contrast.wrong_digit, "right_digit": contrast.right_digit}
        for contrast in subject.contrasts
    ).astype({"wrong_digit": "Int64"})


def measure(job: Job) -> Tables:
    """Appendix C: the localisation alone, under every seed."""
    return for_seeds(
        job,
        job.profile.seeds,
        lambda subject: {"lens": decompose(subject, subject.cases.p1(subject.failing_n)), "setup": failure(subject)},
    )
