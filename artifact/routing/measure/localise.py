"""The logit lens at the three residual states of every layer, from one pass."""

import pandas as pd

from artifact.job import Job, Tables
from artifact.routing.measure.subject import Subject, for_seeds
from artifact.routing.stimuli import Case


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
            top_token = subject.model.chat.decode([int(logits.argmax())]).strip()
            rows.append(
                {"case": case.id, "layer": layer, "state": state, **subject.top_digit(logits).columns()}
                | {"margin": subject.margin(logits, case.count), "numeric": top_token.isascii() and top_token.isdigit()}
            )
    return pd.DataFrame(rows).astype({"margin": float})


def failure(subject: Subject) -> pd.DataFrame:
    """Where the model is asked, what it answers there, and what stands for each number in the lens."""
    answer = subject.answer(subject.cases.p1(subject.failing_n))
    digits = {"wrong_digit": subject.wrong_digit, "right_digit": subject.as_digit(subject.failing_n)}
    return pd.DataFrame([{"failing_n": subject.failing_n, **answer.columns(), **digits}]).astype(
        {"wrong_digit": "Int64"}
    )


def measure(job: Job) -> Tables:
    """Appendix C: the localisation alone, under every seed."""
    return for_seeds(
        job,
        job.profile.seeds,
        lambda subject: {"lens": decompose(subject, subject.cases.p1(subject.failing_n)), "setup": failure(subject)},
    )
