"""Exhibits of what the models answer."""

import operator
from collections.abc import Iterator
from typing import Any

from artifact.base.near_ties import Reading, first_true, propagate, with_ties
from artifact.papers.routing.stimuli import Case, Cases
from artifact.study import plots
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Exhibit, Panel, Source, Table, View, per_seed

BEHAVIOUR = "routing-behaviour"


class Answers:
    """The stored answers of one length of reply: the sweeps' with `short`, and otherwise the main conditions'."""

    def __init__(self, source: Source, table: str = "answers", *, short: bool = False) -> None:
        self.source, self.cases, method = source, Cases(source.params.routing.stimuli), source.params.routing.method
        rows = source[table][source[table]["max_tokens"] == (method.sweep_tokens if short else method.answer_tokens)]
        self._answers = {row.case: Reading.of(row) for row in rows.itertuples()}

    def __getitem__(self, case: Case) -> Reading:
        return self._answers[case.id]

    @property
    def failing_n(self) -> int:
        return int(self.source["setup"]["failing_n"].item())

    def accuracy(self, case: Case) -> Reading:
        return propagate(lambda answer: 100 if answer == case.count else 0, self[case])

    def cells(self, named: dict[str, Case]) -> Iterator[Cell]:
        for name, case in named.items():
            yield cell(f"{name}.answer", "answer", self[case])
            yield cell(f"{name}.accuracy", "exact", self.accuracy(case))

    def threshold(self, cases: list[Case]) -> Reading:
        """The fewest intruders that are detected, which is when the answer is the right count."""
        return first_true({len(case.at): self[case].equals(case.count) for case in cases})


@per_seed("phases")
def phase_cells(source: Source) -> Iterator[Cell]:
    answers = Answers(source, "phases")
    yield from answers.cells(answers.cases.phases())
    passes = (answers.accuracy(answers.cases.p1()), answers.accuracy(answers.cases.p2()))
    yield cell("type", "exact", propagate(lambda p1, p2: "C" if not p1 else None if p2 else "A", *passes))


def phase_table(view: View) -> Table:
    shown = {"P1 SP": "p1_space", "P1 CS": "p1_comma", "P2 SP": "p2_space", "P3 SP": "p3_space", "P3 CS": "p3_comma"}

    def entry(panel: Panel, phase: str) -> str:
        return "100 %" if panel[f"{phase}.accuracy"] else f"0 % ({panel.text(f'{phase}.answer')})"

    return view.table(
        [*shown, "Type"], lambda panel: [[*(entry(panel, each) for each in shown.values()), panel.text("type")]]
    )


@per_seed("answers")
def intruder_cells(source: Source) -> Iterator[Cell]:
    answers = Answers(source, short=True)
    cases = answers.cases

    def detected(*hits: int) -> str | None:
        return " ".join(str(index) for index, hit in enumerate(hits) if hit) or None

    yield cell("detected_positions", "exact", propagate(detected, *map(answers.accuracy, cases.positions())))
    thresholds = [answers.threshold(cases.thresholds()[word]) for word in cases.params.intruders]
    yield cell(
        "min_intruders.min", "exact", propagate(lambda *found: min(filter(None, found), default=None), *thresholds)
    )
    yield cell("min_intruders.max", "exact", propagate(lambda *found: max(found) if all(found) else None, *thresholds))
    yield cell("p2_space.accuracy", "exact", Answers(source).accuracy(cases.p2()))


def intruder_table(view: View) -> Table:
    def row(panel: Panel) -> list[str]:
        span = dict.fromkeys([panel.text("min_intruders.min"), panel.text("min_intruders.max")])
        return [panel.text("detected_positions").replace(" ", ", "), "–".join(span), f"{panel['p2_space.accuracy']} %"]

    return view.table(["Detected pos.", "Min. intruders", "P2 accuracy"], lambda panel: [row(panel)])


@per_seed("answers")
def symbol_cells(source: Source) -> Iterator[Cell]:
    answers = Answers(source, short=True)
    n = answers.failing_n

    def fires(answer: int | None, usual: int | None) -> str:
        return "yes" if answer == usual and answer not in (n, None) else "no"

    for word, case in answers.cases.symbols(n).items():
        yield cell(f"{word}.answer", "answer", answers[case])
        if case == answers.cases.p1(n):
            yield cell(f"{word}.prior_fires", "exact", propagate(lambda answer: fires(answer, answer), answers[case]))
        else:
            yield cell(f"{word}.prior_fires", "exact", propagate(fires, answers[case], answers[answers.cases.p1(n)]))


