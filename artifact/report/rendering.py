"""An exhibit's table and figure, as files."""

from dataclasses import replace
from pathlib import Path

from artifact.base import files
from artifact.store import expected
from artifact.store.results import Results, slots
from artifact.store.workspace import Workspace
from artifact.study import style, tables
from artifact.study.exhibit import Exhibit, Panel, View


def outputs(workspace: Workspace, exhibit: Exhibit) -> list[Path]:
    shaped = [workspace.tables / f"{exhibit.id}.{suffix}" for suffix in ("csv", "md", "tex") if exhibit.table]
    return shaped + [workspace.figures / f"{exhibit.id}.{suffix}" for suffix in ("png", "pdf") if exhibit.figure]


def view_of(results: Results, exhibit: Exhibit) -> View:
    workspace, panels, missing = results.workspace, [], results.missing(exhibit)
    for (model, dtype), tasks in slots(workspace, exhibit).items():
        if (model, dtype) in missing or not (cells := results.derive(exhibit, (model, dtype), tasks)):
            continue
        first = {cell.name: cell for cell in cells if cell.seed == cells[0].seed}
        overlaid = {
            each.cell: each.value
            for each in reversed(expected.of(workspace.profile) if exhibit.figure else [])
            if (each.exhibit, each.model) == (exhibit.id, model) and each.dtype in (None, dtype)
        }
        spec, sources = workspace.params.models[model], {task.group: results.source(task) for task in tasks}
        panels.append(Panel(model, spec.name, dtype, spec.layers, first, cells, overlaid, sources))
    return View(workspace.params, panels, expected.NAMES[workspace.profile.expected])


def notes_of(results: Results, exhibit: Exhibit) -> list[str]:
    notes = ["A control of ours, in neither paper."] if exhibit.ours else []
    notes.append(f"{results.workspace.profile.label}.")
    if absent := [f"{results.params.models[model].name} in {dtype}" for model, dtype in results.missing(exhibit)]:
        notes.append(f"Not run: {', '.join(absent)}.")
    return notes


def render(results: Results, exhibit: Exhibit) -> None:
    """Write an exhibit's files. A table holds every precision, and a figure the first."""
    view, notes, content = view_of(results, exhibit), notes_of(results, exhibit), dict[str, str | bytes]()
    if exhibit.table:
        table, caption = exhibit.table(view), f"{exhibit.number}. {exhibit.caption}"
        content["csv"] = tables.as_csv(table)
        content["md"] = tables.as_markdown(table, caption, notes)
        content["tex"] = tables.as_latex(table, caption, notes)
    if exhibit.figure:
        panels = [panel for panel in view.panels if panel.dtype == view.panels[0].dtype]
        notes += [f"In {panel.dtype}." for panel in panels[:1]]
        content |= style.files(exhibit.figure, replace(view, panels=panels), notes)
    for path in outputs(results.workspace, exhibit):
        files.write(path, content[path.suffix[1:]])
