"""From a cell back to the stored rows that it was computed from, and to what the model was shown in each."""

import inspect
import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from io import BytesIO
from itertools import groupby
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from artifact.base.imports import source_file
from artifact.base.near_ties import to_text
from artifact.base.paths import PACKAGE
from artifact.catalog.papers import PAPERS
from artifact.report.rendering import ranges
from artifact.store.results import Results
from artifact.store.workspace import Task
from artifact.study.cells import Cell

NOT_STORED = "The release that made this measurement stored no prompts, replies or patches."
HIDDEN = ("row", "runs", "reply", "png")
MARK = "#d55e00"


@dataclass(frozen=True)
class TracedRun:
    """One run of the model."""

    label: str
    pieces: list[tuple[str, bool]]  # The rendered prompt, and whether each piece of it is patched or donated.
    image: bytes | None  # A PNG, with those tokens outlined.
    changes: list[str]
    donors: list["TracedRun"]


@dataclass(frozen=True)
class TracedRow:
    table: str
    index: int
    values: dict[str, str]
    reply: str | None
    runs: list[TracedRun]
    more_runs: int
    stored: bool  # Whether the measurement has a transcript.


class CellTrace:
    def __init__(self, results: Results, cell: Cell) -> None:
        self.results, self.cell = results, cell
        self.task = Task(cell.experiment, cell.model, cell.dtype)  # type: ignore[arg-type]
        self.measurement = results.measurements[self.task]
        self.tables = sorted({table for table, _ in cell.rows})

    def functions(self) -> list[tuple[str, str]]:
        """Return what measured the rows and what derived the cell, each as a name and a file."""
        named = self.measurement.manifest.get("functions", {})
        found = [
            ("Measured by", _describe(*name.split(":"))) for name in dict.fromkeys(map(named.get, self.tables)) if name
        ]
        function: Any = inspect.unwrap(self.cell.function) if self.cell.function else None
        if function:
            name = function.__qualname__.partition(".<locals>")[0]
            found.append(
                ("Derived by", f"{_describe(function.__module__, name)}, line {function.__code__.co_firstlineno}")
            )
        return found

    def choices(self) -> list[tuple[str, str]]:
        """Return the open choices of protocol that the cell depends on, with their values."""
        workspace, values = self.results.workspace, self.results.params_of(self.task).model_dump(mode="json")
        read = [path for path, _ in workspace.values_read_by(self.task)]
        read += [name.split(".") for name in PAPERS[self.cell.exhibit.split("-")[0]].reading]
        found = []
        for name, tables in (choice for paper in PAPERS.values() for choice in paper.choices.items()):
            *section, last = path = [part.format(model=self.cell.model) for part in name.split(".")]
            if set(tables) & set(self.tables) and any(path[: len(each)] == each for each in read):
                holder = reduce(lambda inner, part: inner.get(part, {}), section, values)
                if last in holder:
                    found.append((".".join(path), json.dumps(holder[last], ensure_ascii=False)))
        return found

    def rows(self, most_runs: int | None = None) -> Iterator[TracedRow]:
        source, stored = self.results.source(self.task), self.measurement.manifest["format"] > 1
        for table, index in sorted(self.cell.rows):
            row = source.tables[table].iloc[index].to_dict()
            named = [entry.split("=") for entry in row.get("runs", "").split()]
            runs = [self._shown(label, run) for label, run in named[:most_runs]]
            values = {name: _text(value) for name, value in row.items() if name not in HIDDEN and _text(value)}
            yield TracedRow(table, index, values, row.get("reply") or None, runs, len(named) - len(runs), stored)

    def _shown(self, label: str, run_id: str, donated: list[int] | None = None) -> TracedRun:
        transcript: Callable = self.results.transcript
        run = transcript(self.task, "runs")[run_id]
        prompt, patches = transcript(self.task, "prompts")[run["prompt"]], json.loads(run["patches"])
        marked = set(donated or [position for patch in patches for position in patch["positions"]])
        visual = range(*prompt["image_tokens"])
        changes = [*map(_describe_patch, patches), *filter(None, [run["intervention"]])]
        if run["offline"] and patches:
            changes.append("Every other position but the last keeps its clean states.")
        donors = [
            self._shown("source", patch["source"], patch["source_positions"]) for patch in patches if "source" in patch
        ]
        png = (
            _outlined(transcript(self.task, "images")[prompt["image"]]["png"], visual, marked)
            if prompt["image"]
            else None
        )
        return TracedRun(label, _pieces(prompt, visual, marked), png, changes, donors)


def _describe(module: str, function: str) -> str:
    file = source_file(module)
    return f"{function} in {file.relative_to(PACKAGE.parent) if file else module}"


def _text(value: Any) -> str:
    if isinstance(value, list | np.ndarray):
        return ranges(map(int, value))
    return f"{value:.4g}" if isinstance(value, float) else to_text(value)


def _pieces(prompt: dict[str, Any], visual: range, marked: set[int]) -> list[tuple[str, bool]]:
    """Join neighbouring tokens that are marked alike. An image's tokens are one piece."""
    if not marked and not visual:
        return [(prompt["text"], False)]
    pieces = []
    for (in_image, is_marked), run in groupby(
        enumerate(prompt["tokens"]), lambda pair: (pair[0] in visual, pair[0] in marked - {*visual})
    ):
        if in_image:
            count = len(marked & {*visual})
            pieces.append(
                (f"(image: {count} of {len(visual)} tokens)" if count else f"(image: {len(visual)} tokens)", count > 0)
            )
        else:
            pieces.append(("".join(token for _, token in run), is_marked))
    return pieces


def _describe_patch(patch: dict[str, Any]) -> str:
    # Earlier releases stored only the first layer and the one after the last.
    layers = patch["at_layers"] if "at_layers" in patch else range(*patch["layers"])
    units = f" {ranges(patch['units'])}" if patch.get("units") else ""
    site = f"{patch['site']}{units}" if "site" in patch else "the input"
    place = f"{site} of layers {ranges(layer + 1 for layer in layers)} (counted from 1)"
    where = f"At {place}, positions {ranges(patch['positions'])}{' and the reply' * patch.get('reply', False)}"
    named = f" ({patch['vectors']})" if "vectors" in patch else ""
    if patch["kind"] == "swap":
        norm = ", at their own norms" if patch["rescale"] else ""
        return f"{where} get the states of the source's positions {ranges(patch['source_positions'])}{norm}."
    if patch["kind"] == "add":
        return f"{where} get a vector{named} added, of norm {', '.join(f'{norm:.3g}' for norm in patch['norms'])}."
    if patch["kind"] == "along":
        return f"{where} are set to {patch['value']:.3g} along a direction{named}."
    return f"{where} are zeroed."


def _outlined(png: bytes, visual: range, marked: set[int]) -> bytes:
    if not marked & {*visual}:
        return png
    image, side = Image.open(BytesIO(png)).convert("RGB"), math.isqrt(len(visual))
    pen, pitch = ImageDraw.Draw(image), image.width / side
    for row, column in (divmod(position - visual.start, side) for position in marked if position in visual):
        pen.rectangle(
            (column * pitch, row * pitch, (column + 1) * pitch - 1, (row + 1) * pitch - 1),
            outline=MARK,
            width=max(2, round(pitch / 12)),
        )
    image.save(out := BytesIO(), "PNG")
    return out.getvalue()
