"""The part of followup-circuit that names the heads, says where they attend, and scores them on new pairs of lists."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle
from typing import Any

import pandas as pd

from artifact.papers.followup.params import FORMATS
from artifact.papers.followup.present.shared import accuracy, averaged, bounds, by_suffix, with_interval
from artifact.study import plots
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Panel, Source
from artifact.study.keys import Axis, Key

HEAD, TARGET = Axis("rank", "head"), Axis("to")
KINDS = {
    "plain": "plain lists",
    "padded": "lists of equal length in tokens",
    "mixed": "lists of equal length with another word in them",
}
SETS = {
    "chosen": "Patching the chosen heads",
    "builders": "Patching the builders",
    "readers": "Patching the readers",
    "random": "Patching random heads of the same layers",
    "alone": "The chosen heads alone",
}
TARGETS = {
    "latest_mark": "the previous comma",
    "earlier_marks": "earlier commas",
    "other_items": "the items",
    "elsewhere": "tokens outside the list",
}
COLOURS = ("black", "#8C510A", "#5E3C99", "#01665E")  # None of these has a meaning in the figure's other plots.
ANSWER = 8.3  # Where the drawing has the last token. The list is at 0 to 6, with its commas at the odd places.
ARROWS: dict[tuple[str, str], list[tuple[float, float]]] = {
    ("builder", "latest_mark"): [(1, 3), (3, 5)],
    ("builder", "earlier_marks"): [(1, 5)],
    ("builder", "other_items"): [(2, 5), (4, 5)],
    ("reader", "commas"): [(3, ANSWER), (5, ANSWER)],
    ("reader", "other_items"): [(4, ANSWER), (6, ANSWER)],
}


def head_cells(source: Source) -> Iterator[Cell]:
    """Yield each chosen head's name, role and effect, and the share of its attention that each kind of token gets."""
    yield averaged(("commas", "fit", "gap"), "logit", source["gaps"]["gap"], source["gaps"], source)
    if "heads" not in source:
        return
    chosen = source["heads"].query("chosen")
    yield cell(("commas_heads", "size"), "exact", len(chosen), chosen)
    for rank, head in enumerate(chosen.itertuples(), start=1):
        yield cell((HEAD(rank), "name"), "exact", f"L{head.layer}.H{head.head}", head)
        yield cell((HEAD(rank), "role"), "exact", head.role, head)
        yield cell((HEAD(rank), "recovered"), "probability", head.recovered, head)
        watched = source["attention"].query("layer == @head.layer and head == @head.head")
        for (form, target), rows in watched.groupby(["format", "to"]):
            yield averaged((HEAD(rank), form, target), "attention", rows["weight"], rows, source)


def _share(key: Key, rows: pd.DataFrame, source: Source) -> Cell:
    """Return the summed effects over the summed gaps, or no value unless the source clearly outscores the target."""
    gaps = rows["source"] - rows["target"]
    if bounds(averaged(key, "logit", gaps, rows, source))[0] <= 0:
        return cell(key, "probability", None, rows)
    rows, gaps = rows[gaps != 0], gaps[gaps != 0]
    return replace(averaged(key, "probability", (rows["odds"] - rows["target"]) / gaps, rows, source, gaps), sd=None)


def judged_cells(source: Source) -> Iterator[Cell]:
    """Yield the share of the gap between two lists that each set of heads carries, and how often the answer follows."""
    for kind, judged in by_suffix(source, "judged_").items():
        pairs = judged.drop_duplicates("pair")
        yield averaged((kind, "gap"), "logit", pairs["source"] - pairs["target"], pairs, source)
        for name, rows in judged.groupby("set", sort=False):
            yield _share((kind, name, "share"), rows, source)
            yield accuracy((kind, name, "accuracy"), rows, source)


