"""The countscope paper's claims, as rules over one model's cells. docs/claims.md gives the thresholds' grounds.

The paper's own scores have no null, so the rules read the effects in `control-map`.
"""

from collections.abc import Callable, Sequence

import scipy

from artifact.base.schema import Section
from artifact.study.evidence import Claim, Evidence, NotRunError, Outcome, Precondition, Status, all_of

TEXT, VISION, BOTH = ("lists",), ("images",), ("lists", "images")
CHECKPOINTS = ("qwen-7b", "llama3-8b", "qwen-vl-7b", "internvl-8b")  # On these, the paper's place decides.
MAP = "control-map"
ROLES = {
    "item": "the items",
    "separator": "the separators",
    "separator_alone": "the separators, as the count before them",
    "both": "the items with their separators",
    "background": "the background",
    "scattered": "scattered background tokens",
}
Place = tuple[str, str]  # A role and a window of layers.


class Thresholds(Section):
    does_task: float = 0.5
    effect: float
    no_effect: float
    own_position: float
    decoded: float
    depth_correlation: float


def is_vision(cells: Evidence) -> bool:
    return cells.model in cells.params.countscope.images.grids


def name(test: str, place: Place, score: str = "effect") -> str:
    return f"{MAP}:{test}.{'.'.join(place)}.{score}"


def counts(layout: str | None = None, role: str = "none") -> Precondition:
    """The model must do the task on these prompts, and patching the whole list or image must carry the count over."""

    def unmet(cells: Evidence) -> str | None:
        method = cells.params.countscope.method
        chosen = layout or (method.image_layout if is_vision(cells) else method.text_layout)
        task, whole = name(f"task_{chosen}", (role, "all"), "p"), name(f"whole_{chosen}", ("context", "all"))
        prompts = f"prompts of {'up to five objects' if role == 'few' else 'two to nine'} with the question {chosen}"
        if cells.number(task, "probability") < cells.limits.does_task:
            return (
                f"The model does not do the task: on {prompts}, it gives the right count a probability of "
                f"{cells[task]:.2f}, and {cells.limits.does_task:g} is needed."
            )
        if cells.number(whole, "probability") < cells.limits.effect:
            return (
                "Patching does not work on this model: a whole list or image carries its count over by only "
                f"{cells[whole]:z.2f}."
            )
        return None

    return unmet


def reads_a_count(cells: Evidence) -> str | None:
    """CountScope must read a count from some token, or a reading that stays away says nothing."""
    place, _ = search(cells, ["position"], ("item", "all"))
    if cells.number(name("position", place), "probability") < cells.limits.effect:
        return (
            f"CountScope reads no count from single tokens of this model: at best, in {ROLES[place[0]]}, by "
            f"{cells[name('position', place)]:z.2f} over its null."
        )
    return None


def describe(cells: Evidence, place: Place) -> str:
    role, window = place
    tokens = "the objects" if role == "item" and is_vision(cells) else ROLES[role]
    layers = " to ".join(dict.fromkeys(window[1:].split("-")))
    at = f" at layers {layers}" if " to " in layers else f" at layer {layers}"
    return tokens + {"all": "", "paper": " at the paper's depth"}.get(window, at)


def search(
    cells: Evidence, tests: Sequence[str], papers: Place, among: Callable[[str], bool] = ROLES.__contains__
) -> tuple[Place, str]:
    """Return the place at which to judge, and a sentence about it. The least of the tests' effects ranks a place.

    The paper's place is taken if the first seed shows an effect there, or if the model is one of the paper's.
    """
    places = [(role, window) for role, window in cells.matching(name(tests[0], ("*", "*"), "search")) if among(role)]
    scores = {
        place: min(cells.number(name(test, place, "search"), "probability") for test in tests)
        for place in places
        if all(name(test, place, score) in cells for test in tests for score in ("search", "effect"))
    }
    if not scores:
        raise NotRunError(f"It needs {MAP}.")
    best = max(scores, key=scores.__getitem__)
    if papers in scores and (best == papers or scores[papers] > cells.limits.effect):
        return (
            papers,
            f"That is the paper's place{f', and the best of the {len(scores)} searched' if best == papers else ''}.",
        )
    if papers in scores and cells.model in CHECKPOINTS:
        return (
            papers,
            (
                f"That is the paper's place, which decides. The search found {scores[best]:z.2f} in "
                f"{describe(cells, best)}."
            ),
        )
    one_seed = " It was found and judged on one seed." if cells.number(f"{MAP}:seeds") == 1 else ""
    return (
        best,
        (
            f"That is the best of the {len(scores)} places searched, and not the paper's "
            f"({describe(cells, papers)}).{one_seed}"
        ),
    )


