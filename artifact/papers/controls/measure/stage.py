"""Every control that applies to a model, in one stage."""

from functools import cache

from artifact.papers.controls.measure import patching, probes, writer
from artifact.papers.controls.measure.task import ControlTask
from artifact.papers.countscope.measure.setting import ImageSetting, TextSetting
from artifact.study.experiment import Job, Tables


def measure(job: Job) -> Tables:
    roles = job.profile.models
    tables: Tables = {}
    setting = (ImageSetting if job.key in roles.images else TextSetting).of(job)
    if job.key in roles.of("lists", "images"):
        tables |= setting.step("donors", patching.wrong_donors, job.profile.controls.pairs)
        tables |= setting.step("rescaling", patching.rescaling)
    if job.key in roles.routing:
        task = ControlTask(job)
        tables |= setting.step("bridge", patching.bridge, task)
        tables |= task.step("structure", writer.token_structure)
        tables |= task.step("ablations", writer.every_ablation)
        tables |= task.step("whole_numbers", writer.whole_numbers)
        tables |= task.step("prompts", writer.many_prompts)
        repeated = cache(lambda: probes.repeated_states(task))
        tables |= task.step("fixed_length", probes.fixed_length, repeated)
        tables |= task.step("untrained", probes.untrained, repeated)  # Last, as it overwrites the weights.
    return tables
