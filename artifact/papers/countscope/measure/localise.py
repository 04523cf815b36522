"""Tables 1, 2, 10, 11 and 21, and Figure 9: which tokens hold the count."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
import torch

from artifact.papers.countscope import pairs, sampling
from artifact.papers.countscope.measure.setting import CountingPrompt, ImageSetting, Positions, Setting, influence
from artifact.papers.countscope.params import COUNTS, FEW
from artifact.patching.engine import Row
from artifact.patching.runs import Patch, Probability, Run, States

CONTEXTS = ("source", "target", "patched")  # The paper's C, C′ and C*.


def drop(prompt: CountingPrompt, patched: Run) -> Row:
    """Return a row with readouts of P(right count), on the clean prompt and on the patched run."""
    return prompt.labels | {"clean": Probability(prompt.clean, prompt.n), "patched": Probability(patched, prompt.n)}


def zeroing(setting: Setting) -> Iterator[Row]:
    """Summary table 1 and Table 10: zero the context, the question or one item, and score P(right count)."""
    for series in setting.series("last"):
        for prompt in series.values():
            parts = [("context", prompt.context), ("question", prompt.question), ("final_item", prompt.items[-1:])]
            for part, positions in [*parts, *(("other_item", (item,)) for item in prompt.items[:-1])]:
                zeroed = Run(prompt.encoded, (setting.zero(positions),), setting.method.localise_offline)
                yield {"part": part} | drop(prompt, zeroed)


def aligned(setting: Setting, target: Positions, source: Run, donors: Positions) -> tuple[Patch, ...]:
    """Swap spans of unequal length: surplus source positions are left out, and surplus target positions zeroed."""
    shared = min(len(target), len(donors))
    kept = slice(-shared, None) if setting.method.align == "end" else slice(shared)
    surplus = tuple(position for position in target if position not in target[kept])
    zeroed = setting.zero(surplus if setting.method.zero_surplus else ())
    return setting.swap(target[kept], source, donors[kept]), zeroed


def swaps(setting: Setting, count: int | None) -> Iterator[tuple[CountingPrompt, CountingPrompt, str, Run]]:
    """Yield a source and a target of another count, with the target's context and then its question swapped."""
    options = pairs.unequal_pairs(setting.params.pairs)
    for series in setting.series("last"):
        for source, target in sampling.pairs(series, series[1].rng("swap"), options, count):
            for part in ("context", "question"):
                patches = aligned(setting, getattr(target, part), source.clean, getattr(source, part))
                yield source, target, part, Run(target.encoded, patches, setting.method.localise_offline)


def swapping(setting: Setting, count: int | None) -> Iterator[Row]:
    """Summary table 1: swap in the context or the question of another count, and expect the source's."""
    for source, target, part, patched in swaps(setting, count):
        yield target.labels_with(source) | {"part": part} | influence(target.clean, patched, source.n, target.n)


def separators(setting: Setting) -> Iterator[Row]:
    """Table 21: give every separator the first one's activations, and score P(right count)."""
    for category, drawn_as in {"monotypic": "monotypic", "unique": setting.params.lists.polytypic}.items():
        for series in setting.series(category=drawn_as):
            for prompt in (series[n] for n in COUNTS[2:]):
                first, *later = prompt.separators
                patch = setting.swap(tuple(later), prompt.clean, (first,) * len(later))
                yield {"category": category} | drop(prompt, Run(prompt.encoded, (patch,)))


def _on_each_grid(setting: ImageSetting) -> Iterator[tuple[CountingPrompt, Row, Positions]]:
    """Yield the object tokens, and then the background tokens, of each image of one to five objects."""
    for prompt in (prompt for prompt in setting.prompts("grids") + setting.prompts("series") if prompt.n in FEW):
        for region, positions in {"foreground": prompt.items, "background": setting.background(prompt)}.items():
            yield prompt, prompt.labels | {"region": region, "grid": prompt.stimulus["grid"]}, positions


def regions(setting: ImageSetting) -> Iterator[Row]:
    """Tables 2 and 11: read all the object tokens, or all the background tokens, with CountScope."""
    for prompt, labels, positions in _on_each_grid(setting):
        yield labels | {"p": Probability(setting.countscope(prompt, positions), prompt.n)}


def windows(setting: ImageSetting) -> Iterator[Row]:
    """Figure 9: read the objects or the background with only a window of layers patched, which slides by one."""
    width = min(setting.method.window, len(setting.all_layers))
    starts = range(len(setting.all_layers) - width + 1)
    for (prompt, labels, positions), start in product(_on_each_grid(setting), starts):
        layers = range(start, start + width)
        run = setting.countscope(prompt, positions, layers=layers, offline=setting.method.window_offline)
        yield labels | {"layer": start, "p": Probability(run, prompt.n)}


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
    """Table 1: swap in the source's list, and score its count r against the target's r′ at the reply's first token."""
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
