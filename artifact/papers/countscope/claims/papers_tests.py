"""Tests of whether the countscope paper's own evidence was reproduced. They read its exhibits as the paper does.

Its scores have no baseline: a patch that merely destroys the answer earns a drop of 1, and a causal influence (CI)
of 0.5.
"""

from artifact.papers.countscope.claims.criteria import exceeds, in_order, is_vision, large, negligible
from artifact.papers.countscope.params import FEW, LONGEST
from artifact.study.claims import Decision, Evidence, all_of, decide, holds_if, weakest
from artifact.study.keys import LENGTH, Axis

GRID, DECODED, POSITION = Axis("grid", "grid"), Axis("decoded", "decoded"), Axis("position", "position")


def context(cells: Evidence) -> Decision:
    """Claim 1: zeroing or swapping the list or image matters, and doing so to the question does not."""
    zeroed = [cells.estimate("s1", patch, "drop") for patch in ("zero_context", "zero_question")]
    swapped = [cells.estimate("s1", patch, "ci") for patch in ("swap_context", "swap_question")]
    statuses = (weakest(large(cells, context), negligible(cells, question)) for context, question in (zeroed, swapped))
    return decide(weakest(*statuses), "context_and_question", zeroed=zeroed, swapped=swapped)


def last_item(cells: Evidence) -> Decision:
    """Claim 2: zeroing the last item costs much, and more than zeroing another item."""
    last, other = (cells.estimate("s1", patch, "drop") for patch in ("zero_final_item", "zero_other_item"))
    status = weakest(large(cells, last), exceeds(last, other, cells.limits.no_effect))
    return decide(status, "items_zeroed", last=last, other=other)


def background(cells: Evidence) -> Decision:
    """Claim 3: on the largest grid, CountScope reads the count better from the background than from the objects."""
    grid = max(cells.along("s2", "background", GRID, "p"))
    ground, objects = (cells.estimate("s2", region, GRID(grid), "p") for region in ("background", "foreground"))
    status = exceeds(ground, objects, cells.limits.no_effect)
    return decide(status, "regions_decoded", grid=grid, background=ground, objects=objects)


def position(cells: Evidence) -> Decision:
    """Claim 4: CountScope reads an item's own position from it (the diagonal of Figure 4)."""
    category = cells.params.countscope.images.category if is_vision(cells) else "monotypic"
    p = cells.estimate("f4", category, "own_position", "p")
    least = cells.limits.own_position
    return decide(holds_if(p.low > least, fails_if=p.high < least), "position_decoded", p=p)


def continues(cells: Evidence) -> Decision:
    """Claim 5: in Table 3 at k = 2, the CI is large with the question first, and greater than with it last."""
    first, last = (cells.estimate("t3", layout, "k2", "ci") for layout in ("first", "last"))
    return decide(weakest(large(cells, first), exceeds(first, last, 0)), "continued_ci", first=first, last=last)


def greatest(cells: Evidence) -> Decision:
    """Claim 6: in Table 4 at k = 2, the CI is large for both larger and smaller sources."""
    larger, smaller = (cells.estimate("t4", "first", source, "k2", "ci") for source in ("larger", "smaller"))
    return decide(weakest(large(cells, larger), large(cells, smaller)), "greatest_ci", larger=larger, smaller=smaller)


def per_type(cells: Evidence) -> Decision:
    """Claim 7: in Figure 5, a count of the item's type beats the total. The figure cannot show a counter restarting."""
    of_type, total = (cells.estimate("f5", "grouped", count, "p") for count in ("type", "total"))
    grouped = decide(exceeds(of_type, total, cells.limits.no_effect), "grouped_decoded", of_type=of_type, total=total)
    if is_vision(cells):
        return grouped
    best = max("type", "last_group", key=lambda count: cells.number("f5", "interrupted", count, "p"))
    of_type, total = (cells.estimate("f5", "interrupted", count, "p") for count in (best, "total"))
    status = exceeds(of_type, total, cells.limits.no_effect)
    return all_of(grouped, decide(status, "interrupted_decoded", of_type=of_type, total=total))


def deeper(cells: Evidence) -> Decision:
    """Claim 8: in Figure 6, most numbers vary with depth, and they appear in order."""
    layers = {n: layer for n, layer in cells.series("f6", DECODED, "layer").items() if layer is not None}
    if len(layers) <= LONGEST // 2:
        return decide("fails", "few_numbers_vary", numbers=len(layers))
    return in_order(cells, layers)


def additive(cells: Evidence) -> Decision:
    """Claim 9: the mean CI of Table 5 is large, and for lists so is that of Table 20, on animals."""
    ci = cells.estimate("t5", "mean", "ci")
    same_type = decide(large(cells, ci), "shift_ci", ci=ci)
    if is_vision(cells):
        return same_type
    ci = cells.estimate("t20", "mean", "ci")
    return all_of(same_type, decide(large(cells, ci), "animal_shift_ci", ci=ci))


def separators(cells: Evidence) -> Decision:
    """Claim 10: copying the first separator's states to every separator costs much."""
    drop = cells.estimate("text", "separators", "monotypic", "drop")
    return decide(large(cells, drop), "separator_drop", drop=drop)


def fades(cells: Evidence) -> Decision:
    """Claim 11: in Figure 3, the last of five objects gives the total better than the last of eight."""
    five, eight = (cells.estimate("f3", LENGTH(n), POSITION(n), "p") for n in (FEW[-1], 8))
    return decide(exceeds(five, eight, cells.limits.no_effect), "last_object_decoded", five=five, eight=eight)
