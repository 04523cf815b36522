"""Models and cells on which the truth of each countscope claim follows from the construction.

artifact/calibration/latent_counter.py explains the options. tests/test_planted.py checks each truth with plain hooks.
"""

from typing import Any

from artifact.study.planted_cases import PlantedCase, truths

KINDS = {
    "fruits": ("apple", "orange", "peach", "fig", "mango", "pear", "coconut", "cherry", "plum"),
    "animals": ("cat", "dog", "horse", "rabbit", "whale", "cow", "frog"),
}
TEXT_CLAIMS, VISION_CLAIMS = (1, 2, 4, 5, 6, 7, 8, 9, 10), (1, 3, 4, 5, 6, 7, 8, 9, 11)


def _model(name: str, description: str, known: Any, shown: Any = None, **options: Any) -> PlantedCase:
    """Declare a planted model. `known` is the truth, and `shown` what the paper's tests see where that differs."""
    return PlantedCase(name, description, known, "latent_counter", KINDS | options, exhibits_show=shown or {})


def _crowds(name: str, cut: int, steps: int, known: Any) -> PlantedCase:
    cells = {"s3:partitioned.accuracy": cut, "s3:cot.accuracy": steps}
    description = f"It counts {cut} % right with bands, and {steps} % with a chain of thought."
    return PlantedCase(name, description, known, cells=cells)


PLANTED = [
    _model(
        "relay",
        "After a question, each item adds one to the count that its separator hands on, a step a layer, and starts "
        "again at a new type. Before a question, items count by attention. The answer is the greatest count.",
        truths(true=(1, 2, 4, 5, 6, 7, 8, 9, 10)),
        relay=True,
        layers=21,
    ),
    _model(
        "linear-items",
        "At layer 6 of 14 each item counts the items up to it by attention, and the answer is the greatest count.",
        truths(true=(1, 2, 4, 6), elsewhere=(9,), false=(5, 7, 8, 10)),
        layers=14,
        counts_at=6,
        reads_at=8,
    ),
    _model(
        "linear-separators",
        "The same in the separators, at layer 2 of 9, with words cut in two and noisy weights.",
        truths(true=(1, 10), elsewhere=(2, 4, 6, 9), false=(5, 7, 8)),
        shown=truths(true=(6,)),
        carrier="separator",
        layers=9,
        counts_at=2,
        reads_at=4,
        split_words=True,
        noise=1e-5,
    ),
    _model(
        "latest-of-its-type",
        "Each item counts its own type, across gaps, and animals hold their count apart from fruits. The answer is "
        "the last item's count, which a later question takes over.",
        truths(true=(2, 4), false=(1, 5, 6, 7, 8, 9, 10)),
        shown=truths(true=(6, 7), false=(2,)),
        per_type=True,
        classes_apart=True,
        reads="last",
        layers=6,
    ),
    _model(
        "no-latent-count",
        "No token of the list holds a count. The last token of the prompt counts the items by attention.",
        truths(true=(1,), false=(2, 4, 5, 6, 10), untestable=(7, 8, 9)),
        shown=truths(false=(7, 8, 9)),
        carrier="none",
        layers=5,
    ),
    _model(
        "end-marker",
        "No token of the list holds a count. The last token counts the separators, and adds one if an item ends them.",
        truths(false=(2,)),
        shown=truths(true=(2,)),
        carrier="none",
        end_marker=True,
        layers=5,
    ),
    _model("random-lists", "Its weights are random.", truths(untestable=TEXT_CLAIMS), random=True),
    _model(
        "vision-background",
        "Each background token counts the objects before it, and the answer is the greatest count.",
        truths(true=(1, 3), elsewhere=(4, 6, 9), false=(5, 8, 11)),
        shown=truths(true=(4,), false=(3,)),
        vision=True,
        carrier="separator",
        layers=6,
    ),
    _model(
        "vision-to-five",
        "Each object counts the objects up to it, but no further than five.",
        truths(true=(1, 4, 6, 11), false=(3, 5, 8)),
        vision=True,
        limit=5,
        layers=4,
    ),
    _model("random-images", "Its weights are random.", truths(untestable=VISION_CLAIMS), vision=True, random=True),
    _crowds("bands-help", 60, 20, truths(true=(12,))),
    _crowds("steps-help", 20, 60, truths(false=(12,))),
    _crowds("nothing-helps", 0, 0, truths(untestable=(12,))),
]
