"""Two controls on P3, the list of different words, which the paper's author ran and did not publish.

One shows the answer to P3 at each length. The other shows what P1, the list of one repeated word, answers when its
last token gets P3's state at one layer. docs/claims.md says what they can and cannot show.
"""

from collections.abc import Iterator
from statistics import median_high
from typing import Any

import numpy as np

from artifact.base.layers import by_layer_number, layer_numbers
from artifact.base.near_ties import Reading
from artifact.papers.routing.present.behaviour import draw_lengths
from artifact.study import plots
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Exhibit, Panel, Source, View
from artifact.study.keys import LAYER, LENGTH

STAGE = "controls-unique"
CREDIT = "The routing paper's author devised this control, but did not publish it (sohv/counting-failure at fe73684)."
OF_TARGET, OF_SOURCE = "predicted for the repeated word", "predicted for the different words"
OF_BOTH, OF_NEITHER, MISSING = "predicted for both lists", "predicted for neither", "not measured (?)"
COLOURS = {OF_TARGET: plots.ORANGE, OF_SOURCE: plots.SKY, OF_BOTH: "#DDDDDD", OF_NEITHER: plots.PURPLE, MISSING: "none"}
RIGHT = "the right count"
SQUARE = 0.45 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])


def answer_cells(source: Source) -> Iterator[Cell]:
    """Yield the answer to P3 at each length."""
    return (cell((LENGTH(row.n), "answer"), "answer", Reading.of(row)) for row in source.rows("unique_answers"))


def draw_answers(ax: Any, view: View, panel: Panel) -> None:
    """Draw the answer against the length, as Figure 2 does for P1, and mark the length of the paper's Table 1."""
    draw_lengths(ax, view, panel)
    ax.axvline(
        view.params.routing.stimuli.n, color=plots.PALE, lw=7, zorder=0, label="the length in the paper's Table 1"
    )
    ax.set_xlabel("Number of different words in the list")


def patch_cells(source: Source) -> Iterator[Cell]:
    """Yield the top digit on P1 at each length, without a patch and with the patch after each layer."""
    for row in source.rows("unpatched_digits"):
        yield cell((LENGTH(row.n), "unpatched", "digit"), "digit", Reading.of(row))
    for row in source.rows("patched_digits"):
        yield cell((LENGTH(row.n), LAYER(row.layer), "digit"), "digit", Reading.of(row))


def outcome(digit: int | None, of_target: int | None, of_source: int | None) -> str:
    """Say which of the two prompts has this top digit when it is run without a patch."""
    if digit is None:
        return MISSING
    if digit == of_target:
        return OF_BOTH if digit == of_source else OF_TARGET
    return OF_SOURCE if digit == of_source else OF_NEITHER


def follows_from(patched: list[int]) -> int:
    """Return the first layer from which every patch gives the same digit as the patch after the last layer."""
    return max((layer + 1 for layer, digit in by_layer_number(patched).items() if digit != patched[-1]), default=1)


def finding(rows: list[list[int]]) -> str:
    """Say from which layer most lengths follow P3. A row has one length's unpatched digit, then each layer's."""
    starts = [follows_from(patched) for unpatched, *patched in rows if unpatched != patched[-1]]
    if not starts:
        return "both lists get the same prediction at every length, so the patch shows nothing"
    layer = median_high(starts)
    lengths = f"{sum(start <= layer for start in starts)} of {len(rows)} lengths"
    changed = f"from layer {layer} on, the patch gives the different words' prediction at {lengths}"
    agreeing = len(rows) - len(starts)
    return f"{changed}. The two lists already agree at {agreeing} of the {len(rows)}" if agreeing else changed


def draw_patches(ax: Any, view: View, panel: Panel) -> None:
    """Draw a square with the top digit for each length and layer, between columns for the two lists without a patch.

    A patch after the last layer replaces all that the output is computed from, so it gives P3's own top digit.
    """
    from matplotlib.collections import PolyCollection

    lengths, layers, values = panel.along(LENGTH, "unpatched", "digit"), layer_numbers(panel.layers), panel.measured
    columns = ["unpatched", *map(LAYER, layers)]
    digits: list[list[Any]] = [[values.get((LENGTH(n), column, "digit")) for column in columns] for n in lengths]
    gap = max(1.5, panel.layers / 13)
    places = [1 - gap, *layers, panel.layers + gap]
    squares: dict[str, list[Any]] = {name: [] for name in (*COLOURS, RIGHT)}
    for y, (n, row) in enumerate(zip(lengths, digits, strict=True)):
        for x, digit in zip(places, [*row, row[-1]], strict=True):
            squares[outcome(digit, row[0], row[-1])].append(SQUARE + np.array([x, y]))
            if digit == n:
                squares[RIGHT].append(SQUARE + np.array([x, y]))
            plots.write(ax, x, y, "?" if digit is None else str(digit))
    for name, corners in squares.items():
        if corners:
            edge = "black" if name == RIGHT else "none"
            ax.add_collection(PolyCollection(corners, label=name, fc=COLOURS.get(name, "none"), ec=edge, lw=0.7))
    if writer := view.params.routing.models[panel.model].intervened:
        label = "start of the paper's writer layer"
        ax.axvline(writer - 0.5, color=plots.VERMILION, ls="--", lw=1.6, label=label)
    plots.heading(ax, panel, "" if squares[MISSING] else finding(digits))
    shown = {digit for row in digits for digit in row}
    ambiguous = " (a 1 may begin a longer number)" if 1 in shown and shown <= {None, *range(10)} else ""
    ax.set(xlabel=f"Layer after which the last token is patched{ambiguous}", ylabel="Words in the list")
    ax.set(xlim=(places[0] - 0.6, places[-1] + 0.6), ylim=(-0.55, len(lengths) - 0.45))
    ax.set_xticks(places, ["repeated\nword", *map(str, layers), "different\nwords"], size=6.5)
    ax.set_yticks(range(len(lengths)), [str(n) for n in lengths])


EXHIBITS = [
    Exhibit(
        "control-unique-lengths",
        "The model's answer when it is asked to count a list of different words, for lists of each length. The paper "
        "calls this prompt P3, and reports its accuracy only for ten words.",
        {STAGE: answer_cells},
        figure=plots.Chart("Can the model count a list of different words?", plots.panel_figure(draw_answers)),
        credit=CREDIT,
    ),
    Exhibit(
        "control-unique-patch",
        "The model counts a list of one repeated word. After one layer, the last token's residual stream is replaced "
        "by its value on a list of as many different words. Each square has the number with the highest logit, and "
        "the outer columns have that number for each list without a patch. If the tokenizer splits numbers into "
        "digits, this is only the first digit of the answer. The writer is the layer whose MLP, according to the "
        "paper, writes the wrong answer.",
        {STAGE: patch_cells},
        figure=plots.Chart(
            "When does a patch from different words override a list of one repeated word?",
            plots.panel_figure(draw_patches, columns=1, size=(7.6, 2.3)),
        ),
        credit=CREDIT,
    ),
]
