"""Tables 2, 10, 11 and 21, and Figure 9: which tokens hold the count."""

from collections.abc import Iterator
from itertools import product

from artifact.papers.countscope import pairs, sampling
from artifact.papers.countscope.measure.setting import CountingPrompt, ImageSetting, Positions, Setting, influence
from artifact.papers.countscope.params import COUNTS, FEW
from artifact.patching.engine import Row
from artifact.patching.runs import Patch, Probability, Run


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
