"""`artifact scan`."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from artifact.base.errors import UsageError, require_known
from artifact.base.paths import CLONE
from artifact.base.sites import SITES
from artifact.commands.options import Params, Revision, Tokenizer


def scan(
    pairs: Annotated[Path, Argument(metavar="PAIRS", help="CSV or JSON Lines, with source, target, right and wrong.")],
    model: Annotated[str, Option(metavar="KEY|ID|DIR", help="A key of params.yaml, a Hub id or a folder.")],
    site: Annotated[str, Option(metavar="NAME", help=f"One of {', '.join(SITES)}.")],
    by_position: Annotated[bool, Option("--by-position", help="Patch one position at a time, and not all.")] = False,
    raw: Annotated[bool, Option("--raw", help="Leave out the chat template and the completion prompt.")] = False,
    last: Annotated[
        int | None, Option(min=1, metavar="N", help="Patch only each prompt's last N tokens, whatever its length.")
    ] = None,
    layer: Annotated[list[int] | None, Option(metavar="N...", help="Only these layers, counted from 1.")] = None,
    dtype: Annotated[str, Option(metavar="fp32|bf16", help="The precision.")] = "fp32",
    workdir: Annotated[Path | None, Option(metavar="DIR", help="Where to write. Default: a folder in runs/.")] = None,
    answer_prefix: Annotated[str, Option(metavar="TEXT", help="Opens each reply, before the answers.")] = "",
    revision: Revision = None,
    tokenizer: Tokenizer = None,
    params: Params = None,
    force: Annotated[bool, Option("--force", help="Measure again what the store has.")] = False,
) -> None:
    """Patch each head, neuron or layer of a site from one prompt into another, and say how much it recovers."""
    from artifact.base.schema import DTYPES
    from artifact.catalog import params_file
    from artifact.patching import pairs_file
    from artifact.report import scan_files

    precision: Any = require_known("precision", dtype, DTYPES)
    require_known("site", site, SITES)
    rows, values = pairs_file.read(pairs), params_file.with_changes(params)
    name = "-".join(["scan", pairs.stem, Path(model).name, site, *["by-position"] * by_position])
    folder = workdir or (CLONE or Path.cwd()) / "runs" / re.sub(r"[^\w.-]+", "-", name)
    scan_files.require_free(folder)

    from artifact.pipeline.scan import Request, run
    from artifact.store.fingerprints import hashed

    request = Request(model, site, precision, by_position, raw, last, layer, answer_prefix, revision, tokenizer)
    statistics = {"confidence": values.statistics.confidence, "resamples": values.statistics.resamples}
    flags = {"request": asdict(request), "statistics": statistics}
    if workdir and scan_files.holds_another(folder, flags):
        raise UsageError(f"{folder} holds a scan with other flags, which would be lost. Give --workdir a new folder.")
    if not workdir and scan_files.holds_another(folder, flags | {"rows": rows}):
        scan_files.require_free(folder := folder.with_name(f"{folder.name}-{hashed(flags, rows)[:6]}"))
    table, manifest = run(rows, request, values, force)
    scan_files.write(folder, table, manifest := flags | manifest | {"rows": rows})
    scan_files.summary(folder, table, manifest)
