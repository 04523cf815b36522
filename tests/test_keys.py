"""Structured cell keys: how they are spelled, selected, derived from rows and laid out. No model is needed."""

from dataclasses import replace

import pandas as pd
import pytest

from artifact.papers.countscope.present.scores import keyed_groups
from artifact.study import plots
from artifact.study.cells import Cell
from artifact.study.exhibit import Panel, View, cell_table
from artifact.study.keys import LAYER, LENGTH, Axis, as_key, dotted, select

WORD = Axis("word")
KEYS = [("L10", "r2"), ("L2", "r2"), ("L2", "mae"), ("Last", "r2"), ("pear", "L2", "r2"), ("fig", "L1", "r2")]


def view_of(*cells, published=None):
    """Return a view of a model with 4 layers, beside published values for one with 8."""
    by_key = {cell.key: cell for cell in cells}
    return View(None, [Panel("tiny", "Tiny", "fp32", 4, by_key, cells, published or {}, 8, "paper", {})], "paper")


@pytest.mark.parametrize("parts", [("L14", "d2"), ("seeds",), ("e.g", "answer")])
def test_a_key_reads_back_from_its_spelling_in_a_file(parts):
    cell = Cell(parts, 1, "exact")
    assert as_key(cell.row()["cell"]) == cell.key
    assert cell.name == dotted(parts)


def test_a_numeric_axis_selects_only_numbers_and_sorts_them():
    assert list(select(KEYS, (LAYER, "r2")).items()) == [(2, ("L2", "r2")), (10, ("L10", "r2"))]
    assert select(KEYS, (LENGTH, "r2")) == {}


def test_labels_keep_their_order_and_several_axes_give_tuples():
    assert list(select(KEYS, (WORD, LAYER, "r2"))) == [("pear", 2), ("fig", 1)]


def test_a_word_with_a_dot_in_it_can_be_selected():
    assert list(select([as_key(("e.g", LAYER(3), "r2"))], ("e.g", LAYER, "r2"))) == [3]


def test_rows_are_grouped_by_the_columns_of_a_patterns_axes():
    rows = pd.DataFrame({"word": ["pear", "fig", "pear"], "layer": [2, 1, 2], "r2": [0.1, 0.2, 0.3]})
    groups = [(key, list(group["r2"])) for key, group in keyed_groups(rows, (WORD, LAYER, "r2"))]
    assert groups == [(("pear", "L2", "r2"), [0.1, 0.3]), (("fig", "L1", "r2"), [0.2])]
    assert [(key, len(group)) for key, group in keyed_groups(rows, ("mean", "r2"))] == [(("mean", "r2"), 3)]


def test_a_grid_joins_the_keys_of_rows_and_columns_and_marks_a_missing_cell():
    view = view_of(Cell(("fig", "L1", "r2"), 0.5, "r2", sd=0.25))
    layout = ["Word"], {("fig",): ["A fig"]}, {(LAYER(layer), "r2"): f"Layer {layer}" for layer in (1, 2)}
    assert view.grid(*layout).header == ["Model", "Word", "Layer 1", "Layer 2"]
    assert view.grid(*layout).rows == [["Tiny", "A fig", "0.50 ± 0.25", "–"]]
    assert view.grid(*layout, ".1f", spread=False).rows == [["Tiny", "A fig", "0.5", "–"]]


def test_a_table_of_cells_spells_their_keys_with_dots():
    assert cell_table(view_of(Cell(("L1", "r2"), 0.5, "r2"))).rows == [["Tiny", "L1.r2", "0.5"]]


def test_another_models_published_values_get_a_panel_of_their_own_with_that_models_layers():
    view = view_of(Cell(("L1", "r2"), 0.5, "r2"), published={("L8", "r2"): 0.9})
    (same,) = plots.with_other_models(replace(view, panels=[replace(view.panels[0], expected_from=plots.PUBLISHED)]))
    assert plots.expected(same, (LAYER, "r2")) == ([8], [0.9])
    view = replace(view, panels=[replace(view.panels[0], expected_from="published, on another model (Big)")] * 2)
    *ours, other = plots.with_other_models(view)
    assert [panel.published for panel in ours] == [{}, {}]
    assert (other.name, other.layers) == ("Published, on another model (Big)", view.panels[0].expected_layers)
    assert plots.measured(other, (LAYER, "r2")) == ([8], [0.9])
