"""followup-use: whether the answer follows a state that is moved along the probe's direction, and why the model fails.

Two accounts of the failure are tested. By `overwrite`, late MLPs replace a right answer. By `geometry`, the model holds
the count, but never along the directions that the unembedding reads as digits.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import pandas as pd

from artifact.papers.followup.params import SETTINGS
from artifact.papers.followup.present.shared import accuracy, averaged, band, bounds, with_interval
from artifact.study import plots
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Exhibit, Panel, Source, View, panel_table
from artifact.study.keys import LAYER, Key

MOVES = {
    "probe": ("the probe's direction", plots.BLUE, "o"),
    "shift": ("the states' own shift with the count", plots.GREEN, "s"),
    "length": ("the direction for length", plots.VERMILION, "^"),
    "whole": ("the whole state", "black", ""),
    "random_probe": ("random, at the norm of the probe's move", plots.SKY, "x"),
    "random_shift": ("random, at the norm of the shift", plots.GREY, "x"),
}
ABLATIONS = {"mlp": "one late MLP", "mlps": "all MLPs from one on", "attention": "one late attention layer"}
LEAST_FAILING_COUNTS = 3  # So that no constant answer is right on half of them.


def reading_cells(source: Source, setting: str) -> Iterator[Cell]:
    """Yield the probe's R² in each layer and, in the best layer, its exactness and its cosine with the digits."""
    by_layer = dict(iter(source[f"reading_{setting}"].groupby("layer")))
    r2 = {layer: 1 - (rows["error"] ** 2).mean() / rows["n"].var(ddof=0) for layer, rows in by_layer.items()}
    yield from (cell((setting, LAYER(layer), "r2"), "r2", value, by_layer[layer]) for layer, value in r2.items())
    best = by_layer[layer := max(r2, key=r2.__getitem__)]
    yield cell((setting, "best", "r2"), "r2", r2[layer], best)
    failing = best[best["n"].isin(source[f"accounts_{setting}"].query("split == 'test' and answer != n")["n"])]
    if setting != "commas" and len(failing):
        yield averaged((setting, "best", "exact"), "probability", failing["error"].abs() < 0.5, failing, source)
    for name in ("cosine", "random_cosine"):
        yield cell((setting, "best", name), "attention", best[name].mean(), best)


def steering_cells(source: Source, setting: str) -> Iterator[Cell]:
    """Yield the effects of moving along and of removing each direction. A random direction's slope has no sign."""
    for (move, layer), rows in source[f"steering_{setting}"].groupby(["move", "layer"]):
        slopes = rows["slope"].abs() if move.startswith("random") else rows["slope"]
        yield averaged((setting, move, LAYER(layer), "slope"), "probability", slopes, rows, source)
        yield averaged((setting, move, LAYER(layer), "lost"), "probability", rows["lost"], rows, source)


def use_cells(source: Source, setting: str, known: Mapping[Key, Cell]) -> Iterator[Cell]:
    """Judge each direction. It is used if in some layer it clearly moves the answer, and more than a random one."""
    limits, steering = source.params.claims, source[f"steering_{setting}"]
    for move, rows in steering[steering["move"].isin(["probe", "shift", "length", "whole"])].groupby("move"):
        slopes = {layer: known[setting, move, LAYER(layer), "slope"] for layer in rows["layer"].unique()}
        chance = {layer: known.get((setting, f"random_{move}", LAYER(layer), "slope")) for layer in slopes}
        floors = {layer: max(limits.effect, bounds(slope)[1] if slope else 0) for layer, slope in chance.items()}
        if any(bounds(slope)[0] > floors[layer] for layer, slope in slopes.items()):
            verdict = "used"
        elif move in ("probe", "shift") and known[setting, "best", "r2"].value <= limits.no_r2:
            verdict = "not read"
        else:
            small = all(bounds(slope)[1] < limits.no_effect for slope in slopes.values())
            verdict = "little effect" if small else "undecided"
        yield replace(max(slopes.values(), key=lambda slope: slope.value), key=(setting, move, "best", "slope"))
        yield cell((setting, move, "verdict"), "exact", verdict, rows)


