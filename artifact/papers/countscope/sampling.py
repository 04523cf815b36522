"""Seeded draws that lists and images share."""

from collections.abc import Sequence
from random import Random
from typing import Any, TypeVar

from artifact.papers.countscope.params import COUNTS, LONGEST
from artifact.study.seeding import stream

T = TypeVar("T")


def spread(rng: Random, options: Sequence[T], count: int) -> list[T]:
    """A systematic sample: evenly spaced from a random start, so that even a few cover the range."""
    start = rng.random()
    return [options[int((index + start) * len(options) / count)] for index in range(count)]


def at_most(rng: Random, options: Sequence[T], count: int | None) -> list[T]:
    return list(options) if count is None or count >= len(options) else spread(rng, options, count)


def lengths(category: str, least: int = 1) -> range:
    """A `replicate` list repeats some types but not all, which takes three items."""
    return COUNTS[max(least, 3 if category == "replicate" else 1) - 1 :]


def types(rng: Random, pool: Sequence[str], category: str, n: int) -> list[str]:
    if category == "monotypic":
        return [rng.choice(pool)] * n
    if category == "unique":
        return rng.sample(pool, n)
    present = rng.sample(pool, rng.randint(2, n - 1))
    return rng.sample(present + rng.choices(present, k=n - len(present)), n)


def series(seed: int, pool: Sequence[str], category: str, sample: int) -> list[str]:
    """Nine items, whose first n make the stimulus of n. Monotypic series go through the types without repeats."""
    if category == "monotypic":
        return [stream(seed, "series").sample(pool, len(pool))[sample % len(pool)]] * LONGEST
    return types(stream(seed, "series", category, sample), pool, category, LONGEST)


def groups(rng: Random, pool: Sequence[str], gaps: Sequence[int] | None) -> list[str]:
    """Runs of one type. With gaps, the first type returns after one.

    The last run has at least two items, since CountScope reads 1 where it finds nothing.
    """
    first, second, third = rng.sample(pool, 3)
    if gaps is None:
        last = rng.randint(2, 4)
        return [first] * rng.randint(1, 3) + [second] * rng.randint(0, 2) + [third] * last
    gap = rng.choice(gaps)
    last = rng.randint(2, min(3, LONGEST - gap - 1))
    return [first] * rng.randint(1, min(3, LONGEST - gap - last)) + [second] * gap + [first] * last


def arrangements(gaps: Sequence[int]) -> dict[str, Sequence[int] | None]:
    return {"grouped": None, "interrupted": gaps, "interrupted_by_one": [1]}


def labels(rng: Random, items: Sequence[str]) -> dict[str, Any]:
    """The ground truth of a stimulus. `asked` is the type that a specific question names."""
    asked = rng.choice(sorted(set(items)))
    last_group = next((back for back, item in enumerate(reversed(items)) if item != items[-1]), len(items))
    truth = {"items": list(items), "n": len(items), "asked": asked, "asked_count": items.count(asked)}
    return truth | {"type_count": items.count(items[-1]), "last_group": last_group}
