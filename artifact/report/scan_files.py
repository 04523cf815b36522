"""The outputs of `artifact scan`: its table, a heat map, its strongest rows in LaTeX, and a manifest."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from artifact.base import files
from artifact.base.errors import UsageError
from artifact.base.sites import SITES
from artifact.report import terminal
from artifact.study import plots, tables
from artifact.study.exhibit import Table

NAMES, MANIFEST = ("scan.csv", "scan.tex", "scan.png", "scan.pdf"), "manifest.json"
STRONGEST, DECIMALS = 15, 6
LEAST_SCALE = 0.1  # The colour scale spans at least this, so that a scan that finds nothing looks flat.
RECOVERED = "Recovered (0 is the target, 1 the source)"


def require_free(folder: Path) -> None:
    """Refuse a folder in which a scan would replace anything but the unedited outputs of an earlier scan."""
    if any(path.is_file() for path in (folder, *folder.parents)):
        raise UsageError(f"{folder} is a file, or lies in one. Give --workdir a folder.")
    written = {}
    with suppress(OSError, ValueError, KeyError, TypeError):
        written = dict(json.loads((folder / MANIFEST).read_bytes())["scan_files"])
        written[MANIFEST] = files.checksum(folder / MANIFEST)
    for path in (folder / name for name in (MANIFEST, *NAMES)):
        if path.exists() and not (path.is_file() and written.get(path.name) == files.checksum(path)):
            files.refuse_to_replace(path)


def holds_another(folder: Path, facts: dict[str, Any]) -> bool:
    """Return whether a folder has the outputs of a scan whose manifest differs from these facts."""
    earlier = json.loads((folder / MANIFEST).read_bytes()) if (folder / MANIFEST).exists() else facts
    return any(earlier.get(name) != value for name, value in facts.items())


def write(folder: Path, table: pd.DataFrame, manifest: dict[str, Any]) -> None:
    """Write a scan's files. The manifest gets their checksums, by which a later scan recognises them."""
    caption = _caption(manifest)
    rounded = table.assign(**{name: table[name].round(DECIMALS) + 0.0 for name in ("recovered", "low", "high")})
    made = {
        "scan.csv": rounded.to_csv(index=False, float_format=f"%.{DECIMALS}f", lineterminator="\n").encode(),
        "scan.tex": tables.as_latex(_strongest(table), caption, ["These are the strongest rows."]).encode(),
    }
    with plots.style():
        made |= {f"scan.{kind}": content for kind, content in plots.rendered(draw(table), [caption]).items()}
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in made.items()}
    made[MANIFEST] = json.dumps({"scan_files": checksums} | manifest, indent=2).encode()
    require_free(folder)
    for name in NAMES:  # Deleted first, so that an interruption leaves no file that the manifest does not list.
        (folder / name).unlink(missing_ok=True)
    for name in (MANIFEST, *NAMES):
        files.write(folder / name, made[name])


def summary(folder: Path, table: pd.DataFrame, manifest: dict[str, Any]) -> None:
    """Print a scan's strongest rows, and where its files are."""
    strongest, pieces = _strongest(table), manifest["pieces"]
    terminal.table(strongest.header, strongest.rows)
    for text in (_caption(manifest), *manifest["warnings"]):
        terminal.say(text)
    if table["low"].isna().all():
        terminal.say("There are no intervals. They need two or more distinct pairs whose mean gap is clearly not 0.")
    terminal.say(f"{pieces['measured']} pieces were measured, and {pieces['from_the_store']} came from the store.")
    terminal.say(f"All {len(table)} rows are in {folder / 'scan.csv'}, beside a figure, a LaTeX table and a manifest.")


def _caption(manifest: dict[str, Any]) -> str:
    request = manifest["request"]
    where = "one position at a time" if request["by_position"] else "all positions at once"
    among = f", among the last {request['last']}" if request["last"] else ""
    return (
        f"{request['model']} in {request['dtype']}, patched at {request['site']} ({SITES[request['site']]}), at "
        f"{where}{among}. Pairs: {manifest['pairs']}, whose scores lie {manifest['gap']:.2f} logits apart on average. "
        f"Intervals cover {100 * manifest['statistics']['confidence']:g} %. Layers count from 1, and all else from 0."
    )


def _places(table: pd.DataFrame) -> list[str]:
    return [name for name in ("layer", "head", "neuron", "position") if name in table and table[name].notna().any()]


def _leaders(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values("recovered", key=abs, ascending=False, kind="stable").head(STRONGEST)


def _strongest(table: pd.DataFrame) -> Table:
    places, values = _places(table), ["recovered", "low", "high"]
    rows = [
        [*(row[name] for name in places), *("" if pd.isna(row[name]) else f"{row[name]:z.3f}" for name in values)]
        for row in _leaders(table).to_dict("records")
    ]
    return Table([name.capitalize() for name in (*places, *values)], rows)


def draw(table: pd.DataFrame) -> Any:
    """Return a heat map of one site's scan, beside its strongest rows with their intervals."""
    if table["site"].nunique() != 1:
        raise UsageError("A heat map shows one site. Draw each site's rows in turn.")
    places = _places(table)
    *down, across = places if places[1:] else [*places, "site"]
    grid = table.pivot(index=down, columns=across, values="recovered")
    figure, (heat, leading) = plots.grid(2, size=(4.2, 5.6 if down[1:] else 3.4))
    scale = max(LEAST_SCALE, float(table["recovered"].abs().max()))
    rows = [".".join(map(str, np.atleast_1d(index))) for index in grid.index]
    look = {"cmap": "RdBu_r", "vmin": -scale, "vmax": scale, "interpolation": "nearest"}
    figure.colorbar(plots.heat(heat, grid, [*grid.columns], rows, written=False, **look), ax=heat)
    heat.set(title=table["site"].iloc[0], xlabel=across.capitalize(), ylabel=".".join(down).capitalize())
    if across == "position" and (tokens := table.attrs.get("first_targets_tokens")):
        shown = [*enumerate(grid.columns)][:: -(1 + len(tokens) // 30)]
        heat.set_xticks([x for x, _ in shown], [f"{at} {tokens[at]!a:.14}" for _, at in shown], rotation=90)
        heat.set_xlabel("Position, with the first target's token")
    leaders = _leaders(table).iloc[::-1]
    labels = [", ".join(f"{name} {row[name]}" for name in places) for row in leaders.to_dict("records")]
    leading.axvline(0, color=plots.GREY, lw=0.6)
    leading.hlines(range(len(leaders)), leaders["low"], leaders["high"], color="black", lw=0.8)
    leading.plot(leaders["recovered"], range(len(leaders)), "o", color=plots.BLUE)
    leading.set_yticks(range(len(leaders)), labels)
    leading.set(title="The strongest, with intervals", xlabel=RECOVERED)
    return figure
