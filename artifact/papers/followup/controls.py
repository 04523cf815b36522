"""The list of all our controls. Only the bridge between the two papers lies here.

Every other control lies in the folder of the paper that it tests. Nothing published is compared with any.
"""

from typing import Any

from pydantic import PositiveInt

from artifact.base.schema import Section
from artifact.papers import countscope, routing
from artifact.papers.countscope.controls.present import patching, search
from artifact.papers.countscope.params import READ_BY_EVERY_EXPERIMENT, Samples
from artifact.papers.countscope.sizes import capped
from artifact.papers.followup import bridge
from artifact.papers.routing.controls import formats, params
from artifact.papers.routing.controls.present import failures, probes, writer
from artifact.study.experiment import Experiment
from artifact.study.paper import Measure, Paper, exhibits_of

READ = (
    *READ_BY_EVERY_EXPERIMENT,
    # Not every model has an entry in `routing.models` and `answer_prefix`, so those are named as wholes.
    *("routing.stimuli", "routing.method", "routing.models", "countscope.answer_prefix"),
    *("controls", "profiles.{profile}.controls", "profiles.{profile}.models"),
)


class ControlSamples(Section):
    words: PositiveInt
    lists: Samples
    pairs: Samples | None
    series: Samples = 1
    mixed: Samples = 2


def _series(profile: Any, vision: bool) -> int:
    return (profile.images if vision else profile.lists).series


def _controls(profile: Any, seeds: int, vision: bool) -> float:
    own = profile.controls
    return seeds * _series(profile, vision) * capped(own.pairs) + (0 if vision else 5 * own.words + 10 * own.lists)


PAPER = Paper(
    "control",
    experiments=[
        Experiment(
            "controls",
            f"{__package__}.stage:measure",
            READ,
            roles=("routing", "lists", "images"),
            stimuli="lists",
            stimuli_for_vision="images",
            on_request=True,  # No claim reads it.
            sampled=True,
            size=_controls,
            upgrades={1: formats.controls},
        ),
        Experiment(
            "controls-failures",
            f"{routing.__name__}.controls.measure.failures:measure",
            (
                "routing.method",
                "routing.models.{model}",
                "controls",
                "profiles.{profile}.controls",
                "profiles.{profile}.token_budget",
            ),
            roles=("routing",),
            stimuli="routing",
            size=lambda profile, *_: 6 + profile.controls.words * (1 + profile.controls.mixed),
        ),
        Experiment(
            "controls-map",
            f"{countscope.__name__}.controls.measure.search:measure",
            (
                *READ_BY_EVERY_EXPERIMENT,
                "countscope.answer_prefix.{model}",
                "profiles.{profile}.controls.series",
                "claims.does_task",
            ),
            roles=("lists", "images"),
            stimuli="lists",
            stimuli_for_vision="images",
            size=lambda profile, seeds, vision: seeds * min(profile.controls.series, _series(profile, vision)),
            upgrades={2: countscope.formats.search},
        ),
    ],
    exhibits=exhibits_of(probes, writer, patching, bridge, failures, search, ours=True),
    sections={"controls": params.ControlParams},
    samples={"controls": ControlSamples},
    key_measures=[
        Measure("P(right count), question first", "control-map", "task_first.none.all.p"),
        Measure("The count in items: effect", "control-map", "position.item.all.effect"),
        Measure("The count in separators: effect", "control-map", "position.separator.all.effect"),
    ],
    reading=("statistics", "countscope.reading", "routing.reading", "tolerances.ratio", "tolerances.probability"),
)
