"""The countscope paper's claims. docs/claims.md explains each test and its thresholds.

Each claim has two rules. The one in `papers_tests` asks whether the paper's own evidence was reproduced, and the one
in `our_tests` asks whether the claim stands after our controls. `criteria` has the logic that both use, and
`wording.yaml` has the sentences that report their decisions.
"""

from functools import partial

from artifact.base.schema import Section
from artifact.papers.countscope.claims import our_tests, papers_tests
from artifact.papers.countscope.claims.criteria import MAP, bands_help, cannot_count
from artifact.study.claims import Claim, Rule, unless

STATEMENTS = {
    1: "The count is stored in the list or image, and not in the question.",
    2: "The last item of a list holds its total.",
    3: "In large images, the background holds more of the count than the objects do.",
    4: "Each item holds its own position as a count.",
    5: "Counting goes on from a count that is patched in, and more so with the question first.",
    6: "The answer is the greatest count that any item holds.",
    7: "Each type of item has its own counter, which starts again after a gap.",
    8: "Larger counts appear in deeper layers.",
    9: "Adding the difference of two positions' states shifts an item's count, for other types too.",
    10: "The model takes its count from the separators of a list.",
    11: "The last object of an image holds the total less well beyond five objects.",
    12: "Cutting a crowded image into bands helps counting more than a chain of thought does.",
}
TEXT, VISION, BOTH = ("lists",), ("images",), ("lists", "images")


class CountscopeThresholds(Section):
    """The countscope paper's entries under `claims` in params.yaml."""

    does_task: float = 0.5
    effect: float
    no_effect: float
    own_position: float
    decoded: float
    depth_correlation: float


def _claim(
    number: int,
    roles: tuple[str, ...],
    exhibit: str,
    papers_test: Rule,
    our_test: Rule,
    layout: str | None = None,
    few: bool = False,
    needs: tuple[str, ...] = (),
) -> Claim:
    """Declare a claim whose tests need a model that can count, or with `few` one that can count up to five.

    `layout` says whether the question comes first or last in the prompts. By default the parameters say.
    """
    guarded = unless(partial(cannot_count, layout=layout, few=few))
    our_test = unless(partial(our_tests.patching_does_not_work, layout=layout))(our_test)
    tests = guarded(papers_test), guarded(our_test if few else our_tests.stating_the_range(our_test))
    return Claim("countscope", number, STATEMENTS[number], roles, (f"countscope-{exhibit}",), *tests, (MAP, *needs))


CLAIMS = [
    _claim(1, BOTH, "s1", papers_tests.context, our_tests.context, layout="last"),
    _claim(2, TEXT, "s1", papers_tests.last_item, our_tests.last_item, layout="last"),
    _claim(3, VISION, "s2", papers_tests.background, our_tests.background, few=True),
    _claim(4, BOTH, "f4", papers_tests.position, our_tests.position),
    _claim(5, BOTH, "t3", papers_tests.continues, our_tests.continues, layout="first"),
    _claim(6, BOTH, "t4", papers_tests.greatest, our_tests.greatest, layout="first"),
    _claim(7, BOTH, "f5", papers_tests.per_type, our_tests.per_type),
    _claim(8, BOTH, "f6", papers_tests.deeper, our_tests.deeper),
    _claim(9, BOTH, "t5", papers_tests.additive, our_tests.additive, needs=("countscope-t20",)),
    _claim(10, TEXT, "text", papers_tests.separators, our_tests.separators),
    _claim(11, VISION, "f3", papers_tests.fades, our_tests.fades, few=True),
    Claim("countscope", 12, STATEMENTS[12], VISION, ("countscope-s3",), bands_help, bands_help),
]
