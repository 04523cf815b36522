"""The exhibit of the search: each test's effect over its null, by role and window of layers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from artifact.base.readings import either, first
from artifact.papers.countscope.params import FEW
from artifact.papers.countscope.present.latent import P_COLUMNS
from artifact.papers.countscope.present.scores import MAIN, mean_cells
from artifact.study import style
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Exhibit, Panel, Source, Table, View

SEARCHED = (
    "last",
    "position",
    "continued_first",
    "continued_last",
    "greatest_larger",
    "greatest_smaller",
    "shift_own",
    "shift_animals",
    "region",
)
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


def emergence_cells(source: Source, rows: pd.DataFrame) -> Iterator[Cell]:
    """Yield each count's effect with every layer patched, and the first depth at which it has half of that."""
    for (role, n), own in rows.groupby(["role", "n"]):
        by_depth = own.groupby(own["window"].str.removeprefix("L0-").astype(int))["effect"].mean()
        whole = by_depth.iloc[-1]
        # A probability within its tolerance of the half could fall either way, which counts as an exact tie.
        close = source.params.tolerances.probability.within
        passed = {
            layer: either(bool(effect >= whole / 2), 0 if abs(effect - whole / 2) <= close else 1, 0)
            for layer, effect in by_depth.items()
        }
        yield cell(f"depth.{role}.n{n}.effect", "probability", whole, own)
        yield cell(f"depth.{role}.n{n}.layer", "layer", first(passed), own)


def map_cells(source: Source) -> Iterator[Cell]:
    """Where a claim searches, `search` is the effect under the first seed and `effect` that under the others."""
    name = "{test}.{role}.{window}"
    for table in source.tables:
        rows = with_effect(source[table])
        if table == "map_emergence":
            yield from emergence_cells(source, rows)
            continue
        searching = rows["test"].isin(SEARCHED) & (rows["seed"] == source[table]["seed"].iloc[0])
        held_out = rows[~searching] if source[table]["seed"].nunique() > 1 else rows
        yield from mean_cells(source, held_out, f"{name}.effect")
        yield from mean_cells(source, rows[searching], f"{name}.search", "effect")
        yield from mean_cells(source, held_out[held_out["test"].str.match("task|position|separators")], f"{name}.p")
        few = rows[rows["test"].str.match("task") & rows["n"].isin(FEW)]
        yield from mean_cells(source, few, "{test}.few.all.p")
    yield cell("seeds", "exact", source["map_checks"]["seed"].nunique(), source["map_checks"])


def map_table(view: View) -> Table:
    def rows(panel: Panel) -> Iterator[list[str]]:
        for name, found in panel.cells.items():
            test, *place = name.removesuffix(".effect").split(".")
            if name.endswith(".effect") and test != "depth" and (place[1] == "all" or test.startswith("shift")):
                interval = "" if found.low is None else f"{found.low:z.2f} to {found.high:z.2f}"
                search = panel.text(name.replace(".effect", ".search"), ".2f")
                yield [test.replace("_", " "), *place, search, panel.text(name, ".2f"), interval, str(found.n)]

    return view.table(["Test", "Role", "Layers", "First seed", "Effect", "Interval", "Samples"], rows)


def map_figure(view: View) -> Any:
    shown = [(panel, test) for panel in view.panels for test in MAPS]
    figure, axes = style.grid(len(shown), columns=2, size=(3.9, 2.1))
    for ax, (panel, test) in zip(axes, shown, strict=True):
        roles, windows = panel.parts(1, f"{test}."), panel.parts(2, f"{test}.")
        names = [[f"{test}.{role}.{window}.effect" for window in windows] for role in roles]
        values = [[panel[name] if name in panel.cells else np.nan for name in row] for row in names]
        image = style.heat(ax, values, [window.removeprefix("L") for window in windows], roles)
        ax.set(title=f"{panel.name}\n{MAPS[test]}", xlabel="Patched layers")
        ax.tick_params(axis="x", labelsize=6.5)
    figure.colorbar(image, ax=axes, label="Effect over its null")
    return figure


EXHIBITS = [
    Exhibit(
        "control-map",
        "The tests behind the countscope claims, by role and depth. An effect is the probability of the expected "
        "answer, less that of the same answer with a donor of another count. A place is chosen on the first seed, "
        "and judged on the others.",
        {"controls-map": map_cells},
        table=map_table,
        figure=map_figure,
        paper_models=MAIN,
        unsteady=".*",  # Each is a difference of means over few prompts. The claims allow for their rounding.
    )
]
