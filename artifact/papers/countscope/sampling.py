"""The seeded random draws that lists and images share."""

from collections.abc import Iterator, Mapping, Sequence
from random import Random
from typing import Any, TypeVar

from artifact.papers.countscope.params import COUNTS, LONGEST
from artifact.study.seeding import stream

T = TypeVar("T")


def spread(rng: Random, options: Sequence[T], count: int) -> list[T]:
    """Return a systematic sample: evenly spaced from a random start, so that even a few options cover the range."""
    start = rng.random()
    return [options[int((index + start) * len(options) / count)] for index in range(count)]


def at_most(rng: Random, options: Sequence[T], count: int | None) -> list[T]:
    """Return a systematic sample of `count` options, or all of them if there are no more or `count` is None."""
    return list(options) if count is None or count >= len(options) else spread(rng, options, count)


def pairs(series: Mapping[int, T], rng: Random, options: Sequence[Any], count: int | None) -> list[tuple[T, T]]:
    """Return a source and a target from a series, for at most `count` of the pairs of counts in `options`."""
    return [(series[source], series[target]) for source, target in at_most(rng, options, count)]


def lengths(category: str, least: int = 1) -> range:
    """Return the lengths that a category allows. `replicate` repeats some types but not all, so it needs three."""
    return COUNTS[max(least, 3 if category == "replicate" else 1) - 1 :]


def types(rng: Random, pool: Sequence[str], category: str, n: int) -> list[str]:
    """Draw n items: of one type (`monotypic`), all different (`unique`), or with some repeats (`replicate`)."""
    if category == "monotypic":
        return [rng.choice(pool)] * n
    if category == "unique":
        return rng.sample(pool, n)
    present = rng.sample(pool, rng.randint(2, n - 1))
    return rng.sample(present + rng.choices(present, k=n - len(present)), n)


def series(seed: int, pool: Sequence[str], category: str, sample: int) -> list[str]:
    """Draw nine items, whose first n are the stimulus of count n. Monotypic series use each type before any repeats."""
    if category == "monotypic":
        return [stream(seed, "series").sample(pool, len(pool))[sample % len(pool)]] * LONGEST
    return types(stream(seed, "series", category, sample), pool, category, LONGEST)


def groups(rng: Random, pool: Sequence[str], gaps: Sequence[int] | None) -> list[str]:
    """Draw items in groups of one type. With `gaps`, the first type returns after a gap of one of those sizes.

    The last group has at least two items, because CountScope also reads 1 where it finds no count.
    """
    first, second, third = rng.sample(pool, 3)
    if gaps is None:
        last = rng.randint(2, 4)
        return [first] * rng.randint(1, 3) + [second] * rng.randint(0, 2) + [third] * last
    gap = rng.choice(gaps)
    last = rng.randint(2, min(3, LONGEST - gap - 1))
    return [first] * rng.randint(1, min(3, LONGEST - gap - last)) + [second] * gap + [first] * last


def arranged(seed: int, pool: Sequence[str], gaps: Sequence[int], count: int, *purpose: str) -> Iterator[tuple]:
    """Yield the name of each arrangement of groups, with the number and the items of each of its `count` samples."""
    for name, sizes in {"grouped": None, "interrupted": gaps, "interrupted_by_one": [1]}.items():
        rng = stream(seed, *purpose, name)
        yield from ((name, sample, groups(rng, pool, sizes)) for sample in range(count))


def labels(rng: Random, items: Sequence[str]) -> dict[str, Any]:
    """Return the ground truth of a stimulus. `asked` is the type that a specific question names."""
    asked = rng.choice(sorted(set(items)))
    last_group = next((back for back, item in enumerate(reversed(items)) if item != items[-1]), len(items))
    truth = {"items": list(items), "n": len(items), "asked": asked, "asked_count": items.count(asked)}
    return truth | {"type_count": items.count(items[-1]), "last_group": last_group}
