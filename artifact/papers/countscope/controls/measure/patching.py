"""Controls on patching: a donor of the wrong count, and no rescaling."""

from collections.abc import Callable, Iterator
from copy import copy
from typing import Any

from artifact.models.matmul import Fp32Activations
from artifact.papers.countscope import pairs, sampling
from artifact.papers.countscope.measure import latent, localise
from artifact.papers.countscope.measure.counter import transplant
from artifact.papers.countscope.measure.setting import ImageSetting, Setting, influence
from artifact.papers.countscope.params import COUNTS
from artifact.patching.engine import Row
from artifact.study.experiment import Tables
from artifact.study.seeding import stream

PATCHED = 2  # The k of the paper's strongest result.


def wrong_donors(setting: Setting, count: int | None) -> Iterator[Row]:
    """Continued counting, scored for one source's count, with that source as donor and with another."""
    for series in setting.series():
        rng = stream(series[1].stimulus["seed"], "wrong donor", series[1].stimulus["sample"])
        for source_n, target_n in sampling.at_most(rng, pairs.continued_pairs(setting.params.pairs, PATCHED), count):
            target, other_n = series[target_n], rng.choice([n for n in COUNTS[PATCHED:] if n != source_n])
            labels = target.labels | {"prompt": f"{series[source_n].id} → {target.id}"}
            for donor, n in {"right": source_n, "wrong": other_n}.items():
                patched = transplant(setting, series[n], target, "both", PATCHED, into=0)
                expected = pairs.continued(source_n, target_n, PATCHED)
                yield labels | {"donor": donor} | influence(target.clean, patched, expected, target_n)


def rescaling(setting: Setting) -> Tables:
    """The layer sweeps of the first series, with and without rescaling.

    In bf16, other kernels move one prompt's reading by a quarter of an item. So a list is read in fp32, and the depth
    sweep of images, whose vision tower stays in bf16, takes each seed's first series.
    """
    firsts = [row for row in setting.stimuli if row["sample"] == 0]
    first = [row for row in firsts if row["seed"] == firsts[0]["seed"]]

    def both_ways(sweep: Callable[[Any], Iterator[Row]], stimuli: list[Row]) -> Iterator[Row]:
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
