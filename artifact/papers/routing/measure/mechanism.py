"""Section 5: attention, probes, the lens and ablations."""

from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from artifact.base.layers import layer_index
from artifact.base.near_ties import Reading, to_text
from artifact.base.progress import progress
from artifact.base.sites import MLP_OUT
from artifact.models.prompts import Prompt
from artifact.papers.routing.measure.contrast import Logits, leading_digit
from artifact.papers.routing.measure.localise import decompose, failure
from artifact.papers.routing.measure.probe import probe
from artifact.papers.routing.measure.task import RepeatedTokenTask
from artifact.papers.routing.params import full_seeds
from artifact.papers.routing.stimuli import Case
from artifact.patching.runs import Add, Answer, Run, Zero
from artifact.study.experiment import Job, Tables
from artifact.study.steps import joined

ABLATIONS = {
    "normal": "",
    "zero": "The output of MLP {} is zeroed at every position.",
    "mean": "At the last position, the output of MLP {} is that on P3 of the same length.",
}


def phases(task: RepeatedTokenTask) -> dict[str, Case]:
    return {"p1": task.cases.p1(), "p2": task.cases.p2(), "p3": task.cases.p3()}


def attention(task: RepeatedTokenTask) -> pd.DataFrame:
    """Section 5.1: return the last token's attention to each list token."""
    tables = []
    for phase, case in phases(task).items():
        weights = task.trace(case).attention[:, :, task.list_tokens(case)].float().numpy()
        layer, head, item = np.indices(weights.shape).reshape(3, -1)
        tables.append(
            pd.DataFrame(
                {"phase": phase, "layer": layer + 1, "head": head, "item": item, "weight": weights.ravel()}
                | task.labels(case)
            )
        )
    return pd.concat(tables)


def sink(task: RepeatedTokenTask) -> Iterator[dict[str, Any]]:
    """Section 5.1: set the attention to the prompt's first token beside the greatest to any other, over all heads."""
    for phase, case in phases(task).items():
        for layer, (first, *others) in enumerate(task.trace(case).attention.float().mean(dim=1).tolist(), start=1):
            yield task.labels(case) | {"phase": phase, "layer": layer, "first": first, "greatest_other": max(others)}


def top_five(task: RepeatedTokenTask) -> Iterator[dict[str, Any]]:
    """Section 5.2: after each layer on P1, return the right count's lead over the fifth best of all other tokens."""
    case = task.cases.p1(task.failing_n)
    right = task.model.number(case.count)[0]
    for layer, logits in enumerate(task.model.lens(task.trace(case).resid_post), start=1):
        fifth = logits.index_fill(0, torch.tensor(right), -torch.inf).topk(5).values[-1]
        yield task.labels(case) | {"layer": layer, "lead": float(logits[right] - fifth)}


def last_token_states(task: RepeatedTokenTask, cases: list[Case]) -> np.ndarray:
    return torch.stack([task.trace(case).hidden_states for case in progress("probe", cases)]).float().numpy()


def probes(task: RepeatedTokenTask) -> pd.DataFrame:
    """Section 5.2: fit a probe for the count to the last token at each layer, on repeated and on unique words."""
    method = task.method
    conditions = {
        "repeated": [task.cases.p1(n) for n in range(method.probe_from, task.own.probe_repeated_to + 1)],
        "unique": [task.cases.p3(n) for n in range(method.probe_from, method.probe_unique_to + 1)],
    }
    tables = []
    for name, cases in conditions.items():
        scores = probe(last_token_states(task, cases), [case.count for case in cases], method.ridge_alpha)
        tables.append(task.with_prompts(scores.assign(condition=name), cases))
    return pd.concat(tables)


def lens(task: RepeatedTokenTask) -> pd.DataFrame:
    """Sections 5.3 and 5.4: decompose P1 around the failing length, P2, P3, the paraphrases and the formats."""
    cases, n = task.cases, task.failing_n
    lengths = [cases.p1(length) for length in task.around_failure(task.own.writer_lengths)]
    varied = [cases.p2(n), cases.p3(n), *cases.paraphrases(n).values(), *cases.formats(n).values()]
    wanted = dict.fromkeys([*lengths, *varied])
    return pd.concat(decompose(task, case) for case in progress("lens", wanted))