def size(cells: Evidence, cell: str) -> Status:
    """Return `holds` if there clearly is an effect, and `fails` if there clearly is none."""
    low, high = cells.interval(cell)
    if low > cells.limits.effect:
        return "holds"
    return "fails" if high < cells.limits.no_effect else "inconclusive"


def effect(cells: Evidence, cell: str, sentence: str) -> Outcome:
    """Judge an effect. The sentence has `{}` where the number goes."""
    return size(cells, cell), sentence.format(f"{cells.quote(cell)} over its null")


def scale(cells: Evidence) -> Outcome:
    return (
        "holds",
        f"More than {cells.limits.effect:g} counts as an effect, and less than {cells.limits.no_effect:g} as none.",
    )


def exceeds(cells: Evidence, greater: str, lesser: str, margin: float, kind: str = "probability") -> Status:
    """Return `holds` if one mean is clearly the greater, and `fails` if it clearly is not greater by `margin`."""
    (low, high), (other_low, other_high) = cells.interval(greater, kind), cells.interval(lesser, kind)
    if low > other_high and cells.number(greater) - cells.number(lesser) > margin:
        return "holds"
    return "fails" if high - other_low < margin else "inconclusive"


def context(cells: Evidence) -> Outcome:
    in_context, in_question = (name("offline", (part, "all")) for part in ("context", "question"))
    opposite: dict[Status, Status] = {"holds": "fails", "fails": "holds"}
    sentence = (
        f"Swapping in another count's context raises that count's probability by {cells.quote(in_context)} over its "
        f"null, and swapping in its question by {cells.quote(in_question)}."
    )
    sizes = size(cells, in_context), size(cells, in_question)
    if sizes == ("fails", "fails"):
        return "untestable", f"{sentence} Offline, neither reaches the answer."
    return all_of((sizes[0], sentence), (opposite.get(sizes[1], "inconclusive"), scale(cells)[1]))


def last_item(cells: Evidence) -> Outcome:
    place, where = search(cells, ["last"], ("item", "all"))
    sentence = (
        f"Patching the last token of {describe(cells, place)} from a longer list raises that list's count by "
        f"{{}}. {where}"
    )
    return all_of(effect(cells, name("last", place), sentence), scale(cells))


def background(cells: Evidence) -> Outcome:
    place, _ = search(cells, ["region"], ("background", "all"), lambda role: role != "item")
    ground, objects = name("region", place), name("region", ("item", "all"))
    tokens = "the last" if place[0] == "background" else "scattered"
    sentence = (
        f"CountScope reads the count by {cells.quote(objects)} over its null from the objects, and by "
        f"{cells.quote(ground)} from as many tokens of the background ({tokens} ones)."
    )
    if max(cells.number(ground), cells.number(objects)) < cells.limits.effect:
        return "untestable", f"{sentence} Neither is an effect, so the measure is at its floor."
    return exceeds(cells, ground, objects, cells.limits.no_effect), sentence


def position(cells: Evidence) -> Outcome:
    place, where = search(cells, ["position"], ("item", "all"))
    carrier, _ = search(cells, ["last"], ("item", "all"))
    if cells.number(name("last", carrier), "probability") > cells.limits.effect and (unmet := reads_a_count(cells)):
        return "untestable", f"{unmet} Yet in its own list the last token of {describe(cells, carrier)} carries one."
    own = cells.number(name("position", place, "p"), "probability")
    status, sentence = effect(
        cells,
        name("position", place),
        (
            f"In {describe(cells, place)}, CountScope gives a token's own position a probability of {own:.2f}, "
            f"which is {{}}. {where}"
        ),
    )
    return all_of(
        ("inconclusive" if status == "holds" and own <= cells.limits.own_position else status, sentence), scale(cells)
    )


def papers_span(cells: Evidence) -> Place:
    return "item" if is_vision(cells) else "both", "all"


