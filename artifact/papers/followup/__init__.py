"""Our own work that needs both papers: three questions that they leave open, and a control that bridges them."""

from collections.abc import Iterator

from artifact.papers.followup import bridge, formats
from artifact.papers.followup.params import Followup
from artifact.papers.followup.present import circuit, repair, use
from artifact.study.experiment import CONTROLS, Experiment, Stimuli, Workload
from artifact.study.paper import Paper, Role, exhibits_of
from artifact.study.params import Conflict, Params

SECTION = "profiles.{profile}.followup"
SHARED = [f"{SECTION}.{name}" for name in Followup.model_fields if name not in ("subspaces", "repair")]


def conflicts(params: Params) -> Iterator[Conflict]:
    """Yield the profiles that list models for the follow-up but lack its parameters."""
    for name, profile in params.profiles.items():
        if profile.models.followup and not profile.followup:
            yield ("profiles", name, "models", "followup"), "copy the section `followup` of the profile followup here"


def _experiment(name: str, tokens: int, *sections: str, changes_weights: bool = False) -> Experiment:
    return Experiment(
        f"followup-{name}",
        f"{__name__}.measure.{name}:measure",
        (*SHARED, *(f"{SECTION}.{section}" for section in sections), "countscope.answer_prefix", "statistics"),
        roles=("followup",),
        stimuli="followup",
        changes_weights=changes_weights,
        size=lambda *_: Workload(tokens),
        upgrades={3: formats.UPGRADES[name]},
    )


PAPER = Paper(
    "followup",
    experiments=[
        _experiment("circuit", 60_000),
        _experiment("repair", 350_000, "repair"),
        _experiment("use", 80_000, "subspaces", changes_weights=True),
    ],
    exhibits=exhibits_of(use, circuit, repair, ours=True),
    stimuli=[Stimuli("followup", f"{__name__}.stimuli:rows", (*SHARED, "profiles.{profile}.seeds"))],
    # The bridge reads only parameters that the two papers' own members of the shared stage declare.
    controls=[Experiment(CONTROLS, f"{__name__}.stage:measure", (), ("routing",), "lists")],
    control_exhibits=exhibits_of(bridge, ours=True),
    samples={"followup": Followup},
    roles={"followup": Role()},
    apart=True,
    reading=("statistics", "claims"),
    conflicts=conflicts,
)
