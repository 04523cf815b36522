"""followup-circuit: the leaders, the smallest set of them, and what that does on new prompts."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from artifact.papers.followup.params import FORMATS
from artifact.papers.followup.present.shared import averaged, band, bounds, dots, rows_of, with_interval
from artifact.study import plots
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Exhibit, Panel, Source, Table, View, together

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
    return f"L{row.layer}.mlp" if pd.isna(row.head) else f"L{row.layer}.H{int(row.head)}"


def leader_cells(source: Source) -> Iterator[Cell]:
    for form in FORMATS:
        gaps = source[f"gaps_{form}"]
        yield averaged(f"{form}.fit.gap", "logit", gaps["gap"], gaps, source)
        if f"ranking_{form}" in source:
            confirmed = source[f"ranking_{form}"].dropna(subset="recovered")
            agreement = confirmed["estimate"].corr(confirmed["recovered"])
            yield cell(f"{form}.agreement", "similarity", None if pd.isna(agreement) else agreement, confirmed)
            for rank, row in enumerate(confirmed.itertuples(), start=1):
                own, name = confirmed.iloc[[rank - 1]], f"{form}.leader{rank}"
                yield cell(f"{name}.name", "exact", name_of(row), own)
                yield cell(f"{name}.estimate", "probability", row.estimate, own)
                interval = {} if pd.isna(row.low) else {"low": row.low, "high": row.high}
                yield replace(cell(f"{name}.recovered", "probability", row.recovered, own), **interval)


def set_cells(source: Source) -> Iterator[Cell]:
    heads = {}
    for form in (form for form in FORMATS if f"choice_{form}" in source):
        ranked, choices = source[f"ranking_{form}"], source[f"choice_{form}"].set_index("among")
        heads[form] = ranked[ranked["site"] == "head"].head(choices["size"]["heads"])
        parts = ranked.head(choices["size"]["parts"])
        for among in choices.index:
            yield cell(f"{form}_{among}.size", "exact", choices["size"][among], choices.loc[[among]])
        share = 100 * len(heads[form]) / choices["of"]["heads"]
        yield cell(f"{form}_heads.percent", "depth", share, choices.loc[["heads"]])
        yield cell(f"{form}_parts.mlps", "exact", (parts["site"] != "head").sum(), parts)
    if len(heads) == len(FORMATS):
        both = pd.concat(heads.values())
        yield cell("shared_heads", "exact", both.duplicated(["layer", "head"]).sum(), both)


def share(name: str, rows: pd.DataFrame, source: Source) -> Cell:
    """The summed effects over the summed gaps. It has no value unless the source clearly outscores the target."""
    rows = rows[rows["gap"] != 0] if rows["gap"].any() else rows
    if bounds(averaged(name, "logit", rows["gap"], rows, source))[0] <= 0:
        return cell(name, "probability", None, rows)
    return replace(averaged(name, "probability", rows["moved"] / rows["gap"], rows, source, rows["gap"]), sd=None)


def judged_cells(source: Source) -> Iterator[Cell]:
    for form in FORMATS:
        if (rows := rows_of(source, f"judged_{form}_")).empty:
            continue
        sets = rows[rows["set"] != "leaders"]
        for wording, some in [("all", sets), *sets.groupby("wording", sort=False)]:
            pairs = some.drop_duplicates(["word", "n", "target_n", "wording"])
            yield averaged(f"{form}.{wording}.gap", "logit", pairs["gap"], pairs, source)
            for (name, test), own in some.groupby(["set", "test"], sort=False):
                yield share(f"{form}.{wording}.{name}.{test}", own, source)
        for (test, size), own in rows[rows["set"] == "leaders"].groupby(["test", "size"]):
            yield share(f"{form}.curve.{test}.k{size}", own, source)


def attention_cells(source: Source) -> Iterator[Cell]:
    for form in (form for form in FORMATS if f"attention_{form}" in source):
        heads = source[f"ranking_{form}"].query("site == 'head'")
        for rank, rows in source[f"attention_{form}"].groupby("rank"):
            yield cell(f"{form}.head{rank}.name", "exact", name_of([*heads.itertuples()][rank - 1]), rows)
            yield cell(f"{form}.head{rank}.position", "exact", heads["position"].iloc[rank - 1], rows)
            for role in ROLES:
                weight = rows["weight"][rows["role"] == role].sum() / rows["weight"].sum()
                yield cell(f"{form}.head{rank}.{role}", "attention", weight, rows)


def table(view: View) -> Table:
    def rows(panel: Panel) -> Iterator[list[str]]:
        for form in FORMATS:
            if f"{form}.agreement" not in panel.cells:
                yield [form, "None, as a source's count does not raise its own score", *["–"] * 4]
            for name in (name for name in SETS if f"{form}.all.{name}.patched" in panel.cells):
                size = panel.text(f"{form}_heads.size" if name == "random" else f"{name}.size")
                yield [form, SETS[name], size, *(with_interval(panel, f"{form}.all.{name}.{test}") for test in TESTS)]

    return view.table(["Judged on", "Set", "Size", *TESTS.values()], rows)


def finding(panel: Panel) -> str:
    if "commas_heads.size" not in panel.cells:
        return "a list's count does not raise its own score, so there is no circuit to find."

    def share(name: str) -> str:
        return with_interval(panel, name)

    return (
        f"patching {panel['commas_heads.size']} heads ({panel.text('commas_heads.percent', '.1f')} % of all) carries "
        f"{share('commas.all.commas_heads.patched')} of the count's effect on new lists with commas, against "
        f"{share('commas.all.random.patched')} for random heads. On their own, with every other head held fixed, "
        f"they give {share('commas.all.commas_heads.alone')}. With spaces, patching the same heads carries "
        f"{share('spaces.all.commas_heads.patched')}."
    )


def _agreement(ax: Any, panel: Panel, form: str) -> None:
    ranks, real = plots.measured(panel, f"{form}.leader#.recovered")
    points = np.array([plots.measured(panel, f"{form}.leader#.estimate")[1], real])
    mlps = np.array([panel[f"{form}.leader{rank}.name"].endswith("mlp") for rank in ranks])
    ax.axline((0, 0), slope=1, color=plots.GREY, lw=0.6)
    ax.plot(*points[:, ~mlps], "o", color="black", mfc="none", mew=0.7, label="a head")
    ax.plot(*points[:, mlps], "s", color=plots.ORANGE, label="an MLP")
    ax.set(xlabel="Estimate by attribution", ylabel="Recovered by a real patch")


def _curve(ax: Any, panel: Panel, form: str) -> None:
    band(ax, panel, f"{form}.curve.patched.k#", color=plots.BLUE, label="only these heads are patched")
    band(ax, panel, f"{form}.curve.alone.k#", color=plots.GREEN, marker="s", label="these heads alone")
    ax.axvline(panel[f"{form}_heads.size"], color=plots.GREY, ls=":", lw=0.8)
    ax.set(title="The leaders, on new lists", xscale="log", ylabel="Share of the effect")
    ax.set_xlabel("Heads (the set is dotted)")
    ax.set_xticks(ticks := plots.measured(panel, f"{form}.curve.patched.k#")[0][::2], map(str, ticks))
    ax.minorticks_off()


def _wordings(ax: Any, panel: Panel, form: str) -> None:
    wordings = [name for name in panel.parts(1, f"{form}.") if f"{form}.{name}.random.patched" in panel.cells]
    other = next(each for each in FORMATS if each != form)
    series = {
        f"{form}_heads.patched": {"color": plots.BLUE, "label": "only these heads are patched"},
        f"{form}_heads.rest": {"color": plots.VERMILION, "marker": "v", "label": "all but the set"},
        f"{other}_heads.patched": {"color": plots.PURPLE, "marker": "D", "label": "the other format's set is patched"},
        "random.patched": {"color": plots.GREY, "marker": "x", "label": "a random set is patched"},
    }
    for index, (name, look) in enumerate(series.items()):
        dots(ax, panel, (f"{form}.{wording}.{name}" for wording in wordings), 0.24 - 0.16 * index, **look)
    ax.set_yticks(-np.arange(len(wordings)), wordings)
    ax.set(title="The set, by wording", xlabel="Share of the effect")


def _attention(ax: Any, panel: Panel, form: str) -> None:
    heads = [f"{form}.head{rank}" for rank in plots.measured(panel, f"{form}.head#.first")[0]]
    labels = [f"{panel[f'{head}.name']} at {panel[f'{head}.position']}" for head in heads]
    plots.heat(ax, [[panel[f"{head}.{role}"] for role in ROLES] for head in heads], [*ROLES], labels, origin="upper")
    ax.set_xticks(range(len(ROLES)), ROLES.values(), rotation=40, ha="right")
    ax.set_title("Where the leading heads attend")


def figure(view: View) -> Any:
    drawn, axes = plots.grid(4 * len(FORMATS) * len(view.panels), columns=4, size=(2.8, 2.7))
    waiting = iter(axes)
    for panel, form in ((panel, form) for panel in view.panels for form in FORMATS):
        for draw, ax in zip((_agreement, _curve, _wordings, _attention), waiting, strict=False):
            if draw is _agreement:
                ax.set_title(f"{panel.name}, with {form}")
            if f"{form}.agreement" in panel.cells:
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
