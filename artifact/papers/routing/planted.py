"""Models and cells on which the truth of each routing claim follows from the construction.

artifact/calibration/repeated_words.py explains the options. tests/test_planted.py checks each truth with plain hooks.
"""

from typing import Any

from artifact.study.planted_cases import PlantedCase, truths

WORDS = {"words": ("apple", "cat", "table"), "intruder": "banana"}
NEVER_COUNTS = truths(true=(1,), untestable=(4, 5, 6, 7, 8, 9, 10, 11))
SWEEP = {f"f2:n{n}.answer": min(n, 8) for n in range(5, 13)}


def _model(name: str, description: str, known: Any, shown: Any = None, **options: Any) -> PlantedCase:
    """Declare a planted model. `known` is the truth, and `shown` what the paper's tests see where that differs."""
    return PlantedCase(name, description, known, "repeated_words", WORDS | options, exhibits_show=shown or {})


PLANTED = [
    _model(
        "late-writer",
        "It counts in layer 1. From 9 words on, the MLP of layer 14 of 16 writes 8, for words with spaces alone.",
        truths(true=(1, 2, 3, 4, 5, 6, 7, 8, 9, 11)),
        layers=16,
        writers=(14,),
    ),
    _model(
        "late-writer-of-10",
        "The same with the answer 10 from 11 words on, at layer 9 of 10, with split digits and noisy weights.",
        truths(true=(1, 2, 3, 4, 5, 6, 7, 8, 9)),
        shown=truths(untestable=(5, 6, 7, 8)),
        layers=10,
        writers=(9,),
        wrong=10,
        split_digits=True,
        noise=1e-6,
    ),
    _model(
        "fails-from-21",
        "It counts right up to 20. From 21 on, the MLP of layer 7 of 8 writes 20.",
        truths(true=(1, 4, 5, 6, 7, 8, 9, 10)),
        shown=truths(untestable=(5, 6, 7, 8, 9)),
        layers=8,
        writers=(7,),
        wrong=20,
    ),
    _model(
        "stubborn-writer",
        "The MLP of layer 4 of 10 overwrites the right count with 8, for any delimiter and for digits too. The next "
        "MLP stands in if it is zeroed. Attention collapses onto the last word.",
        truths(true=(1, 2, 4, 11), elsewhere=(5, 7), false=(3, 6, 9), untestable=(8,)),
        layers=10,
        writers=(4,),
        blind=False,
        delimiters="ignored",
        digits_delay=0,
        repaired=True,
        attention="collapsed",
    ),
    _model(
        "two-writers",
        "The MLPs of layers 14 and 15 of 16 each write 8, and either suffices. Digits escape only up to 9. One head "
        "in each layer collapses onto the last word, while the others look at the first token.",
        truths(true=(5, 7), false=(3, 9)),
        shown=truths(true=(3, 9)),
        layers=16,
        writers=(14, 15),
        digits_delay=1,
        attention="hidden collapse",
    ),
    _model(
        "eleven-writers",
        "The MLPs of layers 10 to 20 of 20 each add a little to 8, which overtakes the count at layer 18.",
        truths(false=(5, 7)),
        shown=truths(true=(5, 7)),
        layers=20,
        writers=tuple(range(10, 21)),
        written=1.9,
        blind=False,
    ),
    _model(
        "undone-writer",
        "The MLP of layer 7 of 8 writes 8 for any delimiter, and the next takes it back unless that is a space. Its "
        "digits are split, and the count enters it.",
        truths(true=(5, 7), false=(6, 8)),
        layers=8,
        writers=(7,),
        blind=False,
        delimiters="undone",
        split_digits=True,
    ),
    _model(
        "early-corruption",
        "The MLP of layer 3 cuts the count down to 8, and that of layer 7 of 8 only reads it out. A copy stays whole.",
        truths(true=(1, 4, 7), false=(5,)),
        shown=truths(true=(5,)),
        layers=8,
        corrupted_at=3,
        answers_at=7,
    ),
    _model(
        "stops-at-8",
        "Its count stops at 8, and the MLP of layer 7 of 8 reads that out. It also holds the prompt's length.",
        truths(true=(1,), false=(4, 5)),
        shown=truths(true=(4, 5)),
        layers=8,
        counts_to=8,
        knows_length=True,
        answers_at=7,
    ),
    _model(
        "stops-at-6",
        "Its count stops at 6, and it does not hold the prompt's length.",
        truths(true=(1,), false=(4,)),
        counts_to=6,
    ),
    _model(
        "length-only",
        "It does not count, but holds the prompt's length. The MLP of layer 7 of 8 writes 10 after every list.",
        NEVER_COUNTS,
        layers=8,
        writers=(7,),
        wrong=10,
        counts_to=0,
        knows_length=True,
    ),
    _model(
        "always-1",
        "It does not count, and attention at layer 7 of 8 writes 1 after every list.",
        NEVER_COUNTS,
        layers=8,
        writers=(7,),
        wrong=1,
        counts_to=0,
        by_attention=True,
    ),
    _model(
        "one-word-writer",
        "The MLP of layer 7 of 8 writes 8, but for every word except the paper's, attention outweighs it with 2.",
        truths(true=(1,), false=(5,)),
        shown=truths(true=(5,)),
        layers=8,
        writers=(7,),
        other_words_get=2,
    ),
    _model(
        "attention-writer",
        "As late-writer, but it is attention that writes 8, at layer 7 of 8.",
        truths(true=(1, 3, 4, 9, 11), false=(5,), untestable=(6, 7, 8)),
        layers=8,
        writers=(7,),
        by_attention=True,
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
        "attends-to-a-position",
        "It counts the intruder too. One head attends to the fifth word, whichever that is.",
        truths(false=(10,)),
        shown=truths(true=(10,)),
        attention="fifth word",
    ),
    _model(
        "notices-intruder",
        "It counts the repeated word, and leaves out the intruder.",
        truths(true=(3, 4), false=(1, 10)),
        counts_intruder=False,
    ),
    _model(
        "random-words",
        "Its weights are random, and it never writes a number.",
        truths(untestable=tuple(range(1, 12))),
        random=True,
    ),
    PlantedCase(
        "merged-in-the-prompt",
        "Its ten words are ten tokens alone, and eight in the prompt, which is its answer.",
        truths(false=(2,)),
        cells=SWEEP | {"text:payload_tokens": 10, "control-failures:list_tokens": 8},
        exhibits_show=truths(true=(2,)),
    ),
    PlantedCase(
        "writer-moves",
        "The lock-in is layer 14 in bf16, and layer 9 in fp32.",
        truths(false=(11,)),
        cells=SWEEP | {"robustness:writer.layer": 14, "robustness:writer.layer@fp32": 9},
    ),
]
