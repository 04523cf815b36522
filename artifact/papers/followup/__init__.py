"""What is ours and needs both papers: three questions that they leave open. `controls.py` lists our controls."""

from collections.abc import Iterator

from artifact.papers.followup.params import Followup
from artifact.papers.followup.present import circuit, repair, use
from artifact.study.experiment import Experiment, Stimuli
from artifact.study.paper import Paper, Role, exhibits_of
from artifact.study.params import Conflict, Params

OWN = "profiles.{profile}.followup"


def conflicts(params: Params) -> Iterator[Conflict]:
    for name, profile in params.profiles.items():
        if profile.models.followup and not profile.followup:
            yield ("profiles", name, "models", "followup"), "copy the section `followup` of the profile followup here"


def _experiment(name: str) -> Experiment:
    read = (OWN, "countscope.answer_prefix", "statistics")
    return Experiment(
        f"followup-{name}",
        f"{__name__}.measure.{name}:measure",
        read,
        roles=("followup",),
        stimuli="followup",
        takes_gradients=name == "circuit",
        size=lambda profile, *_: len(profile.followup.words.test),
    )


PAPER = Paper(
    "followup",
    experiments=[*map(_experiment, ("circuit", "use", "repair"))],
    exhibits=exhibits_of(circuit, use, repair, ours=True),
    stimuli=[Stimuli("followup", f"{__name__}.stimuli:rows", (OWN, "profiles.{profile}.seeds"))],
    samples={"followup": Followup},
    roles={"followup": Role()},
    apart=True,
    reading=("statistics", "claims"),
    conflicts=conflicts,
)
