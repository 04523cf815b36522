"""What the figures say about their cells, drawn from the committed cells of `small` and from edits of them."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

from artifact.base.paths import DATA
from artifact.catalog.papers import EXHIBITS
from artifact.pipeline.selection import Selection
from artifact.report.rendering import Rendering
from artifact.store.cells_file import read_cells
from artifact.study import plots
from artifact.study.cells import Cell
from artifact.study.exhibit import Source

OF_THE_PAPERS = [name for name, exhibit in EXHIBITS.items() if exhibit.figure and exhibit.paper != "followup"]
FROM_CELLS = [name for name in OF_THE_PAPERS if name != "countscope-f8"]  # That one shows stored images.


@cache
def committed():
    return Selection("small").workspace(), [*read_cells(DATA / "paper_tables/small/cells.csv").values()]


def rendering(name, change=lambda cell: cell):
    workspace, cells = committed()
    return Rendering(workspace, EXHIBITS[name], [change(cell) for cell in cells if cell.exhibit == name])


def figure(name, change=lambda cell: cell):
    return EXHIBITS[name].figure(rendering(name, change).figure_view)


def words(artist):
    return " ".join(text.get_text() for text in artist.findobj(Text)).replace("\n", " ")


def labels(ax):
    return ax.get_legend_handles_labels()[1]


@pytest.mark.parametrize("name", FROM_CELLS)
def test_a_figure_is_drawn_from_cells_alone_with_a_title_and_none_of_our_keys(name):
    drawn = figure(name)
    text = " ".join([words(drawn), *(label for ax in drawn.axes for label in labels(ax))])
    assert EXHIBITS[name].figure.title in text and "_" not in text


def test_the_heading_of_the_length_control_follows_the_cells():
    def perfect(cell):
        return replace(cell, value=int(cell.key[1][1:])) if cell.key[0] == "paper_probe" else cell

    assert "reads 3.0 to 15.0 The true count runs from 3 to 15" in words(figure("control-length", perfect))
    assert "reads 3.0 to 15.0" not in words(figure("control-length"))


def test_the_map_writes_zeros_tells_the_signs_apart_and_marks_what_is_missing():
    effects = {"item": 0.0, "separator": -0.5, "question": 0.5}
    drawn = figure("control-map", lambda cell: replace(cell, value=effects.get(cell.key[1])) if cell.key[1:] else cell)
    ax = drawn.axes[0]
    assert {text.get_text() for text in ax.texts} == {"0", "−.50", ".50"}
    (red, _, blue, _), (other_red, _, other_blue, _) = ax.images[0].to_rgba(np.array([0.5, -0.5]))
    assert red > blue and other_red < other_blue
    assert labels(ax) == ["not measured, or no sample left to score"]


def test_figure_6_shows_the_probabilities_beside_their_scaled_form_and_gives_the_peak():
    def faint(cell):
        return replace(cell, value=0.02) if cell.key[-1] == "p" else cell

    raw, scaled, published = figure("countscope-f6", faint).axes[:3]
    assert raw.images[0].get_array().max() == 0.02 and scaled.images[0].get_array().max() == 1
    assert "peaks at 0.02" in words(raw) and "on another model" in words(published)


def test_another_models_values_are_never_drawn_in_our_plots():
    *ours, theirs = figure("routing-f7").axes
    assert len(ours) == 2 and not any(line.get_marker() == "o" for ax in ours for line in ax.lines)
    published = rendering("routing-f7").view.panels[0].published
    assert [bar.get_height() for bar in theirs.patches] == [*published.values()]
    assert "on another model (Llama-3.2-3B)" in words(theirs)


def test_a_footer_describes_only_the_cells_that_the_figure_shows():
    workspace, _ = committed()
    exhibit, stage = EXHIBITS["control-count"], "controls-failures"
    cells = [
        Cell(key, 0.5, "r2", model="smol-1.7b", dtype="fp32", experiment=stage, rows=frozenset({("held", row)}))
        for row, key in enumerate(["counts_fillers", "trained.words.L1.r2"])
    ]
    source = Source({"held": pd.DataFrame({"n": [10, 21]})}, workspace.params, "smol-1.7b")
    shown = Rendering(workspace, exhibit, cells)
    shown.view.panels[0].sources[stage] = source
    assert shown.scope == shown.figure_notes[0] == "Measured on prompts with 21 items."


def test_a_figure_and_a_table_of_one_exhibit_each_have_their_own_footer():
    shown = rendering("control-patching", lambda cell: replace(cell, n=50 if cell.key[-1] == "ci" else 2))
    assert shown.figure_notes[0] == "Measured with 2 samples for each value."
    assert shown.notes[0] == "Measured with 2 to 50 samples for each value."


def test_a_range_ignores_what_is_not_a_number():
    assert plots.span([None, 0.5, np.nan, -0.25, "none"]) == "−0.25 to 0.50"
    assert (plots.span([0.5, 0.501]), plots.span([np.nan])) == ("0.50", "undefined")


def test_a_long_model_name_is_wrapped_so_that_neighbouring_headings_do_not_overlap():
    view = rendering("control-length").figure_view
    view = replace(view, panels=[replace(panel, name="organisation/" + "LongName" * 12) for panel in view.panels])
    with plots.style():
        drawn = EXHIBITS["control-length"].figure(view)
        drawn.draw_without_rendering()
    left, right = (ax.title.get_window_extent() for ax in drawn.axes)
    assert not left.overlaps(right)


def test_a_hatched_figure_has_the_same_bytes_each_time():
    shown = rendering("control-map")
    first, second = (plots.files(shown.exhibit.figure, shown.figure_view, shown.figure_notes) for _ in range(2))
    assert first == second
