"""Section 5.3: the logit lens at the three residual states of every layer, from one pass."""

import math

import pandas as pd

from artifact.models.model import Model
from artifact.papers.routing.measure.contrast import Logits
from artifact.papers.routing.measure.task import RepeatedTokenTask
from artifact.papers.routing.stimuli import Case
from artifact.study.experiment import Job, Tables
from artifact.study.steps import joined

TOKENS_COMPARED = 32


def is_numeric(model: Model, logits: Logits) -> tuple[bool, float]:
    """Return whether the top token is made of digits, and its lead over the best token of the other kind."""
    best = logits.topk(TOKENS_COMPARED)
    texts = [model.chat.decode([token]).strip() for token in [int(logits.argmax()), *best.indices.tolist()]]
    top, *kinds = (text.isascii() and text.isdigit() for text in texts)
    gaps = (best.values[0] - best.values).tolist()
    return top, next((gap for kind, gap in zip(kinds, gaps, strict=True) if kind != top), math.inf)


def decompose(task: RepeatedTokenTask, case: Case) -> pd.DataFrame:
    """Section 5.3: apply the lens entering each layer (d0), after its attention (d1) and after its MLP (d2)."""
    trace, labels, rows = task.trace(case), task.labels(case), []
    after_mlp = task.model.lens(trace.resid_post)
    states = {
        "d0": [*task.model.lens(trace.resid_pre[:1]), *after_mlp[:-1]],
        "d1": [*task.model.lens(trace.resid_mid)],
        "d2": [*after_mlp],
    }
    for state, by_layer in states.items():
        for layer, logits in enumerate(by_layer, start=1):
            numeric, gap = is_numeric(task.model, logits)
            for contrast in task.contrasts:
                rows.append(
                    labels
                    | {"layer": layer, "state": state, **contrast.labels}
                    | contrast.top_digit(logits).columns()
                    | {"margin": contrast.margin(logits, case.count), "numeric": numeric, "numeric_gap": gap}
                )
    return pd.DataFrame(rows).astype({"margin": float})


def failure(task: RepeatedTokenTask) -> pd.DataFrame:
    """Section 4.1: return the length that is analysed, its answer, and what stands for each number in the lens."""
    case = task.cases.p1(task.failing_n)
    return pd.DataFrame(
        task.labels(case)
        | {"failing_n": task.failing_n, **task.answer(case).answer_columns(), **contrast.labels}
        | {"wrong_digit": contrast.wrong_digit, "right_digit": contrast.right_digit}
        for contrast in task.contrasts
    ).astype({"wrong_digit": "Int64"})


def localisation(task: RepeatedTokenTask) -> Tables:
    """Appendix C: decompose P1 at the failing length alone."""
    return {"lens": decompose(task, task.cases.p1(task.failing_n)), "setup": failure(task)}


def measure(job: Job) -> Tables:
    return joined(RepeatedTokenTask(job, seed).step("lens", localisation) for seed in job.profile.seeds)
