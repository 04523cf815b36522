"""Whether the countscope claims stand after our controls: each effect over its null, wherever a model has it."""

from artifact.papers.countscope.claims.place_search import ITEMS, Found, Place, describe, name, search
from artifact.papers.countscope.claims.shared import (
    MAP,
    OPPOSITE,
    against,
    counts,
    counts_only_few,
    exceeds,
    in_order,
    is_vision,
    layout_of,
    size,
)
from artifact.study.claims import Evidence, Outcome, Precondition, Rule, Status, all_of


def with_its_range(rule: Rule) -> Rule:
    def stating(cells: Evidence) -> Outcome:
        stated = "It is judged on counts up to five, as the model does not count six to nine."
        return rule(cells).adding(stated) if counts_only_few(cells) else rule(cells)

    return stating


def can_show_an_effect(layout: str | None) -> Precondition:
    def unmet(cells: Evidence) -> str | None:
        whole = cells.number(name(f"whole_{layout_of(cells, layout)}", Place("context")), "probability")
        if whole < cells.limits.effect:
            return (
                f"Even a whole list or image carries its count over by only {whole:z.2f}, so no part of one could "
                f"show an effect of {cells.limits.effect:g}."
            )
        return None

    return unmet


def reads_no_count(cells: Evidence) -> Outcome | None:
    """CountScope must read a count from some token, or a reading that stays away says nothing."""
    place = search(cells, ["position"], ITEMS).place
    if (best := cells.number(name("position", place), "probability")) < cells.limits.effect:
        return Outcome(
            "untestable",
            f"CountScope reads no count from single tokens of this model: at best, in {describe(cells, place)}, by "
            f"{best:z.2f} over its null.",
            f"CountScope's effect is {best:z.2f}",
        )
    return None


def effect(cells: Evidence, cell: str, sentence: str) -> Outcome:
    """Judge an effect. The sentence has `{}` where the number goes."""
    said = sentence.format(f"{cells.quote(cell)} over its null")
    return Outcome(size(cells, cell), said, f"effect {cells.number(cell):z.2f}")


def context(cells: Evidence) -> Outcome:
    in_context = effect(
        cells, name("offline", Place("context")), "Swapping in another context raises its count's probability by {},"
    )
    in_question = effect(cells, name("offline", Place("question")), "and swapping in its question by {}.")
    both = all_of(in_context, in_question._replace(status=OPPOSITE[in_question.status]))
    if in_context.status == in_question.status == "fails":
        return both._replace(status="untestable").adding("Offline, neither reaches the answer.")
    return both


def last_item(cells: Evidence) -> Outcome:
    found = search(cells, ["last"], ITEMS)
    sentence = f"Patching the last token of {describe(cells, found.place)} from a longer list raises its count by {{}}."
    return found.judged(cells, effect(cells, name("last", found.place), sentence))


def background(cells: Evidence) -> Outcome:
    place = search(cells, ["region"], Place("background"), lambda role: role != "item").place
    ground, objects = name("region", place), name("region", ITEMS)
    sentence = (
        f"CountScope reads the count by {cells.quote(objects)} over its null from the objects, and by "
        f"{cells.quote(ground)} from as many tokens of the background "
        f"({'the last' if place.role == 'background' else 'scattered'} ones)."
    )
    outcome = Outcome(
        exceeds(cells, ground, objects, cells.limits.no_effect),
        sentence,
        against(cells, ground, objects, "background {}, objects {}"),
    )
    if max(cells.number(ground), cells.number(objects)) < cells.limits.effect:
        return outcome._replace(status="untestable").adding("Neither is an effect, so the measure is at its floor.")
    return outcome


def position(cells: Evidence) -> Outcome:
    found, carrier = search(cells, ["position"], ITEMS), search(cells, ["last"], ITEMS).place
    if cells.number(name("last", carrier), "probability") > cells.limits.effect and (unmet := reads_no_count(cells)):
        return unmet.adding(f"Yet in its own list the last token of {describe(cells, carrier)} carries one.")
    own = cells.number(name("position", found.place, "p"), "probability")
    sentence = (
        f"In {describe(cells, found.place)}, CountScope gives a token's own position a probability of {own:.2f}, "
        "which is {}."
    )
    outcome = effect(cells, name("position", found.place), sentence)
    weak = outcome.status == "holds" and own <= cells.limits.own_position
    return found.judged(cells, outcome._replace(status="inconclusive") if weak else outcome)


def papers_span(cells: Evidence) -> Place:
    return ITEMS if is_vision(cells) else Place("both")


def continues(cells: Evidence) -> Outcome:
    found = search(cells, ["continued_first"], papers_span(cells))
    first, last = name("continued_first", found.place), name("continued_last", found.place)
    sentence = f"With the question first, patching {describe(cells, found.place)} raises the continued count by {{}}."
    goes_on = found.judged(cells, effect(cells, first, sentence))
    if goes_on.status == "fails":
        return goes_on
    if unmet := counts("last")(cells) or can_show_an_effect("last")(cells):
        return all_of(goes_on, Outcome("untestable", f"The two layouts cannot be compared. {unmet}"))
    other = f"With the question last it is {cells.quote(last)}"
    if cells.number(last, "probability") > 1 - cells.limits.no_effect:
        return all_of(goes_on, Outcome("untestable", f"{other}, at the ceiling, so none can be greater."))
    more = Outcome(
        exceeds(cells, first, last, cells.limits.no_effect),
        f"{other}.",
        against(cells, first, last, "question first {}, last {}"),
    )
    return all_of(goes_on, more)