def right(key: Key, rows: pd.DataFrame, source: Source) -> Cell:
    """Return the share of top digits that are the count. Each count has the same weight."""
    weights = 1 / rows.groupby("n")["n"].transform("size")
    return averaged(key, "probability", rows["top"] == rows["n"], rows, source, weights)


def account_cells(source: Source, setting: str) -> Iterator[Cell]:
    """Yield how often the lens, or an ablation, gives the right count in each layer.

    Without commas, only the lists that the model gets wrong count. Each test's layer is chosen on the fitted words.
    """
    rows = source[f"accounts_{setting}"]
    yield accuracy((setting, "accuracy"), rows.query("split == 'test'").drop_duplicates(["word", "n"]), source)
    rows = rows[rows["answer"] != rows["n"]] if setting != "commas" else rows
    fit, judged = (rows[rows["split"] == split] for split in ("fit", "test"))
    if min(fit["n"].nunique(), judged["n"].nunique()) < LEAST_FAILING_COUNTS:
        return
    for test, tested in judged.groupby("test"):
        by_layer = tested.groupby("layer")
        cells = {layer: right((setting, test, LAYER(layer), "right"), some, source) for layer, some in by_layer}
        on_fit = {layer: right((), some, source).value for layer, some in fit[fit["test"] == test].groupby("layer")}
        layer = max(on_fit, key=on_fit.__getitem__)
        yield from cells.values()
        yield cell((setting, test, "best", "layer"), "layer", layer, fit[fit["test"] == test])
        yield replace(cells[layer], key=(setting, test, "best", "right"))


def favoured_cells(source: Source, setting: str, known: Mapping[Key, Cell]) -> Iterator[Cell]:
    """Judge the two accounts.

    Geometry needs a count that no lens shows and no ablation frees, but that a probe reads in lists of one length. The
    probe must read the exact count where the model fails, because a count that stops early has a high R² too.
    The overwrite account cannot fail here: its author claims that the ablation changes the answer, not that it
    restores the right one.
    """
    limits, rows = source.params.claims, source[f"accounts_{setting}"].query("split == 'test'")
    status = dict.fromkeys(("overwrite", "geometry"), "untestable")
    if (setting, "lens", "best", "right") in known:
        tests = {test: bounds(known[setting, test, "best", "right"]) for test in ("lens", *ABLATIONS)}
        most = {test for test, (low, _) in tests.items() if low > limits.does_task}
        few = {test for test, (_, high) in tests.items() if high < limits.does_task}
        r2 = known[setting, "best", "r2"].value
        held = r2 >= limits.least_r2 and bounds(known[setting, "best", "exact"])[0] > limits.does_task
        status["overwrite"] = "holds" if most & {"mlp", "mlps"} else "inconclusive"
        refuted = bool(most) or r2 <= limits.no_r2
        status["geometry"] = "holds" if few == {*tests} and held else "fails" if refuted else "inconclusive"
    status["favoured"] = next((name for name, word in status.items() if word == "holds"), "cannot tell")
    return (cell((setting, name), "exact", word, rows) for name, word in status.items())


def cells(source: Source) -> Iterator[Cell]:
    """Yield the measured cells of every setting, and then the verdicts that are drawn from them."""
    parts = product(SETTINGS, (reading_cells, steering_cells, account_cells))
    known = {made.key: replace(made, function=derive) for setting, derive in parts for made in derive(source, setting)}
    yield from known.values()
    for setting in SETTINGS:
        for judge in (use_cells,) if setting == "commas" else (use_cells, favoured_cells):
            yield from (replace(verdict, function=judge) for verdict in judge(source, setting, known))


