"""Every prompt of the routing paper. P1 repeats one word, P2 hides one intruder in it, and P3 repeats none."""

from dataclasses import dataclass, replace
from typing import Any

from artifact.papers.routing.params import LONGEST_ANALYSED, StimulusParams


@dataclass(frozen=True)
class Case:
    n: int
    word: str
    template: str = "original"
    format: str = "space"
    intruder: str = ""
    at: tuple[int, ...] = ()

    @property
    def id(self) -> str:
        intruders = f" {self.intruder}@{','.join(map(str, self.at))}" if self.at else ""
        return f"{self.template} {self.format} {self.n}×{self.word}{intruders}"

    @property
    def count(self) -> int:
        """The right answer."""
        return self.n - len(self.at)


class Cases:
    """The cases of each experiment, by the names that their cells take."""

    def __init__(self, params: StimulusParams) -> None:
        self.params = params

    def p1(self, n: int | None = None) -> Case:
        return Case(n or self.params.n, self.params.word)

    def p2(self, n: int | None = None) -> Case:
        return self.intruded((min(self.params.intruder_index, (n or self.params.n) - 1),), n)

    def p3(self, n: int | None = None) -> Case:
        return replace(self.p1(n), template="unique")

    def intruded(self, at: tuple[int, ...] | range, n: int | None = None, intruder: str | None = None) -> Case:
        return replace(self.p1(n), intruder=intruder or self.params.intruders[0], at=tuple(at))

    def phases(self) -> dict[str, Case]:
        phases = {"p1": self.p1(), "p2": self.p2(), "p3": self.p3()}
        return {
            f"{phase}_{name}": replace(case, format=name)
            for phase, case in phases.items()
            for name in ("space", "comma")
        }

    def lengths(self) -> dict[str, Case]:
        return {f"n{n}": self.p1(n) for n in self.params.lengths}

    def analysable(self) -> dict[int, Case]:
        """P1 at the lengths of the sweep at which a failure can be analysed, shortest first."""
        return {n: self.p1(n) for n in sorted(self.params.lengths) if 2 <= n <= LONGEST_ANALYSED}

    def positions(self) -> list[Case]:
        return [self.intruded((index,)) for index in range(self.params.n)]

    def thresholds(self) -> dict[str, list[Case]]:
        """One intruder at the head of the list, then two, and so on."""
        heads = [range(count) for count in range(1, self.params.most_intruders + 1)]
        by_word = {word: [self.intruded(at, intruder=word) for at in heads] for word in self.params.intruders}
        return by_word | {f"n{n}": [self.intruded(at, n) for at in heads] for n in self.params.threshold_lengths}

    def edges(self) -> dict[str, Case]:
        n = self.params.n
        return {
            "all_intruders": self.intruded(range(n)),
            "all_targets": self.p1(),
            "one_target": self.intruded(range(n - 1)),
        }

    def paraphrases(self, n: int) -> dict[str, Case]:
        return {name: replace(self.p1(n), template=name) for name in ("original", *self.params.paraphrases)}

    def symbols(self, n: int) -> dict[str, Case]:
        return {word: replace(self.p1(n), word=word) for word in (self.params.word, *self.params.symbols)}

    def formats(self, n: int) -> dict[str, Case]:
        return {name: replace(self.p1(n), format=name) for name in self.params.formats}

    def reasoning(self, n: int) -> dict[str, Case]:
        return {name: replace(self.p1(n), template=name) for name in self.params.reasoning}

    def all(self) -> list[Case]:
        """The length at which a model fails is its own, so what depends on it is written at every length."""
        named = [self.phases(), self.lengths(), self.edges()]
        for n in range(1, LONGEST_ANALYSED + 1):
            named += [self.paraphrases(n), self.symbols(n), self.formats(n), self.reasoning(n)]
            named.append({"p2": self.p2(n), "p3": self.p3(n)})
        intruded = [case for cases in (self.positions(), *self.thresholds().values()) for case in cases]
        return list(dict.fromkeys([*(case for cases in named for case in cases.values()), *intruded]))

    def write(self, case: Case) -> dict[str, Any]:
        """The message, and the characters of each item in it."""
        params = self.params
        templates = {"original": params.repeated, "unique": params.unique, **params.paraphrases, **params.reasoning}
        items = [case.intruder if index in case.at else case.word for index in range(case.n)]
        if case.template == "unique":
            items = params.unique_words[: case.n]
        style = params.formats[case.format]
        before, after = (
            part.format(word=case.word, hint=style.hint) for part in templates[case.template].split("{list}")
        )
        spans, start = [], len(before)
        for item in items:
            spans.append([start, start + len(item)])
            start += len(item) + len(style.joiner)
        return {
            "id": case.id,
            "count": case.count,
            "message": before + style.joiner.join(items) + after,
            "spans": spans,
        }


def rows(params: Any, profile: Any) -> list[dict[str, Any]]:
    cases = Cases(params.routing.stimuli)
    return [cases.write(case) for case in cases.all()]
