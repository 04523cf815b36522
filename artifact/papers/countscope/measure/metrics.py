"""Table 1: the four metrics that the paper defines, on the experiment that swaps in another list."""

import numpy as np
import pandas as pd
import torch

from artifact.papers.countscope.measure.localise import swaps
from artifact.papers.countscope.measure.setting import Setting
from artifact.patching.runs import States
from artifact.study.experiment import Tables

CONTEXTS = ("source", "target", "patched")  # The paper's C, C′ and C*.


def metrics(setting: Setting, count: int | None) -> Tables:
    """r is the source's count and r′ the target's. Each is scored at the reply's first token."""
    rows = setting.table(
        "metrics",
        (
            target.labels
            | {"prompt": f"{source.id} → {target.id}", "source_n": source.n, "ending": target.encoded.ending}
            | dict(zip(CONTEXTS, map(States.at_end, (source.clean, target.clean, patched)), strict=True))
            for source, target, part, patched in swaps(setting, count)
            if part == "context"
        ),
    )
    model, scores = setting.model, []
    for row in rows.itertuples():
        final = torch.from_numpy(np.stack([getattr(row, context)[-1] for context in CONTEXTS]))
        source, target, patched = model.unembed(final.to(model.dtype)).cpu().double().log_softmax(dim=-1)
        r, rival = (model.chat.tokens_after(n, row.ending)[0] for n in (row.source_n, row.n))
        scores.append(
            {
                "probability": float(patched[r].exp()),
                "indirect_effect": float((patched[r] - target[r]).expm1() + (target[rival] - patched[rival]).expm1())
                / 2,
                "logit_difference": float(patched[r] - patched[rival]),
                "kl_divergence": float(patched.exp() @ (patched - source)),
            }
        )
    return {"metrics": rows.drop(columns=[*CONTEXTS, "ending"]).join(pd.DataFrame(scores))}
