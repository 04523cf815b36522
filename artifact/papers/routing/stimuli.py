"""Every prompt of the routing paper.

The paper has three kinds of list, which it calls phases. P1 repeats one word ("apple apple apple"), P2 replaces one
item with an intruder ("apple banana apple"), and P3 consists of different words.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from artifact.papers.routing.params import LONGEST_ANALYSED, StimulusParams


@dataclass(frozen=True)
class Case:
    """One prompt: a list of `n` items that are all `word`, except for an `intruder` at the indices `at`."""

    n: int
    word: str
    template: str = "original"
    format: str = "space"
    intruder: str = ""
    at: tuple[int, ...] = ()

    @property
    def id(self) -> str:
        """The name of this case in the stimuli and in stored tables."""
        intruders = f" {self.intruder}@{','.join(map(str, self.at))}" if self.at else ""
        return f"{self.template} {self.format} {self.n}×{self.word}{intruders}"

    @property
    def count(self) -> int:
        """The right answer."""
        return self.n - len(self.at)


class Cases:
    """The cases of each experiment. A dictionary of cases is keyed by the names that their cells have."""

    def __init__(self, params: StimulusParams) -> None:
        self.params = params

    def p1(self, n: int | None = None) -> Case:
        """Return the list that repeats one word, by default at the paper's length."""
        return Case(n or self.params.n, self.params.word)

    def p2(self, n: int | None = None) -> Case:
        """Return P1 with one intruder."""
        return self.intruded((min(self.params.intruder_index, (n or self.params.n) - 1),), n)

    def p3(self, n: int | None = None) -> Case:
        """Return the list of different words."""
        return replace(self.p1(n), template="unique")

    def intruded(self, at: tuple[int, ...] | range, n: int | None = None, intruder: str | None = None) -> Case:
        """Return P1 with an intruder at each of these indices."""
        return replace(self.p1(n), intruder=intruder or self.params.intruders[0], at=tuple(at))

    def by_phase(self) -> dict[str, Case]:
        """Return P1, P2 and P3 at the paper's length."""
        return {"p1": self.p1(), "p2": self.p2(), "p3": self.p3()}

    def phases(self) -> dict[str, Case]:
        """Return P1, P2 and P3, each with spaces and with commas."""
        variants = product(self.by_phase().items(), ("space", "comma"))
        return {f"{phase}_{name}": replace(case, format=name) for (phase, case), name in variants}

    def lengths(self) -> dict[str, Case]:
        """Return P1 at each length of the sweep."""
        return {f"n{n}": self.p1(n) for n in self.params.lengths}

    def analysable(self) -> dict[int, Case]:
        """Return P1 at the lengths of the sweep at which a failure can be analysed, shortest first."""
        return {n: self.p1(n) for n in sorted(self.params.lengths) if 2 <= n <= LONGEST_ANALYSED}

    def positions(self) -> list[Case]:
        """Return P1 with one intruder at each index in turn."""
        return [self.intruded((index,)) for index in range(self.params.n)]

    def thresholds(self) -> dict[str, list[Case]]:
        """Return lists that begin with one intruder, with two, and so on, for each intruder word and length."""
        heads = [range(count) for count in range(1, self.params.most_intruders + 1)]
        by_word = {word: [self.intruded(at, intruder=word) for at in heads] for word in self.params.intruders}
        return by_word | {f"n{n}": [self.intruded(at, n) for at in heads] for n in self.params.threshold_lengths}

    def intruder_sweeps(self) -> list[Case]:
        """Return all the cases of `positions` and `thresholds`."""
        return [case for sweep in (self.positions(), *self.thresholds().values()) for case in sweep]

    def edges(self) -> dict[str, Case]:
        """Return the edge cases, in which no item, every item or one item is the counted word."""
        n = self.params.n
        return {
            "all_intruders": self.intruded(range(n)),
            "all_targets": self.p1(),
            "one_target": self.intruded(range(n - 1)),
        }

    def paraphrases(self, n: int) -> dict[str, Case]:
        """Return P1 in each wording."""
        return {name: replace(self.p1(n), template=name) for name in ("original", *self.params.paraphrases)}

    def symbols(self, n: int) -> dict[str, Case]:
        """Return P1 with each word or symbol as the repeated item."""
        return {word: replace(self.p1(n), word=word) for word in (self.params.word, *self.params.symbols)}

    def formats(self, n: int) -> dict[str, Case]:
        """Return P1 with each delimiter."""
        return {name: replace(self.p1(n), format=name) for name in self.params.formats}

    def reasoning(self, n: int) -> dict[str, Case]:
        """Return P1 in each wording that asks for a chain of thought."""
        return {name: replace(self.p1(n), template=name) for name in self.params.reasoning}

    def all(self) -> list[Case]:
        """Return every case. Models fail at different lengths, so cases at the failing length exist at every length."""
        named = [self.phases(), self.lengths(), self.edges()]
        for n in range(1, LONGEST_ANALYSED + 1):
            named += [self.paraphrases(n), self.symbols(n), self.formats(n), self.reasoning(n)]
            named.append({"p2": self.p2(n), "p3": self.p3(n)})
        return list(dict.fromkeys([*(case for cases in named for case in cases.values()), *self.intruder_sweeps()]))

    def write(self, case: Case) -> dict[str, Any]:
        """Return a case's message, with the character span of each item in it."""
        params = self.params
        templates = {"original": params.repeated, "unique": params.unique, **params.paraphrases, **params.reasoning}
        items = [case.intruder if index in case.at else case.word for index in range(case.n)]
        if case.template == "unique":
            items = params.unique_words[: case.n]
        style = params.formats[case.format]
        template = templates[case.template]
        before, after = (part.format(word=case.word, hint=style.hint) for part in template.split("{list}"))
        spans, start = [], len(before)
        for item in items:
            spans.append([start, start + len(item)])
            start += len(item) + len(style.joiner)
        message = before + style.joiner.join(items) + after
        return {"id": case.id, "count": case.count, "message": message, "spans": spans}


def rows(params: Any, profile: Any) -> list[dict[str, Any]]:
    """Return the rows of the routing stimuli, which are the same in every profile."""
    cases = Cases(params.routing.stimuli)
    return [cases.write(case) for case in cases.all()]
