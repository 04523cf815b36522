"""Noise of the size of bf16's rounding, added to the stored measurements of `small`, makes no headline cell differ."""

import zlib
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from tiny import unpacked

from artifact.base.near_ties import Reading, argmax
from artifact.catalog.papers import EXHIBITS
from artifact.store import expected
from artifact.store.discovery import workspaces_in
from artifact.store.results import Results
from artifact.store.workspace import NotMeasured
from artifact.verify.review import Review

PICKING = [
    f"routing-{name}"
    for name in ("t1", "t3", "t4", "t5", "t6", "t7", "t8", "t9", "t10", "t11", "f4", "f7", "text", "robustness")
]
PICKING += [
    "countscope-text",
    "countscope-t6",
    "countscope-t20",
    "control-whole-number",
    "control-ablation",
    "control-prompts",
]
LOGITS = 0.18  # Each logit moves by up to this, so a gap moves by up to three steps of bf16.
SHARE = 0.04  # By which an attention weight or a probability moves.


def shaken(table, seed, window):
    """One computation gets the same noise wherever it is stored, as it would on another CPU."""
    table, rng = table.copy(), np.random.default_rng(seed)

    def repicked(value, ties):
        local_rng = np.random.default_rng([seed, zlib.crc32(f"{value} {ties}".encode())])
        options = Reading.from_columns(value, ties).options
        return argmax(
            {option: local_rng.uniform(-LOGITS, LOGITS) - gap for option, gap in options.items()}, window
        ).columns()

    for prefix in (column.removesuffix("ties") for column in table if column.endswith("ties")):
        tied = table[f"{prefix}ties"] != ""
        for column in ("value", "ties") if tied.any() else ():
            pairs = zip(table.loc[tied, f"{prefix}value"], table.loc[tied, f"{prefix}ties"], strict=True)
            table.loc[tied, f"new_{column}"] = [repicked(*pair)[column] for pair in pairs]
        for column in ("value", "ties") if tied.any() else ():
            table.loc[tied, f"{prefix}{column}"] = table.pop(f"new_{column}")[tied]
    if "numeric_gap" in table:
        lead = table["numeric_gap"] + rng.uniform(-2 * LOGITS, 2 * LOGITS, len(table))
        table["numeric"], table["numeric_gap"] = table["numeric"] == (lead >= 0), lead.abs()
    for column in {"margin", "delta"} & set(table):
        table[column] += rng.uniform(-LOGITS, LOGITS, len(table))
    for column in sorted({"weight", *(f"p{n}" for n in range(1, 10))} & set(table)):
        table[column] *= rng.uniform(1 - SHARE, 1 + SHARE, len(table))
    return table


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    (workspace,) = workspaces_in(unpacked("format-2", tmp_path_factory.mktemp("stored")))
    results = Results(workspace, stale_too=True)
    return results, Review.of(results, PICKING).cells


@pytest.mark.slow
def test_no_headline_cell_differs_under_rounding_noise_though_many_picks_change(stored, monkeypatch):
    results, cells = stored
    reference = [expected.Expected.from_cell(cell, headline=True) for cell in cells]
    monkeypatch.setattr(expected, "of", lambda _: reference)
    tied = set()
    for seed in range(10):
        noisy = Results(results.workspace, stale_too=True)

        def source(task, seed=seed):
            original = results.source(task)
            return replace(
                original,
                tables={
                    name: shaken(table, seed, original.params.tie_window) for name, table in original.tables.items()
                },
            )

        noisy.source = cache(source)
        cells = [cell for name in PICKING for cell in noisy.cells(EXHIBITS[name])]
        review = Review(results.workspace, cells, ["bf16"], PICKING, lambda _: NotMeasured("It did not come out."))
        in_bf16 = [verdict for verdict in review.verdicts if verdict.dtype == "bf16"]
        assert [verdict.row() for verdict in in_bf16 if verdict.status in ("differs", "not-run")] == [], seed
        tied |= {verdict.expected.cell for verdict in review.verdicts if verdict.status == "near-tie"}
    assert {"most_ignoring.layer", "most_ignoring.top_head", "wrong_answer", "lock_in.layer", "L12.margin"} <= tied
