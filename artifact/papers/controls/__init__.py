"""Controls that neither paper ran. They are ours, and nothing published is compared with them."""

from artifact.papers.controls import formats, params
from artifact.papers.controls.present import failures, patching, probes, search, writer
from artifact.papers.countscope.params import READ_BY_EVERY_EXPERIMENT
from artifact.study.experiment import Experiment
from artifact.study.paper import Paper, exhibits_of

READ = (
    *READ_BY_EVERY_EXPERIMENT,
    # Not every model has an entry in `routing.models` and `answer_prefix`, so those count as wholes.
    *("routing.stimuli", "routing.method", "routing.models", "countscope.answer_prefix"),
    *("controls", "profiles.{profile}.controls", "profiles.{profile}.models"),
)

PAPER = Paper(
    "control",
    experiments=[
        Experiment(
            "controls",
            f"{__name__}.measure.stage:measure",
            READ,
            roles=("routing", "lists", "images"),
            stimuli="lists",
            stimuli_for_vision="images",
            sampled=True,
            from_format_1=formats.controls,
        ),
        Experiment(
            "controls-failures",
            f"{__name__}.measure.failures:measure",
            (
                "routing.method",
                "routing.models.{model}",
                "controls",
                "profiles.{profile}.controls",
                "profiles.{profile}.token_budget",
            ),
            roles=("routing",),
            stimuli="routing",
        ),
        Experiment(
            "controls-map",
            f"{__name__}.measure.search:measure",
            (*READ_BY_EVERY_EXPERIMENT, "countscope.answer_prefix.{model}", "profiles.{profile}.controls"),
            roles=("lists", "images"),
            stimuli="lists",
            stimuli_for_vision="images",
            sampled=True,
        ),
    ],
    exhibits=exhibits_of(probes, writer, patching, failures, search, ours=True),
    sections={"controls": params.ControlParams},
    samples={"controls": params.ControlSamples},
    reading=("statistics", "countscope.reading", "routing.reading", "tolerances.ratio", "tolerances.probability"),
)
