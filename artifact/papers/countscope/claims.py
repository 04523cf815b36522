"""The countscope paper's claims, as rules over one model's cells. docs/claims.md gives the thresholds' grounds."""

import statistics

from artifact.base.schema import Section
from artifact.papers.countscope.params import COUNTS
from artifact.study.evidence import Claim, Evidence, Outcome, all_of, whether

TEXT, VISION, BOTH = ("lists",), ("images",), ("lists", "images")


class Thresholds(Section):
    effect: float
    no_effect: float
    own_position: float
    decoded: float
    depth_correlation: float


def is_vision(cells: Evidence) -> bool:
    return cells.model in cells.params.countscope.images.grids


def context(cells: Evidence) -> Outcome:
    return all_of(
        *(cells.above(f"s1:{name}", cells.limits.effect) for name in ("zero_context.drop", "swap_context.ci")),
        *(cells.below(f"s1:{name}", cells.limits.no_effect) for name in ("zero_question.drop", "swap_question.ci")),
    )


def last_item(cells: Evidence) -> Outcome:
    final = "s1:zero_final_item.drop"
    return all_of(cells.above(final, cells.limits.effect), cells.above(final, "s1:zero_other_item.drop"))


def background(cells: Evidence) -> Outcome:
    grid = max(cells.names("s2:background.grid#.p"))
    return cells.above(f"s2:background.grid{grid}.p", f"s2:foreground.grid{grid}.p")


def position(cells: Evidence) -> Outcome:
    category = cells.params.countscope.images.category if is_vision(cells) else "monotypic"
    return cells.above(f"f4:{category}.own_position.p", cells.limits.own_position)


def continues(cells: Evidence) -> Outcome:
    return all_of(cells.above("t3:first.k2.ci", cells.limits.effect), cells.above("t3:first.k2.ci", "t3:last.k2.ci"))


def greatest(cells: Evidence) -> Outcome:
    return all_of(*(cells.above(f"t4:first.{size}.k2.ci", cells.limits.effect) for size in ("smaller", "larger")))


def per_type(cells: Evidence) -> Outcome:
    return all_of(
        cells.above("f5:grouped.type.p", "f5:grouped.total.p"),
        cells.above("f5:interrupted.last_group.p", "f5:interrupted.type.p"),
    )


def deeper(cells: Evidence) -> Outcome:
    curves = {
        n: {layer: cells.number(name, "probability") for layer, name in cells.names(f"f6:L#.decoded{n}.p").items()}
        for n in COUNTS
    }
    peaks = {n: max(p, key=p.__getitem__) for n, p in curves.items() if max(p.values()) >= cells.limits.decoded}
    if len(peaks) < 3:
        return "fails", f"Only {len(peaks)} of the nine numbers are read at any depth."
    layers = list(peaks.values())
    ranks = [sum(other < layer for other in layers) + layers.count(layer) / 2 for layer in layers]
    correlation = statistics.correlation(ranks, range(len(ranks))) if len(set(layers)) > 1 else 0
    listed = ", ".join(f"{n} at L{layer}" for n, layer in peaks.items())
    return whether(
        correlation >= cells.limits.depth_correlation, f"Peaks: {listed}; rank correlation {correlation:.2f}."
    )


def additive(cells: Evidence) -> Outcome:
    exhibits = ("t5",) if is_vision(cells) else ("t5", "t20")
    return all_of(*(cells.above(f"{name}:mean.ci", cells.limits.effect) for name in exhibits))


def separators(cells: Evidence) -> Outcome:
    return all_of(
        *(cells.above(f"text:separators.{each}.drop", cells.limits.effect) for each in ("monotypic", "unique"))
    )


def fades(cells: Evidence) -> Outcome:
    return cells.above("f3:n5.mean.p", "f3:n8.mean.p")


def cutting(cells: Evidence) -> Outcome:
    return cells.above("s3:partitioned.accuracy", "s3:cot.accuracy")


CLAIMS = [
    Claim("countscope", number, text, roles, tuple(f"countscope-{name}" for name in exhibits.split()), rule)
    for number, (text, roles, exhibits, rule) in enumerate(
        [
            ("The count lies in the context, not the question.", BOTH, "s1", context),
            ("In text it lies in the last item.", TEXT, "s1", last_item),
            ("In large images the background holds more of it than the objects.", VISION, "s2", background),
            ("Each item holds its position.", BOTH, "f4", position),
            ("Counting continues from a patched count, more so with the question first.", BOTH, "t3", continues),
            ("The answer follows the greatest latent count.", BOTH, "t4", greatest),
            ("Counters are per type, and reset after a gap.", BOTH, "f5", per_type),
            ("Larger counts need deeper layers.", BOTH, "f6", deeper),
            ("Counts add linearly, across types.", BOTH, "t5 t20", additive),
            ("Separators are a shortcut.", TEXT, "text", separators),
            ("Vision loses the signal beyond five objects.", VISION, "f3", fades),
            ("Cutting the image helps more than chain of thought.", VISION, "s3", cutting),
        ],
        start=1,
    )
]
