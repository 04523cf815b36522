"""Controls on the routing paper's evidence: ours, and two that its author ran and did not publish."""

from artifact.papers.routing import formats
from artifact.papers.routing.controls.present import failures, precision, probes, unique_words, writer
from artifact.study.experiment import CONTROLS, Experiment, Workload
from artifact.study.paper import exhibits_of

READ = ("routing.method", "controls", "profiles.{profile}.controls", "profiles.{profile}.token_budget")

EXPERIMENTS = [
    Experiment(
        CONTROLS,
        f"{__name__}.stage:measure",
        (*READ, "routing.stimuli", "routing.models"),  # Not every model of the shared stage has an entry in the last.
        roles=("routing",),
        stimuli="",
        changes_weights=True,
        size=lambda profile, *_: Workload(2200 + 400 * profile.controls.words, passes=40),
        upgrades={1: formats.controls},
    ),
    Experiment(
        "controls-failures",
        f"{__name__}.measure.failures:measure",
        (*READ, "routing.models.{model}"),
        roles=("routing",),
        stimuli="routing",
        changes_weights=True,
        size=lambda profile, *_: Workload(4000 + 500 * profile.controls.words * profile.controls.mixed, passes=80),
    ),
    Experiment(
        unique_words.STAGE,
        f"{__name__}.measure.unique_words:measure",
        ("routing.method", "routing.unique_controls", "routing.models.{model}"),
        roles=("routing",),
        stimuli="routing",
        size=lambda *_: Workload(12_000, passes=230),
    ),
]
EXHIBITS = exhibits_of(probes, precision, writer, failures, unique_words, ours=True)
