"""The controls that share a stage, so that a model is loaded once for them all."""

from collections.abc import Iterator
from functools import cache

from artifact.papers.countscope.controls.measure import patching
from artifact.papers.countscope.measure.setting import ImageSetting, TextSetting
from artifact.papers.routing.controls.measure import probes, writer
from artifact.papers.routing.controls.measure.task import ControlTask
from artifact.patching.engine import Row
from artifact.patching.runs import Probability, Run
from artifact.study.experiment import Job, Tables


def bridge(setting: TextSetting, task: ControlTask) -> Iterator[Row]:
    """CountScope on the last item of P1, into P1's own wording with one item and into the countscope paper's."""
    one, placeholder = task.cases.p1(1), setting.placeholders[setting.layout]
    targets = {
        "own_target": (task.prompt(one), tuple(task.list_tokens(one))),
        "countscope_target": (placeholder.encoded, placeholder.items),
    }
    for n in task.around_failure(task.own.writer_lengths):
        source, item = Run(task.prompt(task.cases.p1(n))), tuple(task.list_tokens(task.cases.p1(n))[-1:])
        runs = {name: Run(prompt, (setting.swap(slot, source, item),)) for name, (prompt, slot) in targets.items()}
        for reader, run in {"output": source, **runs}.items():
            yield {"n": n, "reader": reader, "p": Probability(run, n)}


def measure(job: Job) -> Tables:
    roles = job.profile.models
    tables: Tables = {}
    setting = (ImageSetting if job.key in roles.images else TextSetting).of(job)
    if job.key in roles.of("lists", "images"):
        tables |= setting.step("donors", patching.wrong_donors, job.profile.controls.pairs)
        tables |= setting.step("rescaling", patching.rescaling)
    if job.key in roles.routing:
        task = ControlTask(job)
        tables |= setting.step("bridge", bridge, task)
        tables |= task.step("structure", writer.token_structure)
        tables |= task.step("ablations", writer.every_ablation)
        tables |= task.step("whole_numbers", writer.whole_numbers)
        tables |= task.step("prompts", writer.many_prompts)
        repeated = cache(lambda: probes.repeated_states(task))
        tables |= task.step("fixed_length", probes.fixed_length, repeated)
        tables |= task.step("untrained", probes.untrained, repeated)  # Last, as it overwrites the weights.
    return tables
