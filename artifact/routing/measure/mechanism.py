"""What happens inside: section 5."""

from functools import cache, partial

import numpy as np
import pandas as pd
import torch

from artifact.job import Job, Tables
from artifact.models import exact
from artifact.models.hooks import replace_mlp, zero_mlp
from artifact.progress import progress
from artifact.readings import Reading, show
from artifact.routing.measure.contrast import Logits
from artifact.routing.measure.localise import decompose, failure
from artifact.routing.measure.probe import probe
from artifact.routing.measure.subject import Subject, for_seeds
from artifact.routing.params import full_seeds
from artifact.routing.stimuli import Case


def attention(subject: Subject) -> pd.DataFrame:
    """5.1: the last token's attention to each list token, in P1 and P2."""
    tables = []
    for phase, case in {"p1": subject.cases.p1(), "p2": subject.cases.p2()}.items():
        weights = subject.trace(case).attention[:, :, subject.list_tokens(case)].float().numpy()
        layer, head, item = np.indices(weights.shape).reshape(3, -1)
        tables.append(
            pd.DataFrame({"phase": phase, "layer": layer + 1, "head": head, "item": item, "weight": weights.ravel()})
        )
    return pd.concat(tables)


def last_token_states(subject: Subject, cases: list[Case]) -> np.ndarray:
    return torch.stack([subject.trace(case).hidden_states for case in progress("probe", cases)]).float().numpy()


def probes(subject: Subject) -> pd.DataFrame:
    """5.2: is the count linearly decodable from the last token, with repeated and with unique words?"""
    method = subject.method
    conditions = {
        "repeated": [subject.cases.p1(n) for n in range(method.probe_from, subject.own.probe_repeated_to + 1)],
        "unique": [subject.cases.p3(n) for n in range(method.probe_from, method.probe_unique_to + 1)],
    }
    return pd.concat(
        probe(last_token_states(subject, cases), [case.count for case in cases], method.ridge_alpha).assign(
            condition=name
        )
        for name, cases in conditions.items()
    )


def lens(subject: Subject) -> pd.DataFrame:
    """5.3 and 5.4: decompose P1 around the failing length, P3, the paraphrases and the formats."""
    cases, n = subject.cases, subject.failing_n
    lengths = [cases.p1(length) for length in subject.around_failure(subject.own.writer_lengths)]
    wanted = dict.fromkeys([*lengths, cases.p3(n), *cases.paraphrases(n).values(), *cases.formats(n).values()])
    return pd.concat(decompose(subject, case) for case in progress("lens", wanted))


def ablate(subject: Subject, layer: int, n: int) -> tuple[dict[str, Logits], Reading | None]:
    """5.3: zero an MLP everywhere, or give it its output on P3 at the last position. Return the logits of each.

    A top digit cannot show a count of several tokens, so for one of those the zeroed model's answer is returned too.
    """
    model, prompt, answer = subject.model, subject.prompt(subject.cases.p1(n)), None
    on_unique_words = subject.trace(subject.cases.p3(n)).mlp_out[layer - 1]
    with replace_mlp(model, layer, on_unique_words):
        mean = exact.trace(model, prompt).logits
    with zero_mlp(model, layer), model.eager_attention():
        zero = exact.trace(model, prompt).logits
        if len(model.number(n)) > 1:
            answer = exact.answer(model, prompt, subject.method.sweep_tokens, 1.0, subject.tie_window)
    return {"zero": zero, "mean": mean}, answer


def ablations(subject: Subject) -> pd.DataFrame:
    """5.3: ablate the intervened layer at each length, and the layers that nearly were the lock-in."""
    ablated, rows = cache(partial(ablate, subject)), []
    sites = [(contrast, layer) for contrast in subject.contrasts for layer in subject.intervened(contrast).options]
    for n in progress("ablation", subject.around_failure(subject.own.ablation_lengths)):
        for contrast, layer in sites:
            logits, answer = ablated(layer, n) if layer else (dict.fromkeys(("zero", "mean")), None)
            for ablation, row in ({"normal": subject.trace(subject.cases.p1(n)).logits} | logits).items():
                top, margin = (
                    (Reading(None), None) if row is None else (contrast.top_digit(row), contrast.margin(row, n))
                )
                output = answer if answer and ablation == "zero" else top
                rows.append(
                    {"n": n, "ablation": ablation, "layer": show(layer), **contrast.labels, "margin": margin}
                    | top.columns()
                    | output.columns("output_")
                )
    return pd.DataFrame(rows).astype({"margin": float})


def one_seed(subject: Subject) -> Tables:
    early = subject.own.early or max(1, round(subject.method.early_depth / 100 * len(subject.model.layers)))
    setup = failure(subject).assign(early=early)
    setup["writer_lengths"] = [subject.around_failure(subject.own.writer_lengths)] * len(setup)
    return {
        "setup": setup,
        "attention": attention(subject),
        "probe": probes(subject),
        "lens": lens(subject),
        "ablation": ablations(subject),
    }


def measure(job: Job) -> Tables:
    return for_seeds(job, full_seeds(job.profile), one_seed)
