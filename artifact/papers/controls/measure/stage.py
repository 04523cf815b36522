"""Every control that applies to a model, in one stage."""

import pandas as pd

from artifact.papers.controls.measure import patching, probes, writer
from artifact.papers.controls.measure.task import ControlTask
from artifact.papers.countscope.measure.setting import ImageSetting, TextSetting
from artifact.study.experiment import Job, Tables


def measure(job: Job) -> Tables:
    roles, tables = job.profile.models, {}
    setting = (ImageSetting if job.key in roles.images else TextSetting).of(job)
    if job.key in roles.of("lists", "images"):
        tables["donors"] = setting.table("wrong donors", patching.wrong_donors(setting, job.profile.controls.pairs))
        tables |= patching.rescaling(setting)
    if job.key in roles.routing:
        task = ControlTask(job)
        repeated = probes.repeated_states(task)
        tables["bridge"] = setting.table("bridge", patching.bridge(task, setting))
        tables["structure"] = pd.DataFrame(writer.token_structure(task))
        tables["ablations"] = writer.every_ablation(task)
        tables["whole_numbers"] = pd.DataFrame(writer.whole_numbers(task))
        tables["prompts"] = pd.DataFrame(writer.many_prompts(task))
        tables |= probes.fixed_length(task, repeated)
        tables["untrained"] = probes.untrained(task, repeated)  # Last, as it overwrites the weights.
    return tables
