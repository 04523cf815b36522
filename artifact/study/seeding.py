"""Seeded random number generators."""

from random import Random
from typing import Any


def stream(seed: int, *purpose: Any) -> Random:
    """Return a generator that depends only on the seed and the purpose, as in `stream(42, "swap", sample)`.

    Each purpose has its own generator, so drawing more samples of one kind does not change those of another.
    """
    return Random("/".join(map(str, (seed, *purpose))))
