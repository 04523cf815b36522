"""The routing paper's contribution to the shared stage `controls`."""

from functools import cache

from artifact.papers.routing.controls.measure import probes, writer
from artifact.papers.routing.controls.measure.task import ControlTask
from artifact.study.experiment import Job, Tables


def measure(job: Job) -> Tables:
    """Run the controls on the MLP that writes the wrong answer, and then those on the count probe."""
    task = ControlTask(job)
    tables = task.step("structure", writer.token_structure)
    tables |= task.step("ablations", writer.every_ablation)
    tables |= task.step("whole_numbers", writer.whole_numbers)
    tables |= task.step("prompts", writer.many_prompts)
    repeated = cache(lambda: probes.repeated_states(task))
    tables |= task.step("fixed_length", probes.fixed_length, repeated)
    return tables | task.step("untrained", probes.untrained, repeated)  # Last, because it overwrites the weights.
