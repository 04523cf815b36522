"""The exhibit of our search for where a model holds the count: each test's effect, by token role and window of layers.

A test patches a donor's states into a prompt and expects a certain answer. Its effect is the probability of that answer
minus a null, which is the probability of the same answer when the donor has another count. The claims choose the best
role and window on one part of the samples, and are judged on the rest, so that the search cannot inflate the effect.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from artifact.papers.countscope.params import FEW
from artifact.papers.countscope.present.captions import FROM_0
from artifact.papers.countscope.present.scores import P_COLUMNS, half_reached, mean_cells
from artifact.papers.countscope.present.stages import MAIN_TEXT, MAIN_VISION
from artifact.study import plots
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Exhibit, Panel, Source, Table, View
from artifact.study.keys import LENGTH, Axis, select

TEST, ROLE, WINDOW = Axis("test"), Axis("role"), Axis("window")
TASKS = ("task_first", "task_last")  # Clean prompts, which show whether the model can count at all.
NOT_SEARCHED = (*TASKS, "whole_first", "whole_last", "offline", "separators", "ring")  # Each has only one place.
SHIFTS = ("shift_own", "shift_animals")
MAPS = {
    "last": "copying tokens from a prompt with another count",
    "shift_own": "adding a vector that raises one token's count",
}
POSITIVE_CONTROL = ("whole_last", "context")  # The test and the role with which the whole list or image is patched.
WINDOW_LABELS = {"all": "all", "paper": "the\npaper's"}


def with_effect(rows: pd.DataFrame) -> pd.DataFrame:
    """Add the columns `p`, the probability of the expected answer, and `effect`, which is `p` minus its null.

    The null is the mean probability of that answer in the rows of the same group that expect another answer, unless the
    test stored a null of its own. A row with no null is dropped. A test with subsets gets a name for each subset.
    """
    p, expected = rows[P_COLUMNS].to_numpy(), rows["expected"].to_numpy()
    p_expected = p[range(len(p)), expected - 1]
    null = np.full(len(p), np.nan)
    for members in rows.groupby(["test", "role", "window", "group"]).indices.values():
        for index in members:
            if len(others := members[expected[members] != expected[index]]):
                null[index] = p[others, expected[index] - 1].mean()
    rows = rows.assign(p=p_expected, effect=p_expected - rows.get("null", null))
    if "subset" in rows:
        rows["test"] = rows["test"].where(rows["subset"].isna(), rows["test"] + "_" + rows["subset"])
    return rows.dropna(subset="effect")


def halves(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Split rows into the first third of the samples, which chooses a place, and the other prompts, which judge it.

    If that would leave nothing to judge, the first part is empty and the second has all the rows.
    """
    order = rows.groupby(["seed", "sample"], sort=False).ngroup()
    searching = rows[order < max(1, order.nunique() // 3)]
    judging = with_effect(rows[~rows["prompt"].isin(searching["prompt"])])
    return (with_effect(searching), judging) if len(judging) else (judging, with_effect(rows))


def emergence_cells(source: Source, rows: pd.DataFrame) -> Iterator[Cell]:
    """Yield each count's effect with every layer patched, and the first depth at which it has half of that."""
    for (role, n), sweep in rows.groupby(["role", "n"]):
        by_depth = sweep.groupby(sweep["window"].str.removeprefix("L0-").astype(int))["effect"].mean()
        full_effect = by_depth.iloc[-1]
        yield cell(("depth", role, LENGTH(n), "effect"), "probability", full_effect, sweep)
        yield cell(("depth", role, LENGTH(n), "layer"), "layer", half_reached(source, by_depth, full_effect), sweep)


def map_cells(source: Source) -> Iterator[Cell]:
    """Yield each test's effect at each place.

    Where a claim searches, the cell `search` is the effect on the samples that choose the place, and `effect` is that
    on the other samples.
    """
    tests = (group for table in source.tables.values() if len(table) for group in table.groupby("test", sort=False))
    for test, rows in tests:
        searching, judging = (rows[:0], with_effect(rows)) if test in NOT_SEARCHED else halves(rows)
        if test == "depth":
            yield from emergence_cells(source, judging)
            continue
        yield from mean_cells(source, judging, (TEST, ROLE, WINDOW, "effect"))
        yield from mean_cells(source, searching, (TEST, ROLE, WINDOW, "search"), "effect")
        if test in (*TASKS, "position", "separators"):
            yield from mean_cells(source, judging, (TEST, ROLE, WINDOW, "p"))
        if test in TASKS:
            yield from mean_cells(source, judging[judging["n"].isin(FEW)], (TEST, "few", "all", "p"))
    checks = source["map_checks"]
    yield cell(("seeds",), "exact", checks["seed"].nunique(), checks)
    yield cell(("counts_up_to",), "exact", checks["most"].iloc[0], checks)


def map_table(view: View) -> Table:
    """List each test's effect with all layers patched. The shifts have no such run, so list all their windows."""

    def rows(panel: Panel) -> Iterator[list[str]]:
        for (test, role, window), key in select(panel.by_key, (TEST, ROLE, WINDOW, "effect")).items():
            if window == "all" or test in SHIFTS:
                effect = panel.by_key[key]
                interval = "" if effect.low is None else f"{effect.low:z.2f} to {effect.high:z.2f}"
                search = panel.text((test, role, window, "search"), ".2f")
                yield [test.replace("_", " "), role, window, search, panel.text(key, ".2f"), interval, str(effect.n)]

    return view.table(["Test", "Role", "Layers", "Search", "Effect", "Interval", "Samples"], rows)


def map_rows(panel: Panel, test: str) -> dict[str, tuple[str, str]]:
    """Return the label of each row of a map, with the test and the role of its cells. A row may have no cell at all."""
    if any("separator" in key for key in panel.by_key):
        names, whole = {"item": "item", "separator": "comma"}, "whole list"
    else:
        names, whole = {"item": "object", "background": "background"}, "whole image"
    if test != "last":
        return {name: (test, role) for role, name in names.items()}
    rows = {f"last {name}": (test, role) for role, name in names.items()} | {"question": (test, "question")}
    return rows | {f"{whole}\n(positive control)": POSITIVE_CONTROL}


def map_figure(view: View) -> Any:
    """Draw a heat map of the effect by role and window of layers, for each model and each of the `MAPS`."""
    shown = [(panel, test) for panel in view.panels for test in MAPS]
    figure, axes = plots.grid(len(shown), columns=2, size=(4.5, 2.4))
    for ax, (panel, test) in zip(axes, shown, strict=True):
        rows, measured = map_rows(panel, test), panel.measured
        windows = list(dict.fromkeys(window for _, window in panel.along(test, ROLE, WINDOW, "effect"))) or ["all"]
        effects = [[measured.get((*row, window, "effect")) for window in windows] for row in rows.values()]
        labels = [WINDOW_LABELS.get(window) or window.removeprefix("L").replace("-", "–") for window in windows]
        look: dict[str, Any] = {"cmap": plots.DIVERGING, "vmin": -1, "origin": "upper"}
        image = plots.heat(ax, effects, labels, [*rows], missing="not measured, or no sample left to score", **look)
        tested = {name: plots.finite(row) for name, row in zip(rows, effects, strict=True) if rows[name][0] == test}
        best, name = max(((max(row), name) for name, row in tested.items() if row), default=(None, ""))
        if best is None or best < view.params.claims.no_effect:
            outcome = f"no effect reaches {view.params.claims.no_effect:+g}"
        else:
            outcome = f"greatest effect: {best:.2f}, at the {name}"
        plots.heading(ax, panel, MAPS[test], outcome)
        ax.set_xlabel("Patched layers")
        ax.tick_params(axis="x", labelsize=6.5)
    label = "Effect: probability of the expected count,\nminus that under a control patch"
    figure.colorbar(image, ax=axes, label=label, aspect=30, pad=0.02)
    return figure


EXHIBITS = [
    Exhibit(
        "control-map",
        "The paper's patching tests, repeated for each kind of token and each window of layers. An effect is the "
        "probability of the answer that the patch should cause, minus the probability of the same answer under a "
        "control patch that carries another count. The figure shows two of the tests. On the left, tokens of a prompt "
        "get their hidden states from a prompt with more items, and the model should answer with the greater count. "
        "The positive control patches a whole list or image. An object's background is the tokens between it and the "
        "next object. On the right, one token gets the mean difference between a later position and its own, and "
        "should then read as that later position. A third of the samples (“Search” in the table) choose the place at "
        "which a claim is judged, and the effects are from the other samples. A model that cannot count six to nine "
        "items is tested on counts up to five." + FROM_0,
        {"controls-map": map_cells},
        table=map_table,
        figure=plots.Chart(
            "Which tokens carry the count, and in which layers?",
            map_figure,
            shows=rf"({'|'.join([*MAPS, POSITIVE_CONTROL[0]])})\..*\.effect",
        ),
        featured=True,
        paper_models=(MAIN_TEXT, MAIN_VISION),
    )
]
