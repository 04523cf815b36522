"""followup-circuit: the heads and MLPs that carry the count, and how well the smallest set of them does on new prompts.

Attribution ranks the components, and real patches confirm the leading ones. A set is scored by the share of the gap
between a source prompt's score and a target prompt's that patching it recovers.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from artifact.papers.followup.params import FORMATS
from artifact.papers.followup.present.shared import WORDING, averaged, band, bounds, dots, rows_of, with_interval
from artifact.study import plots
from artifact.study.cells import Cell, cell, or_none
from artifact.study.exhibit import Exhibit, Panel, Source, View, panel_table, together
from artifact.study.keys import Axis, Key

LEADER, HEAD, SIZE = Axis("rank", "leader"), Axis("rank", "head"), Axis("size", "k")
ROLES = {
    "first": "first token",
    "before": "before the list",
    "items": "other items",
    "last_item": "last item",
    "separators": "other commas",
    "last_separator": "last comma",
    "after": "after the list",
}
TESTS = {"patched": "Only the set is patched", "rest": "All but the set", "alone": "The set alone"}
SETS = {
    "commas_heads": "Heads found with commas",
    "commas_parts": "Heads and MLPs found with commas",
    "spaces_heads": "Heads found with spaces",
    "spaces_parts": "Heads and MLPs found with spaces",
    "random": "Random heads, as many as were found",
}


def name_of(row: Any) -> str:
    """Return the label of a ranked component, such as `L14.H3` or `L14.mlp`."""
    return f"L{row.layer}.mlp" if pd.isna(row.head) else f"L{row.layer}.H{int(row.head)}"


def leader_cells(source: Source) -> Iterator[Cell]:
    """Yield each leading component's estimated and real effect, and the correlation between the two."""
    for form in FORMATS:
        gaps = source[f"gaps_{form}"]
        yield averaged((form, "fit", "gap"), "logit", gaps["gap"], gaps, source)
        if f"ranking_{form}" in source:
            confirmed = source[f"ranking_{form}"].dropna(subset="recovered")
            agreement = confirmed["estimate"].corr(confirmed["recovered"])
            yield cell((form, "agreement"), "similarity", or_none(agreement), confirmed)
            for rank, row in enumerate(confirmed.itertuples(), start=1):
                yield cell((form, LEADER(rank), "name"), "exact", name_of(row), row)
                yield cell((form, LEADER(rank), "estimate"), "probability", row.estimate, row)
                interval = {} if pd.isna(row.low) else {"low": row.low, "high": row.high}
                yield replace(cell((form, LEADER(rank), "recovered"), "probability", row.recovered, row), **interval)


def set_cells(source: Source) -> Iterator[Cell]:
    """Yield the sizes of the chosen sets, and how many heads the two formats share."""
    heads = {}
    for form in (form for form in FORMATS if f"choice_{form}" in source):
        ranked, choices = source[f"ranking_{form}"], source[f"choice_{form}"].set_index("among")
        heads[form] = ranked[ranked["site"] == "head"].head(choices["size"]["heads"])
        parts = ranked.head(choices["size"]["parts"])
        yield from (cell((f"{form}_{row.Index}", "size"), "exact", row.size, row) for row in choices.itertuples())
        share = 100 * len(heads[form]) / choices["of"]["heads"]
        yield cell((f"{form}_heads", "percent"), "depth", share, choices.loc[["heads"]])
        yield cell((f"{form}_parts", "mlps"), "exact", (parts["site"] != "head").sum(), parts)
    if len(heads) == len(FORMATS):
        both = pd.concat(heads.values())
        yield cell("shared_heads", "exact", both.duplicated(["layer", "head"]).sum(), both)


def share(key: Key, rows: pd.DataFrame, source: Source) -> Cell:
    """Return the summed effects over the summed gaps, or no value unless the source clearly outscores the target."""
    rows = rows[rows["gap"] != 0] if rows["gap"].any() else rows
    if bounds(averaged(key, "logit", rows["gap"], rows, source))[0] <= 0:
        return cell(key, "probability", None, rows)
    return replace(averaged(key, "probability", rows["moved"] / rows["gap"], rows, source, rows["gap"]), sd=None)


def judged_cells(source: Source) -> Iterator[Cell]:
    """Yield the share that each set recovers on the test prompts, by wording, and that of the k leading heads."""
    for form in FORMATS:
        if (judged := rows_of(source, f"judged_{form}_")).empty:
            continue
        sets = judged[judged["set"] != "leaders"]
        for wording, worded in [("all", sets), *sets.groupby("wording", sort=False)]:
            pairs = worded.drop_duplicates(["word", "n", "target_n", "wording"])
            yield averaged((form, wording, "gap"), "logit", pairs["gap"], pairs, source)
            for (name, test), rows in worded.groupby(["set", "test"], sort=False):
                yield share((form, wording, name, test), rows, source)
        for (test, size), rows in judged[judged["set"] == "leaders"].groupby(["test", "size"]):
            yield share((form, "curve", test, SIZE(size)), rows, source)


def attention_cells(source: Source) -> Iterator[Cell]:
    """Yield the share of each leading head's attention that goes to each kind of token."""
    for form in (form for form in FORMATS if f"attention_{form}" in source):
        heads = [row for row in source.rows(f"ranking_{form}") if row.site == "head"]
        for rank, rows in source[f"attention_{form}"].groupby("rank"):
            yield cell((form, HEAD(rank), "name"), "exact", name_of(heads[rank - 1]), rows)
            yield cell((form, HEAD(rank), "position"), "exact", heads[rank - 1].position, rows)
            for role in ROLES:
                weight = rows["weight"][rows["role"] == role].sum() / rows["weight"].sum()
                yield cell((form, HEAD(rank), role), "attention", weight, rows)


