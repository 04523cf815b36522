"""Counts each stage's work at the samples of each profile, stores it for `artifact doctor` and `list`, and prints
what `paper` would take on 1, 4 and 8 GPUs.

The real stages run on narrow stand-ins, but a pack is counted instead of computed. docs/speed.md gives the arithmetic.
"""

import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from pkgutil import resolve_name
from unittest.mock import patch

import numpy as np

from artifact.base import files
from artifact.base.csv_io import csv_text
from artifact.base.near_ties import Reading
from artifact.catalog.papers import EXPERIMENTS, STIMULI
from artifact.models.hooks import PassCounter
from artifact.models.model import load
from artifact.papers.followup import stimuli as followup_stimuli
from artifact.papers.followup.measure import circuit
from artifact.patching import pairs
from artifact.patching.engine import Engine
from artifact.patching.pack import Pack
from artifact.patching.runs import Answer, Probability
from artifact.patching.schedule import schedule
from artifact.patching.transcript import Transcript
from artifact.pipeline import jobs, time_estimate
from artifact.pipeline.selection import Selection
from artifact.rehearsal.plan import Rehearsal
from artifact.rehearsal.shapes import NARROW
from artifact.rehearsal.stand_ins import write, write_for
from artifact.store.workspace import Workspace
from artifact.study.experiment import Job
from artifact.study.steps import Steps

REPLY_TOKENS = 3  # Of a reply that is just a number.
KEYS_AND_VALUES = 0.1  # Their share of a layer's work.


@dataclass
class Work:
    passes: int = 0
    tokens: float = 0  # In whole passes through the model.
    images: set[bytes] = field(default_factory=set)

    def add(self, tokens: float, passes: int = 1) -> None:
        self.tokens += tokens
        self.passes += passes


def count(job: Job, entry: str) -> Work:
    work, rng, depth = Work(), np.random.default_rng(0), len(job.model.layers)

    def tally(_: Engine, pack: Pack, plan: dict) -> dict:
        replies = [each.max_tokens if each.last else REPLY_TOKENS for each in plan if isinstance(each, Answer)]
        read = [node for placed in plan.values() for node in (*placed.read, *placed.watch)]
        steps = schedule(list(pack.nodes), depth, read, (), keep_keys=bool(replies))
        layers = sum(len(step.computed) + KEYS_AND_VALUES * (len(step.present) - len(step.computed)) for step in steps)
        work.add(layers / depth + sum(replies), max(replies, default=1))
        work.images |= {node.token[0] for node in pack.nodes if isinstance(node.token, tuple)}
        filler, shape = {Answer: Reading(None), Probability: 1.0}, (depth + 1, NARROW.hidden_size)
        return {each: filler[type(each)] if type(each) in filler else rng.random(shape) for each in plan}

    with patch.object(Engine, "_compute", tally), job.model.layers[0].register_forward_pre_hook(exact := PassCounter()):
        resolve_name(entry)(job)
    work.add(exact.tokens, exact.passes)
    return work


def counted(folder: Path) -> list[list]:
    """Count one stage of each kind. Stages of one kind differ only in the model's size."""
    narrow, rows = Selection("paper", rehearsal=Rehearsal(), workdir=folder, dtype="bf16").workspace(), {}
    write_for(narrow, full_size=False)
    params = narrow.params.model_copy(update={"tie_window": 0})
    for name in ("smoke", "small", "paper"):
        samples = Selection(name).workspace().profile
        profile = samples.model_copy(update={"models": narrow.profile.models})
        workspace = replace(narrow, params=params.model_copy(update={"profiles": {narrow.name: profile}}))
        stimuli = {
            kind: resolve_name(each.entry)(params, profile) for kind, each in STIMULI.items() if kind != "followup"
        }
        for task in (task for task in workspace.tasks() if task.dtype == "bf16"):
            experiment, size = EXPERIMENTS[task.experiment], time_estimate.size_of(workspace, task)
            for part, only in [("", ()), *enumerate(experiment.parts)]:
                if (key := (task.experiment, time_estimate.kind_of(workspace, task), str(part), size)) not in rows:
                    model, own = load(params.models[task.model], "fp32"), stimuli[workspace.stimuli_of(task)]
                    steps = Steps(Transcript(model.chat), only=only)
                    work = count(Job(params, profile, task.model, "bf16", model, own, steps), experiment.entry)
                    rows[key] = [*key, work.passes, round(work.tokens), len(work.images)]
                    print(*rows[key], flush=True)
    return [rows[key] for key in sorted(rows)]


def counted_followup(folder: Path) -> list[list]:
    """Its steps depend on their results, so it is computed. On random weights it goes on as if there were an effect."""
    workspace, rows = Selection("followup-paper", models=["qwen-7b"]).workspace(), []
    params, profile = workspace.params, workspace.profile
    write(folder, params, spec := params.models["qwen-7b"])
    model, stimuli = load(spec.model_copy(update={"repo": str(folder)}), "fp32"), followup_stimuli.rows(params, profile)
    for task in workspace.tasks():
        tally = PassCounter()
        with ExitStack() as stack:
            for module in (pairs, circuit):
                stack.enter_context(patch.object(module, "ALIKE", -np.inf))
            for layer in model.layers:
                stack.enter_context(layer.mlp.down_proj.register_forward_pre_hook(tally))
            job = Job(params, profile, task.model, "fp32", model, stimuli, Steps(Transcript(model.chat)))
            resolve_name(EXPERIMENTS[task.experiment].entry)(job)
        work = (round(each / spec.layers) for each in (tally.passes, tally.tokens))
        rows.append(
            [
                task.experiment,
                time_estimate.kind_of(workspace, task),
                "",
                time_estimate.size_of(workspace, task),
                *work,
                0,
            ]
        )
        print(*rows[-1], flush=True)
    return rows


def minutes(workspace: Workspace, selection: Selection, gpus: int) -> float:
    """Return the wall time if each job, longest first, goes to the GPU that is free first."""
    busy = [0.0] * gpus
    for task, part in jobs.pieces(workspace, selection.tasks(workspace), gpus, time_estimate.GPU):
        last = part == 0  # One part loads the model again, to store the whole.
        busy[busy.index(min(busy))] += time_estimate.seconds(workspace, task, time_estimate.GPU, part) + 30 * last
    return max(busy) / 60


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        found = [*counted(Path(scratch) / "papers"), *counted_followup(Path(scratch) / "followup")]
        files.write(time_estimate.FILE, csv_text(time_estimate.COLUMNS, found))
    for label, flags in {
        "--headline": {"headline": True},
        "--dtype bf16": {"dtype": "bf16"},
        "both precisions": {},
    }.items():
        chosen = Selection("paper", **flags)
        print(label, {gpus: round(minutes(chosen.workspace(), chosen, gpus)) for gpus in (1, 4, 8)}, "minutes by GPUs")
