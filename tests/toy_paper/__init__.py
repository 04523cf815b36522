"""A toy paper, which says that a model answers 8 to anything. The tests copy this folder into `artifact/papers/`."""

from pathlib import Path

from artifact.papers.toy import present

from artifact.base.schema import Section
from artifact.study.claims import Claim, decide, holds_if
from artifact.study.experiment import Experiment, Stimuli
from artifact.study.keys import Axis
from artifact.study.paper import Paper, Published, exhibits_of


class ToyParams(Section):
    """The paper's section of params.yaml."""

    questions: list[str]


def always_eight(cells):
    """Test the claim. wording.yaml has the sentence for the reason `answers`."""
    answers = list(cells.series("t1", Axis("question", "q"), "answer").values())
    return decide(holds_if(set(answers) == {8}), "answers", answers=answers)


PAPER = Paper(
    "toy",
    sections={"toy": ToyParams},
    stimuli=[Stimuli("questions", f"{__name__}.stimuli:rows", ("toy",))],
    experiments=[Experiment("toy", f"{__name__}.measure:measure", (), roles=("lists",), stimuli="questions")],
    exhibits=exhibits_of(present),
    claims=[Claim("toy", 1, "It always says 8.", ("lists",), ("toy-t1",), always_eight, always_eight)],
    published=Published(Path(__file__).with_name("published.csv"), headline_source="paper"),
)
