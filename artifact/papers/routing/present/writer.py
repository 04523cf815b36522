"""Exhibits of where the wrong answer is written."""

from collections.abc import Iterator
from itertools import product
from operator import ne
from typing import Any

import numpy as np

from artifact.base.near_ties import boolean_reading, propagate, to_text
from artifact.papers.routing import rules
from artifact.papers.routing.params import FAILING_MODELS, NAMED_FORMATS
from artifact.papers.routing.present import behaviour
from artifact.papers.routing.present.lens import LOCK_IN, MECHANISM, STATES, Lens, from_lens, wrong_answer
from artifact.papers.routing.stimuli import Case
from artifact.study import plots
from artifact.study.cells import Cell, cell, read_at
from artifact.study.exhibit import Exhibit, Panel, Source, Table, View, per_seed, together

# Table 4 of the paper lists only these layers. The cells hold every layer.
LISTED_LAYERS = {"llama-1b": range(11, 17), "llama-3b": [11, 12, 13, *range(22, 27)], "qwen-1.5b": range(21, 26)}


def at_depth(panel: Panel, name: str) -> str:
    layer = panel[f"{name}.layer"]
    return "none" if layer is None else f"{panel[f'{name}.depth']:.1f} % (L{layer})"


def layer_name(layer: int | None) -> str:
    return "none" if layer is None else f"L{layer}"


@per_seed("setup")
def wrong_answer_cells(source: Source) -> Iterator[Cell]:
    yield cell("wrong_answer", "answer", wrong_answer(source))


@from_lens
def depth_cells(lens: Lens) -> Iterator[Cell]:
    for name, layer in {"numeric_from": lens.numeric_from(lens.p1), "lock_in": lens.lock_in}.items():
        yield cell(f"{name}.layer", "exact", layer)
        yield cell(f"{name}.depth", "depth", lens.depth(layer))


def lock_in_table(view: View) -> Table:
    return view.table(
        ["Numeric from", "Lock-in depth", "Wrong ans."],
        lambda panel: [[at_depth(panel, "numeric_from"), at_depth(panel, "lock_in"), panel.text("wrong_answer")]],
    )


@from_lens
def layer_cells(lens: Lens) -> Iterator[Cell]:
    for layer in lens.layers:
        yield from (cell(f"L{layer}.{state}", "digit", lens.digit(lens.p1, layer, state)) for state in STATES)
        yield cell(f"L{layer}.writer", "exact", lens.label(layer))


def layer_table(view: View) -> Table:
    def rows(panel: Panel) -> Iterator[list[str]]:
        for layer in LISTED_LAYERS.get(panel.model, range(1, panel.layers + 1)):
            yield [f"L{layer}", *(panel.text(f"L{layer}.{part}") for part in (*STATES, "writer"))]

    return view.table(["Layer", *STATES, "Writer"], rows)


@from_lens
def length_cells(lens: Lens) -> Iterator[Cell]:
    def digits_at(layer: int | None, prefix: str = "") -> Iterator[Cell]:
        for n, state in product(lens.setup["writer_lengths"].tolist(), STATES):
            yield cell(f"{prefix}n{n}.{state}", "digit", lens.digit(lens.cases.p1(n), layer, state))

    shown = lens.stored(lens.setup["table_5_layer"]) if lens.setup["table_5_layer"] else lens.intervened
    yield cell("layer", "exact", shown)
    yield cell("wrong_digit", "digit", lens.stored(lens.wrong_digit))
    if "ten_digit" in lens.setup:
        yield cell("ten_digit", "digit", lens.stored(lens.setup["ten_digit"]))
    yield from read_at(LOCK_IN, shown.closest(), digits_at)
    if shown.value != lens.lock_in.value:
        yield from read_at(LOCK_IN, lens.lock_in.closest(), lambda layer: digits_at(layer, "lock_in."))