def continues(cells: Evidence) -> Outcome:
    place, where = search(cells, ["continued_first"], papers_span(cells))
    first, last = name("continued_first", place), name("continued_last", place)
    goes_on = effect(
        cells,
        first,
        (
            f"With the question first, patching {describe(cells, place)} at the start raises the continued count "
            f"by {{}}. {where}"
        ),
    )
    if goes_on[0] == "fails":
        return all_of(goes_on, scale(cells))
    if unmet := counts("last")(cells):
        return all_of(goes_on, ("untestable", f"The two layouts cannot be compared. {unmet}"))
    if cells.number(last, "probability") > 1 - cells.limits.no_effect:
        return all_of(
            goes_on,
            (
                "untestable",
                f"With the question last it is {cells.quote(last)}, at the ceiling, so none can be greater.",
            ),
        )
    return all_of(
        goes_on,
        (exceeds(cells, first, last, cells.limits.no_effect), f"With the question last it is {cells.quote(last)}."),
        scale(cells),
    )


def greatest(cells: Evidence) -> Outcome:
    place, where = search(cells, ["greatest_larger", "greatest_smaller"], papers_span(cells))
    return all_of(
        effect(
            cells,
            name("greatest_larger", place),
            f"Patching {describe(cells, place)} at the end from a longer list raises its count by {{}}.",
        ),
        effect(
            cells,
            name("greatest_smaller", place),
            f"From a shorter one, the greatest count that remains rises by {{}}. {where}",
        ),
        scale(cells),
    )


def in_any_role(rule: Callable[[Evidence, str], Outcome]) -> Callable[[Evidence], Outcome]:
    """Return a rule that tries the items and then the other role, and keeps the outcome that is best for the claim."""

    def searching(cells: Evidence) -> Outcome:
        outcomes = {role: rule(cells, role) for role in ("item", "background" if is_vision(cells) else "separator")}
        order: list[Status] = ["holds", "inconclusive", "fails", "untestable"]
        best = min(outcomes, key=lambda role: order.index(outcomes[role][0]))
        decides = "item" if cells.model in CHECKPOINTS else best
        (other,) = outcomes.keys() - {decides}
        whose = "That is the paper's place." if decides == "item" else "That is not the paper's place."
        status, sentence = outcomes[decides]
        beside = f"In {describe(cells, (other, 'all'))} the status would be {outcomes[other][0]}."
        return status, f"This is read in {describe(cells, (decides, 'all'))}. {sentence} {whose} {beside}"

    return searching


@in_any_role
def per_type(cells: Evidence, role: str) -> Outcome:
    place = role, "all"
    parts: list[Outcome] = []
    for arrangement, ours, rival, sentence in [
        (
            "grouped",
            "type_count",
            "n",
            "In lists grouped by type, the last token gives its type's count by {} over its null, and the total by {}.",
        ),
        (
            "interrupted",
            "last_group",
            "type_count",
            "After a gap, it gives its last group's count by {}, and its type's by {}.",
        ),
    ]:
        claimed, other = name(f"{arrangement}_{ours}", place), name(f"{arrangement}_{rival}", place)
        if claimed not in cells or other not in cells:
            return "untestable", "There are too few lists in groups for one to be another's null. Use more samples."
        text = sentence.format(cells.quote(claimed), cells.quote(other))
        if max(cells.number(claimed), cells.number(other)) < cells.limits.no_effect:
            parts.append(("untestable", f"{text} Neither is read."))
        elif exceeds(cells, claimed, other, cells.limits.no_effect) == "holds":
            parts.append(("holds", text))
        else:
            parts.append(
                ("fails" if exceeds(cells, other, claimed, cells.limits.no_effect) == "holds" else "inconclusive", text)
            )
    return all_of(*parts)


@in_any_role
def deeper(cells: Evidence, role: str) -> Outcome:
    if not cells.matching(f"{MAP}:depth.{role}.*.effect"):
        return "untestable", "No such token was found."
    read = [
        n
        for n, cell in cells.names(f"{MAP}:depth.{role}.n#.effect").items()
        if cells.number(cell, "probability") >= cells.limits.decoded
    ]
    if len(read) < 3:
        return (
            "untestable",
            f"CountScope reads only {len(read)} of the counts that were tried, and an order needs three.",
        )
    layers = [cells.number(f"{MAP}:depth.{role}.n{n}.layer") for n in read]
    # Rounded, since a correlation of a few ranks can equal the threshold.
    correlation = round(scipy.stats.spearmanr(read, layers).statistic, 9) if len(set(layers)) > 1 else 0
    listed = ", ".join(f"{n} at layer {layer}" for n, layer in zip(read, layers, strict=True))
    sentence = (
        f"A count is first read with the layers up to these patched: "
        f"{listed}. The rank correlation is {correlation:z.2f}."
    )
    if correlation >= cells.limits.depth_correlation:
        return "holds", sentence
    return "fails" if correlation <= 0 else "inconclusive", sentence


