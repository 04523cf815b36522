"""The paper's definitions in terms of the logit lens's top digits.

Layers count from 1. The rules take and return `Reading`s, so a near tie between two digits carries over to the result.
"""

from collections.abc import Mapping, Sequence
from itertools import groupby

from artifact.base.layers import by_layer_number
from artifact.base.near_ties import Reading, fold, propagate


def label(wrong: int | None, d0: Reading, d1: Reading, d2: Reading) -> Reading:
    """Return which sublayer of a layer wrote or erased the wrong answer.

    `d0`, `d1` and `d2` are the top digits entering the layer, after its attention and after its MLP.
    """

    def name(enters: bool, after_attention: bool, leaves: bool) -> str:
        if after_attention and not enters:
            return "attention"
        if leaves and not after_attention:
            return "mlp"
        if enters and not after_attention:
            return "attention-erases"
        if after_attention and not leaves:
            return "mlp-erases"
        return "none"

    return propagate(name, d0.equals(wrong), d1.equals(wrong), d2.equals(wrong))


def lock_in(wrong: int | None, d2: Sequence[Reading]) -> Reading:
    """Return the lock-in layer: the first from which the wrong answer is the top digit after every layer."""
    leads = by_layer_number(digit.equals(wrong) for digit in d2)
    return fold(lambda since, layer, leading: (since or layer) if leading else None, None, leads)


def wrong_answer(answer: Reading, count: int) -> Reading:
    """Return the answer if it is a number and not the right one, and otherwise None."""
    return propagate(lambda number: None if number == count else number, answer)


def settled(answers: Mapping[int, int | None]) -> tuple[int | None, list[int]]:
    """Return the wrong answer that is given at the most consecutive lengths, and those lengths."""
    wrong = {n: answer for n, answer in answers.items() if answer != n}
    runs = [(answer, list(lengths)) for answer, lengths in groupby(answers, wrong.get) if answer is not None]
    return max(runs, key=lambda run: len(run[1]), default=(None, []))
