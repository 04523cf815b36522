"""The notebook API: load a model, edit its activations, and read the results. docs/api.md has examples.

`load` returns a `Counter`. Its general calls are in `artifact.notebook`, and `counting.py` adds those of the papers.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from artifact.api.counting import Counter
from artifact.base.errors import UsageError, require_known
from artifact.base.schema import DTYPES, Dtype
from artifact.catalog import params_file
from artifact.models import checkpoint
from artifact.models import model as models
from artifact.models.preloaded import adopt
from artifact.notebook.edits import Edited, Site
from artifact.notebook.probes import Probe
from artifact.notebook.training import Training
from artifact.patching.marked_prompts import Marked, Tokens
from artifact.patching.self_check import self_check
from artifact.report.notebook_figures import draw
from artifact.study.params import Params

__all__ = ["Counter", "Edited", "Marked", "Probe", "Site", "Tokens", "Training", "draw", "load"]


def load(
    name: Any,
    tokenizer: Any = None,
    *,
    dtype: Dtype | None = None,
    revision: str | None = None,
    answer_prefix: str | None = None,
    params: str | Path | Mapping[str, Any] | Params | None = None,
) -> Counter:
    """Load a model, and check that the hooks work on it.

    Args:
        name: A key of params.yaml, a Hub id, a folder, or a transformers model that is already loaded.
        tokenizer: The Hub id or folder of another tokenizer. With a loaded model, its loaded tokenizer or processor.
        dtype: `bf16`, which is the default, or `fp32`. A loaded model keeps its precision.
        revision: The branch, tag or commit of a Hub model.
        answer_prefix: Text with which the assistant's reply begins, before the answer that is scored.
        params: A file or a mapping of changes to params.yaml.
    """
    values = params if isinstance(params, Params) else params_file.with_changes(params)
    if isinstance(name, torch.nn.Module):
        if dtype or revision:
            raise UsageError("A loaded model is used as it is. Leave out `dtype` and `revision`.")
        model = adopt(name, tokenizer, checkpoint.DATE, values.completion)
        label = model.network.name_or_path or type(model.network).__name__
    else:
        label = str(name)
        if not isinstance(tokenizer, str | Path | None):
            raise UsageError("A loaded tokenizer goes with a loaded model. Here, name its Hub id or folder.")
        precision: Any = require_known("precision", dtype or "bf16", DTYPES)
        spec = checkpoint.named(label, values.models, revision, str(tokenizer) if tokenizer else None)
        model = models.load(spec, precision, values.completion)
    self_check(model)
    return Counter.of(model, values, answer_prefix, label)
