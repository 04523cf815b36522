"""Tests of whether the countscope paper's claims stand after our controls.

They read `control-map`, where an *effect* is the probability of the expected answer after a patch, minus that of the
same answer when the donor has another count. A patch that merely destroys the answer therefore has no effect. Most
tests first search for the tokens and layers at which the model shows the effect.
"""

from artifact.papers.countscope.claims import criteria
from artifact.papers.countscope.claims.criteria import MAP, exceeds, is_vision, large, negligible
from artifact.papers.countscope.claims.place_search import ITEMS, PatchPlace, PlaceSearch, effect_at, search_places
from artifact.study.claims import Decision, Evidence, Rule, all_of, decide, holds_if, unless
from artifact.study.keys import LENGTH

WHOLE_CONTEXT_TESTS = {"first": "whole_first", "last": "whole_last"}  # By the place of the question.
# For each kind of list with several types: the test of the count that claim 7 predicts, and the test of its rival.
TYPE_TESTS = {
    "grouped": ("grouped_type_count", "grouped_n"),
    "interrupted": ("interrupted_last_group", "interrupted_type_count"),
}


def stating_the_range(rule: Rule) -> Rule:
    """Make a rule say so when it was applied only to counts up to five."""
    return lambda cells: rule(cells).adding("only_to_five") if criteria.counts_only_to_five(cells) else rule(cells)


def patching_does_not_work(cells: Evidence, layout: str | None) -> Decision | None:
    """Rule out a model in which even patching the whole list or image does not carry the count over."""
    effect = effect_at(cells, WHOLE_CONTEXT_TESTS[layout or criteria.default_layout(cells)], PatchPlace("context"))
    if effect.value < cells.limits.effect:
        return decide("untestable", "patching_does_not_work", effect=effect, least=cells.limits.effect)
    return None


def _countscope_reads_nothing(cells: Evidence) -> Decision | None:
    """Rule out a model in which CountScope reads no count from any token, so that a missing reading means nothing."""
    search = search_places(cells, ["position"])
    effect = effect_at(cells, "position", search.place)
    if effect.value < cells.limits.effect:
        return decide("untestable", "countscope_reads_nothing", search=search, effect=effect)
    return None


def context(cells: Evidence) -> Decision:
    """Claim 1: in offline patching, swapping the list or image has an effect, and swapping the question has none."""
    of_context, of_question = (effect_at(cells, "offline", PatchPlace(role)) for role in ("context", "question"))
    decision = all_of(
        decide(large(cells, of_context), "context_swapped", effect=of_context),
        decide(negligible(cells, of_question), "question_swapped", effect=of_question),
    )
    if large(cells, of_context) == large(cells, of_question) == "fails":
        return decision.overruled("untestable", "neither_swap_works")
    return decision


def last_item(cells: Evidence) -> Decision:
    """Claim 2: patching in the last token of a longer list has an effect."""
    search = search_places(cells, ["last"])
    effect = effect_at(cells, "last", search.place)
    decision = search.locate(decide(large(cells, effect), "last_token_patched", search=search, effect=effect))
    return decision if search.includes_items else decision.restated("total_held_by", search=search)


def background(cells: Evidence) -> Decision:
    """Claim 3: CountScope reads the count better from as many background tokens as the objects have."""
    place = search_places(cells, ["region"], PatchPlace("background"), roles=("background", "scattered")).place
    objects, ground = effect_at(cells, "region", ITEMS), effect_at(cells, "region", place)
    status = exceeds(ground, objects, cells.limits.no_effect)
    decision = decide(status, "region_effects", objects=objects, background=ground, role=place.role)
    if max(ground.value, objects.value) < cells.limits.effect:
        return decision.overruled("untestable", "neither_region_works")
    return decision


def position(cells: Evidence) -> Decision:
    """Claim 4: CountScope reads a token's own position from it, with a high probability and with an effect."""
    search, carrier = search_places(cells, ["position"]), search_places(cells, ["last"])
    carries_a_count = effect_at(cells, "last", carrier.place).value > cells.limits.effect
    if carries_a_count and (obstacle := _countscope_reads_nothing(cells)):
        return obstacle.adding("last_token_carries_count", search=carrier)
    p = cells.number(MAP, "position", *search.place, "p", kind="probability")
    effect = effect_at(cells, "position", search.place)
    size = large(cells, effect)
    status = holds_if(size == "holds" and p > cells.limits.own_position, fails_if=size == "fails")
    decision = search.locate(decide(status, "position_effect", search=search, p=p, effect=effect))
    return decision if search.includes_items else decision.restated("position_held_by", search=search)


def _papers_span(cells: Evidence) -> PatchPlace:
    return ITEMS if is_vision(cells) else PatchPlace("both")


