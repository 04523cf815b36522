"""Follows a cell back to the stored rows that it was computed from, and to the prompts and patches behind each row."""

import inspect
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from io import BytesIO
from itertools import groupby
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from artifact.base.imports import source_file
from artifact.base.layers import layer_number
from artifact.base.near_ties import to_text
from artifact.base.paths import PACKAGE
from artifact.catalog.papers import EXHIBITS, PAPERS
from artifact.report.rendering import ranges
from artifact.store.results import Results
from artifact.store.workspace import Task
from artifact.study.cells import Cell

NOT_STORED = "The release that made this measurement stored no prompts, replies or patches."
HIDDEN = ("row", "runs", "reply", "png")
MARK = "#d55e00"


@dataclass(frozen=True)
class TracedRun:
    """One forward pass or generation of the model, with its prompt and interventions."""

    label: str
    pieces: list[tuple[str, bool]]  # The rendered prompt, and whether each piece of it is patched or donated.
    image: bytes | None  # A PNG, with those tokens outlined.
    changes: list[str]  # A sentence for each intervention.
    donors: list["TracedRun"]  # The runs from which activations were patched in.


@dataclass(frozen=True)
class TracedRow:
    """One row of a stored table, with the runs of the model that produced it."""

    table: str
    index: int
    values: dict[str, str]
    reply: str | None
    runs: list[TracedRun]
    more_runs: int  # How many of the row's runs are not in `runs`.


class CellTrace:
    """The origin of one cell. The cell must have been derived from `results`, and not read from a file."""

    def __init__(self, results: Results, cell: Cell) -> None:
        self.results, self.cell = results, cell
        self.task = Task(cell.experiment, cell.model, cell.dtype)  # type: ignore[arg-type]
        self.measurement = results.measurements[self.task]
        self.tables = sorted({table for table, _ in cell.rows})
        self.has_transcript = self.measurement.manifest["format"] > 1

    def functions(self) -> Iterator[tuple[str, str]]:
        """Yield the functions that measured the rows and derived the cell, each as a label and a location."""
        by_table = self.measurement.manifest.get("functions", {})
        for name in filter(None, dict.fromkeys(map(by_table.get, self.tables))):
            yield "Measured by", _describe(*name.split(":"))
        if self.cell.function:
            function = inspect.unwrap(self.cell.function)
            name = function.__qualname__.partition(".<locals>")[0]
            yield "Derived by", f"{_describe(function.__module__, name)}, line {function.__code__.co_firstlineno}"

    def choices(self) -> list[tuple[str, str]]:
        """Return the parameters that affect this cell and that its paper leaves open, with their values."""
        workspace, values = self.results.workspace, self.results.params_of(self.task).model_dump(mode="json")
        read = [path for path, _ in workspace.values_read_by(self.task)]
        read += [name.split(".") for name in PAPERS[EXHIBITS[self.cell.exhibit].paper].reading]
        choices = []
        for name, tables in (choice for paper in PAPERS.values() for choice in paper.choices.items()):
            *section, last = path = [part.format(model=self.cell.model) for part in name.split(".")]
            if set(tables) & set(self.tables) and any(path[: len(prefix)] == prefix for prefix in read):
                holder = reduce(lambda inner, part: inner.get(part, {}), section, values)
                if last in holder:
                    choices.append((".".join(path), json.dumps(holder[last], ensure_ascii=False)))
        return choices

    def rows(self, most_runs: int | None = None, most_rows: int | None = None) -> Iterator[TracedRow]:
        """Yield up to `most_rows` of the rows behind the cell, each with up to `most_runs` of its runs."""
        for table, index in sorted(self.cell.rows)[:most_rows]:
            row = self.results.source(self.task).tables[table].iloc[index].to_dict()
            named = [entry.split("=") for entry in row.get("runs", "").split()]
            runs = [self._shown(label, run) for label, run in named[:most_runs]]
            values = {name: _text(value) for name, value in row.items() if name not in HIDDEN and _text(value)}
            yield TracedRow(table, index, values, row.get("reply") or None, runs, len(named) - len(runs))

    def _shown(self, label: str, run_id: str, donated: list[int] | None = None) -> TracedRun:
        transcript = partial(self.results.transcript, self.task)
        run = transcript("runs")[run_id]
        prompt, patches = transcript("prompts")[run["prompt"]], json.loads(run["patches"])
        marked = set(donated or [position for patch in patches for position in patch["positions"]])
        visual = range(*prompt["image_tokens"])
        changes = [*map(_describe_patch, patches), *filter(None, [run["intervention"]])]
        if run["offline"] and patches:
            changes.append("Every other position but the last keeps its clean states.")
        swaps = [patch for patch in patches if "source" in patch]
        donors = [self._shown("source", swap["source"], swap["source_positions"]) for swap in swaps]
        png = _outlined(transcript("images")[prompt["image"]]["png"], visual, marked) if prompt["image"] else None
        return TracedRun(label, _pieces(prompt, visual, marked), png, changes, donors)


