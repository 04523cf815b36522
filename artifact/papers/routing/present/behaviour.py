"""Tables 1, 9 and 11 and Figure 2: what the models answer when they are asked to count."""

import operator
from collections.abc import Iterator
from typing import Any

from artifact.base.near_ties import Reading, first_true, propagate, with_ties
from artifact.papers.routing.stimuli import Case, Cases
from artifact.study import plots
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Exhibit, Panel, Source, Table, View, panel_table, per_seed
from artifact.study.keys import LENGTH

BEHAVIOUR = "routing-behaviour"
PHASES = {"P1 SP": "p1_space", "P1 CS": "p1_comma", "P2 SP": "p2_space", "P3 SP": "p3_space", "P3 CS": "p3_comma"}


class Answers:
    """A model's stored answers, looked up by case.

    The paper's sweeps allow a shorter reply than its main conditions do. `short` selects the answers of the sweeps.
    """

    def __init__(self, source: Source, table: str = "answers", *, short: bool = False) -> None:
        method = source.params.routing.method
        limit = method.sweep_tokens if short else method.answer_tokens
        self.cases = Cases(source.params.routing.stimuli)
        self._answers = {row.case: Reading.of(row) for row in source.rows(table) if row.max_tokens == limit}

    def __getitem__(self, case: Case) -> Reading:
        return self._answers[case.id]

    def accuracy(self, case: Case) -> Reading:
        """Return 100 if the answer is right and 0 if it is not. Decoding is greedy, so there is only one answer."""
        return propagate(lambda answer: 100 if answer == case.count else 0, self[case])

    def cells(self, named: dict[str, Case]) -> Iterator[Cell]:
        """Yield the answer and the accuracy of each case, under its name."""
        for name, case in named.items():
            yield cell((name, "answer"), "answer", self[case])
            yield cell((name, "accuracy"), "exact", self.accuracy(case))

    def threshold(self, cases: list[Case]) -> Reading:
        """Return the fewest intruders that the model detects, which it does when it answers with the right count."""
        return first_true({len(case.at): self[case].equals(case.count) for case in cases})


def failing_n(source: Source) -> int:
    """Return the list length at which this model's failure is analysed."""
    return int(source["setup"]["failing_n"].item())


def phase_cells(source: Source) -> Iterator[Cell]:
    """Table 1: the answers to P1, P2 and P3, and the type of failure. Type C fails P1, and type A fails only P2."""
    answers = Answers(source, "phases")
    yield from answers.cells(answers.cases.phases())
    passes = (answers.accuracy(answers.cases.p1()), answers.accuracy(answers.cases.p2()))
    yield cell("type", "exact", propagate(lambda p1, p2: "C" if not p1 else None if p2 else "A", *passes))


@panel_table(*PHASES, "Type")
def phase_table(panel: Panel) -> Iterator[list[str]]:
    """Lay out Table 1."""
    row = ["100 %" if panel[name, "accuracy"] else f"0 % ({panel.text((name, 'answer'))})" for name in PHASES.values()]
    yield [*row, panel.text("type")]


def intruder_cells(source: Source) -> Iterator[Cell]:
    """Table 9: the positions at which one intruder is detected, and how many it takes at the head of the list."""
    answers = Answers(source, short=True)
    cases = answers.cases

    def detected(*hits: int) -> str | None:
        return " ".join(str(index) for index, hit in enumerate(hits) if hit) or None

    yield cell("detected_positions", "exact", propagate(detected, *map(answers.accuracy, cases.positions())))
    thresholds = [answers.threshold(cases.thresholds()[word]) for word in cases.params.intruders]
    least = propagate(lambda *counts: min(filter(None, counts), default=None), *thresholds)
    most = propagate(lambda *counts: max(counts) if all(counts) else None, *thresholds)
    yield cell(("min_intruders", "min"), "exact", least)
    yield cell(("min_intruders", "max"), "exact", most)
    yield cell(("p2_space", "accuracy"), "exact", Answers(source).accuracy(cases.p2()))


@panel_table("Detected pos.", "Min. intruders", "P2 accuracy")
def intruder_table(panel: Panel) -> Iterator[list[str]]:
    """Lay out Table 9."""
    span = dict.fromkeys(panel.text(("min_intruders", end)) for end in ("min", "max"))
    yield [panel.text("detected_positions").replace(" ", ", "), "–".join(span), f"{panel['p2_space', 'accuracy']} %"]


def symbol_cells(source: Source) -> Iterator[Cell]:
    """Table 11: the answer for each repeated symbol, and whether it is the wrong answer that P1 gets."""
    answers = Answers(source, short=True)
    p1 = answers.cases.p1(failing_n(source))

    def fires(*outputs: int | None) -> str:
        return "yes" if len(set(outputs)) == 1 and outputs[0] not in (p1.n, None) else "no"

    for word, case in answers.cases.symbols(p1.n).items():
        yield cell((word, "answer"), "answer", answers[case])
        # P1's own answer is passed only once, as its near ties cannot fall two ways at the same time.
        compared = [answers[case]] if case == p1 else [answers[case], answers[p1]]
        yield cell((word, "prior_fires"), "exact", propagate(fires, *compared))


