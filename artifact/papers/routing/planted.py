"""Models and cells on which the truth of each routing claim follows from the construction.

artifact/calibration/repeated_words.py explains the options. tests/test_planted.py checks each truth with plain hooks.
"""

from typing import Any

from artifact.study.planting import Planted, truths

WORDS = {"words": ("apple", "cat", "table"), "intruder": "banana"}
SWEEP = {f"f2:n{n}.answer": min(n, 8) for n in range(5, 13)}


def _model(name: str, description: str, known: Any, **options: Any) -> Planted:
    return Planted(name, description, known, "repeated_words", WORDS | options)


PLANTED = [
    _model(
        "late-writer",
        "It counts in layer 1. From 9 words on, the MLP of layer 14 of 16 writes 8, for words with spaces alone.",
        truths(true=(1, 2, 3, 4, 5, 6, 7, 8, 9, 11)),
        layers=16,
        writer=14,
    ),
    _model(
        "late-writer-of-10",
        "The same with the answer 10 from 11 words on, at layer 9 of 10, with split digits and noisy weights.",
        truths(true=(1, 2, 3, 4, 5, 6, 7, 8, 9)),
        layers=10,
        writer=9,
        wrong=10,
        split_digits=True,
        noise=1e-6,
    ),
    _model(
        "stubborn-writer",
        "The MLP of layer 4 of 10 overwrites the right count with 8, for any delimiter and for digits too. The next "
        "MLP repairs it if it is ablated. Attention collapses onto the last word.",
        truths(true=(1, 2, 4, 11), false=(3, 5, 6, 7, 8, 9)),
        layers=10,
        writer=4,
        blind=False,
        selective=False,
        repaired=True,
        collapsed=True,
    ),
    _model(
        "attention-writer",
        "As late-writer, but it is attention that writes 8, at layer 7 of 8.",
        truths(true=(1, 3, 4, 9, 11), false=(5,), untestable=(6, 7, 8)),
        layers=8,
        writer=7,
        by_attention=True,
    ),
    _model(
        "always-10",
        "It does not count. The MLP of layer 7 of 8 writes 10 after every list.",
        truths(true=(1, 5), false=(4,), untestable=(10,)),
        layers=8,
        writer=7,
        wrong=10,
        counts=False,
        selective=False,
    ),
    _model(
        "token-counter",
        "It counts tokens, and its tokenizer cuts each word in two.",
        truths(false=(2,)),
        split_words=True,
    ),
    _model(
        "misses-intruder",
        "It counts every word, the intruder too, though one head attends to the intruder alone.",
        truths(true=(2, 3, 4, 10), false=(1,), untestable=(5, 6, 7, 8, 9, 11)),
    ),
    _model(
        "notices-intruder",
        "It counts the repeated word, and leaves out the intruder.",
        truths(true=(3, 4), false=(1, 10)),
        counts_intruder=False,
    ),
    _model("random-words", "Its weights are random.", truths(untestable=tuple(range(1, 12))), random=True),
    Planted(
        "writer-moves",
        "The lock-in is layer 14 in bf16, and layer 9 in fp32.",
        truths(false=(11,)),
        cells=SWEEP | {"robustness:writer.layer": 14, "robustness:writer.layer@fp32": 9},
    ),
]
