"""Tables 3 and 4: patch the source's last k items into the target, and score the predicted count."""

from collections.abc import Iterator
from itertools import product

from artifact.papers.countscope import pairs, sampling
from artifact.papers.countscope.measure.setting import CountingPrompt, Positions, Setting, influence
from artifact.papers.countscope.params import LAYOUTS, PATCHED_ITEMS
from artifact.patching.engine import Row
from artifact.patching.runs import Run
from artifact.study.seeding import stream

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


def _trials(setting: Setting, counts: Counts, candidates: dict[int, list[pairs.Pair]], purpose: str) -> Iterator[tuple]:
    for layout in LAYOUTS:
        for series in setting.series(layout):
            for k, options in candidates.items():
                for kind, count in counts.items():
                    # One item has no separators, so its other spans cost nothing and take the main sample.
                    rng = stream(series[1].stimulus["seed"], purpose, k, series[1].stimulus["sample"])
                    for source_n, target_n in sampling.at_most(rng, options, counts["both"] if k == 1 else count):
                        source, target = series[source_n], series[target_n]
                        labels = {"layout": layout, "k": k, "span": kind, "source_n": source_n}
                        yield source, target, kind, k, target.labels | labels | {"prompt": f"{source.id} → {target.id}"}


def continued_counting(setting: Setting, counts: Counts) -> Iterator[Row]:
    """Tables 3 and 13 to 15: put the source's last k items first in the target, and expect Ns + Nt − k."""
    candidates = {k: pairs.continued_pairs(setting.params.pairs, k) for k in PATCHED_ITEMS}
    for source, target, kind, k, labels in _trials(setting, counts, candidates, "continued"):
        patched = transplant(setting, source, target, kind, k, into=0)
        yield labels | influence(target.clean, patched, pairs.continued(source.n, target.n, k), target.n)


def next_item(setting: Setting, count: int | None) -> Iterator[Row]:
    """Section 4.3.2: after that patch, read the target's item k + 1 with CountScope, and expect Ns + 1."""
    for series, k in product(setting.series("first"), PATCHED_ITEMS):
        rng = stream(series[1].stimulus["seed"], "next item", k, series[1].stimulus["sample"])
        options = [pair for pair in pairs.continued_pairs(setting.params.pairs, k) if k < min(pair)]
        for source_n, target_n in sampling.at_most(rng, options, count):
            source, target = series[source_n], series[target_n]
            item, patched = setting.item(target, k), transplant(setting, source, target, "both", k, into=0)
            readings = setting.countscope(target, item), setting.countscope(target, item, run=patched)
            labels = target.labels | {"k": k, "prompt": f"{source.id} → {target.id}"}
            yield labels | influence(*readings, source_n + 1, k + 1)


def maximum_count(setting: Setting, counts: Counts) -> Iterator[Row]:
    """Tables 4 and 17 to 19: put the source's last k items last in the target, and expect max(Ns, Nt − k)."""
    half: Counts = {kind: None if count is None else (count + 1) // 2 for kind, count in counts.items()}
    for larger in (False, True):
        candidates = {
            k: [pair for pair in pairs.maximum_pairs(setting.params.pairs, k) if (pair[0] >= pair[1]) == larger]
            for k in PATCHED_ITEMS
        }
        for source, target, kind, k, labels in _trials(setting, half, candidates, f"maximum {larger}"):
            patched = transplant(setting, source, target, kind, k, into=target.n - k)
            yield labels | influence(target.clean, patched, pairs.maximum(source.n, target.n, k), target.n)