@panel_table("Measure", *map(str.capitalize, SETTINGS.values()))
def table(panel: Panel) -> Iterator[list[str]]:
    """Lay out a row for each measure, with a column for each setting."""

    def across(*key: str, form: str = ".2f") -> list[str]:
        return [with_interval(panel, setting, *key, form=form) for setting in SETTINGS]

    yield ["Right answers, %", *across("accuracy", form=".0f")]
    yield ["Probe's best R², in lists of one length", *across("best", "r2")]
    yield ["Share of filled lists that it reads exactly, at the counts that fail", *across("best", "exact")]
    for move in ("probe", "shift", "length", "whole"):
        slopes = zip(across(move, "best", "slope"), across(move, "verdict"), strict=True)
        yield [f"Best slope along {MOVES[move][0]}", *map(": ".join, slopes)]
    yield ["Greatest cosine of the probe with a digit's row", *across("best", "cosine", form=".3f")]
    yield ["The same for a random direction", *across("best", "random_cosine", form=".3f")]
    yield ["Counts that the best lens shows", *across("lens", "best", "right")]
    yield from ([f"Fixed by zeroing {label}", *across(name, "best", "right")] for name, label in ABLATIONS.items())
    yield ["Zeroing late MLPs restores the right answer", *across("overwrite")]
    yield ["A count is held, but never along the digits' directions", *across("geometry")]
    yield ["The evidence favours", *across("favoured")]


def finding(panel: Panel) -> str:
    """Summarise one model's result for the front page."""
    probe, whole = (with_interval(panel, "commas", move, "best", "slope") for move in ("probe", "whole"))
    return (
        f"with commas, a probe reads the count at R² {panel.text(('commas', 'best', 'r2'), '.2f')}. When the last "
        f"token's state is moved along the probe's one direction, the answer follows with a slope of {probe}. When "
        f"the whole state is replaced by that of another count, the slope is {whole}. Subspaces of more "
        "than one direction were not tested."
    )


def figure(view: View) -> Any:
    """Draw a row of four plots for each model and setting."""
    drawn, axes = plots.grid(4 * len(SETTINGS) * len(view.panels), columns=4, size=(2.8, 2.4))
    for index, (panel, setting) in enumerate(product(view.panels, SETTINGS)):
        read, moved, removed, shown = axes[4 * index : 4 * index + 4]
        band(read, panel, (setting, LAYER, "r2"), color=plots.BLUE)
        read.set(title=f"{panel.name}, {SETTINGS[setting]}", ylabel="Probe's R² on new words", ylim=(-0.2, 1.05))
        for move, (label, colour, marker) in MOVES.items():
            band(moved, panel, (setting, move, LAYER, "slope"), color=colour, marker=marker, label=label)
            band(removed, panel, (setting, move, LAYER, "lost"), color=colour, marker=marker)
        moved.set(title="Moving along a direction", ylabel="Slope of the answer")
        removed.set(title="Removing it", ylabel="Fall in P(right count)")
        for ax in (moved, removed):
            ax.set_ylim(min(-0.1, ax.get_ylim()[0]), max(1.05, ax.get_ylim()[1]))
        band(shown, panel, (setting, "lens", LAYER, "right"), color=plots.PURPLE, label="the lens")
        for name, colour, marker in (("mlp", plots.ORANGE, "s"), ("attention", "saddlebrown", "^")):
            if (setting, name, "best", "right") in panel:
                label = f"zeroing {ABLATIONS[name]}"
                band(shown, panel, (setting, name, LAYER, "right"), color=colour, marker=marker, label=label)
        lists = "the lists that it gets wrong" if setting != "commas" else "all lists"
        shown.set(title=f"On {lists}", ylabel="Top digit is the count", ylim=(-0.05, 1.05))
    for ax in axes:
        ax.set_xlabel("Layer's output")
        ax.locator_params(axis="x", integer=True)
    return drawn


EXHIBITS = [
    Exhibit(
        "followup-use",
        "Whether the answer follows the count that a probe reads at the last token, and a test of two accounts of the "
        "failure. A slope of 1 means that the answer moves as far as the state was moved. "
        "A bare prompt is the routing paper's, with no answer prefix. Layers count from 1.",
        {"followup-use": cells},
        table=table,
        figure=figure,
        finding=finding,
    )
]
