"""Which experiments each patching stage runs."""

from artifact.countscope.measure import counter, latent, localise
from artifact.countscope.measure.geometry import geometry
from artifact.countscope.measure.lab import ImageLab, ListLab
from artifact.countscope.params import FEW, LONGEST
from artifact.job import Job, Tables


def list_patching(job: Job) -> Tables:
    lab, samples = ListLab.of(job), job.profile.lists
    counts = {"both": samples.main_pairs, "separators": samples.pairs, "elements": samples.pairs}
    return {
        "zeroing": lab.table("zeroing", localise.zeroing(lab)),
        "swapping": lab.table("swapping", localise.swapping(lab, samples.main_pairs)),
        "separators": lab.table("separators", localise.separators(lab)),
        "continued": lab.table("continued counting", counter.continued_counting(lab, counts)),
        "maximum": lab.table("maximum count", counter.maximum_count(lab, counts)),
    }


def list_reading(job: Job) -> Tables:
    lab = ListLab.of(job)
    shifted = {"own": [series[LONGEST] for series in lab.series()], "animals": lab.scenes("animals")}
    return {
        "positions": lab.table("positions", latent.each_position(lab, ["monotypic", "unique"], LONGEST)),
        "groups": lab.table("type counters", latent.type_counters(lab)),
        "depth": lab.table("depth", latent.by_depth(lab)),
        "additivity": lab.table("additivity", latent.additivity(lab, shifted, job.profile.lists.shifts)),
        **geometry(lab),
    }


def image_patching(job: Job) -> Tables:
    """One stage, so that each image is encoded once."""
    lab, samples = ImageLab.of(job), job.profile.images
    shifted = {"own": [series[LONGEST] for series in lab.series()]}
    return {
        "zeroing": lab.table("zeroing", localise.zeroing(lab)),
        "swapping": lab.table("swapping", localise.swapping(lab, samples.pairs)),
        "regions": lab.table("foreground and background", localise.regions(lab)),
        "windows": lab.table("layer windows", localise.windows(lab)),
        "rings": lab.table("rings", localise.rings(lab)),
        "continued": lab.table("continued counting", counter.continued_counting(lab, {"both": samples.pairs})),
        "maximum": lab.table("maximum count", counter.maximum_count(lab, {"both": samples.pairs})),
        "positions": lab.table("positions", latent.each_position(lab, [lab.category], FEW[-1])),
        "depth": lab.table("depth", latent.by_depth(lab)),
        "additivity": lab.table("additivity", latent.additivity(lab, shifted, samples.shifts)),
        **geometry(lab),
        "groups": lab.table("type counters", latent.type_counters(lab)),
    }