def length_table(view: View) -> Table:
    def rows(panel: Panel) -> Iterator[list[str]]:
        for n in panel.parts(0, "n"):
            yield [layer_name(panel["layer"]), n[1:], *(panel.text(f"{n}.{state}") for state in STATES)]

    return view.table(["Layer", "n", *STATES], rows)


@from_lens
def paraphrase_cells(lens: Lens) -> Iterator[Cell]:
    def digits_at(site: str, layer: int | None) -> Iterator[Cell]:
        for (name, case), state in product(lens.cases.paraphrases(lens.n).items(), ("d0", "d2")):
            yield cell(f"{name}.{site}.{state}", "digit", lens.digit(case, layer, state))

    yield cell("early.layer", "exact", lens.stored(lens.setup["early"]))
    yield from digits_at("early", lens.setup["early"])
    yield cell("writer.layer", "exact", lens.intervened)
    yield from lens.at_intervened(lambda layer: digits_at("writer", layer))


def paraphrase_table(view: View) -> Table:
    def rows(panel: Panel) -> Iterator[list[str]]:
        for name in ("original", *view.params.routing.stimuli.paraphrases):
            row = [name]
            for site in ("early", "writer"):
                row += [layer_name(panel[f"{site}.layer"]), *(panel.text(f"{name}.{site}.{d}") for d in ("d0", "d2"))]
            yield [*row, f"{panel.text(f'{name}.answer')} ({'right' if panel[f'{name}.accuracy'] else 'wrong'})"]

    return view.table(
        ["Paraphrase", "Early", "Early d0", "Early d2", "Writer", "Writer d0", "Writer d2", "Output"], rows
    )


@from_lens
def lock_in_cells(lens: Lens) -> Iterator[Cell]:
    yield cell("writer.layer", "exact", lens.lock_in)


@from_lens
def layer_margin_cells(lens: Lens) -> Iterator[Cell]:
    return (cell(f"L{layer}.margin", "logit", lens.margin(lens.p1, layer)) for layer in lens.layers)


margin_cells = together(wrong_answer_cells, lock_in_cells, layer_margin_cells)


def mark_writer(ax: Any, panel: Panel, scale: float = 1) -> None:
    """Dash the lock-in, or say why there is none."""
    if panel["writer.layer"] is not None:
        ax.axvline(panel["writer.layer"] * scale, ls="--", color=plots.GREY, lw=0.9, label="writer (lock-in)")
    elif panel["L1.margin"] is None:
        plots.say(ax, "No margin and no lock-in: the two numbers begin with the same token")
    else:
        reason = "no wrong number; contrasted with n − 1" if panel["wrong_answer"] is None else "no lock-in"
        ax.set_title(f"{panel.name}\n({reason})")


def margin_figure(view: View) -> Any:
    def draw(ax: Any, panel: Panel) -> None:
        layers, margins = plots.measured(panel, "L#.margin")
        plots.line(ax, view, panel, "L#.margin", color="black", lw=1, ms=2)
        for sign, colour, label in ((1, plots.VERMILION, "wrong leads"), (-1, plots.BLUE, "right leads")):
            leads = sign * np.array(margins) >= 0
            ax.fill_between(layers, margins, where=leads, interpolate=True, color=colour, alpha=0.45, lw=0, label=label)
        mark_writer(ax, panel)
        ax.set(xlabel="Layer", ylabel="Wrong minus right logit")

    return plots.each_panel(view, draw)


def contribution_cells(lens: Lens, cases: dict[str, Case]) -> Iterator[Cell]:
    return lens.at_intervened(
        lambda layer: (
            cell(f"{name}.mlp_contribution", "logit", lens.mlp_contribution(case, layer))
            for name, case in cases.items()
        )
    )


@from_lens
def format_cells(lens: Lens) -> Iterator[Cell]:
    yield cell("layer", "exact", lens.intervened)
    yield from contribution_cells(lens, lens.cases.formats(lens.n))


