"""The exhibit of the search: each test's effect over its null, by role and window of layers."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from artifact.papers.countscope.params import FEW
from artifact.papers.countscope.present.scores import MAIN, P_COLUMNS, half_reached, mean_cells
from artifact.study import plots
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Exhibit, Panel, Source, Table, View

NOT_SEARCHED = "task|whole|offline|separators|ring"  # The tests that have one place.
MAPS = {"last": "Last token of a longer list", "shift_own": "Adding a difference of positions"}


def with_effect(rows: pd.DataFrame) -> pd.DataFrame:
    """Add P(expected), and that less its null: the mean P of the same answer where the donor had another count."""
    p, expected = rows[P_COLUMNS].to_numpy(), rows["expected"].to_numpy()
    own, null = p[range(len(p)), expected - 1], np.full(len(p), np.nan)
    for members in rows.groupby(["test", "role", "window", "group"]).indices.values():
        for index in members:
            if len(others := members[expected[members] != expected[index]]):
                null[index] = p[others, expected[index] - 1].mean()
    rows = rows.assign(p=own, effect=own - rows.get("null", null))
    if "subset" in rows:
        rows["test"] = rows["test"].where(rows["subset"].isna(), rows["test"] + "_" + rows["subset"])
    return rows.dropna(subset="effect")


def halves(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the first third of the samples, which finds a place, and the other prompts, which judge it.

    If that leaves nothing to judge, all the rows judge and none finds.
    """
    order = rows.groupby(["seed", "sample"], sort=False).ngroup()
    finding = rows[order < max(1, order.nunique() // 3)]
    judging = with_effect(rows[~rows["prompt"].isin(finding["prompt"])])
    return (with_effect(finding), judging) if len(judging) else (judging, with_effect(rows))


def emergence_cells(source: Source, rows: pd.DataFrame) -> Iterator[Cell]:
    """Yield each count's effect with every layer patched, and the first depth at which it has half of that."""
    for (role, n), own in rows.groupby(["role", "n"]):
        by_depth = own.groupby(own["window"].str.removeprefix("L0-").astype(int))["effect"].mean()
        yield cell(f"depth.{role}.n{n}.effect", "probability", by_depth.iloc[-1], own)
        yield cell(f"depth.{role}.n{n}.layer", "layer", half_reached(source, by_depth, by_depth.iloc[-1]), own)


def map_cells(source: Source) -> Iterator[Cell]:
    """Where a claim searches, `search` is the effect on the samples that find a place, and `effect` on the others."""
    name = "{test}.{role}.{window}"
    for test, rows in (
        each for table in source.tables.values() if len(table) for each in table.groupby("test", sort=False)
    ):
        finding, judging = (rows[:0], with_effect(rows)) if re.match(NOT_SEARCHED, test) else halves(rows)
        if test == "depth":
            yield from emergence_cells(source, judging)
            continue
        yield from mean_cells(source, judging, f"{name}.effect")
        yield from mean_cells(source, finding, f"{name}.search", "effect")
        if re.match("task|position|separators", test):
            yield from mean_cells(source, judging, f"{name}.p")
        if test.startswith("task"):
            yield from mean_cells(source, judging[judging["n"].isin(FEW)], "{test}.few.all.p")
    checks = source["map_checks"]
    yield cell("seeds", "exact", checks["seed"].nunique(), checks)
    yield cell("counts_up_to", "exact", checks["most"].iloc[0], checks)


def map_table(view: View) -> Table:
    def rows(panel: Panel) -> Iterator[list[str]]:
        for name, found in panel.cells.items():
            test, *place = name.removesuffix(".effect").split(".")
            if name.endswith(".effect") and test != "depth" and (place[1] == "all" or test.startswith("shift")):
                interval = "" if found.low is None else f"{found.low:z.2f} to {found.high:z.2f}"
                search = panel.text(name.replace(".effect", ".search"), ".2f")
                yield [test.replace("_", " "), *place, search, panel.text(name, ".2f"), interval, str(found.n)]

    return view.table(["Test", "Role", "Layers", "Search", "Effect", "Interval", "Samples"], rows)


def map_figure(view: View) -> Any:
    shown = [(panel, test) for panel in view.panels for test in MAPS]
    figure, axes = plots.grid(len(shown), columns=2, size=(3.9, 2.1))
    for ax, (panel, test) in zip(axes, shown, strict=True):
        roles, windows = panel.parts(1, f"{test}."), panel.parts(2, f"{test}.")
        names = [[f"{test}.{role}.{window}.effect" for window in windows] for role in roles]
        values = [[panel[name] if name in panel.cells else np.nan for name in row] for row in names]
        image = plots.heat(ax, values, [window.removeprefix("L") for window in windows], roles)
        ax.set(title=f"{panel.name}\n{MAPS[test]}", xlabel="Patched layers")
        ax.tick_params(axis="x", labelsize=6.5)
    figure.colorbar(image, ax=axes, label="Effect over its null")
    return figure


EXHIBITS = [
    Exhibit(
        "control-map",
        "The tests behind the countscope claims, by role and depth. An effect is the probability of the expected "
        "answer, less that of the same answer with a donor of another count. A place is chosen on a third of the "
        "samples, and judged on the other prompts. A model that does not count six to nine is given counts up to five.",
        {"controls-map": map_cells},
        table=map_table,
        figure=map_figure,
        featured=True,
        paper_models=MAIN,
    )
]
