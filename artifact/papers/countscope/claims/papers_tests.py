"""Whether the countscope paper's own evidence came out again: its exhibits, read as it reads them.

Its scores have no null. A patch that merely destroys the answer earns a drop of 1, and a CI of 0.5.
"""

from artifact.papers.countscope.claims.shared import OPPOSITE, exceeds, in_order, is_vision, size
from artifact.papers.countscope.params import FEW, LONGEST
from artifact.study.claims import Evidence, Outcome, all_of


def large(cells: Evidence, cell: str, sentence: str) -> Outcome:
    """The sentence has `{}` where the number goes."""
    return Outcome(size(cells, cell), sentence.format(cells.quote(cell)))


def small(cells: Evidence, cell: str, sentence: str) -> Outcome:
    """The paper calls a score negligible, so only a large one speaks against it."""
    return Outcome(OPPOSITE[size(cells, cell)], sentence.format(cells.quote(cell)))


def greater(cells: Evidence, one: str, other: str, sentence: str, margin: float | None = None) -> Outcome:
    status = exceeds(cells, one, other, cells.limits.no_effect if margin is None else margin)
    return Outcome(status, sentence.format(cells.quote(one), cells.quote(other)))


def context(cells: Evidence) -> Outcome:
    return all_of(
        large(cells, "s1:zero_context.drop", "Zeroing the context costs the right count {},"),
        small(cells, "s1:zero_question.drop", "and zeroing the question {}."),
        large(cells, "s1:swap_context.ci", "Swapping the context gives a CI of {},"),
        small(cells, "s1:swap_question.ci", "and swapping the question {}."),
    )


def last_item(cells: Evidence) -> Outcome:
    final, other = "s1:zero_final_item.drop", "s1:zero_other_item.drop"
    both = greater(cells, final, other, "Zeroing the last item costs the right count {}, and zeroing another {}.")
    return both._replace(status=all_of(both, large(cells, final, "")).status)


def background(cells: Evidence) -> Outcome:
    grid = max(cells.names("s2:background.grid#.p"))
    sentence = (
        f"On {grid}×{grid} tokens, CountScope reads the count with {{}} from the background and {{}} from the objects."
    )
    return greater(cells, f"s2:background.grid{grid}.p", f"s2:foreground.grid{grid}.p", sentence)


def position(cells: Evidence) -> Outcome:
    cell = f"f4:{cells.params.countscope.images.category if is_vision(cells) else 'monotypic'}.own_position.p"
    (low, high), least = cells.interval(cell), cells.limits.own_position
    sentence = f"CountScope gives an item's own position a mean probability of {cells.quote(cell)}."
    return Outcome("holds" if low > least else "fails" if high < least else "inconclusive", sentence)


def continues(cells: Evidence) -> Outcome:
    first, last = "t3:first.k2.ci", "t3:last.k2.ci"
    both = greater(cells, first, last, "At k = 2 the CI is {} with the question first, and {} with it last.", 0)
    return both._replace(status=all_of(both, large(cells, first, "")).status)


def greatest(cells: Evidence) -> Outcome:
    return all_of(
        large(cells, "t4:first.larger.k2.ci", "At k = 2 the CI is {} for a larger source,"),
        large(cells, "t4:first.smaller.k2.ci", "and {} for a smaller one."),
    )


def per_type(cells: Evidence) -> Outcome:
    """Figure 5 sets the counts of a type against the total. It does not show that a counter starts again."""
    sentence = "In grouped lists, the last item gives its type's count {} and the total {}."
    grouped = greater(cells, "f5:grouped.type.p", "f5:grouped.total.p", sentence)
    if is_vision(cells):
        return grouped
    specific = max("f5:interrupted.type.p", "f5:interrupted.last_group.p", key=cells.number)
    sentence = "After a gap, it gives the count of its type or its last group {}, and the total {}."
    return all_of(grouped, greater(cells, specific, "f5:interrupted.total.p", sentence))


def deeper(cells: Evidence) -> Outcome:
    layers = {n: cells.optional(name) for n, name in cells.names("f6:decoded#.layer").items()}
    if len(shown := {n: layer for n, layer in layers.items() if layer is not None}) <= LONGEST // 2:
        return Outcome(
            "fails", f"Only {len(shown)} of the nine numbers rise or fall with depth, so there is no staircase."
        )
    return in_order(cells, shown)


def additive(cells: Evidence) -> Outcome:
    own = large(cells, "t5:mean.ci", "Adding a difference of positions at the paper's depth gives a mean CI of {}.")
    return own if is_vision(cells) else all_of(own, large(cells, "t20:mean.ci", "On animals it gives {}."))


def separators(cells: Evidence) -> Outcome:
    return large(
        cells, "text:separators.monotypic.drop", "Copying the first separator to all costs the right count {}."
    )


def fades(cells: Evidence) -> Outcome:
    sentence = "The last object gives the total {} of five objects, and {} of eight."
    return greater(cells, f"f3:n{FEW[-1]}.position{FEW[-1]}.p", "f3:n8.position8.p", sentence)
