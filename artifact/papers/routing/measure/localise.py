"""Section 5.3: find the sublayer that writes the wrong answer.

The logit lens applies the final norm and the unembedding to an intermediate residual state. The paper applies it three
times in each layer, at the last token: to the layer's input (d0), after its attention (d1) and after its MLP (d2). If
the top digit is 10 at d1 and 8 at d2, that layer's MLP wrote the 8. One forward pass gives all these states.
"""

import math
from collections.abc import Iterator

import pandas as pd

from artifact.base.layers import by_layer_number
from artifact.models.model import Model
from artifact.papers.routing.measure.contrast import Contrast, Logits
from artifact.papers.routing.measure.task import RepeatedTokenTask
from artifact.papers.routing.stimuli import Case
from artifact.patching.engine import Row
from artifact.study.experiment import Job, Tables
from artifact.study.steps import joined

TOKENS_COMPARED = 32


def numeric_columns(model: Model, logits: Logits) -> Row:
    """Return whether the top token consists of digits, and its lead over the best token of the other kind."""
    best = logits.topk(TOKENS_COMPARED)
    texts = [model.chat.decode([token]).strip() for token in [int(logits.argmax()), *best.indices.tolist()]]
    top, *kinds = (text.isascii() and text.isdigit() for text in texts)
    gaps = (gap for kind, gap in zip(kinds, (best.values[0] - best.values).tolist(), strict=True) if kind != top)
    return {"numeric": top, "numeric_gap": next(gaps, math.inf)}


def decompose(task: RepeatedTokenTask, case: Case) -> pd.DataFrame:
    """Section 5.3: apply the lens entering each layer (d0), after its attention (d1) and after its MLP (d2)."""
    trace, labels, lens = task.trace(case), task.labels(case), task.model.lens
    after_mlp = [*lens(trace.resid_post)]
    states = {"d0": [*lens(trace.resid_pre[:1]), *after_mlp[:-1]], "d1": [*lens(trace.resid_mid)], "d2": after_mlp}

    def read(place: tuple[str, int, Logits], contrast: Contrast) -> Iterator[Row]:
        state, layer, logits = place
        scores = contrast.top_digit(logits).columns() | {"margin": contrast.margin(logits, case.count)}
        yield labels | {"layer": layer, "state": state} | contrast.labels | scores | numeric_columns(task.model, logits)

    places = [(state, layer, logits) for state in states for layer, logits in by_layer_number(states[state]).items()]
    return task.across_near_ties(read, places).astype({"margin": float})


def failure(task: RepeatedTokenTask) -> pd.DataFrame:
    """Section 4.1: return the failing length, the answer there, and the digit that represents each in the lens."""

    def describe(case: Case, contrast: Contrast) -> Iterator[Row]:
        digits = {"wrong_digit": contrast.wrong_digit, "right_digit": contrast.right_digit}
        yield task.labels(case) | {"failing_n": case.n} | task.answer(case).answer_columns() | contrast.labels | digits

    return task.across_near_ties(describe, [task.failing_case]).astype({"wrong_digit": "Int64"})


def localisation(task: RepeatedTokenTask) -> Tables:
    """Appendix C: decompose P1 at the failing length only."""
    return {"lens": decompose(task, task.failing_case), "setup": failure(task)}


def measure(job: Job) -> Tables:
    """Repeat the localisation under every seed, for the robustness check of Appendix C."""
    return joined(RepeatedTokenTask(job, seed).step("lens", localisation) for seed in job.profile.seeds)