def additive(cells: Evidence) -> Outcome:
    tests = ["shift_own"] if is_vision(cells) else ["shift_own", "shift_animals"]
    place, where = search(cells, tests, ("item", "paper"))
    parts = [
        effect(
            cells,
            name("shift_own", place),
            (
                f"Adding the mean difference of two positions to {describe(cells, place)} moves the reading there "
                f"by {{}}. {where}"
            ),
        )
    ]
    if not is_vision(cells):
        parts.append(effect(cells, name("shift_animals", place), "The fruits' difference moves an animal by {}."))
    if all_of(*parts)[0] != "holds" and (unmet := reads_a_count(cells)):
        return "untestable", unmet
    return all_of(*parts, scale(cells))


def separators(cells: Evidence) -> Outcome:
    drop, kept = (name("separators", ("separator", "all"), score) for score in ("effect", "p"))
    sentence = (
        "With the last separator's states in every separator, the right count has a probability of "
        f"{cells.number(kept, 'probability'):.2f}. With the first one's it is lower by {cells.quote(drop)}."
    )
    if size(cells, drop) != "holds" and cells.number(kept) < cells.limits.does_task:
        return "untestable", f"{sentence} So either copy does damage, whichever count it holds."
    return all_of((size(cells, drop), sentence), scale(cells))


def fades(cells: Evidence) -> Outcome:
    few, many = (name(f"ring_{count}", ("item", "all")) for count in ("few", "many"))
    sentence = (
        f"The last object with its ring gives the total by {cells.quote(few)} over its null for three to five "
        f"objects, and by {cells.quote(many)} for seven to nine."
    )
    if cells.number(few) < cells.limits.effect:
        return "untestable", f"{sentence} There is no signal to lose."
    return exceeds(cells, few, many, cells.limits.no_effect), sentence


def cutting(cells: Evidence) -> Outcome:
    cut, steps, margin = "s3:partitioned.accuracy", "s3:cot.accuracy", 100 * cells.limits.no_effect
    sentence = (
        f"It counts {cells.quote(cut, 'accuracy')} % of crowded images right when they are cut into bands, and "
        f"{cells.quote(steps, 'accuracy')} % with a chain of thought."
    )
    if (
        max(cells.number(cut), cells.number(steps)) < margin
        or min(cells.number(cut), cells.number(steps)) > 100 - margin
    ):
        return "untestable", f"{sentence} Both are at the floor, or both at the ceiling."
    if exceeds(cells, cut, steps, 0, "accuracy") == "holds":
        return "holds", sentence
    return "fails" if exceeds(cells, steps, cut, 0, "accuracy") == "holds" else "inconclusive", sentence


def _claim(
    number: int, text: str, roles: tuple[str, ...], exhibits: str, rule: Callable, *preconditions: Precondition
) -> Claim:
    named = tuple(f"countscope-{exhibit}" for exhibit in exhibits.split())
    return Claim("countscope", number, text, roles, named, rule, preconditions, needs=(MAP,) if preconditions else ())


CLAIMS = [
    _claim(1, "The count lies in the context, not the question.", BOTH, "s1", context, counts("last")),
    _claim(2, "In text it lies in the last item.", TEXT, "s1", last_item, counts("last")),
    _claim(
        3,
        "In large images the background holds more of it than the objects.",
        VISION,
        "s2",
        background,
        counts(role="few"),
    ),
    _claim(4, "Each item holds its position.", BOTH, "f4", position, counts()),
    _claim(
        5,
        "Counting continues from a patched count, more so with the question first.",
        BOTH,
        "t3",
        continues,
        counts("first"),
    ),
    _claim(6, "The answer follows the greatest latent count.", BOTH, "t4", greatest, counts("first")),
    _claim(7, "Counters are per type, and reset after a gap.", BOTH, "f5", per_type, counts(), reads_a_count),
    _claim(8, "Larger counts need deeper layers.", BOTH, "f6", deeper, counts(), reads_a_count),
    _claim(9, "Counts add linearly, across types.", BOTH, "t5", additive, counts()),
    _claim(10, "Separators are a shortcut.", TEXT, "text", separators, counts()),
    _claim(11, "Vision loses the signal beyond five objects.", VISION, "f3", fades, counts(role="few")),
    _claim(12, "Cutting the image helps more than chain of thought.", VISION, "s3", cutting),
]