def symbol_table(view: View) -> Table:
    """Lay out Table 11."""
    rows = {(word,): [word] for word in Cases(view.params.routing.stimuli).symbols(1)}
    return view.grid(["Symbol"], rows, {("answer",): "Output", ("prior_fires",): "Prior fires?"}, form="")


def length_cells(source: Source) -> Iterator[Cell]:
    """Figure 2: the answer at each list length."""
    answers = Answers(source, short=True)
    return (cell((LENGTH(case.n), "answer"), "answer", answers[case]) for case in answers.cases.lengths().values())


def draw_lengths(ax: Any, view: View, panel: Panel) -> None:
    """Draw Figure 2, with the right answers marked, and name the lengths at which the reply holds no number."""
    answers = {n: panel[LENGTH(n), "answer"] for n in panel.along(LENGTH, "answer")}
    ax.plot([*answers], [*answers], "--", color=plots.GREY, lw=0.8, label="true count")
    plots.line(ax, view, panel, (LENGTH, "answer"), color=plots.BLUE, label="the model's answer")
    if right := [n for n, answer in answers.items() if answer == n]:
        ax.plot(right, right, "D", color=plots.ORANGE, ms=4.5, mec="black", mew=0.4, label="a correct answer")
    if silent := [str(n) for n, answer in answers.items() if answer is None]:
        where = "in any reply" if len(silent) == len(answers) else f"in the replies to {', '.join(silent)} words"
        plots.say(ax, f"No number {where}")
    plots.heading(ax, panel, f"counts correctly at {len(right)} of {len(answers)} lengths")
    ax.set(xlabel="Number of words in the list", ylabel="Answer")
    ax.locator_params(axis="y", integer=True)


def paraphrase_cells(source: Source) -> Iterator[Cell]:
    """Table 10: the answer to each wording of P1."""
    answers = Answers(source, short=True)
    return answers.cells(answers.cases.paraphrases(failing_n(source)))


def first_failure(source: Source, swept: Answers) -> Reading:
    """Return the analysed length. Unless params.yaml fixes it, near ties in the sweep could have selected another."""
    if source.params.routing.models[source.model].failing_n:
        return Reading(failing_n(source))
    fails = {n: propagate(operator.not_, swept[case].equals(n)) for n, case in swept.cases.analysable().items()}
    shortest = propagate(lambda n: n or swept.cases.params.n, first_true(fails))
    return with_ties(failing_n(source), shortest.ties.items())


def prose_cells(source: Source) -> Iterator[Cell]:
    """Yield the answers that the paper's prose reports: delimiters, edge cases, thresholds and chain of thought."""
    answers, swept = Answers(source), Answers(source, short=True)
    cases = answers.cases
    yield cell("failing_n", "exact", first_failure(source, swept), source["setup"])
    yield cell("payload_tokens", "exact", source["setup"]["payload_tokens"].item(), source["setup"])
    named = {"p2_comma": cases.phases()["p2_comma"]} | cases.formats(failing_n(source)) | cases.edges()
    yield from answers.cells(named)
    for name, sweep in cases.thresholds().items():
        yield cell(("threshold", name), "exact", swept.threshold(sweep))
    for row in source["reasoning"].itertuples():
        yield cell(("cot", row.name, "answer"), "answer", Reading.of(row))
        yield cell(("cot", row.name, "finished"), "exact", "yes" if row.finished else "no", row)


EXHIBITS = [
    Exhibit(
        "routing-t1",
        "Accuracy on the paper's three prompts: a list of one repeated word (P1), the same list with one other word in "
        "it (P2), and a list of different words (P3). The words are separated by spaces (SP) or by commas (CS). A "
        "wrong answer is given in brackets. A model of type C fails P1, and one of type A passes P1 but fails P2.",
        {BEHAVIOUR: per_seed("phases", phase_cells)},
        table=phase_table,
    ),
    Exhibit(
        "routing-t9",
        "Whether the model notices intruders, which are other words placed in a list of one repeated word (P2). It "
        "detects them if it leaves them out of its count. The table gives the positions, from 0, at which a single "
        "intruder is detected, and the fewest intruders that are detected, as a range over the intruding words.",
        {BEHAVIOUR: per_seed("answers", intruder_cells)},
        table=intruder_table,
        paper_models=("qwen-3b", "qwen-7b"),
    ),
    Exhibit(
        "routing-t11",
        "The answer when another word or a digit is repeated. In the paper's terms, the prior fires if the model gives "
        "the same wrong answer as for the original word.",
        {BEHAVIOUR: per_seed("answers", symbol_cells)},
        table=symbol_table,
        paper_models=("llama-1b",),
    ),
    Exhibit(
        "routing-f2",
        "The model's answer when it is asked how often a word appears in a list that only repeats that word, for lists "
        "of each length. A model that counted correctly would follow the dashed line.",
        {BEHAVIOUR: per_seed("answers", length_cells)},
        figure=plots.Chart("Can the model count a repeated word?", plots.panel_figure(draw_lengths)),
        featured=True,
    ),
]
