"""The follow-up's contribution to the shared stage `controls`: one paper's method on the other's prompt.

CountScope reads a count from a hidden state by patching it into a prompt with a single item. Here it reads the last
item of P1, the routing paper's list of one repeated word, at lengths around the first that the model gets wrong.
"""

from collections.abc import Iterator

from artifact.papers.countscope.measure.setting import TextSetting
from artifact.papers.routing.controls.measure.task import ControlTask
from artifact.patching.engine import Row
from artifact.patching.runs import Probability, Run
from artifact.study.experiment import Job, Tables


def bridge(setting: TextSetting, task: ControlTask) -> Iterator[Row]:
    """Yield P(right count) from the model's own output, and from CountScope with each paper's wording as target."""
    one_item = task.cases.p1(1)
    placeholder = setting.placeholders[setting.layout]
    targets = {
        "own_target": (task.prompt(one_item), tuple(task.list_tokens(one_item))),
        "countscope_target": (placeholder.encoded, placeholder.items),
    }
    for n in task.around_failure(task.model_params.writer_lengths):
        source = Run(task.prompt(task.cases.p1(n)))
        item = tuple(task.list_tokens(task.cases.p1(n))[-1:])
        runs = {name: Run(prompt, (setting.swap(slot, source, item),)) for name, (prompt, slot) in targets.items()}
        for reader, run in {"output": source, **runs}.items():
            yield {"n": n, "reader": reader, "p": Probability(run, n)}


def measure(job: Job) -> Tables:
    """Measure the table `bridge`."""
    return TextSetting.of(job).step("bridge", bridge, ControlTask(job))
