"""The countscope paper's claims, each with the paper's test and with ours. docs/claims.md gives the grounds."""

from artifact.base.schema import Section
from artifact.papers.countscope.claims import controlled, papers_tests, shared
from artifact.study.claims import Claim, Rule, given

TEXT, VISION, BOTH = ("lists",), ("images",), ("lists", "images")


class Thresholds(Section):
    does_task: float = 0.5
    effect: float
    no_effect: float
    own_position: float
    decoded: float
    depth_correlation: float


def _claim(
    number: int,
    text: str,
    roles: tuple[str, ...],
    exhibit: str,
    papers_test: Rule,
    rule: Rule,
    layout: str | None = None,
    *,
    few: bool = False,
    needs: tuple[str, ...] = (),
) -> Claim:
    """Both tests need a model that counts in this layout, or with `few` one that counts up to five."""
    counts = shared.counts(layout, few=few)
    ours = given(rule, controlled.can_show_an_effect(layout))
    ours = given(ours if few else controlled.with_its_range(ours), counts)
    return Claim(
        "countscope",
        number,
        text,
        roles,
        (f"countscope-{exhibit}",),
        given(papers_test, counts),
        ours,
        (shared.MAP, *needs),
    )


CLAIMS = [
    _claim(
        1,
        "The count is stored in the list or image, and not in the question.",
        BOTH,
        "s1",
        papers_tests.context,
        controlled.context,
        "last",
    ),
    _claim(
        2, "The last item of a list holds its total.", TEXT, "s1", papers_tests.last_item, controlled.last_item, "last"
    ),
    _claim(
        3,
        "In large images, the background holds more of the count than the objects do.",
        VISION,
        "s2",
        papers_tests.background,
        controlled.background,
        few=True,
    ),
    _claim(4, "Each item holds its own position as a count.", BOTH, "f4", papers_tests.position, controlled.position),
    _claim(
        5,
        "Counting goes on from a count that is patched in, and more so with the question first.",
        BOTH,
        "t3",
        papers_tests.continues,
        controlled.continues,
        "first",
    ),
    _claim(
        6,
        "The answer is the greatest count that any item holds.",
        BOTH,
        "t4",
        papers_tests.greatest,
        controlled.greatest,
        "first",
    ),
    _claim(
        7,
        "Each type of item has its own counter, which starts again after a gap.",
        BOTH,
        "f5",
        papers_tests.per_type,
        controlled.per_type,
    ),
    _claim(8, "Larger counts appear in deeper layers.", BOTH, "f6", papers_tests.deeper, controlled.deeper),
    _claim(
        9,
        "Adding the difference of two positions' states shifts an item's count, for other types too.",
        BOTH,
        "t5",
        papers_tests.additive,
        controlled.additive,
        needs=("countscope-t20",),
    ),
    _claim(
        10,
        "The model takes its count from the separators of a list.",
        TEXT,
        "text",
        papers_tests.separators,
        controlled.separators,
    ),
    _claim(
        11,
        "The last object of an image holds the total less well beyond five objects.",
        VISION,
        "f3",
        papers_tests.fades,
        controlled.fades,
        few=True,
    ),
    Claim(
        "countscope",
        12,
        "Cutting a crowded image into bands helps counting more than a chain of thought does.",
        VISION,
        ("countscope-s3",),
        shared.cutting,
        shared.cutting,
    ),
]
