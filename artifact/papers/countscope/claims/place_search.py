"""Finds the tokens and layers at which a claim is tested.

A model may keep its count in other tokens than the paper's model does, such as the separators instead of the items.
So `control-map` repeats each patching test at several places, and splits its samples. The `search` score, from one part
of the samples, chooses the place. The `effect` score, from the rest, tests the claim there.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from artifact.papers.countscope.claims.criteria import MAP, is_vision
from artifact.study.claims import Decision, Estimate, Evidence
from artifact.study.keys import Axis

ROLE, WINDOW = Axis("role"), Axis("window")
SEARCHED_ROLES = ("item", "separator", "separator_alone", "both", "background", "scattered")


class PatchPlace(NamedTuple):
    """The tokens that are patched, and the window of layers: `all`, `paper`, or a range such as `L4-7`."""

    role: str
    window: str = "all"


ITEMS = PatchPlace("item")


def effect_at(cells: Evidence, test: str, place: PatchPlace) -> Estimate:
    """Return a test's effect at a place: the expected answer's probability, minus that with a control donor."""
    return cells.estimate(MAP, test, *place, "effect")


class PlaceSearch(NamedTuple):
    """The result of a search."""

    place: PatchPlace
    papers_place: PatchPlace
    vision: bool  # Whether the items are objects in an image.
    searched: int = 0  # The number of places that were compared. It is 0 if there are too few samples to split.
    score: float = 0

    @property
    def includes_items(self) -> bool:
        """Whether the chosen tokens include the items. If not, a claim about items cannot hold as it is stated."""
        return self.place.role in ("item", "both")

    def locate(self, decision: Decision) -> Decision:
        """Add to a decision where it was reached. Without a search, a claim cannot fail."""
        if not self.searched:
            return decision.overruled("inconclusive" if decision.status == "fails" else decision.status, "no_search")
        if self.place == self.papers_place:
            return decision.adding("at_papers_place")
        return decision.adding("at_best_place", search=self).found_elsewhere("best_place", search=self)


def search_places(
    cells: Evidence, tests: Sequence[str], papers_place: PatchPlace = ITEMS, roles: Collection[str] = SEARCHED_ROLES
) -> PlaceSearch:
    """Choose the paper's place if it shows an effect in every test, or else the place whose weakest test is best."""
    places = [PatchPlace(*at) for at in cells.select(MAP, tests[0], ROLE, WINDOW, "search") if at[0] in roles]
    scores = {
        place: min(cells.number(MAP, test, *place, "search", kind="probability") for test in tests)
        for place in places
        if all((MAP, test, *place, "search") in cells for test in tests)
    }
    testable = {
        place: scores[place] for place in scores if all((MAP, test, *place, "effect") in cells for test in tests)
    }
    best = max(testable, key=testable.__getitem__, default=papers_place)
    if testable.get(papers_place, 0) > cells.limits.effect:
        best = papers_place
    elif testable.get(best, 0) <= cells.limits.effect < max(scores.values(), default=0):
        # The samples that test the claim lack the tokens that showed an effect.
        return PlaceSearch(papers_place, papers_place, is_vision(cells))
    return PlaceSearch(best, papers_place, is_vision(cells), len(testable), testable.get(best, 0))
