"""Tables 3, 4, 5 and 10 and Figures 4 and 7: which layer and sublayer write the wrong answer.

All of them read the logit lens. `lens.py` defines the terms: the states d0, d1 and d2, lock-in, writer and margin.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from operator import ne
from typing import Any

import numpy as np

from artifact.base.layers import layer_numbers
from artifact.base.near_ties import boolean_reading, propagate, to_text
from artifact.papers.routing import rules
from artifact.papers.routing.params import FAILING_MODELS, NAMED_FORMATS
from artifact.papers.routing.present import behaviour
from artifact.papers.routing.present.behaviour import BEHAVIOUR
from artifact.papers.routing.present.lens import LOCK_IN, MECHANISM, STATES, Lens, from_lens, wrong_answer
from artifact.papers.routing.stimuli import Case
from artifact.study import plots
from artifact.study.cells import Cell, cell, read_at
from artifact.study.exhibit import Exhibit, Panel, Source, Table, View, panel_table, per_seed
from artifact.study.keys import LAYER, LENGTH, Key

# Table 4 of the paper lists only these layers. The cells hold every layer.
LISTED_LAYERS = {"llama-1b": range(11, 17), "llama-3b": [11, 12, 13, *range(22, 27)], "qwen-1.5b": range(21, 26)}


def layer_name(layer: int | None) -> str:
    """Return a layer as tables show it, such as `L14`, or `none`."""
    return "none" if layer is None else LAYER(layer)


def length_table(columns: dict[str, Key]) -> Callable[[View], Table]:
    """Lay out a table with a row for each list length. `columns` maps each heading to the rest of its cells' keys."""

    @panel_table("Layer", "n", *columns)
    def table(panel: Panel) -> Iterator[list[str]]:
        for n in panel.along(LENGTH, *next(iter(columns.values()))):
            texts = (panel.text((LENGTH(n), *key), ".2f" if "delta" in key else "") for key in columns.values())
            yield [layer_name(panel["layer"]), str(n), *texts]

    return table


def wrong_answer_cells(source: Source) -> Iterator[Cell]:
    """Yield the model's wrong answer to P1."""
    yield cell("wrong_answer", "answer", wrong_answer(source))


@from_lens
def depth_cells(lens: Lens) -> Iterator[Cell]:
    """Table 3: where the top token becomes a number, and where the wrong answer locks in."""
    yield from lens.position_cells("numeric_from", lens.numeric_from(lens.p1))
    yield from lens.position_cells("lock_in", lens.lock_in)


@panel_table("Numeric from", "Lock-in depth", "Wrong ans.")
def lock_in_table(panel: Panel) -> Iterator[list[str]]:
    """Lay out Table 3."""
    layers = {name: panel[name, "layer"] for name in ("numeric_from", "lock_in")}
    row = [f"{panel[name, 'depth']:.1f} % (L{layer})" if layer else "none" for name, layer in layers.items()]
    yield [*row, panel.text("wrong_answer")]


@from_lens
def layer_cells(lens: Lens) -> Iterator[Cell]:
    """Table 4: each layer's three top digits on P1, and which sublayer writes or erases the wrong answer."""
    for layer in lens.layers:
        yield from (cell((LAYER(layer), state), "digit", lens.digit(lens.p1, layer, state)) for state in STATES)
        yield cell((LAYER(layer), "writer"), "exact", lens.label(layer))


@panel_table("Layer", *STATES, "Writer")
def layer_table(panel: Panel) -> Iterator[list[str]]:
    """Lay out Table 4."""
    for layer in LISTED_LAYERS.get(panel.model, layer_numbers(panel.layers)):
        yield [LAYER(layer), *(panel.text((LAYER(layer), part)) for part in (*STATES, "writer"))]


@from_lens
def length_cells(lens: Lens) -> Iterator[Cell]:
    """Table 5: one layer's top digits at each list length. If that layer is not the lock-in, the lock-in's follow."""

    def digits_at(layer: int | None, *prefix: str) -> Iterator[Cell]:
        for n, state in product(lens.setup["writer_lengths"].tolist(), STATES):
            yield cell((*prefix, LENGTH(n), state), "digit", lens.digit(lens.cases.p1(n), layer, state))

    shown = lens.stored("table_5_layer") if lens.setup["table_5_layer"] else lens.intervened
    yield cell("layer", "exact", shown)
    yield from (cell(name, "digit", lens.stored(name)) for name in ("wrong_digit", "ten_digit") if name in lens.setup)
    yield from read_at(LOCK_IN, shown.closest(), digits_at)
    if shown.value != lens.lock_in.value:
        yield from read_at(LOCK_IN, lens.lock_in.closest(), lambda layer: digits_at(layer, "lock_in"))


