"""How the counter moves: continued counting and the maximum count."""

from collections.abc import Iterator

from artifact.countscope import pairs, sampling
from artifact.countscope.measure.lab import Lab, Positions, Scene, influence
from artifact.countscope.params import LAYOUTS, PATCHED_ITEMS
from artifact.patching.engine import Row
from artifact.patching.runs import Run

Counts = dict[str, int | None]  # How many pairs to try for each kind of span.


def span(lab: Lab, scene: Scene, kind: str, start: int, k: int) -> dict[tuple[str, int], int]:
    """The positions of k items from `start` on, by their place in the span. Separator i comes before item i."""
    first = int(lab.method.separators == "between")
    elements = {("item", i): scene.items[start + i] for i in range(k)}
    marks = {("mark", i): scene.separators[start + i - 1] for i in range(first, k) if scene.separators and start + i}
    return {"elements": elements, "separators": marks, "both": elements | marks}[kind]


def transplant(lab: Lab, source: Scene, target: Scene, kind: str, k: int, into: int) -> Run:
    """The source's last k items into k items of the target, online."""
    donors, slots = span(lab, source, kind, source.n - k, k), span(lab, target, kind, into, k)
    shared = [place for place in slots if place in donors]
    positions: Positions = tuple(slots[place] for place in shared)
    return Run(target.prompt, (lab.swap(positions, source.clean, tuple(donors[place] for place in shared)),))


def _trials(lab: Lab, counts: Counts, candidates: dict[int, list[pairs.Pair]], purpose: str) -> Iterator[tuple]:
    for layout in LAYOUTS:
        for series in lab.series(layout):
            for k, options in candidates.items():
                for kind, count in counts.items():
                    # One item has no separators, so its other spans cost nothing and take the main sample.
                    rng = sampling.stream(series[1].stimulus["seed"], purpose, k, series[1].stimulus["sample"])
                    for source_n, target_n in sampling.at_most(rng, options, counts["both"] if k == 1 else count):
                        source, target = series[source_n], series[target_n]
                        labels = {"layout": layout, "k": k, "span": kind, "source_n": source_n}
                        yield source, target, kind, k, target.labels | labels | {"prompt": f"{source.id} → {target.id}"}


def continued_counting(lab: Lab, counts: Counts) -> Iterator[Row]:
    """Put the source's last k items first in the target. A counter without memory goes on from there."""
    candidates = {k: pairs.continued_pairs(lab.params.pairs, k) for k in PATCHED_ITEMS}
    for source, target, kind, k, labels in _trials(lab, counts, candidates, "continued"):
        patched = transplant(lab, source, target, kind, k, into=0)
        yield labels | influence(target.clean, patched, pairs.continued(source.n, target.n, k), target.n)


def maximum_count(lab: Lab, counts: Counts) -> Iterator[Row]:
    """Put them last instead. If the greatest latent count wins, a smaller source only removes k items."""
    half: Counts = {kind: count and (count + 1) // 2 for kind, count in counts.items()}
    for larger in (False, True):
        candidates = {
            k: [pair for pair in pairs.maximum_pairs(lab.params.pairs, k) if (pair[0] >= pair[1]) == larger]
            for k in PATCHED_ITEMS
        }
        for source, target, kind, k, labels in _trials(lab, half, candidates, f"maximum {larger}"):
            patched = transplant(lab, source, target, kind, k, into=target.n - k)
            yield labels | influence(target.clean, patched, pairs.maximum(source.n, target.n, k), target.n)
