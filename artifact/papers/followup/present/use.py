"""followup-use: what moving a state along the probe's direction does, and which account of the failure fits."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import pandas as pd

from artifact.papers.followup.params import FORMATS
from artifact.papers.followup.present.shared import averaged, band, bounds, with_interval
from artifact.study import style
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Exhibit, Panel, Source, Table, View

MOVES = {
    "probe": ("the probe's direction", style.BLUE, "o"),
    "shift": ("the states' own shift with the count", style.GREEN, "s"),
    "length": ("the direction for length", style.VERMILION, "^"),
    "whole": ("the whole state", "black", ""),
    "random_probe": ("random, at the norm of the probe's move", style.SKY, "x"),
    "random_shift": ("random, at the norm of the shift", style.GREY, "x"),
}
ABLATIONS = {"mlp": "one late MLP", "mlps": "all MLPs from one on", "attention": "one late attention layer"}
LEAST_FAILING_COUNTS = 3  # So that no constant answer is right on half of them.


def reading_cells(source: Source, form: str) -> Iterator[Cell]:
    by_layer = dict(iter(source[f"reading_{form}"].groupby("layer")))
    r2 = {layer: 1 - (rows["error"] ** 2).mean() / rows["n"].var(ddof=0) for layer, rows in by_layer.items()}
    yield from (cell(f"{form}.L{layer}.r2", "r2", value, by_layer[layer]) for layer, value in r2.items())
    best = by_layer[layer := max(r2, key=r2.__getitem__)]
    yield cell(f"{form}.best.r2", "r2", r2[layer], best)
    yield from (
        cell(f"{form}.best.{name}", "attention", best[name].mean(), best) for name in ("cosine", "random_cosine")
    )


def steering_cells(source: Source, form: str) -> Iterator[Cell]:
    """A random direction has no sign, so its slope's size counts."""
    for (move, layer), rows in source[f"steering_{form}"].groupby(["move", "layer"]):
        slopes = rows["slope"].abs() if move.startswith("random") else rows["slope"]
        yield averaged(f"{form}.{move}.L{layer}.slope", "probability", slopes, rows, source)
        yield averaged(f"{form}.{move}.L{layer}.lost", "probability", rows["lost"], rows, source)


def use_cells(source: Source, form: str, known: Mapping[str, Cell]) -> Iterator[Cell]:
    """A direction is used if in some layer it clearly moves the answer, and more than a random one does."""
    limits, rows = source.params.claims, source[f"steering_{form}"]
    for move, own in rows[rows["move"].isin(["probe", "shift", "length", "whole"])].groupby("move"):
        slopes = {layer: known[f"{form}.{move}.L{layer}.slope"] for layer in own["layer"].unique()}
        chance = {layer: known.get(f"{form}.random_{move}.L{layer}.slope") for layer in slopes}
        floors = {layer: max(limits.effect, bounds(each)[1] if each else 0) for layer, each in chance.items()}
        if any(bounds(slope)[0] > floors[layer] for layer, slope in slopes.items()):
            verdict = "used"
        elif move in ("probe", "shift") and known[f"{form}.best.r2"].value <= limits.no_r2:
            verdict = "not read"
        else:
            verdict = "unused" if all(bounds(each)[1] < limits.no_effect for each in slopes.values()) else "undecided"
        yield replace(max(slopes.values(), key=lambda slope: slope.value), name=f"{form}.{move}.best.slope")
        yield cell(f"{form}.{move}.verdict", "exact", verdict, own)


def right(name: str, rows: pd.DataFrame, source: Source) -> Cell:
    """The share of top digits that are the count. Each count weighs the same."""
    weights = 1 / rows.groupby("n")["n"].transform("size")
    return averaged(name, "probability", rows["top"] == rows["n"], rows, source, weights)


def account_cells(source: Source, form: str) -> Iterator[Cell]:
    """With spaces, only the lists that the model gets wrong count. Each test's layer is picked on the fitted words."""
    rows = source[f"accounts_{form}"]
    prompts = rows.query("split == 'test'").drop_duplicates(["word", "n"])
    yield averaged(f"{form}.accuracy", "accuracy", 100 * (prompts["answer"] == prompts["n"]), prompts, source)
    rows = rows[rows["answer"] != rows["n"]] if form == "spaces" else rows
    fit, judged = (rows[rows["split"] == split] for split in ("fit", "test"))
    if min(fit["n"].nunique(), judged["n"].nunique()) < LEAST_FAILING_COUNTS:
        return
    for test, own in judged.groupby("test"):
        cells = {layer: right(f"{form}.{test}.L{layer}.right", some, source) for layer, some in own.groupby("layer")}
        on_fit = {layer: right("", some, source).value for layer, some in fit[fit["test"] == test].groupby("layer")}
        layer = max(on_fit, key=on_fit.__getitem__)
        yield from cells.values()
        yield cell(f"{form}.{test}.best.layer", "layer", layer, fit[fit["test"] == test])
        yield replace(cells[layer], name=f"{form}.{test}.best.right")


