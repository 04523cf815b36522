"""Repeated-Token Counting Reveals a Dissociation Between Representations and Outputs (arXiv 2605.09239).

The paper asks a model how often a word is repeated in a list. It finds that a linear probe can read the right count
from the residual stream, while a late MLP writes a wrong answer.
"""

from dataclasses import replace
from typing import Any

from artifact.base.paths import DATA
from artifact.papers.routing import choices, claims, controls, formats, params, planted
from artifact.papers.routing.present import ablation, attention, behaviour, probe, prose, writer
from artifact.study.experiment import Experiment, Stimuli, Workload
from artifact.study.paper import Paper, PlottedCell, Published, Role, exhibits_of

UNDER_EVERY_SEED = ("routing-t1", "routing-robustness")


def _experiment(name: str, module: str, **more: Any) -> Experiment:
    read = ("routing.method", "routing.models.{model}", "profiles.{profile}.routing")
    return Experiment(f"routing-{name}", f"{__name__}.measure.{module}:measure", read, ("routing",), "routing", **more)


def _behaviour_size(profile: Any, *_: int) -> Workload:
    seeds = len(params.full_seeds(profile))
    return Workload(6000 * seeds, passes=seeds * (160 + 3 * profile.routing.reasoning_tokens))


PAPER = Paper(
    "routing",
    stimuli=[Stimuli("routing", f"{__name__}.stimuli:rows", ("routing.stimuli",))],
    experiments=[
        _experiment("behaviour", "behaviour", size=_behaviour_size, upgrades={1: formats.behaviour}),
        _experiment(
            "mechanism",
            "mechanism",
            size=lambda profile, *_: Workload(3500 * len(params.full_seeds(profile))),
            upgrades={1: formats.lens},
        ),
        _experiment("robustness", "localise", both_dtypes=True, upgrades={1: formats.lens}),
    ],
    exhibits=[
        exhibit if exhibit.id in UNDER_EVERY_SEED else replace(exhibit, seeds=params.full_seeds)
        for exhibit in exhibits_of(behaviour, attention, probe, writer, ablation, prose)
    ],
    claims=claims.CLAIMS,
    published=Published(
        DATA / "paper_tables" / "published" / "routing.csv",
        headline_source="paper",
        authors_run=DATA / "paper_tables" / "authors" / "routing-may-2026.csv",
        unpublished=DATA / "paper_tables" / "authors" / "routing-july-2026.csv",
    ),
    planted=planted.PLANTED,
    controls=controls.EXPERIMENTS,
    control_exhibits=controls.EXHIBITS,
    sections={"routing": params.RoutingParams, "controls": params.ControlParams},
    samples={"routing": params.RoutingSamples, "controls": params.RoutingControlSamples},
    roles={"routing": Role(needs=("routing.models",))},
    thresholds=claims.RoutingThresholds,
    reading=("routing.reading", "tolerances.ratio", "tolerances.error"),
    choices=choices.CHOICES,
    alternatives=choices.ALTERNATIVES,
    curves=[
        PlottedCell("The probe's R² for the count", "routing-f3", "repeated.L#.r2"),
        PlottedCell("Wrong minus right logit", "routing-f4", "L#.margin"),
    ],
    key_measures=[
        PlottedCell("Depth of the lock-in (%)", "routing-t3", "lock_in.depth"),
        PlottedCell("Entropy of attention over the list", "routing-t2", "p1.entropy"),
    ],
    conflicts=params.conflicts,
    adopt=params.adopt,
    shorten_replies=params.shorten_replies,
)