@from_lens
def paraphrase_cells(lens: Lens) -> Iterator[Cell]:
    """Table 10: for each wording of P1, the top digits that enter and leave an early layer and the writer."""

    def digits_at(site: str, layer: int | None) -> Iterator[Cell]:
        for (name, case), state in product(lens.cases.paraphrases(lens.n).items(), ("d0", "d2")):
            yield cell((name, site, state), "digit", lens.digit(case, layer, state))

    for site, layer in {"early": lens.stored("early"), "writer": lens.intervened}.items():
        yield cell((site, "layer"), "exact", layer)
        yield from read_at(LOCK_IN, layer.closest(), partial(digits_at, site))


def paraphrase_table(view: View) -> Table:
    """Lay out Table 10."""

    def rows(panel: Panel) -> Iterator[list[str]]:
        for name in ("original", *view.params.routing.stimuli.paraphrases):
            row = [name]
            for site in ("early", "writer"):
                row += [layer_name(panel[site, "layer"]), *(panel.text((name, site, state)) for state in ("d0", "d2"))]
            yield [*row, f"{panel.text((name, 'answer'))} ({'right' if panel[name, 'accuracy'] else 'wrong'})"]

    header = ["Paraphrase", "Early", "Early d0", "Early d2", "Writer", "Writer d0", "Writer d2", "Output"]
    return view.table(header, rows)


@from_lens
def lock_in_cells(lens: Lens) -> Iterator[Cell]:
    """Yield the lock-in layer, which several figures mark."""
    yield cell(("writer", "layer"), "exact", lens.lock_in)


@from_lens
def margin_cells(lens: Lens) -> Iterator[Cell]:
    """Figures 1 and 4: the margin on P1 after each layer."""
    return (cell((LAYER(layer), "margin"), "logit", lens.margin(lens.p1, layer)) for layer in lens.layers)


MARGIN_CELLS = wrong_answer_cells, lock_in_cells, margin_cells  # All that a figure of the margin needs.


def mark_writer(ax: Any, panel: Panel, scale: float = 1) -> None:
    """Draw a dashed line at the lock-in, or say in the plot why there is none."""
    if panel["writer", "layer"] is not None:
        ax.axvline(panel["writer", "layer"] * scale, ls="--", color=plots.GREY, lw=0.9, label="writer (lock-in)")
    elif panel[LAYER(1), "margin"] is None:
        plots.say(ax, "No margin and no lock-in: the two numbers begin with the same token")
    else:
        reason = "no wrong number; contrasted with n − 1" if panel["wrong_answer"] is None else "no lock-in"
        ax.set_title(f"{panel.name}\n({reason})")


def draw_margins(ax: Any, view: View, panel: Panel) -> None:
    """Draw Figure 4, shaded by which of the two numbers leads."""
    layers, margins = plots.measured(panel, (LAYER, "margin"))
    plots.line(ax, view, panel, (LAYER, "margin"), color="black", lw=1, ms=2)
    for sign, colour, label in ((1, plots.VERMILION, "wrong leads"), (-1, plots.BLUE, "right leads")):
        leads = sign * np.array(margins) >= 0
        ax.fill_between(layers, margins, where=leads, interpolate=True, color=colour, alpha=0.45, lw=0, label=label)
    mark_writer(ax, panel)
    ax.set(xlabel="Layer", ylabel="Wrong minus right logit")


def contribution_cells(lens: Lens, cases: dict[str, Case]) -> Iterator[Cell]:
    """Yield what the writer's MLP adds to the margin in each of these cases."""

    def cells_at(layer: int | None) -> list[Cell]:
        return [cell((name, "mlp_contribution"), "logit", lens.mlp_contribution(cases[name], layer)) for name in cases]

    return read_at(LOCK_IN, lens.intervened.closest(), cells_at)


@from_lens
def format_cells(lens: Lens) -> Iterator[Cell]:
    """Figure 7: what the writer's MLP adds to the margin with each delimiter."""
    yield cell("layer", "exact", lens.intervened)
    yield from contribution_cells(lens, lens.cases.formats(lens.n))


