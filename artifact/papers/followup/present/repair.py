"""followup-repair: the repair's accuracy beside its rivals', its costs, its limits, and how it works."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from artifact.papers.followup.present import shared
from artifact.papers.followup.present.shared import (
    accuracy,
    accuracy_row,
    averaged,
    band,
    by_suffix,
    is_right,
    percent,
    scores,
    with_interval,
)
from artifact.study import plots
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Attachment, Exhibit, Panel, Source, panel_table, together
from artifact.study.keys import LENGTH, Axis

SEED, SIZE = Axis("seed", "seed"), Axis("size", "vectors")
METHODS = {
    "none": "No edit",
    "commas": "Adding commas",
    "parts": "Splitting the list in parts",
    "parts_summed": "Asking for a sum of parts",
    "random": "Random vectors",
    "lora": "A rank-1 LoRA",
    "few_counts": "Vectors trained on some counts",
    "repair": "The repair",
}
OTHER_LISTS = {
    "none": "no edit",
    "commas": "commas",
    "repair": "the repair",
    "long_lists": "vectors trained on that prompt",
}
RESETS = {
    "builders": "the builders",
    "random_builders": "random heads in their layers",
    "readers": "the readers",
    "random_readers": "random heads in their layers",
}


def _by_method(source: Source, kind: str) -> dict[str, pd.DataFrame]:
    """Return the answers to lists with spaces under each edit. Adding commas counts as one more method."""
    return by_suffix(source, f"{kind}_spaces_") | {"commas": source[f"{kind}_commas_none"]}


def answer_cells(source: Source) -> Iterator[Cell]:
    """Yield each method's accuracy on the test lists: in all, by wording and by count."""
    described = source["repair"]
    yield cell(("repair", "layers"), "exact", " ".join(f"L{layer}" for layer in described["layers"][0]), described)
    yield cell(("repair", "parameters"), "exact", described["parameters"][0], described)
    yield cell(("lora", "parameters"), "exact", len(source["trained_lora"]), source["trained_lora"].head(1))
    for method, rows in _by_method(source, "plain").items():
        yield from scores((method, "all"), rows, source)
        if method in ("none", "commas", "repair"):
            yield from (accuracy((method, at, "accuracy"), some, source) for at, some in rows.groupby("wording"))
            yield from (accuracy((method, LENGTH(n), "accuracy"), some, source) for n, some in rows.groupby("count"))
    for method in ("none", "few_counts"):
        rows = source[f"plain_spaces_{method}"]
        is_held_out = ~rows["count"].isin(described["few_counts"][0])
        for name, some in rows.groupby(is_held_out.map({True: "held_out_counts", False: "trained_counts"})):
            yield from scores((method, name), some, source)
    for name, rows in by_suffix(source, "validation_").items():
        size, seed = name.split("_")
        yield accuracy(("validation", SIZE(size), SEED(seed), "accuracy"), rows, source)


def cost_cells(source: Source) -> Iterator[Cell]:
    """Yield the points that each edit gains or loses on lists with commas, and the change in loss on ordinary text."""
    with_commas = by_suffix(source, "plain_commas_")
    before = is_right(with_commas.pop("none")).astype(int)
    for method, rows in with_commas.items():
        yield accuracy((method, "with_commas", "accuracy"), rows, source)
        yield averaged((method, "with_commas", "change"), "accuracy", 100 * (is_right(rows) - before), rows, source)
    texts = source["texts"].assign(loss=lambda rows: -np.log(rows["p"].clip(np.finfo(float).tiny)) / rows["tokens"])
    unedited = texts[texts["method"] == "none"].set_index("text")["loss"]
    for method, rows in texts.groupby("method", sort=False):
        name, loss = (
            ("loss", rows["loss"]) if method == "none" else ("change", rows["loss"] - rows["text"].map(unedited))
        )
        yield averaged((method, "text", name), "logit", loss, rows, source, rows["tokens"])


def limit_cells(source: Source) -> Iterator[Cell]:
    """Yield the scores on lists with filler words, and on the routing paper's own prompt."""
    for method, rows in _by_method(source, "mixed").items():
        yield from scores((method, "mixed"), rows, source)
        yield shared.rate((method, "mixed", "length"), rows["value"] == rows["n"].astype(str), rows, source)
        for n, some in rows.groupby("count"):
            yield shared.mean_answer((method, "mixed", LENGTH(n), "answer"), some, source)
    for method, rows in _by_method(source, "bare").items():
        for name, some in rows.groupby(np.select([rows["n"] < 10, rows["n"] == 10], ["under_ten", "ten"], "over_ten")):
            yield from scores((method, "bare", name), some, source)
        for n, some in rows.groupby("count"):
            yield shared.mean_answer((method, "bare", LENGTH(n), "answer"), some, source)


def mechanism_cells(source: Source) -> Iterator[Cell]:
    """Yield the repair's accuracy with some heads reset, and the running count that is read with and without it."""
    if "resets" in source:
        lists = source["resets"][["word", "count"]].drop_duplicates()
        for method in ("none", "repair"):
            yield from scores((method, "before_reset"), source[f"plain_spaces_{method}"].merge(lists), source)
        for name, rows in source["resets"].groupby("set"):
            yield from scores(("repair", "reset", name), rows, source)
    for method, rows in by_suffix(source, "readings_").items():
        yield from scores((method, "read"), rows, source)


def _vectors(count: int) -> str:
    return "One vector" if count == 1 else f"{count} vectors"


