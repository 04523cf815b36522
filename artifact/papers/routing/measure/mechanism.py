"""Section 5: attention, probes, the lens and ablations."""

from collections.abc import Iterable, Iterator
from functools import cache, partial

import numpy as np
import pandas as pd
import torch

from artifact.base.layers import by_layer_number, layer_index, layer_number
from artifact.base.near_ties import Reading, to_text
from artifact.base.progress import progress
from artifact.base.sites import MLP_OUT
from artifact.models.prompts import Prompt
from artifact.papers.routing.measure.contrast import Contrast, Logits, leading_digit
from artifact.papers.routing.measure.localise import decompose, failure
from artifact.papers.routing.measure.probe import probe
from artifact.papers.routing.measure.task import RepeatedTokenTask
from artifact.papers.routing.params import full_seeds
from artifact.patching.engine import Row
from artifact.patching.runs import Add, Answer, Run, Zero
from artifact.study.experiment import Job, Tables
from artifact.study.steps import joined

# How `artifact explain` describes each ablation.
ABLATIONS = {
    "normal": "",
    "zero": "The output of MLP {} is zeroed at every position.",
    "mean": "At the last position, the output of MLP {} is that on P3 of the same length.",
}


def attention(task: RepeatedTokenTask) -> Iterator[Row]:
    """Section 5.1: yield the last token's attention to each list item, for each head."""
    for phase, case in task.cases.by_phase().items():
        weights, labels = task.trace(case).attention[:, :, task.list_tokens(case)].float().numpy(), task.labels(case)
        for (index, head, item), weight in np.ndenumerate(weights):
            yield {"phase": phase, "layer": layer_number(index), "head": head, "item": item, "weight": weight} | labels


def sink(task: RepeatedTokenTask) -> Iterator[Row]:
    """Section 5.1: yield the attention to the first token and the most to any other token, averaged over heads."""
    for phase, case in task.cases.by_phase().items():
        for layer, (first, *others) in by_layer_number(task.trace(case).attention.float().mean(dim=1).tolist()).items():
            yield task.labels(case) | {"phase": phase, "layer": layer, "first": first, "greatest_other": max(others)}


def top_five(task: RepeatedTokenTask) -> Iterator[Row]:
    """Section 5.2: after each layer on P1, yield the right count's lead over the fifth best of all other tokens."""
    case = task.failing_case
    right = task.model.number(case.count)[0]
    for layer, logits in by_layer_number(task.model.lens(task.trace(case).resid_post)).items():
        fifth = logits.index_fill(0, torch.tensor(right), -torch.inf).topk(5).values[-1]
        yield task.labels(case) | {"layer": layer, "lead": float(logits[right] - fifth)}


def probes(task: RepeatedTokenTask) -> pd.DataFrame:
    """Section 5.2: fit a probe for the count to the last token at each layer, on repeated and on unique words."""
    method = task.method
    conditions = {
        "repeated": [task.cases.p1(n) for n in range(method.probe_from, task.model_params.probe_repeated_to + 1)],
        "unique": [task.cases.p3(n) for n in range(method.probe_from, method.probe_unique_to + 1)],
    }
    tables = []
    for name, cases in conditions.items():
        states = torch.stack([task.trace(case).hidden_states for case in progress("probe", cases)]).float().numpy()
        scores = probe(states, [case.count for case in cases], method.ridge_alpha)
        tables.append(task.with_prompts(scores.assign(condition=name), cases))
    return pd.concat(tables)


def lens(task: RepeatedTokenTask) -> pd.DataFrame:
    """Sections 5.3 and 5.4: decompose P1 around the failing length, P2, P3, the paraphrases and the formats."""
    cases, n = task.cases, task.failing_n
    lengths = [cases.p1(length) for length in task.around_failure(task.model_params.writer_lengths)]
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
    """Return the logits on P1 under the two ablations of one MLP that `ABLATIONS` describes.

    The top digit cannot show a count of several tokens. For such a count, the answer that the model generates with the
    MLP zeroed is returned too.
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
    """Section 5.3: at each length, ablate the MLP at the lock-in layer, and read the top digit and the margin."""
    ablated = cache(partial(ablate, task))

    def at_length(n: int, contrast: Contrast, layer: int | None) -> Iterator[Row]:
        case = task.cases.p1(n)
        by_ablation, answer = ablated(layer, n) if layer else (dict.fromkeys(("zero", "mean")), None)
        for ablation, logits in ({"normal": task.trace(case).logits} | by_ablation).items():
            top = Reading(None) if logits is None else contrast.top_digit(logits)
            margin = None if logits is None else contrast.margin(logits, n)
            output = answer if answer and ablation == "zero" else top
            labels = task.labels(case, ABLATIONS[ablation].format(layer) if layer else "")
            labels |= {"ablation": ablation, "layer": to_text(layer), **contrast.labels}
            yield labels | {"margin": margin} | top.columns() | output.columns("output_") | {"reply": output.reply}

    lengths = progress("ablation", task.around_failure(task.model_params.ablation_lengths))
    return task.across_near_ties(at_length, lengths, intervening=True).astype({"margin": float})


def sites(task: RepeatedTokenTask) -> pd.DataFrame:
    """Section 5.3: return the failure that is analysed, with the layers and lengths that params.yaml names for it."""
    early = task.model_params.early or max(1, round(task.method.early_depth / 100 * len(task.model.layers)))
    setup = failure(task).assign(
        early=early, intervened=task.model_params.intervened, table_5_layer=task.model_params.table_5_layer
    )
    setup["writer_lengths"] = [task.around_failure(task.model_params.writer_lengths)] * len(setup)
    setup["ten_digit"] = leading_digit(task.model, 10)
    return setup.astype({"intervened": "Int64", "table_5_layer": "Int64"})


def measure(job: Job) -> Tables:
    """Run every experiment of Section 5."""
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