def favoured_cells(source: Source, known: Mapping[str, Cell]) -> Iterator[Cell]:
    """Geometry needs a count that is held in lists of one length, and that no lens shows and no ablation frees."""
    limits, rows = source.params.claims, source["accounts_spaces"].query("split == 'test'")
    status = dict.fromkeys(("overwrite", "geometry"), "untestable")
    if "spaces.lens.best.right" in known:
        tests = {test: bounds(known[f"spaces.{test}.best.right"]) for test in ("lens", *ABLATIONS)}
        most = {test for test, (low, _) in tests.items() if low > limits.does_task}
        few = {test for test, (_, high) in tests.items() if high < limits.does_task}
        held = known["spaces.best.r2"].value
        status["overwrite"] = _status(bool(most & {"mlp", "mlps"}), few >= {"mlp", "mlps"})
        status["geometry"] = _status(few == {*tests} and held >= limits.least_r2, bool(most) or held <= limits.no_r2)
    holding = [name for name, word in status.items() if word == "holds"]
    favoured = holding[0] if holding else "neither" if {*status.values()} == {"fails"} else "cannot tell"
    yield from (cell(name, "exact", word, rows) for name, word in (status | {"favoured": favoured}).items())


def _status(holds: bool, fails: bool) -> str:
    return "holds" if holds else "fails" if fails else "inconclusive"


def cells(source: Source) -> Iterator[Cell]:
    parts = product(FORMATS, (reading_cells, steering_cells, account_cells))
    known = {each.name: replace(each, function=derive) for form, derive in parts for each in derive(source, form)}
    yield from known.values()
    yield from (replace(each, function=use_cells) for form in FORMATS for each in use_cells(source, form, known))
    yield from (replace(each, function=favoured_cells) for each in favoured_cells(source, known))


def table(view: View) -> Table:
    def rows(panel: Panel) -> Iterator[list[str]]:
        def both(name: str, form: str = ".2f") -> list[str]:
            return [with_interval(panel, f"{each}.{name}", form) for each in FORMATS]

        yield ["Right answers, %", *both("accuracy", ".0f")]
        yield ["Probe's best R², in lists of one length", *both("best.r2")]
        for move in ("probe", "shift", "length", "whole"):
            words = (panel.text(f"{form}.{move}.verdict") for form in FORMATS)
            slopes = (f"{slope}: {word}" for slope, word in zip(both(f"{move}.best.slope"), words, strict=True))
            yield [f"Best slope along {MOVES[move][0]}", *slopes]
        yield ["Greatest cosine of the probe with a digit's row", *both("best.cosine", ".3f")]
        yield ["The same for a random direction", *both("best.random_cosine", ".3f")]
        yield ["Counts that the best lens shows", *both("lens.best.right")]
        yield from ([f"Mended by zeroing {label}", *both(f"{name}.best.right")] for name, label in ABLATIONS.items())
        yield ["A late MLP overwrites a usable count", "", panel.text("overwrite")]
        yield ["A count is held, but never along the digits' directions", "", panel.text("geometry")]
        yield ["The evidence favours", "", panel.text("favoured")]

    return view.table(["Measure", *(f"With {form}" for form in FORMATS)], rows)


def figure(view: View) -> Any:
    drawn, axes = style.grid(4 * len(FORMATS) * len(view.panels), columns=4, size=(2.8, 2.4))
    for index, (panel, form) in enumerate(product(view.panels, FORMATS)):
        read, moved, removed, shown = row = axes[4 * index : 4 * index + 4]
        band(read, panel, f"{form}.L#.r2", color=style.BLUE)
        read.set(title=f"{panel.name}, with {form}", ylabel="Probe's R² on new words", ylim=(-0.2, 1.05))
        for move, (label, colour, marker) in MOVES.items():
            band(moved, panel, f"{form}.{move}.L#.slope", color=colour, marker=marker, label=label)
            band(removed, panel, f"{form}.{move}.L#.lost", color=colour, marker=marker)
        moved.set(title="Moving along a direction", ylabel="Counts in the answer for each one moved")
        removed.set(title="Removing it", ylabel="Fall in P(right count)")
        for ax in (moved, removed):
            ax.set_ylim(min(-0.1, ax.get_ylim()[0]), max(1.05, ax.get_ylim()[1]))
        band(shown, panel, f"{form}.lens.L#.right", color=style.PURPLE, label="the lens")
        for name, colour, marker in (("mlp", style.ORANGE, "s"), ("attention", "saddlebrown", "^")):
            if f"{form}.{name}.best.right" in panel.cells:
                band(
                    shown,
                    panel,
                    f"{form}.{name}.L#.right",
                    color=colour,
                    marker=marker,
                    label=f"zeroing {ABLATIONS[name]}",
                )
        lists = "the lists that it gets wrong" if form == "spaces" else "all lists"
        shown.set(title=f"On {lists}", ylabel="Share with the count as top digit", ylim=(-0.05, 1.05))
        for ax in row:
            ax.set_xlabel("Layer's output")
            ax.locator_params(axis="x", integer=True)
    return drawn


EXHIBITS = [
    Exhibit(
        "followup-use",
        "Whether the answer follows the count that a probe reads at the last token, and a test of two accounts of the "
        "failure. A slope of 1 means that the answer moves as far as the state was moved. Layers count from 1.",
        {"followup-use": cells},
        table=table,
        figure=figure,
    )
]
