"""Two controls on patching: a donor with the wrong count, and patches that are not rescaled.

They are the countscope paper's contribution to the shared stage `controls`.
"""

from collections.abc import Callable, Iterator
from copy import copy

from artifact.models.matmul import Fp32Activations
from artifact.papers.countscope import pairs, sampling
from artifact.papers.countscope.measure import latent, localise
from artifact.papers.countscope.measure.counter import transplant
from artifact.papers.countscope.measure.setting import ImageSetting, Setting, TextSetting, influence
from artifact.papers.countscope.params import COUNTS
from artifact.patching.engine import Row
from artifact.study.experiment import Job, Tables

PATCHED = 2  # The k of the paper's strongest result.


def wrong_donors(setting: Setting, count: int | None) -> Iterator[Row]:
    """Repeat continued counting with a donor of another count, and score the answer that the right donor predicts."""
    for series in setting.series():
        rng = series[1].rng("wrong donor")
        for source, target in sampling.pairs(series, rng, pairs.continued_pairs(setting.params.pairs, PATCHED), count):
            other = series[rng.choice([n for n in COUNTS[PATCHED:] if n != source.n])]
            expected = pairs.continued(source.n, target.n, PATCHED)
            for name, donor in {"right": source, "wrong": other}.items():
                run = transplant(setting, donor, target, "both", PATCHED, into=0)
                yield target.labels_with(source) | {"donor": name} | influence(target.clean, run, expected, target.n)


def rescaling(setting: Setting) -> Tables:
    """Run the layer sweeps on the first series, with and without rescaling.

    In bf16, a change of kernels moves one prompt's reading by a quarter of an item. Lists are therefore read in fp32.
    The vision tower stays in bf16, so the depth sweep of images uses the first series of every seed instead.
    """
    firsts = [row for row in setting.stimuli if row["sample"] == 0]
    first = [row for row in firsts if row["seed"] == firsts[0]["seed"]]

    def both_ways(sweep: Callable[..., Iterator[Row]], stimuli: list[Row]) -> Iterator[Row]:
        for scale in ("rescaled", "unscaled"):
            varied = copy(setting)
            varied.method, varied.stimuli = setting.method.model_copy(update={"rescale": scale == "rescaled"}), stimuli
            yield from (row | {"scale": scale} for row in sweep(varied))

    if not isinstance(setting, ImageSetting):
        with Fp32Activations():
            return {"depth": setting.table("rescaling", both_ways(latent.by_depth, first))}
    largest = [row for row in first if row["set"] == "series"]
    sweeps = {"depth": both_ways(latent.by_depth, firsts), "windows": both_ways(localise.windows, largest)}
    return {name: setting.table("rescaling", rows) for name, rows in sweeps.items()}


def measure(job: Job) -> Tables:
    """Repeat the paper's patching with donors of the wrong count, and without rescaling."""
    setting = (ImageSetting if job.key in job.profile.models.images else TextSetting).of(job)
    tables = setting.step("donors", wrong_donors, job.profile.controls.pairs)
    return tables | setting.step("rescaling", rescaling)
