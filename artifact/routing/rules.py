"""The paper's definitions over top digits. Layers count from 1."""

from collections.abc import Sequence


def label(wrong: int | None, d0: int, d1: int, d2: int) -> str:
    """Which sublayer wrote or erased the wrong answer."""
    if d0 != wrong and d1 == wrong:
        return "attention"
    if d1 != wrong and d2 == wrong:
        return "mlp"
    if d0 == wrong and d1 != wrong:
        return "attention-erases"
    if d1 == wrong and d2 != wrong:
        return "mlp-erases"
    return "none"


def lock_in(wrong: int | None, d2: Sequence[int]) -> int | None:
    """The first layer from which the wrong answer leads through the last."""
    layer = len(d2)
    while layer and d2[layer - 1] == wrong:
        layer -= 1
    return layer + 1 if layer < len(d2) else None


def depth(layer: int | None, layers: int) -> float | None:
    return None if layer is None else 100 * layer / layers