def format_figure(view: View) -> Any:
    def draw(ax: Any, panel: Panel) -> None:
        names = {name: f"{name}.mlp_contribution" for name in NAMED_FORMATS}
        plots.bars(
            ax, view, panel, names, [plots.VERMILION if (panel[n] or 0) > 0 else plots.BLUE for n in names.values()]
        )
        ax.axhline(0, color="black", lw=0.6)
        ax.set(
            title=f"{panel.name}, writer {layer_name(panel['layer'])}", ylabel="MLP's push to the wrong answer (logits)"
        )
        if panel[names["space"]] is None:
            plots.say(ax, "No lock-in, so no writer" if panel["layer"] is None else "No margin between the two numbers")

    return plots.each_panel(view, draw)


@from_lens
def prose_cells(lens: Lens) -> Iterator[Cell]:
    yield cell("p3_writer.layer", "exact", lens.lock_in_on(lens.cases.p3(lens.n), lens.setup["right_digit"]))
    yield cell("p3_numeric_from.layer", "exact", lens.numeric_from(lens.cases.p3(lens.n)))
    yield from contribution_cells(lens, lens.cases.paraphrases(lens.n))
    if (p2 := lens.cases.p2(lens.n)) in lens:
        parted = [propagate(ne, lens.digit(lens.p1, layer, "d2"), lens.digit(p2, layer, "d2")) for layer in lens.layers]
        yield cell("p2_parts.layer", "exact", rules.lock_in(True, parted))
        label = lens.first_writer.then(lambda layer: lens.label(layer, p2))
        yield cell(
            "first_writer.fires_on_p2", "exact", propagate(lambda by: by and ("yes" if by == "mlp" else "no"), label)
        )


@per_seed("setup")
def top_five_cells(source: Source) -> Iterator[Cell]:
    """Section 5.2: the layer from which the right count stays among the five likeliest tokens."""
    if "top_five" in source:
        among = [boolean_reading(lead > 0, abs(lead), source.params.tie_window) for lead in source["top_five"]["lead"]]
        yield cell("right_in_top_five.layer", "exact", rules.lock_in(True, among), source["top_five"])


def robustness_table(view: View) -> Table:
    return view.table(
        ["Seed", "Lock-in layer"], lambda panel: ([each.seed, to_text(each.value)] for each in panel.all_seeds)
    )


EXHIBITS = [
    Exhibit(
        "routing-t3",
        "The logit lens on P1: where the top token becomes a number, and where the wrong answer locks in.",
        {MECHANISM: together(depth_cells, wrong_answer_cells)},
        table=lock_in_table,
    ),
    Exhibit(
        "routing-t4",
        "The top digit entering each layer (d0), after attention (d1) and after the MLP (d2), and which sublayer "
        "writes or erases the wrong answer.",
        {MECHANISM: layer_cells},
        table=layer_table,
        sequential=".*",
        paper_models=FAILING_MODELS,
    ),
    Exhibit(
        "routing-t5",
        "The top digits at the writer, by list length. A writer that counted would see d0 follow n.",
        {MECHANISM: length_cells},
        table=length_table,
        sequential=".*",
        paper_models=FAILING_MODELS,
    ),
    Exhibit(
        "routing-t10",
        "Five wordings of P1: the top digits at an early layer and at the writer, and the answer.",
        {MECHANISM: paraphrase_cells, behaviour.BEHAVIOUR: behaviour.paraphrase_cells},
        table=paraphrase_table,
        paper_models=("llama-3b",),
    ),
    Exhibit(
        "routing-f4",
        "The wrong answer's logit minus the right count's, by layer.",
        {MECHANISM: margin_cells},
        figure=margin_figure,
        paper_models=("llama-3b",),
    ),
    Exhibit(
        "routing-f7",
        "What the writer's MLP adds to the wrong-minus-right margin, by delimiter.",
        {MECHANISM: format_cells},
        figure=format_figure,
        sequential=".*",
        paper_models=("llama-3b",),
    ),
    Exhibit(
        "routing-robustness",
        "The lock-in layer in each precision and seed (Appendix C).",
        {"routing-robustness": lock_in_cells},
        table=robustness_table,
        paper_models=FAILING_MODELS,
    ),
]
