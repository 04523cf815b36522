"""followup-use: what moving a state along the probe's direction does, and which account of the failure fits."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import pandas as pd

from artifact.papers.followup.params import SETTINGS
from artifact.papers.followup.present.shared import averaged, band, bounds, with_interval
from artifact.study import plots
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Exhibit, Panel, Source, Table, View
from artifact.study.keys import as_key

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
    by_layer = dict(iter(source[f"reading_{setting}"].groupby("layer")))
    r2 = {layer: 1 - (rows["error"] ** 2).mean() / rows["n"].var(ddof=0) for layer, rows in by_layer.items()}
    yield from (cell(f"{setting}.L{layer}.r2", "r2", value, by_layer[layer]) for layer, value in r2.items())
    best = by_layer[layer := max(r2, key=r2.__getitem__)]
    yield cell(f"{setting}.best.r2", "r2", r2[layer], best)
    failing = best[best["n"].isin(source[f"accounts_{setting}"].query("split == 'test' and answer != n")["n"])]
    if setting != "commas" and len(failing):
        yield averaged(f"{setting}.best.exact", "probability", failing["error"].abs() < 0.5, failing, source)
    yield from (
        cell(f"{setting}.best.{name}", "attention", best[name].mean(), best) for name in ("cosine", "random_cosine")
    )


def steering_cells(source: Source, setting: str) -> Iterator[Cell]:
    """A random direction has no sign, so its slope's size counts."""
    for (move, layer), rows in source[f"steering_{setting}"].groupby(["move", "layer"]):
        slopes = rows["slope"].abs() if move.startswith("random") else rows["slope"]
        yield averaged(f"{setting}.{move}.L{layer}.slope", "probability", slopes, rows, source)
        yield averaged(f"{setting}.{move}.L{layer}.lost", "probability", rows["lost"], rows, source)


def use_cells(source: Source, setting: str, known: Mapping[str, Cell]) -> Iterator[Cell]:
    """A direction is used if in some layer it clearly moves the answer, and more than a random one does."""
    limits, rows = source.params.claims, source[f"steering_{setting}"]
    for move, own in rows[rows["move"].isin(["probe", "shift", "length", "whole"])].groupby("move"):
        slopes = {layer: known[f"{setting}.{move}.L{layer}.slope"] for layer in own["layer"].unique()}
        chance = {layer: known.get(f"{setting}.random_{move}.L{layer}.slope") for layer in slopes}
        floors = {layer: max(limits.effect, bounds(each)[1] if each else 0) for layer, each in chance.items()}
        if any(bounds(slope)[0] > floors[layer] for layer, slope in slopes.items()):
            verdict = "used"
        elif move in ("probe", "shift") and known[f"{setting}.best.r2"].value <= limits.no_r2:
            verdict = "not read"
        else:
            small = all(bounds(each)[1] < limits.no_effect for each in slopes.values())
            verdict = "little effect" if small else "undecided"
        yield replace(max(slopes.values(), key=lambda slope: slope.value), key=as_key(f"{setting}.{move}.best.slope"))
        yield cell(f"{setting}.{move}.verdict", "exact", verdict, own)


def right(name: str, rows: pd.DataFrame, source: Source) -> Cell:
    """The share of top digits that are the count. Each count weighs the same."""
    weights = 1 / rows.groupby("n")["n"].transform("size")
    return averaged(name, "probability", rows["top"] == rows["n"], rows, source, weights)


def account_cells(source: Source, setting: str) -> Iterator[Cell]:
    """With spaces, only the lists that the model gets wrong count. Each test's layer is picked on the fitted words."""
    rows = source[f"accounts_{setting}"]
    prompts = rows.query("split == 'test'").drop_duplicates(["word", "n"])
    yield averaged(f"{setting}.accuracy", "accuracy", 100 * (prompts["answer"] == prompts["n"]), prompts, source)
    rows = rows[rows["answer"] != rows["n"]] if setting != "commas" else rows
    fit, judged = (rows[rows["split"] == split] for split in ("fit", "test"))
    if min(fit["n"].nunique(), judged["n"].nunique()) < LEAST_FAILING_COUNTS:
        return
    for test, own in judged.groupby("test"):
        cells = {layer: right(f"{setting}.{test}.L{layer}.right", some, source) for layer, some in own.groupby("layer")}
        on_fit = {layer: right("", some, source).value for layer, some in fit[fit["test"] == test].groupby("layer")}
        layer = max(on_fit, key=on_fit.__getitem__)
        yield from cells.values()
        yield cell(f"{setting}.{test}.best.layer", "layer", layer, fit[fit["test"] == test])
        yield replace(cells[layer], key=as_key(f"{setting}.{test}.best.right"))