def _main_target(panel: Panel, head: str) -> str | None:
    """Return where most of a head's attention goes in a list with commas, or None if that was not recorded."""
    weights = {target: panel[head, "commas", target] for target in panel.along(head, "commas", TARGET)}
    return max(weights, key=weights.__getitem__, default=None)


def table_rows(panel: Panel) -> Iterator[list[str]]:
    """Lay out the heads, and then each set's effect on each kind of pair."""
    if ("commas_heads", "size") not in panel:
        yield ["No heads were looked for, because a list's count does not raise its own score", "–", "", ""]
    for head in map(HEAD, panel.along(HEAD, "name")):
        name = panel[head, "name"]
        yield [
            f"{name}, a {panel[head, 'role']}: its share of the effect",
            panel.text((head, "recovered"), ".2f"),
            "",
            "",
        ]
        if target := _main_target(panel, head):
            formats = FORMATS if "mark" in target else ["commas"]  # With spaces, the items are the marks.
            weights = (f"{panel.text((head, form, target), '.2f')} with {form}" for form in formats)
            yield [f"{name}: its attention to {TARGETS[target].replace('comma', 'mark')}", ", ".join(weights), "", ""]
    for kind, lists in KINDS.items():
        if (kind, "gap") in panel:
            yield [
                f"The effect of the count, in {lists}",
                f"{with_interval(panel, kind, 'gap', form='.1f')} logits",
                "",
                "",
            ]
        for name in (name for name in SETS if (kind, name, "share") in panel):
            share, answers = with_interval(panel, kind, name, "share", form=".2f"), panel.by_key[kind, name, "accuracy"]
            yield [SETS[name], f"{share} of it; {answers.value:.0f} % of the answers follow", str(answers.n), ""]


def draw(ax: Any, panel: Panel) -> None:
    """Draw the circuit on a list of four items. An arrow leads from a token that heads attend to, to their own."""
    ax.set_axis_off()
    if ("commas_heads", "size") not in panel:
        plots.heading(ax, panel)
        plots.say(ax, "A list's count does not raise its own score, so there is no circuit to find.")
        return
    share = panel.text(("plain", "chosen", "share"), ".0%").replace("%", " %")
    plots.heading(ax, panel, f"with commas, {panel['commas_heads', 'size']} heads carry {share} of the count's effect")
    for x, token in zip([*range(7), ANSWER], ["cat", ","] * 3 + ["cat", "answer"], strict=True):
        ax.text(x, 0, token, ha="center", va="center", bbox={"facecolor": plots.PALE, "linewidth": 0, "pad": 2.5})
    groups: dict[tuple[str, str], list[str]] = {}
    for head in map(HEAD, panel.along(HEAD, "name")):
        if target := _main_target(panel, head):
            place = "commas" if target.endswith(("mark", "marks")) and panel[head, "role"] == "reader" else target
            groups.setdefault((panel[head, "role"], place), []).append(panel[head, "name"])
    lines = {"builder": 0, "reader": 0}
    for ((role, target), names), colour in zip(sorted(groups.items()), cycle(COLOURS)):
        side = 1 if role == "reader" else -1
        for start, end in ARROWS.get((role, target), ()):
            arrow = {"arrowstyle": "-|>", "color": colour, "connectionstyle": f"arc3,rad={-0.45 * side}"}
            ax.annotate("", (end, 0.12 * side), (start, 0.12 * side), arrowprops=arrow)
        verb, source = ("read" if role == "reader" else "build on"), TARGETS.get(target, "the commas")
        text = f"{', '.join(sorted(names))} {verb if len(names) > 1 else verb.replace('d', 'ds')} {source}"
        y = side * ((1.0 if role == "reader" else 0.7) + 0.22 * lines[role])
        ax.text(-0.5, y, plots.wrapped(text, 52), color=colour, va="center", size=7.5, in_layout=False)
        lines[role] += 1
    ax.set(xlim=(-0.6, ANSWER + 1), ylim=(-1.2, 1.8))