@panel_table("Judged on", "Set", "Size", *TESTS.values())
def table(panel: Panel) -> Iterator[list[str]]:
    """Lay out a row for each format and set."""
    for form in FORMATS:
        if (form, "agreement") not in panel:
            yield [form, "None, as a source's count does not raise its own score", *["–"] * 4]
        for name in (name for name in SETS if (form, "all", name, "patched") in panel):
            size = panel.text((f"{form}_heads" if name == "random" else name, "size"))
            yield [form, SETS[name], size, *(with_interval(panel, form, "all", name, test) for test in TESTS)]


def finding(panel: Panel) -> str:
    """Summarise one model's result for the front page."""
    if ("commas_heads", "size") not in panel:
        return "a list's count does not raise its own score, so there is no circuit to find."
    shown = partial(with_interval, panel)
    return (
        f"patching {panel['commas_heads', 'size']} heads ({panel.text(('commas_heads', 'percent'), '.1f')} % of all) "
        f"carries {shown('commas', 'all', 'commas_heads', 'patched')} of the count's effect on new lists with commas, "
        f"against {shown('commas', 'all', 'random', 'patched')} for random heads. On their own, with every other head "
        f"held fixed, they give {shown('commas', 'all', 'commas_heads', 'alone')}. With spaces, patching the same "
        f"heads carries {shown('spaces', 'all', 'commas_heads', 'patched')}."
    )


def _agreement(ax: Any, panel: Panel, form: str) -> None:
    points = np.array([plots.measured(panel, (form, LEADER, part))[1] for part in ("estimate", "recovered")])
    mlps = np.array([panel[form, LEADER(rank), "name"].endswith("mlp") for rank in panel.along(form, LEADER, "name")])
    ax.axline((0, 0), slope=1, color=plots.GREY, lw=0.6)
    ax.plot(*points[:, ~mlps], "o", color="black", mfc="none", mew=0.7, label="a head")
    ax.plot(*points[:, mlps], "s", color=plots.ORANGE, label="an MLP")
    ax.set(xlabel="Estimate by attribution", ylabel="Recovered by a real patch")


def _curve(ax: Any, panel: Panel, form: str) -> None:
    band(ax, panel, (form, "curve", "patched", SIZE), color=plots.BLUE, label="only these heads are patched")
    band(ax, panel, (form, "curve", "alone", SIZE), color=plots.GREEN, marker="s", label="these heads alone")
    ax.axvline(panel[f"{form}_heads", "size"], color=plots.GREY, ls=":", lw=0.8)
    ax.set(title="The leaders, on new lists", xscale="log", ylabel="Share of the effect")
    ax.set_xlabel("Heads (the set is dotted)")
    ax.set_xticks(ticks := panel.along(form, "curve", "patched", SIZE)[::2], map(str, ticks))
    ax.minorticks_off()


def _wordings(ax: Any, panel: Panel, form: str) -> None:
    wordings = panel.along(form, WORDING, "random", "patched")
    other = next(name for name in FORMATS if name != form)
    series = [
        (f"{form}_heads", "patched", plots.BLUE, "o", "only these heads are patched"),
        (f"{form}_heads", "rest", plots.VERMILION, "v", "all but the set"),
        (f"{other}_heads", "patched", plots.PURPLE, "D", "the other format's set is patched"),
        ("random", "patched", plots.GREY, "x", "a random set is patched"),
    ]
    for index, (name, test, colour, marker, label) in enumerate(series):
        keys = ((form, wording, name, test) for wording in wordings)
        dots(ax, panel, keys, 0.24 - 0.16 * index, color=colour, marker=marker, label=label)
    ax.set_yticks(-np.arange(len(wordings)), wordings)
    ax.set(title="The set, by wording", xlabel="Share of the effect")


def _attention(ax: Any, panel: Panel, form: str) -> None:
    heads = [*map(HEAD, panel.along(form, HEAD, "name"))]
    labels = [f"{panel[form, head, 'name']} at {panel[form, head, 'position']}" for head in heads]
    plots.heat(ax, [[panel[form, head, role] for role in ROLES] for head in heads], [*ROLES], labels, origin="upper")
    ax.set_xticks(range(len(ROLES)), ROLES.values(), rotation=40, ha="right")
    ax.set_title("Where the leading heads attend")


def figure(view: View) -> Any:
    """Draw a row of four plots for each model and format."""
    drawn, axes = plots.grid(4 * len(FORMATS) * len(view.panels), columns=4, size=(2.8, 2.7))
    places = product(view.panels, FORMATS, (_agreement, _curve, _wordings, _attention))
    for ax, (panel, form, draw) in zip(axes, places, strict=True):
        if draw is _agreement:
            ax.set_title(f"{panel.name}, with {form}")
        if (form, "agreement") in panel:
            draw(ax, panel, form)
        else:
            plots.say(ax, "A source's count does not raise its own score, so there is no effect to trace.")
    return drawn


EXHIBITS = [
    Exhibit(
        "followup-circuit",
        "The fewest heads that carry the count into a prompt's last tokens, judged on new words, counts and wordings. "
        "A share of 0 is the target's score, and 1 the source's. Layers count from 1, and heads from 0.",
        {"followup-circuit": together(leader_cells, set_cells, judged_cells, attention_cells)},
        table=table,
        figure=figure,
        featured=True,
        finding=finding,
    )
]