def with_mlps_zeroed(prompt: Prompt, layers: Iterable[int]) -> Run:
    """Return the run in which these layers' MLPs output zero at every position, in the reply too."""
    return Run(prompt, (Zero(tuple(range(len(prompt))), tuple(map(layer_index, layers)), site=MLP_OUT, reply=True),))


def with_mlp_replaced(prompt: Prompt, layer: int, mlp_out: torch.Tensor) -> Run:
    """Return the run in which one layer's MLP has this output at the prompt's last position."""
    place = (len(prompt) - 1,), (layer_index(layer),)
    return Run(prompt, (Zero(*place, site=MLP_OUT), Add(*place, mlp_out, pile_up=True, site=MLP_OUT)))


def ablate(task: RepeatedTokenTask, layer: int, n: int) -> tuple[dict[str, Logits], Reading | None]:
    """Zero an MLP everywhere, or give it its output on P3 at the last position. Return the logits of each.

    A top digit cannot show a count of several tokens, so for one of those the zeroed model's answer is returned too.
    """
    model, prompt, answer = task.model, task.prompt(task.cases.p1(n)), None
    zeroed = with_mlps_zeroed(prompt, [layer])
    replaced = with_mlp_replaced(prompt, layer, task.trace(task.cases.p3(n)).at(MLP_OUT, layer))
    mean, zero = (task.runner.trace(run).logits for run in (replaced, zeroed))
    if len(model.number(n)) > 1:
        with model.eager_attention():
            answer = task.runner.read(Answer(zeroed, task.method.sweep_tokens))
    return {"zero": zero, "mean": mean}, answer


def ablations(task: RepeatedTokenTask) -> pd.DataFrame:
    """Section 5.3: ablate the intervened layer at each length, and the layers that nearly were the lock-in."""
    ablated, rows = cache(partial(ablate, task)), []
    sites = [(contrast, layer) for contrast in task.contrasts for layer in task.intervened(contrast).options]
    for n in progress("ablation", task.around_failure(task.own.ablation_lengths)):
        for contrast, layer in sites:
            logits, answer = ablated(layer, n) if layer else (dict.fromkeys(("zero", "mean")), None)
            for ablation, row in ({"normal": task.trace(task.cases.p1(n)).logits} | logits).items():
                top, margin = (
                    (Reading(None), None) if row is None else (contrast.top_digit(row), contrast.margin(row, n))
                )
                output = answer if answer and ablation == "zero" else top
                rows.append(
                    task.labels(task.cases.p1(n), ABLATIONS[ablation].format(layer) if layer else "")
                    | {"ablation": ablation, "layer": to_text(layer), **contrast.labels, "margin": margin}
                    | top.columns()
                    | output.columns("output_")
                    | {"reply": output.reply}
                )
    return pd.DataFrame(rows).astype({"margin": float})


def sites(task: RepeatedTokenTask) -> pd.DataFrame:
    """Section 5.3: return the failure that is analysed, with the layers and lengths that params.yaml names for it."""
    early = task.own.early or max(1, round(task.method.early_depth / 100 * len(task.model.layers)))
    setup = failure(task).assign(early=early, intervened=task.own.intervened, table_5_layer=task.own.table_5_layer)
    setup["writer_lengths"] = [task.around_failure(task.own.writer_lengths)] * len(setup)
    setup["ten_digit"] = leading_digit(task.model, 10)
    return setup.astype({"intervened": "Int64", "table_5_layer": "Int64"})


def measure(job: Job) -> Tables:
    experiments = {
        "setup": sites,
        "attention": attention,
        "sink": sink,
        "probe": probes,
        "lens": lens,
        "top_five": top_five,
        "ablation": ablations,
    }
    tasks = (RepeatedTokenTask(job, seed) for seed in full_seeds(job.profile))
    return joined(task.step(name, experiment) for task in tasks for name, experiment in experiments.items())