def draw_formats(ax: Any, view: View, panel: Panel) -> None:
    """Draw Figure 7, with each bar coloured by its sign."""
    keys = {name: (name, "mlp_contribution") for name in NAMED_FORMATS}
    colours = [plots.VERMILION if (panel[key] or 0) > 0 else plots.BLUE for key in keys.values()]
    plots.bars(ax, view, panel, keys, colours)
    ax.axhline(0, color="black", lw=0.6)
    ax.set_title(f"{panel.name}, writer {layer_name(panel['layer'])}")
    ax.set_ylabel("MLP's push to the wrong answer (logits)")
    if panel[keys["space"]] is None:
        plots.say(ax, "No lock-in, so no writer" if panel["layer"] is None else "No margin between the two numbers")


@from_lens
def prose_cells(lens: Lens) -> Iterator[Cell]:
    """Yield the prose's results on other prompts: P3's lock-in, the MLP by wording, and where P2 departs from P1."""
    p2, p3 = lens.cases.p2(lens.n), lens.cases.p3(lens.n)
    yield cell(("p3_writer", "layer"), "exact", lens.lock_in_on(p3, lens.setup["right_digit"]))
    yield cell(("p3_numeric_from", "layer"), "exact", lens.numeric_from(p3))
    yield from contribution_cells(lens, lens.cases.paraphrases(lens.n))
    if p2 in lens:
        differ = [propagate(ne, lens.digit(lens.p1, layer, "d2"), lens.digit(p2, layer, "d2")) for layer in lens.layers]
        yield cell(("p2_parts", "layer"), "exact", rules.lock_in(True, differ))
        label = lens.first_writer.then(lambda layer: lens.label(layer, p2))
        fires = propagate(lambda sublayer: sublayer and ("yes" if sublayer == "mlp" else "no"), label)
        yield cell(("first_writer", "fires_on_p2"), "exact", fires)


def top_five_cells(source: Source) -> Iterator[Cell]:
    """Section 5.2: the layer from which the right count stays among the five likeliest tokens."""
    if "top_five" in source:
        among = [boolean_reading(lead > 0, abs(lead), source.params.tie_window) for lead in source["top_five"]["lead"]]
        yield cell(("right_in_top_five", "layer"), "exact", rules.lock_in(True, among), source["top_five"])


@panel_table("Seed", "Lock-in layer")
def robustness_table(panel: Panel) -> Iterator[list[Any]]:
    """Lay out Appendix C, with a row for each seed."""
    return ([lock_in.seed, to_text(lock_in.value)] for lock_in in panel.all_seeds)


EXHIBITS = [
    Exhibit(
        "routing-t3",
        "The logit lens on P1: where the top token becomes a number, and where the wrong answer locks in.",
        {MECHANISM: per_seed("setup", depth_cells, wrong_answer_cells)},
        table=lock_in_table,
    ),
    Exhibit(
        "routing-t4",
        "The top digit entering each layer (d0), after attention (d1) and after the MLP (d2), and which sublayer "
        "writes or erases the wrong answer.",
        {MECHANISM: per_seed("setup", layer_cells)},
        table=layer_table,
        sequential=".*",
        paper_models=FAILING_MODELS,
    ),
    Exhibit(
        "routing-t5",
        "The top digits at the writer, by list length. A writer that counted would see d0 follow n.",
        {MECHANISM: per_seed("setup", length_cells)},
        table=length_table({state: (state,) for state in STATES}),
        sequential=".*",
        paper_models=FAILING_MODELS,
    ),
    Exhibit(
        "routing-t10",
        "Five wordings of P1: the top digits at an early layer and at the writer, and the answer.",
        {MECHANISM: per_seed("setup", paraphrase_cells), BEHAVIOUR: per_seed("answers", behaviour.paraphrase_cells)},
        table=paraphrase_table,
        paper_models=("llama-3b",),
    ),
    Exhibit(
        "routing-f4",
        "The wrong answer's logit minus the right count's, by layer.",
        {MECHANISM: per_seed("setup", *MARGIN_CELLS)},
        figure=plots.panel_figure(draw_margins),
        paper_models=("llama-3b",),
    ),
    Exhibit(
        "routing-f7",
        "What the writer's MLP adds to the wrong-minus-right margin, by delimiter.",
        {MECHANISM: per_seed("setup", format_cells)},
        figure=plots.panel_figure(draw_formats),
        sequential=".*",
        paper_models=("llama-3b",),
    ),
    Exhibit(
        "routing-robustness",
        "The lock-in layer in each precision and seed (Appendix C).",
        {"routing-robustness": per_seed("setup", lock_in_cells)},
        table=robustness_table,
        paper_models=FAILING_MODELS,
    ),
]
