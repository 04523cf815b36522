"""Which experiments each patching stage runs."""

from artifact.papers.countscope.measure import counter, latent, localise
from artifact.papers.countscope.measure.geometry import geometry
from artifact.papers.countscope.measure.setting import ImageSetting, TextSetting
from artifact.papers.countscope.params import LONGEST
from artifact.study.experiment import Job, Tables


def list_patching(job: Job) -> Tables:
    """Run the experiments that patch one list from another."""
    setting, samples = TextSetting.of(job), job.profile.lists
    counts = {"both": samples.main_pairs, "separators": samples.pairs, "elements": samples.pairs}
    return (
        setting.step("zeroing", localise.zeroing)
        | setting.step("swapping", localise.swapping, samples.main_pairs)
        | setting.step("separators", localise.separators)
        | setting.step("continued", counter.continued_counting, counts)
        | setting.step("next_item", counter.next_item, samples.main_pairs)
        | setting.step("maximum", counter.maximum_count, counts)
        | setting.step("metrics", localise.metrics, samples.main_pairs)
    )


def list_reading(job: Job) -> Tables:
    """Run the experiments that read the tokens of lists."""
    setting = TextSetting.of(job)
    return (
        setting.step("positions", latent.each_position, ["monotypic", "unique"], [LONGEST])
        | setting.step("groups", latent.type_counters)
        | setting.step("depth", latent.by_depth)
        | setting.step("held", latent.each_depth, job.profile.lists.depths)
        | setting.step("additivity", latent.additivity, job.profile.lists.shifts)
        | setting.step("geometry", geometry)
    )


def image_patching(job: Job) -> Tables:
    """Run all the patching experiments on images. They are one stage, so that each image is encoded only once."""
    setting, samples = ImageSetting.of(job), job.profile.images
    return (
        setting.step("zeroing", localise.zeroing)
        | setting.step("swapping", localise.swapping, samples.pairs)
        | setting.step("regions", localise.regions)
        | setting.step("windows", localise.windows)
        | setting.step("rings", latent.each_object)
        | setting.step("continued", counter.continued_counting, {"both": samples.pairs})
        | setting.step("maximum", counter.maximum_count, {"both": samples.pairs})
        | setting.step("depth", latent.by_depth)
        | setting.step("additivity", latent.additivity, samples.shifts)
        | setting.step("geometry", geometry)
        | setting.step("groups", latent.type_counters)
    )
