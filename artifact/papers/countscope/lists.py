"""The text stimuli: lists of fruits and animals, with the character span of each item and separator."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import Any

from artifact.papers.countscope import sampling
from artifact.papers.countscope.params import ALTERATIONS, CATEGORIES, COUNTS, ListParams, ListSamples
from artifact.study.seeding import stream


def marks(rng: Random, params: ListParams, alteration: str, gaps: int) -> list[str]:
    """Return the mark that precedes the space in each gap between items. An alteration changes at least one comma."""
    if alteration in ("plain", "none"):
        return ["," if alteration == "plain" else ""] * gaps
    altered = [rng.random() < params.altered_share for _ in range(gaps)]
    if not any(altered):
        altered[rng.randrange(gaps)] = True
    options = {"various": params.other_marks, "less": [""], "more": [",,"]}[alteration]
    return [rng.choice(options) if change else "," for change in altered]


def write(items: Sequence[str], between: Sequence[str] | None = None, gap: str = " ") -> dict[str, Any]:
    """Join the items with these marks, by default commas, each followed by `gap`. Return the text with its spans."""
    text, item_spans, separator_spans = "", [], []
    for item, mark in zip(items, [None, *(between or [","] * (len(items) - 1))], strict=True):
        if mark:
            separator_spans.append([len(text), len(text) + len(mark)])
        text += "" if mark is None else mark + gap
        item_spans.append([len(text), len(text) + len(item)])
        text += item
    return {"text": text, "item_spans": item_spans, "separator_spans": separator_spans}


def draw(params: ListParams, samples: ListSamples, seed: int) -> Iterator[dict[str, Any]]:
    """Yield all the lists of one seed. The column `set` says which experiments use each."""
    fruits = list(params.fruits)

    def row(group: str, category: str, sample: int, items: list[str], alteration: str = "plain") -> dict[str, Any]:
        rng = stream(seed, group, category, alteration, sample, len(items))
        named = {"seed": seed, "set": group, "category": category, "alteration": alteration, "sample": sample}
        return named | sampling.labels(rng, items) | write(items, marks(rng, params, alteration, len(items) - 1))

    for category in CATEGORIES:
        for alteration in ("plain", *ALTERATIONS):
            rng = stream(seed, "accuracy", category, alteration)
            count, least = (samples.accuracy, 1) if alteration == "plain" else (samples.altered, 2)
            for sample, n in enumerate(sampling.spread(rng, sampling.lengths(category, least), count)):
                yield row("accuracy", category, sample, sampling.types(rng, fruits, category, n), alteration)
    for sample in range(samples.series):
        for category in dict.fromkeys(["monotypic", "unique", params.polytypic]):
            items = sampling.series(seed, fruits, category, sample)
            yield from (row("series", category, sample, items[:n]) for n in COUNTS)
        yield row("animals", "monotypic", sample, sampling.series(seed, list(params.animals), "monotypic", sample))
    for sample, fruit in enumerate(fruits):
        yield from (row("types", "monotypic", sample, [fruit] * n) for n in COUNTS)
    for name, sample, items in sampling.arranged(seed, fruits, params.gaps, samples.grouped):
        yield row("groups", name, sample, items)


def rows(params: Any, profile: Any) -> list[dict[str, Any]]:
    """Return the lists of all the profile's seeds."""
    return [row for seed in profile.seeds for row in draw(params.countscope.lists, profile.lists, seed)]
