"""Two controls on P3, the list of different words, which the paper's author ran and did not publish.

One shows the answer to P3 at each length. The other shows what P1, the list of one repeated word, answers when its
last token gets P3's state at one layer. docs/claims.md says what they can and cannot show.
"""

from collections.abc import Iterator
from itertools import product
from statistics import median_high
from typing import Any

from artifact.base.layers import by_layer_number, layer_numbers
from artifact.base.near_ties import Reading
from artifact.study import plots
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Exhibit, Panel, Source, View
from artifact.study.keys import LAYER, LENGTH

STAGE = "controls-unique"
CREDIT = "The routing paper's author devised this control, but did not publish it (sohv/counting-failure at fe73684)."
OF_TARGET, OF_SOURCE = "as on the repeated word", "as on the different words"
OF_BOTH, OF_NEITHER, MISSING = "as on both lists", "as on neither list", "missing"
COLOURS = {OF_TARGET: plots.ORANGE, OF_SOURCE: plots.SKY, OF_BOTH: "#DDDDDD", OF_NEITHER: plots.PURPLE, MISSING: "none"}


def answer_cells(source: Source) -> Iterator[Cell]:
    """Yield the answer to P3 at each length."""
    return (cell((LENGTH(row.n), "answer"), "answer", Reading.of(row)) for row in source.rows("unique_answers"))


def draw_answers(ax: Any, view: View, panel: Panel) -> None:
    """Draw the answer against the length, beside the right count."""
    answers = {n: panel[LENGTH(n), "answer"] for n in panel.along(LENGTH, "answer")}
    ax.plot(list(answers), list(answers), "--", color=plots.GREY, lw=0.8, label="right count")
    plots.line(ax, view, panel, (LENGTH, "answer"), color=plots.BLUE, label="answer")
    if silent := [str(n) for n, answer in answers.items() if answer is None]:
        plots.say(ax, f"No number at n = {', '.join(silent)}")
    right = sum(answer == n for n, answer in answers.items())
    title = f"{panel.name} counts different words\ncorrectly at {right} of {len(answers)} lengths"
    ax.set(title=title, xlabel="Number of different words", ylabel="Answer")
    ax.locator_params(axis="y", integer=True)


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
        return "both lists have the same top digit at every length, so the patch shows nothing"
    layer = median_high(starts)
    lengths = f"{sum(start <= layer for start in starts)} of {len(rows)} lengths"
    return f"from layer {layer} on, the patch changes the top digit to that of the different words at {lengths}"


def draw_patches(ax: Any, view: View, panel: Panel) -> None:
    """Draw a square with the top digit for each length and layer. The first column has no patch.

    A patch after the last layer replaces all that the output is computed from, so that column is P3's own top digit.
    """
    lengths, layers, values = panel.along(LENGTH, "unpatched", "digit"), layer_numbers(panel.layers), panel.measured
    columns = ["unpatched", *map(LAYER, layers)]
    digits: dict[int, list[Any]] = {
        n: [values.get((LENGTH(n), column, "digit")) for column in columns] for n in lengths
    }
    squares: dict[str, list[tuple[int, int]]] = {name: [] for name in COLOURS}
    for (y, n), x in product(enumerate(lengths), range(len(columns))):
        digit = digits[n][x]
        squares[outcome(digit, digits[n][0], digits[n][-1])].append((x, y))
        text = "?" if digit is None else str(digit)
        ax.text(x, y, text, ha="center", va="center", size=6.5, weight="bold" if digit == n else "normal")
    for name, places in squares.items():
        if places:
            left, bottom = [x for x, _ in places], [y - 0.47 for _, y in places]
            ax.bar(left, 0.94, 0.94, bottom, color=COLOURS[name], label=name)
    if writer := view.params.routing.models[panel.model].intervened:
        ax.axvline(writer - 0.5, color="black", ls="--", lw=1, label="start of the writer's layer")
    if not squares[MISSING]:
        ax.set_title(f"{panel.name}:\n{finding(list(digits.values()))}")
    shown = {digit for row in digits.values() for digit in row}
    ambiguous = ". A 1 may begin a longer number" if 1 in shown and shown <= {None, *range(10)} else ""
    ax.set(xlabel=f"Layer after which the last token is patched. Right counts are bold{ambiguous}")
    ax.set(ylabel="List length", xlim=(-0.5, len(columns) - 0.5), ylim=(-0.5, len(lengths) - 0.5))
    ax.set_xticks(range(len(columns)), ["no\npatch", *map(str, layers)], size=6.5)
    ax.set_yticks(range(len(lengths)), [str(n) for n in lengths])


EXHIBITS = [
    Exhibit(
        "control-unique-lengths",
        "The answer to P3, the list of different words, against its length. The paper shows only ten words.",
        {STAGE: answer_cells},
        figure=plots.panel_figure(draw_answers),
        credit=CREDIT,
    ),
    Exhibit(
        "control-unique-patch",
        "The top digit on P1, the list of one repeated word, when the last token leaves one layer with the state that "
        "it has on P3 of the same length. Where a tokenizer splits numbers, this is only the answer's first digit.",
        {STAGE: patch_cells},
        figure=plots.panel_figure(draw_patches, columns=1, size=(7, 2.2)),
        credit=CREDIT,
    ),
]