def greatest(cells: Evidence) -> Outcome:
    found = search(cells, ["greatest_larger", "greatest_smaller"], papers_span(cells))
    larger = f"Patching {describe(cells, found.place)} at the end from a longer list raises its count by {{}}."
    smaller = "From a shorter one, the greatest count that remains rises by {}."
    return found.judged(
        cells,
        all_of(
            effect(cells, name("greatest_larger", found.place), larger),
            effect(cells, name("greatest_smaller", found.place), smaller),
        ),
    )


def where_counts_are_read(cells: Evidence) -> Found:
    found = search(cells, ["position"], ITEMS)
    return found._replace(place=Place(found.place.role.removesuffix("_alone")))


def per_type(cells: Evidence) -> Outcome:
    if unmet := reads_no_count(cells):
        return unmet
    found = search(cells, ["grouped_type_count", "interrupted_last_group"], ITEMS)
    found = found if found.score > cells.limits.effect else where_counts_are_read(cells)
    grouped = (
        f"In lists grouped by type, the last token of {describe(cells, found.place)} gives its type's count by {{}} "
        "over its null, and the total by {}."
    )
    interrupted = "After a gap, it gives its last group's count by {}, and its type's by {}."
    parts = []
    for ours, rival, sentence, words in [
        ("grouped_type_count", "grouped_n", grouped, "its type's count {}, the total {}"),
        ("interrupted_last_group", "interrupted_type_count", interrupted, "its last group {}, its type {}"),
    ]:
        claimed, other, margin = name(ours, found.place), name(rival, found.place), cells.limits.no_effect
        if claimed not in cells or other not in cells:
            return Outcome("untestable", "There are too few lists in groups for one to be another's null. Use more.")
        text, status = sentence.format(cells.quote(claimed), cells.quote(other)), preferred(cells, claimed, other)
        if max(cells.number(claimed), cells.number(other)) < margin:
            text, status = f"{text} Neither is read.", "untestable"
        parts.append(Outcome(status, text, against(cells, claimed, other, words)))
    return found.judged(cells, all_of(*parts))


def preferred(cells: Evidence, claimed: str, rival: str) -> Status:
    if exceeds(cells, claimed, rival, cells.limits.no_effect) == "holds":
        return "holds"
    return "fails" if exceeds(cells, rival, claimed, cells.limits.no_effect) == "holds" else "inconclusive"


def deeper(cells: Evidence) -> Outcome:
    if unmet := reads_no_count(cells):
        return unmet
    found = where_counts_are_read(cells)
    tried, tokens = cells.names(f"{MAP}:depth.{found.place.role}.n#.effect"), describe(cells, found.place)
    read = [n for n, cell in tried.items() if cells.number(cell, "probability") >= cells.limits.decoded]
    if len(read) < 3:
        return Outcome("untestable", f"In {tokens} CountScope reads only {len(read)} counts, and an order needs three.")
    outcome = in_order(cells, {n: cells.number(f"{MAP}:depth.{found.place.role}.n{n}.layer") for n in read})
    return found.judged(cells, outcome.adding(f"They are read in {tokens}."))


def additive(cells: Evidence) -> Outcome:
    tests = ["shift_own"] if is_vision(cells) else ["shift_own", "shift_animals"]
    found = search(cells, tests, Place("item", "paper"))
    sentences = [
        f"Adding the mean difference of two positions to {describe(cells, found.place)} moves the reading by {{}}.",
        "The fruits' difference moves an animal by {}.",
    ]
    parts = (effect(cells, name(test, found.place), each) for test, each in zip(tests, sentences, strict=False))
    if (outcome := all_of(*parts)).status != "holds" and (unmet := reads_no_count(cells)):
        return unmet
    return found.judged(cells, outcome)


def separators(cells: Evidence) -> Outcome:
    kept = cells.number(name("separators", Place("separator"), "p"), "probability")
    sentence = (
        f"With the last separator's states in every separator, the right count has a probability of {kept:.2f}. "
        "The first one's lower it by {}."
    )
    outcome = effect(cells, name("separators", Place("separator")), sentence)
    if outcome.status != "holds" and kept < cells.limits.does_task:
        return outcome._replace(status="untestable").adding("So either copy does damage, whichever count it holds.")
    return outcome


def fades(cells: Evidence) -> Outcome:
    few, many = (name(f"ring_{count}", ITEMS) for count in ("few", "many"))
    sentence = (
        f"The last object with its ring gives the total by {cells.quote(few)} over its null for three to five "
        f"objects, and by {cells.quote(many)} for seven to nine."
    )
    outcome = Outcome(
        exceeds(cells, few, many, cells.limits.no_effect),
        sentence,
        against(cells, few, many, "up to five {}, beyond {}"),
    )
    if cells.number(few) < cells.limits.effect:
        return outcome._replace(status="untestable").adding("There is no signal to lose.")
    return outcome