def favoured_cells(source: Source, setting: str, known: Mapping[str, Cell]) -> Iterator[Cell]:
    """Geometry needs a count that no lens shows and no ablation frees, but that a probe reads in lists of one length.

    It must read the very count, where the model fails. A count that stops early has a high R² too.
    The overwrite account cannot fail here: its author claims that the ablation changes the answer, not that it
    restores the right one.
    """
    limits, rows = source.params.claims, source[f"accounts_{setting}"].query("split == 'test'")
    status = dict.fromkeys(("overwrite", "geometry"), "untestable")
    if f"{setting}.lens.best.right" in known:
        tests = {test: bounds(known[f"{setting}.{test}.best.right"]) for test in ("lens", *ABLATIONS)}
        most = {test for test, (low, _) in tests.items() if low > limits.does_task}
        few = {test for test, (_, high) in tests.items() if high < limits.does_task}
        r2, (exact, _) = known[f"{setting}.best.r2"].value, bounds(known[f"{setting}.best.exact"])
        held = r2 >= limits.least_r2 and exact > limits.does_task
        status["overwrite"] = "holds" if most & {"mlp", "mlps"} else "inconclusive"
        refuted = bool(most) or r2 <= limits.no_r2
        status["geometry"] = "holds" if few == {*tests} and held else "fails" if refuted else "inconclusive"
    favoured = next((name for name, word in status.items() if word == "holds"), "cannot tell")
    yield from (
        cell(f"{setting}.{name}", "exact", word, rows) for name, word in (status | {"favoured": favoured}).items()
    )


def cells(source: Source) -> Iterator[Cell]:
    parts = product(SETTINGS, (reading_cells, steering_cells, account_cells))
    known = {each.name: replace(each, function=derive) for setting, derive in parts for each in derive(source, setting)}
    yield from known.values()
    for setting in SETTINGS:
        for judge in (use_cells,) if setting == "commas" else (use_cells, favoured_cells):
            yield from (replace(each, function=judge) for each in judge(source, setting, known))


def table(view: View) -> Table:
    def rows(panel: Panel) -> Iterator[list[str]]:
        def in_each(name: str, shown: str = ".2f") -> list[str]:
            return [with_interval(panel, f"{each}.{name}", shown) for each in SETTINGS]

        yield ["Right answers, %", *in_each("accuracy", ".0f")]
        yield ["Probe's best R², in lists of one length", *in_each("best.r2")]
        yield ["Share of filled lists that it reads exactly, at the counts that fail", *in_each("best.exact")]
        for move in ("probe", "shift", "length", "whole"):
            words = (panel.text(f"{setting}.{move}.verdict") for setting in SETTINGS)
            slopes = (f"{slope}: {word}" for slope, word in zip(in_each(f"{move}.best.slope"), words, strict=True))
            yield [f"Best slope along {MOVES[move][0]}", *slopes]
        yield ["Greatest cosine of the probe with a digit's row", *in_each("best.cosine", ".3f")]
        yield ["The same for a random direction", *in_each("best.random_cosine", ".3f")]
        yield ["Counts that the best lens shows", *in_each("lens.best.right")]
        yield from ([f"Mended by zeroing {label}", *in_each(f"{name}.best.right")] for name, label in ABLATIONS.items())
        yield ["Zeroing late MLPs restores the right answer", *in_each("overwrite")]
        yield ["A count is held, but never along the digits' directions", *in_each("geometry")]
        yield ["The evidence favours", *in_each("favoured")]

    return view.table(["Measure", *map(str.capitalize, SETTINGS.values())], rows)


def finding(panel: Panel) -> str:
    def slope(move: str) -> str:
        return with_interval(panel, f"commas.{move}.best.slope")

    return (
        f"with commas, a probe reads the count at R² {panel.text('commas.best.r2', '.2f')}. When the last token's "
        f"state is moved along the probe's one direction, the answer follows with a slope of {slope('probe')}. When "
        f"the whole state is replaced by that of another count, the slope is {slope('whole')}. Subspaces of more "
        "than one direction were not tested."
    )


def figure(view: View) -> Any:
    drawn, axes = plots.grid(4 * len(SETTINGS) * len(view.panels), columns=4, size=(2.8, 2.4))
    for index, (panel, setting) in enumerate(product(view.panels, SETTINGS)):
        read, moved, removed, shown = row = axes[4 * index : 4 * index + 4]
        band(read, panel, f"{setting}.L#.r2", color=plots.BLUE)
        read.set(title=f"{panel.name}, {SETTINGS[setting]}", ylabel="Probe's R² on new words", ylim=(-0.2, 1.05))
        for move, (label, colour, marker) in MOVES.items():
            band(moved, panel, f"{setting}.{move}.L#.slope", color=colour, marker=marker, label=label)
            band(removed, panel, f"{setting}.{move}.L#.lost", color=colour, marker=marker)
        moved.set(title="Moving along a direction", ylabel="Slope of the answer")
        removed.set(title="Removing it", ylabel="Fall in P(right count)")
        for ax in (moved, removed):
            ax.set_ylim(min(-0.1, ax.get_ylim()[0]), max(1.05, ax.get_ylim()[1]))
        band(shown, panel, f"{setting}.lens.L#.right", color=plots.PURPLE, label="the lens")
        for name, colour, marker in (("mlp", plots.ORANGE, "s"), ("attention", "saddlebrown", "^")):
            if f"{setting}.{name}.best.right" in panel.cells:
                band(
                    shown,
                    panel,
                    f"{setting}.{name}.L#.right",
                    color=colour,
                    marker=marker,
                    label=f"zeroing {ABLATIONS[name]}",
                )
        lists = "the lists that it gets wrong" if setting != "commas" else "all lists"
        shown.set(title=f"On {lists}", ylabel="Top digit is the count", ylim=(-0.05, 1.05))
        for ax in row:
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