def _describe(module: str, function: str) -> str:
    file = source_file(module)
    return f"{function} in {file.relative_to(PACKAGE.parent) if file else module}"


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        return f"({len(value)} bytes)"
    if isinstance(value, list | np.ndarray):
        return ranges(map(int, value))
    return f"{value:.4g}" if isinstance(value, float) else to_text(value)


def _pieces(prompt: dict[str, Any], visual: range, marked: set[int]) -> list[tuple[str, bool]]:
    """Split a prompt into stretches of marked and unmarked tokens. An image's tokens become one placeholder."""
    if not marked and not visual:
        return [(prompt["text"], False)]
    in_image = len(marked & {*visual})
    image = (f"(image: {f'{in_image} of ' if in_image else ''}{len(visual)} tokens)", in_image > 0)
    runs = groupby(enumerate(prompt["tokens"]), lambda token: "image" if token[0] in visual else token[0] in marked)
    return [image if kind == "image" else ("".join(text for _, text in run), bool(kind)) for kind, run in runs]


def _describe_patch(patch: dict[str, Any]) -> str:
    # Earlier releases stored only the first layer and the one after the last.
    layers = patch["at_layers"] if "at_layers" in patch else range(*patch["layers"])
    units = f" {ranges(patch['units'])}" if patch.get("units") else ""
    site = f"{patch['site']}{units}" if "site" in patch else "the input"
    place = f"{site} of layers {ranges(map(layer_number, layers))} (counted from 1)"
    where = f"At {place}, positions {ranges(patch['positions'])}{' and the reply' * patch.get('reply', False)}"
    named = f" ({patch['vectors']})" if "vectors" in patch else ""
    if patch["kind"] == "swap":
        norm = ", at their own norms" if patch["rescale"] else ""
        return f"{where} get the states of the source's positions {ranges(patch['source_positions'])}{norm}."
    if patch["kind"] == "add":
        return f"{where} get a vector{named} added, of norm {', '.join(f'{norm:.3g}' for norm in patch['norms'])}."
    if patch["kind"] == "along":
        return f"{where} are set to {patch['value']:.3g} along a direction{named}."
    return f"{where} are zeroed." if patch["kind"] == "zero" else f"{where} get a `{patch['kind']}` patch{named}."


def _outlined(png: bytes, visual: range, marked: set[int]) -> bytes:
    """Return an image with a box around the area of each marked token."""
    if not marked & {*visual}:
        return png
    image, side = Image.open(BytesIO(png)).convert("RGB"), math.isqrt(len(visual))
    pen, pitch = ImageDraw.Draw(image), image.width / side
    for row, column in (divmod(position - visual.start, side) for position in marked if position in visual):
        square = (column * pitch, row * pitch, (column + 1) * pitch - 1, (row + 1) * pitch - 1)
        pen.rectangle(square, outline=MARK, width=max(2, round(pitch / 12)))
    image.save(out := BytesIO(), "PNG")
    return out.getvalue()
