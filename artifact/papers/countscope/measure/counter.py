"""Tables 3 and 4: patch the source's last k items into the target, and score the predicted count.

Ns and Nt are the numbers of items in the source and the target. If each item carries a running count, then patching the
last two of five items over the first two of four makes the model count on from 5, and answer 7.
"""

from collections.abc import Iterator
from itertools import product

from artifact.papers.countscope import pairs, sampling
from artifact.papers.countscope.measure.setting import CountingPrompt, Positions, Setting, influence
from artifact.papers.countscope.params import LAYOUTS, PATCHED_ITEMS
from artifact.patching.engine import Row
from artifact.patching.runs import Run

Counts = dict[str, int | None]  # How many pairs to try for each kind of span.


def span(setting: Setting, prompt: CountingPrompt, kind: str, start: int, k: int) -> dict[tuple[str, int], int]:
    """Return the positions of k items from `start` on, by their place in the span. Separator i precedes item i."""
    first = 1 if setting.method.separators == "between" else 0
    elements = {("item", i): prompt.items[start + i] for i in range(k)}
    marks = {("mark", i): prompt.separators[start + i - 1] for i in range(first, k) if prompt.separators and start + i}
    return {"elements": elements, "separators": marks, "both": elements | marks}[kind]


def transplant(setting: Setting, source: CountingPrompt, target: CountingPrompt, kind: str, k: int, into: int) -> Run:
    """Return the target with the source's last k items patched into k of its own from `into` on, online."""
    donors, slots = span(setting, source, kind, source.n - k, k), span(setting, target, kind, into, k)
    shared = [place for place in slots if place in donors]
    positions: Positions = tuple(slots[place] for place in shared)
    return Run(target.encoded, (setting.swap(positions, source.clean, tuple(donors[place] for place in shared)),))


def _trials(setting: Setting, counts: Counts, candidates: dict[int, list], purpose: str) -> Iterator[tuple]:
    """Yield a source, a target, a kind of span, k and their labels, for a sample of the candidate pairs of each k."""
    for layout in LAYOUTS:
        for series, k, kind in product(setting.series(layout), candidates, counts):
            # One item has no separators, so its other spans cost nothing and can use the main sample.
            count = counts["both" if k == 1 else kind]
            for source, target in sampling.pairs(series, series[1].rng(purpose, k), candidates[k], count):
                labels = {"layout": layout, "k": k, "span": kind, "source_n": source.n}
                yield source, target, kind, k, target.labels_with(source) | labels


def continued_counting(setting: Setting, counts: Counts) -> Iterator[Row]:
    """Tables 3 and 13 to 15: put the source's last k items first in the target, and expect Ns + Nt − k."""
    candidates = {k: pairs.continued_pairs(setting.params.pairs, k) for k in PATCHED_ITEMS}
    for source, target, kind, k, labels in _trials(setting, counts, candidates, "continued"):
        patched = transplant(setting, source, target, kind, k, into=0)
        yield labels | influence(target.clean, patched, pairs.continued(source.n, target.n, k), target.n)


def next_item(setting: Setting, count: int | None) -> Iterator[Row]:
    """Section 4.3.2: after that patch, read the target's item k + 1 with CountScope, and expect Ns + 1."""
    for series, k in product(setting.series("first"), PATCHED_ITEMS):
        options = [pair for pair in pairs.continued_pairs(setting.params.pairs, k) if k < min(pair)]
        for source, target in sampling.pairs(series, series[1].rng("next item", k), options, count):
            item, patched = setting.item(target, k), transplant(setting, source, target, "both", k, into=0)
            readings = setting.countscope(target, item), setting.countscope(target, item, run=patched)
            yield target.labels_with(source) | {"k": k} | influence(*readings, source.n + 1, k + 1)


def maximum_count(setting: Setting, counts: Counts) -> Iterator[Row]:
    """Tables 4 and 17 to 19: put the source's last k items last in the target, and expect max(Ns, Nt − k)."""
    half: Counts = {kind: None if count is None else (count + 1) // 2 for kind, count in counts.items()}
    options = {k: pairs.maximum_pairs(setting.params.pairs, k) for k in PATCHED_ITEMS}
    for larger in (False, True):
        candidates = {k: [(ns, nt) for ns, nt in options[k] if (ns >= nt) == larger] for k in options}
        for source, target, kind, k, labels in _trials(setting, half, candidates, f"maximum {larger}"):
            patched = transplant(setting, source, target, kind, k, into=target.n - k)
            yield labels | influence(target.clean, patched, pairs.maximum(source.n, target.n, k), target.n)