def continues(cells: Evidence) -> Decision:
    """Claim 5: counting continues from a patched count with the question first, and more so than with it last."""
    search = search_places(cells, ["continued_first"], _papers_span(cells))
    first = effect_at(cells, "continued_first", search.place)
    decision = search.locate(decide(large(cells, first), "count_continues", search=search, effect=first))
    if decision.status == "fails":
        return decision
    if obstacle := criteria.cannot_count(cells, "last") or patching_does_not_work(cells, "last"):
        return all_of(decision, decide("untestable", "layouts_not_comparable"), obstacle)
    last = effect_at(cells, "continued_last", search.place)
    if last.value > 1 - cells.limits.no_effect:
        return all_of(decision, decide("untestable", "question_last_at_ceiling", last=last))
    status = exceeds(first, last, cells.limits.no_effect)
    return all_of(decision, decide(status, "question_last", first=first, last=last))


def greatest(cells: Evidence) -> Decision:
    """Claim 6: the answer follows the greatest count, whether the patch comes from a longer or a shorter list."""
    tests = ["greatest_larger", "greatest_smaller"]
    search = search_places(cells, tests, _papers_span(cells))
    larger, smaller = (effect_at(cells, test, search.place) for test in tests)
    from_longer = decide(large(cells, larger), "longer_source", search=search, effect=larger)
    decision = search.locate(all_of(from_longer, decide(large(cells, smaller), "shorter_source", effect=smaller)))
    return decision if search.includes_items else decision.restated("greatest_held_by", search=search)


def _where_counts_are_read(cells: Evidence) -> PlaceSearch:
    search = search_places(cells, ["position"])
    return search._replace(place=PatchPlace(search.place.role.removesuffix("_alone")))


@unless(_countscope_reads_nothing)
def per_type(cells: Evidence) -> Decision:
    """Claim 7: the type's count beats the total in grouped lists, and after a gap the last group's beats the type's."""
    search = search_places(cells, [claimed for claimed, _ in TYPE_TESTS.values()])
    if search.score <= cells.limits.effect:
        search = _where_counts_are_read(cells)
    margin, parts = cells.limits.no_effect, []
    for lists, tests in TYPE_TESTS.items():
        if not all((MAP, test, *search.place, "effect") in cells for test in tests):
            return decide("untestable", "too_few_grouped_lists")
        claimed, rival = (effect_at(cells, test, search.place) for test in tests)
        rival_wins = exceeds(rival, claimed, margin) == "holds"
        status = holds_if(exceeds(claimed, rival, margin) == "holds", fails_if=rival_wins)
        part = decide(status, "type_counts", lists=lists, search=search, claimed=claimed, rival=rival)
        unread = max(claimed.value, rival.value) < margin
        parts.append(part.overruled("untestable", "neither_is_read") if unread else part)
    return search.locate(all_of(*parts))


@unless(_countscope_reads_nothing)
def deeper(cells: Evidence) -> Decision:
    """Claim 8, on the counts that CountScope can read from a list of that length. It needs three of them."""
    search = _where_counts_are_read(cells)
    keys = cells.along(MAP, "depth", search.place.role, LENGTH, "effect")
    readable = [n for n, key in keys.items() if cells.number(*key, kind="probability") >= cells.limits.decoded]
    if len(readable) < 3:
        return decide("untestable", "too_few_counts_read", search=search, counts=len(readable))
    layers = {n: cells.number(MAP, "depth", search.place.role, LENGTH(n), "layer") for n in readable}
    return search.locate(criteria.in_order(cells, layers).adding("counts_read_in", search=search))


def additive(cells: Evidence) -> Decision:
    """Claim 9: adding a difference of two positions' states has an effect, and for lists it does so on animals too."""
    tests = ["shift_own"] if is_vision(cells) else ["shift_own", "shift_animals"]
    search = search_places(cells, tests, PatchPlace("item", "paper"))
    effect = effect_at(cells, "shift_own", search.place)
    decision = decide(large(cells, effect), "shift_effect", search=search, effect=effect)
    if "shift_animals" in tests:
        effect = effect_at(cells, "shift_animals", search.place)
        decision = all_of(decision, decide(large(cells, effect), "animal_shift_effect", effect=effect))
    if decision.status != "holds" and (obstacle := _countscope_reads_nothing(cells)):
        return obstacle
    decision = search.locate(decision)
    return decision if search.includes_items else decision.restated("shift_works_in", search=search)


def separators(cells: Evidence) -> Decision:
    """Claim 10: copying the first separator to every separator costs more than copying the last one."""
    p = cells.number(MAP, "separators", "separator", "all", "p", kind="probability")
    effect = effect_at(cells, "separators", PatchPlace("separator"))
    decision = decide(large(cells, effect), "separator_effect", p=p, effect=effect)
    if decision.status != "holds" and p < cells.limits.does_task:
        return decision.overruled("untestable", "any_copy_does_damage")
    return decision


def fades(cells: Evidence) -> Decision:
    """Claim 11: the last object's effect is greater for up to five objects than for seven or more."""
    few, many = (effect_at(cells, test, ITEMS) for test in ("ring_few", "ring_many"))
    decision = decide(exceeds(few, many, cells.limits.no_effect), "last_object_effects", few=few, many=many)
    return decision.overruled("untestable", "nothing_to_lose") if few.value < cells.limits.effect else decision
