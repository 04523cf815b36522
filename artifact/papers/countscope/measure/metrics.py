"""Table 1: the four metrics that the paper defines, on the experiment that swaps in another list."""

import numpy as np
import pandas as pd
import torch

from artifact.papers.countscope.measure.localise import swaps
from artifact.papers.countscope.measure.setting import Setting
from artifact.patching.runs import States

CONTEXTS = ("source", "target", "patched")  # The paper's C, C′ and C*.


def _scores(log_p: torch.Tensor, r: int, rival: int) -> dict[str, float]:
    """Compute the metrics from each context's log probabilities. `r` and `rival` are the paper's r and r′."""
    source, target, patched = log_p
    return {
        "probability": float(patched[r].exp()),
        "indirect_effect": float((patched[r] - target[r]).expm1() + (target[rival] - patched[rival]).expm1()) / 2,
        "logit_difference": float(patched[r] - patched[rival]),
        "kl_divergence": float(patched.exp() @ (patched - source)),
    }


def metrics(setting: Setting, count: int | None) -> pd.DataFrame:
    """Swap in the source's list, and score its count r against the target's count r′ at the reply's first token."""
    wanted = []
    for source, target, part, patched in swaps(setting, count):
        if part == "context":
            states = dict(zip(CONTEXTS, map(States.at_end, (source.clean, target.clean, patched)), strict=True))
            wanted.append(target.labels_with(source) | {"source_n": source.n, "ending": target.encoded.ending} | states)
    rows = setting.table("metrics", wanted)
    model, scores = setting.model, []
    for row in rows.itertuples():
        final = torch.from_numpy(np.stack([getattr(row, context)[-1] for context in CONTEXTS]))
        log_p = model.unembed(final.to(model.dtype)).cpu().double().log_softmax(dim=-1)
        scores.append(_scores(log_p, *(model.chat.tokens_after(n, row.ending)[0] for n in (row.source_n, row.n))))
    return rows.drop(columns=[*CONTEXTS, "ending"]).join(pd.DataFrame(scores))
