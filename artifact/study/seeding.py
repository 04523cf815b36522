"""Random draws that a seed decides."""

from random import Random
from typing import Any


def stream(seed: int, *purpose: Any) -> Random:
    """Each purpose draws from its own stream, so more samples of one kind change no other."""
    return Random("/".join(map(str, (seed, *purpose))))
