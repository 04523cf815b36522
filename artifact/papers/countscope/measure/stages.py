"""Which experiments each patching stage runs."""

from artifact.papers.countscope.measure import counter, latent, localise
from artifact.papers.countscope.measure.geometry import geometry
from artifact.papers.countscope.measure.setting import ImageSetting, TextSetting
from artifact.papers.countscope.params import FEW, LONGEST
from artifact.study.experiment import Job, Tables


def list_patching(job: Job) -> Tables:
    setting, samples = TextSetting.of(job), job.profile.lists
    counts = {"both": samples.main_pairs, "separators": samples.pairs, "elements": samples.pairs}
    return {
        "zeroing": setting.table("zeroing", localise.zeroing(setting)),
        "swapping": setting.table("swapping", localise.swapping(setting, samples.main_pairs)),
        "separators": setting.table("separators", localise.separators(setting)),
        "continued": setting.table("continued counting", counter.continued_counting(setting, counts)),
        "maximum": setting.table("maximum count", counter.maximum_count(setting, counts)),
    }


def list_reading(job: Job) -> Tables:
    setting = TextSetting.of(job)
    shifted = {"own": [series[LONGEST] for series in setting.series()], "animals": setting.prompts("animals")}
    return {
        "positions": setting.table("positions", latent.each_position(setting, ["monotypic", "unique"], LONGEST)),
        "groups": setting.table("type counters", latent.type_counters(setting)),
        "depth": setting.table("depth", latent.by_depth(setting)),
        "additivity": setting.table("additivity", latent.additivity(setting, shifted, job.profile.lists.shifts)),
        **geometry(setting),
    }


def image_patching(job: Job) -> Tables:
    """One stage, so that each image is encoded once."""
    setting, samples = ImageSetting.of(job), job.profile.images
    shifted = {"own": [series[LONGEST] for series in setting.series()]}
    return {
        "zeroing": setting.table("zeroing", localise.zeroing(setting)),
        "swapping": setting.table("swapping", localise.swapping(setting, samples.pairs)),
        "regions": setting.table("foreground and background", localise.regions(setting)),
        "windows": setting.table("layer windows", localise.windows(setting)),
        "rings": setting.table("rings", localise.rings(setting)),
        "continued": setting.table("continued counting", counter.continued_counting(setting, {"both": samples.pairs})),
        "maximum": setting.table("maximum count", counter.maximum_count(setting, {"both": samples.pairs})),
        "positions": setting.table("positions", latent.each_position(setting, [setting.category], FEW[-1])),
        "depth": setting.table("depth", latent.by_depth(setting)),
        "additivity": setting.table("additivity", latent.additivity(setting, shifted, samples.shifts)),
        **geometry(setting),
        "groups": setting.table("type counters", latent.type_counters(setting)),
    }
