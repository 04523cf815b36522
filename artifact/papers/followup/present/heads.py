"""The part of followup-circuit that names the heads, says where they attend, and scores them on new pairs of lists."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from artifact.papers.followup.params import FORMATS
from artifact.papers.followup.present.shared import accuracy, averaged, bounds, by_suffix, with_interval
from artifact.study import plots
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Panel, Source
from artifact.study.keys import Axis, Key

HEAD = Axis("rank", "head")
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
TARGETS = {"latest_mark": "the latest comma", "earlier_marks": "earlier commas", "other_items": "the items"}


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


def _looks_at(panel: Panel, head: str) -> str:
    """Return where a head attends most in a list with commas, such as `the latest comma (0.94)`."""
    weights = {label: panel[head, "commas", to] for to, label in TARGETS.items() if (head, "commas", to) in panel}
    return f"{max(weights, key=weights.__getitem__)} ({max(weights.values()):.2f})" if weights else ""


def table_rows(panel: Panel) -> Iterator[list[str]]:
    """Lay out the heads, and then each set's effect on each kind of pair."""
    if ("commas_heads", "size") not in panel:
        yield ["No heads were looked for, because a list's count does not raise its own score", "–", "", ""]
    for head in map(HEAD, panel.along(HEAD, "name")):
        latest = " and ".join(f"{panel.text((head, form, 'latest_mark'), '.2f')} with {form}" for form in FORMATS)
        attends = (
            f". Within the list it attends most to {looks}; to the latest mark, {latest}"
            if (looks := _looks_at(panel, head))
            else ""
        )
        label = f"{panel[head, 'name']}, a {panel[head, 'role']}{attends}. Share of the effect"
        yield [label, panel.text((head, "recovered"), ".2f"), "", ""]
    for kind, lists in KINDS.items():
        for name in (name for name in SETS if (kind, name, "share") in panel):
            share, answers = with_interval(panel, kind, name, "share", form=".2f"), panel.by_key[kind, name, "accuracy"]
            value = f"{share} of the effect; {answers.value:.0f} % of the answers"
            yield [f"{SETS[name]}, in {lists}", value, str(answers.n), ""]


def draw(ax: Any, panel: Panel) -> None:
    """Draw the circuit: builders link each comma to those before it, and readers carry the count to the answer."""
    ax.set_axis_off()
    heads = [head for head in map(HEAD, panel.along(HEAD, "name")) if _looks_at(panel, head)]
    if not heads:
        plots.heading(ax, panel)
        plots.say(ax, "A list's count does not raise its own score, so there is no circuit to find.")
        return
    plots.heading(
        ax,
        panel,
        f"{panel['commas_heads', 'size']} heads carry {panel.text(('plain', 'chosen', 'share'), '.0%')} of the count's effect",
    )
    tokens = dict(zip((0, 0.7, 1.4, 2.1, 2.8, 3.5, 4.2, 5.6), ["cat", ","] * 3 + ["cat", "answer"], strict=True))
    for x, token in tokens.items():
        ax.text(x, 0, token, ha="center", va="center", bbox={"facecolor": plots.PALE, "linewidth": 0, "pad": 2.5})
    arrows = {"the latest comma": [3.5], "earlier commas": [0.7, 2.1], "the items": [2.8, 4.2]}
    for role, colour, side, end in (("builder", plots.BLUE, -1, 3.5), ("reader", plots.ORANGE, 1, 5.6)):
        groups: dict[str, list[str]] = {}
        for head in (head for head in heads if panel[head, "role"] == role):
            groups.setdefault(_looks_at(panel, head).partition(" (")[0], []).append(panel[head, "name"])
        for start in {x - 1.4 * (role == "builder") for target in groups for x in arrows[target]}:
            arrow = {"arrowstyle": "-|>", "color": colour, "connectionstyle": f"arc3,rad={-0.4 * side}"}
            ax.annotate("", (end, 0.13 * side), (max(start, 0.7), 0.13 * side), arrowprops=arrow)
        lines = [f"{', '.join(names)}:\n    from {target}" for target, names in groups.items()]
        where = "at a comma" if role == "builder" else "after the list"
        text = "\n".join([f"{role.capitalize()}s, {where}", *(lines or ["none"])])
        ax.text(-0.3, 0.75 * side, text, color=colour, va="bottom" if side > 0 else "top", size=7.5, wrap=True)
    ax.set(xlim=(-0.4, 6.2), ylim=(-1.7, 1.9))
