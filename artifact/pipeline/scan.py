"""`artifact scan`: activation patching at every layer or head, on a researcher's own pairs of prompts."""

import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from artifact.base.errors import CannotRunError
from artifact.base.schema import Dtype
from artifact.models import checkpoint, content_hashes, devices
from artifact.models.model import Model
from artifact.patching import scans
from artifact.patching.engine import Engine
from artifact.patching.pairs import Pair, check
from artifact.patching.pairs_file import PairRows
from artifact.patching.runs import layer_indices
from artifact.store.fingerprints import code, hashed
from artifact.store.provenance import made_with
from artifact.store.scan_cache import Pieces
from artifact.study.params import Params
from artifact.study.runner import checked
from artifact.study.steps import described


@dataclass(frozen=True)
class Request:
    """The flags of `artifact scan` that say which model to load and what to patch."""

    model: str
    site: str
    dtype: Dtype
    by_position: bool
    raw: bool
    last: int | None
    layers: list[int] | None
    answer_prefix: str
    revision: str | None
    tokenizer: str | None


def run(rows: PairRows, request: Request, params: Params, force: bool) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Run the scan, reusing stored pieces of it unless `force`. Return its table, and the facts for its manifest."""
    started = time.monotonic()
    spec = checkpoint.named(request.model, params.models, request.revision, request.tokenizer)
    modules = scans.__name__, "artifact.study.runner", f"artifact.models.families.{spec.family}"
    fingerprint = hashed(code(*modules), content_hashes.described(spec), request.dtype)
    provenance = made_with(spec, request.dtype)
    try:
        with warnings.catch_warnings(record=True, action="default") as caught:
            model = checked(spec, request.dtype, params.completion)
            pieces = Pieces(fingerprint, devices.facts(model.network)["device"], force)
            with model.eval_mode():
                table = _scan(model, rows, request, params, pieces)
    except torch.OutOfMemoryError:
        raise CannotRunError("The GPU ran out of memory. Stop other work on it, or try --dtype bf16.") from None
    return table, {
        "fingerprint": fingerprint,
        **provenance,
        **devices.facts(model.network),
        "device": "; ".join(sorted(pieces.devices)),
        "prompt_format": "raw" if request.raw else "chat" if model.chat.has_template else "completion",
        **table.attrs,
        "pieces": {"measured": len(pieces.measured), "from_the_store": len(pieces.reused)},
        "warnings": list(dict.fromkeys(described(caught))),
        "seconds": round(time.monotonic() - started, 1),
    }


def _scan(model: Model, rows: PairRows, request: Request, params: Params, pieces: Pieces) -> pd.DataFrame:
    chat, prefix = model.chat, request.answer_prefix
    encode = (lambda text: chat.raw(text + prefix)) if request.raw else partial(chat.prompt, answer_prefix=prefix)
    pairs = [Pair.of(model, name, row, encode, request.last) for name, row in rows.items()]
    layers = layer_indices(model, request.layers)
    chosen = scans.components(model, pairs, request.site, layers, request.by_position)
    check(Engine(model), pairs)

    def measured(some: Sequence[Pair], runs: Sequence[scans.Patches]) -> np.ndarray:
        asked = [[pair.source.ids, pair.target.ids, pair.rights, pair.wrongs, [*pair.positions], runs] for pair in some]
        return pieces.scores(asked, lambda missing: scans.measure(model, [some[index] for index in missing], runs))

    return scans.scan(chat, pairs, chosen, measured, params.statistics)
