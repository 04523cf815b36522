"""How each stage's work grows with its samples. The weights are rough, and need only be in proportion."""

from typing import Any

EVERY_PAIR, EVERY_SHIFT = 30, 6


def capped(sample: int | None, every: int = EVERY_PAIR) -> int:
    return min(sample or every, every)


def list_accuracy(profile: Any, seeds: int, vision: bool) -> float:
    return seeds * (profile.lists.accuracy + (0 if vision else 2 * profile.lists.altered))


def list_patching(profile: Any, seeds: int, vision: bool) -> float:
    return seeds * profile.lists.series * (6 + capped(profile.lists.pairs) + 2 * capped(profile.lists.main_pairs))


def list_reading(profile: Any, seeds: int, vision: bool) -> float:
    own = profile.lists
    return seeds * (own.series * (15 + 3 * capped(own.shifts, EVERY_SHIFT) + 4 * capped(own.depths)) + own.grouped)


def image_accuracy(profile: Any, seeds: int, vision: bool) -> float:
    return seeds * (4 * profile.images.accuracy + 12 * profile.images.sizes + 4 * profile.images.crowd)


def image_patching(profile: Any, seeds: int, vision: bool) -> float:
    own = profile.images
    return seeds * (own.series * (150 + 12 * capped(own.pairs)) + 6 * own.grouped)