@panel_table("Measure", "Value (interval)", "Samples", "Mean probability")
def table(panel: Panel) -> Iterator[list[str]]:
    """Lay out the methods, and then the repair's costs, its limits and its mechanism."""
    yield [
        "The repair's layers",
        f"{panel['repair', 'layers']}, with {panel['repair', 'parameters']} parameters",
        "",
        "",
    ]
    for method, label in METHODS.items():
        yield from accuracy_row(panel, label, method, "all")
    seeds = panel.along(SEED, "all", "accuracy")
    for seed in seeds:
        yield from accuracy_row(panel, f"Newly trained vectors, seed {seed}", SEED(seed), "all")
    for size in panel.along(SIZE, "all", "accuracy"):
        yield from accuracy_row(panel, f"{_vectors(size)}, a size that was not chosen", SIZE(size), "all")
    for method in ("few_counts", "none"):
        yield from accuracy_row(
            panel, f"{METHODS[method]}, on the counts that were held out", method, "held_out_counts"
        )
    for method, label in {"repair": "the repair", **{SEED(seed): f"seed {seed}" for seed in seeds}}.items():
        change = with_interval(panel, method, "with_commas", "change", form=".1f")
        yield [f"Change on lists with commas, with {label}", f"{change} points", "", ""]
    yield ["Loss on ordinary text", f"{panel.text(('none', 'text', 'loss'), '.2f')} nats a token", "", ""]
    for method in ("repair", "random"):
        change = with_interval(panel, method, "text", "change", form=".2f")
        yield [f"Its change with {METHODS[method].lower()} on every token", f"{change} nats a token", "", ""]
    for method, label in OTHER_LISTS.items():
        length = panel.text((method, "mixed", "length"), ".0f")
        yield from accuracy_row(
            panel, f"Lists with filler words, with {label}; {length} % get the list's length", method, "mixed"
        )
    for method, label in OTHER_LISTS.items():
        for name in ("under_ten", "ten", "over_ten"):
            yield from accuracy_row(
                panel, f"The routing paper's prompt, {name.replace('_', ' ')} items, with {label}", method, "bare", name
            )
    for method in ("none", "repair"):
        yield from accuracy_row(
            panel, f"Running counts read from the items, with {OTHER_LISTS[method]}", method, "read"
        )
    yield from accuracy_row(panel, "The repair, on the lists in which heads are reset", "repair", "before_reset")
    for name, label in RESETS.items():
        yield from accuracy_row(panel, f"The same, after resetting {label}", "repair", "reset", name)


def finding(panel: Panel) -> str:
    """Summarise one model's result."""
    return (
        f"{percent(panel, 'none', 'all')} of new lists with spaces get the right answer. With trained vectors at "
        f"{panel['repair', 'layers']} that becomes {percent(panel, 'repair', 'all')}, with random ones "
        f"{percent(panel, 'random', 'all')}, and with commas {percent(panel, 'commas', 'all')}."
    )


def _methods(ax: Any, panel: Panel) -> None:
    size = len(panel["repair", "layers"].split())
    colours = {"none": plots.VERMILION, "commas": plots.GREEN, "repair": plots.BLUE}
    labels = {name: label for name, label in METHODS.items() if name not in ("few_counts", "repair")}
    labels |= {SIZE(other): _vectors(other) for other in panel.along(SIZE, "all", "accuracy")}
    labels["repair"] = f"The repair: {_vectors(size).lower()}"
    bars = {label: ((name, "all", "accuracy"), colours.get(name, "#BBBBBB")) for name, label in labels.items()}
    shared.percent_bars(ax, panel, bars)
    ax.axvline(shared.CHANCE, color="black", ls=":", lw=0.9, label="chance")
    ax.set_xlabel("Right answers to lists of 2 to 9 with spaces, %")
    plots.heading(
        ax,
        panel,
        f"from {percent(panel, 'none', 'all')} to {percent(panel, 'repair', 'all')} on new words and wordings",
    )


def _bare(ax: Any, panel: Panel) -> None:
    counts = panel.along("none", "bare", LENGTH, "answer")
    ax.plot(counts, counts, color="black", ls="--", lw=0.9, label="the right count")
    for method, colour in {"none": plots.VERMILION, "repair": plots.BLUE, "long_lists": plots.PURPLE}.items():
        band(ax, panel, (method, "bare", LENGTH, "answer"), color=colour, label=OTHER_LISTS[method])
    ax.set(xlabel="Items in the list", ylabel="Mean answer")
    ax.locator_params(integer=True)
    plots.heading(ax, panel, "on the routing paper's prompt, with no answer prefix")


def repair_file(panel: Panel) -> bytes | None:
    """Return the repair's safetensors file, which only a measurement has."""
    source = panel.sources.get("followup-repair")
    return source["repair"]["file"][0] if source and "repair" in source else None


EXHIBITS = [
    shared.reading_format_3(
        Exhibit(
            "followup-repair",
            "A repair of the failure on lists with spaces: a few trained vectors, each added to one layer's input at "
            "every item but the first. All scores are greedy answers to new words in new wordings. To reset a head is "
            "to give it its output from the unrepaired list. Layers count from 1.",
            {"followup-repair": together(answer_cells, cost_cells, limit_cells, mechanism_cells)},
            table=table,
            figure=plots.Chart(
                "Can a few added vectors make the model count lists with spaces?",
                shared.model_rows(_methods, _bare, size=(4.2, 2.9)),
                shows=r"repair\.layers|.*\.all\.accuracy|.*\.bare\.n\d+\.answer",
            ),
            featured=True,
            finding=finding,
            retrained=r"(seed\d+|vectors\d+|validation|few_counts|long_lists|lora)\..*",
            attachment=Attachment("repair-{model}.safetensors", repair_file),
        ),
        always_has=("repair", "layers"),
    )
]