def symbol_table(view: View) -> Table:
    words = Cases(view.params.routing.stimuli).symbols(1)
    return view.table(
        ["Symbol", "Output", "Prior fires?"],
        lambda panel: ([word, panel.text(f"{word}.answer"), panel[f"{word}.prior_fires"]] for word in words),
    )


@per_seed("answers")
def length_cells(source: Source) -> Iterator[Cell]:
    answers = Answers(source, short=True)
    return (cell(f"{name}.answer", "answer", answers[case]) for name, case in answers.cases.lengths().items())


def length_figure(view: View) -> Any:
    def draw(ax: Any, panel: Panel) -> None:
        lengths, _ = plots.measured(panel, "n#.answer")
        ax.plot(lengths, lengths, "--", color=plots.GREY, lw=0.8, label="right count")
        plots.line(ax, view, panel, "n#.answer", color=plots.BLUE, label="answer")
        if silent := [str(n) for n in lengths if panel[f"n{n}.answer"] is None]:
            plots.say(
                ax, "No number in any reply" if len(silent) == len(lengths) else f"No number at n = {', '.join(silent)}"
            )
        ax.set(xlabel="List length n", ylabel="Answer")

    return plots.each_panel(view, draw)


@per_seed("answers")
def paraphrase_cells(source: Source) -> Iterator[Cell]:
    answers = Answers(source, short=True)
    return answers.cells(answers.cases.paraphrases(answers.failing_n))


def first_failure(swept: Answers) -> Reading:
    """Return the length that is analysed. If params.yaml names none, near ties in the sweep are its rivals."""
    if swept.source.params.routing.models[swept.source.model].failing_n:
        return Reading(swept.failing_n)
    fails = {n: propagate(operator.not_, swept[case].equals(n)) for n, case in swept.cases.analysable().items()}
    found = propagate(lambda n: n or swept.cases.params.n, first_true(fails))
    return with_ties(swept.failing_n, found.ties.items())


@per_seed("answers")
def prose_cells(source: Source) -> Iterator[Cell]:
    answers, swept = Answers(source), Answers(source, short=True)
    cases = answers.cases
    yield cell("failing_n", "exact", first_failure(swept), source["setup"])
    yield cell("payload_tokens", "exact", source["setup"]["payload_tokens"].item(), source["setup"])
    yield from answers.cells(
        {"p2_comma": cases.phases()["p2_comma"]} | cases.formats(answers.failing_n) | cases.edges()
    )
    for name, sweep in cases.thresholds().items():
        yield cell(f"threshold.{name}", "exact", swept.threshold(sweep))
    for row in source["reasoning"].itertuples():
        yield cell(f"cot.{row.name}.answer", "answer", Reading.of(row))
        yield cell(f"cot.{row.name}.finished", "exact", Reading("yes" if row.finished else "no").from_rows(row.row))


EXHIBITS = [
    Exhibit(
        "routing-t1",
        "Accuracy on repeated words (P1), with one intruder (P2) and on unique words (P3), in space (SP) and comma "
        "(CS) format, with the wrong answer in brackets. Type C fails P1; type A passes P1 and fails P2.",
        {BEHAVIOUR: phase_cells},
        table=phase_table,
    ),
    Exhibit(
        "routing-t9",
        "Intruders: the indices at which one is detected, and the range over four words of the fewest that are.",
        {BEHAVIOUR: intruder_cells},
        table=intruder_table,
        paper_models=("qwen-3b", "qwen-7b"),
    ),
    Exhibit(
        "routing-t11",
        "Other words and digits as the repeated symbol. The prior fires where the answer is the usual wrong one.",
        {BEHAVIOUR: symbol_cells},
        table=symbol_table,
        paper_models=("llama-1b",),
    ),
    Exhibit(
        "routing-f2",
        "The answer against the length of the list.",
        {BEHAVIOUR: length_cells},
        figure=length_figure,
        featured=True,
    ),
]
