"""The command `artifact scan`, which runs activation patching on a file of the user's own prompts."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from artifact.base.errors import UsageError, require_known
from artifact.base.paths import CLONE
from artifact.base.sites import SITES
from artifact.commands.options import ParamsFlag, RevisionFlag, TokenizerFlag


def scan(
    pairs: Annotated[Path, Argument(metavar="PAIRS", help="A CSV or JSON Lines file of pairs of prompts.")],
    model: Annotated[str, Option(metavar="KEY|ID|DIR", help="A model of params.yaml, a Hub id or a folder.")],
    site: Annotated[str, Option(metavar="NAME", help=f"What to patch: {', '.join(SITES)}.")],
    by_position: Annotated[bool, Option("--by-position", help="Patch each token position separately.")] = False,
    raw: Annotated[bool, Option("--raw", help="Use the prompts as they are, without any template.")] = False,
    last: Annotated[
        int | None, Option(min=1, metavar="N", help="Patch only the last N tokens, so prompts may differ in length.")
    ] = None,
    column: Annotated[
        list[str] | None, Option(metavar="ROLE=NAME...", help="Columns with other names, as in source=clean.")
    ] = None,
    token_ids: Annotated[bool, Option("--token-ids", help="The answers are token ids, and not text.")] = False,
    layer: Annotated[list[int] | None, Option(metavar="N...", help="Only these layers, counted from 1.")] = None,
    dtype: Annotated[str, Option(metavar="fp32|bf16", help="The precision.")] = "fp32",
    workdir: Annotated[Path | None, Option(metavar="DIR", help="Where to write. Default: a folder in runs/.")] = None,
    answer_prefix: Annotated[str, Option(metavar="TEXT", help="Text that starts the reply, before an answer.")] = "",
    revision: RevisionFlag = None,
    tokenizer: TokenizerFlag = None,
    params: ParamsFlag = None,
    force: Annotated[bool, Option("--force", help="Measure again, even if the results are stored.")] = False,
) -> None:
    """Run activation patching on your own prompts.

    PAIRS has the columns source, target, right and wrong: two prompts, and the right and the wrong answer to the
    source. Each head, neuron or layer in turn gets its activations from the source while the model runs on the target.
    The result is how much of the source's log P(right) - log P(wrong) that recovers: 0 is the target's score, and 1 is
    the source's. It is written as a table and a heat map.
    """
    from artifact.base.schema import DTYPES
    from artifact.catalog import params_file
    from artifact.patching import pairs_file
    from artifact.report import scan_files

    precision: Any = require_known("precision", dtype, DTYPES)
    require_known("site", site, SITES)
    if unnamed := [entry for entry in column or () if not entry.partition("=")[2]]:
        raise UsageError(f"--column takes ROLE=NAME, as in source=clean, and not '{unnamed[0]}'.")
    rows = pairs_file.read(pairs, pairs_file.RowLayout(dict(entry.split("=", 1) for entry in column or ()), token_ids))
    values = params_file.with_changes(params)
    name = "-".join(["scan", pairs.stem, Path(model).name, site, *["by-position"] * by_position])
    folder = workdir or (CLONE or Path.cwd()) / "runs" / re.sub(r"[^\w.-]+", "-", name)
    scan_files.require_free(folder)

    # These load torch, so they wait until the input has passed the checks above.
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
