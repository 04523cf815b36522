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
# The definition that ends each caption in which the term appears.
WRITER = (
    " The writer, or lock-in layer, is the first layer from which the logit lens ranks the model's wrong answer above "
    "all other numbers through to the output."
)
LOCK_IN_LABEL = "writer: the wrong answer stays on top from here"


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


def mark_writer(ax: Any, panel: Panel, scale: float = 1) -> str:
    """Draw a dashed line at the lock-in, and return a line for the plot's heading that says what the margins show."""
    values, margins = panel.measured, plots.finite(plots.measured(panel, (LAYER, "margin"))[1])
    if (writer := values.get(("writer", "layer"))) is not None:
        ax.axvline(writer * scale, ls="--", color=plots.GREY, lw=0.9, label=LOCK_IN_LABEL)
    if not panel.along(LAYER, "margin"):
        return "the logits were not recorded"
    if not margins:
        return "no logits to compare, because both numbers begin with the same token"
    layers = f"{sum(margin > 0 for margin in margins)} of {len(margins)} layers"
    if (wrong := values.get(("wrong_answer",))) is None:
        return f"no wrong number, so the count minus 1 takes its place, and leads in {layers}"
    return f"the wrong answer, {wrong}, leads in {layers}" + ("" if writer else ", but never locks in")


def draw_margins(ax: Any, view: View, panel: Panel) -> None:
    """Draw Figure 4, shaded by which of the two numbers leads."""
    layers, margins = plots.measured(panel, (LAYER, "margin"))
    plots.line(ax, view, panel, (LAYER, "margin"), color="black", lw=1, ms=2)
    for sign, colour, label in ((1, plots.VERMILION, "wrong answer leads"), (-1, plots.BLUE, "right count leads")):
        leads = sign * np.array(margins) >= 0
        ax.fill_between(layers, margins, where=leads, interpolate=True, color=colour, alpha=0.45, lw=0, label=label)
    plots.heading(ax, panel, mark_writer(ax, panel))
    ax.set(
        xlabel="Layer", ylabel="Logit of the wrong answer\nminus that of the right count", xlim=(0, panel.layers + 1)
    )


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
    keys, values = {name: (name, "mlp_contribution") for name in NAMED_FORMATS}, panel.measured
    pushes = [values.get(key) for key in keys.values()]
    plots.bars(ax, view, panel, keys, [plots.VERMILION if (push or 0) > 0 else plots.BLUE for push in pushes])
    plots.explain_colour(ax, plots.VERMILION, "favours the wrong answer")
    plots.explain_colour(ax, plots.BLUE, "favours the right count")
    ax.axhline(0, color="black", lw=0.6)
    ax.set(xlabel="Delimiter between the words", ylabel="What the MLP adds to the\nwrong answer's lead (logits)")
    # The scale is at least one logit either way, so that a negligible push looks small.
    limit = max([1, *(1.1 * abs(push) for push in plots.finite([*pushes, *panel.published.values()]))])
    ax.set_ylim(-limit, limit)
    layer = values.get(("layer",))
    if plots.finite(pushes):
        mlp = f"the MLP of layer {layer}" if layer else "the MLP"
        plots.heading(ax, panel, f"{mlp} adds {plots.span(pushes, '.1f')} logits")
    elif layer is None:
        plots.heading(ax, panel, "no wrong answer locks in, so there is no writer")
    elif keys["space"] in panel:
        plots.heading(ax, panel, "no logits to compare, because both numbers begin with the same token")
    else:
        plots.heading(ax, panel, "the logits were not recorded")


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
        "The logit lens on a list of one repeated word: the depth at which the most likely token first is a number, "
        "and the depth at which the wrong answer locks in." + WRITER,
        {MECHANISM: per_seed("setup", depth_cells, wrong_answer_cells)},
        table=lock_in_table,
    ),
    Exhibit(
        "routing-t4",
        "The number that the logit lens ranks first on entering each layer (d0), after its attention (d1) and after "
        "its MLP (d2), on a list of one repeated word. The last column says which of the two sublayers puts the wrong "
        "answer first, or removes it from there.",
        {MECHANISM: per_seed("setup", layer_cells)},
        table=layer_table,
        sequential=".*",
        paper_models=FAILING_MODELS,
    ),
    Exhibit(
        "routing-t5",
        "The number that the logit lens ranks first on entering the writer (d0), after its attention (d1) and after "
        "its MLP (d2), at each list length n. If the writer's input tracked the count, d0 would follow n." + WRITER,
        {MECHANISM: per_seed("setup", length_cells)},
        table=length_table({state: (state,) for state in STATES}),
        sequential=".*",
        paper_models=FAILING_MODELS,
    ),
    Exhibit(
        "routing-t10",
        "The same list of one repeated word, with the question in different wordings. The table gives the number that "
        "the logit lens ranks first on entering (d0) and leaving (d2) an early layer and the writer, and the model's "
        "answer." + WRITER,
        {MECHANISM: per_seed("setup", paraphrase_cells), BEHAVIOUR: per_seed("answers", behaviour.paraphrase_cells)},
        table=paraphrase_table,
        paper_models=("llama-3b",),
    ),
    Exhibit(
        "routing-f4",
        "The logit lens after each layer, on a list of one repeated word. The curve is the logit of the model's wrong "
        "answer minus that of the right count. A third number can be ahead of both." + WRITER,
        {MECHANISM: per_seed("setup", *MARGIN_CELLS)},
        figure=plots.Chart(
            "In which layers does the wrong answer lead the right count?", plots.panel_figure(draw_margins)
        ),
        paper_models=("llama-3b",),
    ),
    Exhibit(
        "routing-f7",
        "How much the writer's MLP raises the wrong answer's logit relative to the right count's, when the repeated "
        "words are separated by each of four delimiters. The paper finds that it does so only with spaces. The plots "
        "can differ in scale." + WRITER,
        {MECHANISM: per_seed("setup", format_cells)},
        figure=plots.Chart(
            "Does the delimiter decide whether the writer's MLP favours the wrong answer?",
            plots.panel_figure(draw_formats),
            shows=rf"layer|({'|'.join(NAMED_FORMATS)})\.mlp_contribution",
        ),
        sequential=".*",
        paper_models=("llama-3b",),
    ),
    Exhibit(
        "routing-robustness",
        "The lock-in layer in each precision and with each seed, as in the paper's Appendix C." + WRITER,
        {"routing-robustness": per_seed("setup", lock_in_cells)},
        table=robustness_table,
        paper_models=FAILING_MODELS,
    ),
]
