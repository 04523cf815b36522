"""The countscope paper's contribution to the shared stage `controls`."""

from artifact.papers.countscope.controls.measure import patching
from artifact.papers.countscope.measure.setting import ImageSetting, TextSetting
from artifact.study.experiment import Job, Tables


def measure(job: Job) -> Tables:
    """Repeat the paper's patching with donors of the wrong count, and without rescaling."""
    setting = (ImageSetting if job.key in job.profile.models.images else TextSetting).of(job)
    tables = setting.step("donors", patching.wrong_donors, job.profile.controls.pairs)
    return tables | setting.step("rescaling", patching.rescaling)
