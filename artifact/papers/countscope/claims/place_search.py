"""Finding the tokens and layers at which to judge a claim, on other samples than those that judge it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from artifact.papers.countscope.claims.shared import MAP, is_vision
from artifact.study.claims import Evidence, Outcome

ROLES = {
    "item": "the items",
    "separator": "the separators",
    "separator_alone": "the separators, as the count before them",
    "both": "the items with their separators",
    "background": "the background",
    "scattered": "scattered background tokens",
}


class Place(NamedTuple):
    role: str
    window: str = "all"


ITEMS = Place("item")


def name(test: str, place: Place, score: str = "effect") -> str:
    return f"{MAP}:{test}.{'.'.join(place)}.{score}"


def describe(cells: Evidence, place: Place) -> str:
    tokens = "the objects" if place.role == "item" and is_vision(cells) else ROLES[place.role]
    layers = " to ".join(dict.fromkeys(place.window[1:].split("-")))
    at = f" at layers {layers}" if " to " in layers else f" at layer {layers}"
    return tokens + {"all": "", "paper": " at the paper's depth"}.get(place.window, at)


class Found(NamedTuple):
    place: Place
    papers: Place
    searched: int  # How many places. With too few samples to split, none is.
    score: float = 0

    def judged(self, cells: Evidence, outcome: Outcome) -> Outcome:
        """Say where an outcome was found. A claim does not fail if there was no search."""
        if not self.searched:
            status = "inconclusive" if outcome.status == "fails" else outcome.status
            return outcome._replace(status=status).adding("There are too few samples to look beyond the paper's place.")
        if self.place == self.papers:
            return outcome.adding("That is the paper's place.")
        where = f"That is the best of {self.searched} places, and not the paper's ({describe(cells, self.papers)})."
        return outcome.adding(where)._replace(elsewhere=describe(cells, self.place))


def search(
    cells: Evidence, tests: Sequence[str], papers: Place, among: Callable[[str], bool] = ROLES.__contains__
) -> Found:
    """Take the paper's place if the searching samples show an effect there, or else the best by the least effect."""
    places = [Place(*each) for each in cells.matching(name(tests[0], Place("*", "*"), "search")) if among(each[0])]
    found = {
        place: min(cells.number(name(test, place, "search"), "probability") for test in tests)
        for place in places
        if all(name(test, place, "search") in cells for test in tests)
    }
    scores = {place: found[place] for place in found if all(name(test, place) in cells for test in tests)}
    best = max(scores, key=scores.__getitem__, default=papers)
    if scores.get(papers, 0) > cells.limits.effect:
        best = papers
    elif scores.get(best, 0) <= cells.limits.effect < max(found.values(), default=0):
        return Found(papers, papers, 0)  # The other samples lack the tokens that showed an effect.
    return Found(best, papers, len(scores), scores.get(best, 0))
