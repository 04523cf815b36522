"""Tables 2, 10, 11 and 21, and Figures 3 and 9: which tokens hold the count."""

from collections.abc import Iterator

from artifact.papers.countscope import pairs, sampling
from artifact.papers.countscope.measure.setting import (
    CountingPrompt,
    ImageSetting,
    Positions,
    Setting,
    TextSetting,
    influence,
)
from artifact.papers.countscope.params import COUNTS, FEW
from artifact.patching.engine import Row
from artifact.patching.runs import Patch, Probability, Run
from artifact.study.seeding import stream


def drop(prompt: CountingPrompt, patched: Run) -> Row:
    return prompt.labels | {"clean": Probability(prompt.clean, prompt.n), "patched": Probability(patched, prompt.n)}


def zeroing(setting: Setting) -> Iterator[Row]:
    """Summary table 1 and Table 10: zero the context, the question or one item, and score P(right count)."""
    for series in setting.series("last"):
        for prompt in series.values():
            parts = [("context", prompt.context), ("question", prompt.question), ("final_item", prompt.items[-1:])]
            for part, positions in [*parts, *(("other_item", (item,)) for item in prompt.items[:-1])]:
                yield {"part": part} | drop(
                    prompt, Run(prompt.encoded, (setting.zero(positions),), setting.method.localise_offline)
                )


def aligned(setting: Setting, target: Positions, source: Run, donors: Positions) -> tuple[Patch, ...]:
    """Swap spans of unequal length: surplus source positions are left out, and surplus target positions zeroed."""
    shared = min(len(target), len(donors))
    kept = slice(-shared, None) if setting.method.align == "end" else slice(shared)
    surplus = tuple(position for position in target if position not in target[kept])
    return setting.swap(target[kept], source, donors[kept]), setting.zero(
        surplus if setting.method.zero_surplus else ()
    )


def swapping(setting: Setting, count: int | None) -> Iterator[Row]:
    """Summary table 1: swap in the context or the question of another count, and expect the source's."""
    for series in setting.series("last"):
        rng = stream(series[1].stimulus["seed"], "swap", series[1].stimulus["sample"])
        for source_n, target_n in sampling.at_most(rng, pairs.unequal_pairs(setting.params.pairs), count):
            source, target = series[source_n], series[target_n]
            for part in ("context", "question"):
                patches = aligned(setting, getattr(target, part), source.clean, getattr(source, part))
                patched = Run(target.encoded, patches, setting.method.localise_offline)
                labels = target.labels | {"part": part, "prompt": f"{source.id} → {target.id}"}
                yield labels | influence(target.clean, patched, source_n, target_n)


def separators(setting: TextSetting) -> Iterator[Row]:
    """Table 21: give every separator the first one's activations, and score P(right count)."""
    for category, drawn_as in {"monotypic": "monotypic", "unique": setting.params.lists.polytypic}.items():
        for series in setting.series(category=drawn_as):
            for prompt in (series[n] for n in COUNTS[2:]):
                first, *later = prompt.separators
                patch = setting.swap(tuple(later), prompt.clean, (first,) * len(later))
                yield {"category": category} | drop(prompt, Run(prompt.encoded, (patch,)))


def _regions(setting: ImageSetting, prompt: CountingPrompt) -> dict[str, Positions]:
    return {"foreground": prompt.items, "background": setting.background(prompt)}


def regions(setting: ImageSetting) -> Iterator[Row]:
    """Tables 2 and 11: read all the object tokens, or all the background tokens, with CountScope."""
    for prompt in [*setting.prompts("grids"), *setting.prompts("series")]:
        for region, positions in _regions(setting, prompt).items() if prompt.n in FEW else ():
            reading = Probability(setting.countscope(prompt, positions), prompt.n)
            yield prompt.labels | {"region": region, "grid": prompt.stimulus["grid"], "p": reading}


def windows(setting: ImageSetting) -> Iterator[Row]:
    """Figure 9: read the objects or the background with only a window of layers patched."""
    for prompt in (series[n] for series in setting.series() for n in FEW):
        for region, positions in _regions(setting, prompt).items():
            for start in setting.all_layers[:: setting.method.window]:
                layers = range(start, start + setting.method.window)
                run = setting.countscope(prompt, positions, layers=layers, offline=setting.method.window_offline)
                yield prompt.labels | {"region": region, "layer": start, "p": Probability(run, prompt.n)}


def rings(setting: ImageSetting) -> Iterator[Row]:
    """Figure 3: read each object with its ring of background, and score the total."""
    for prompt in (series[n] for series in setting.series() for n in (5, 8)):
        for index, item in enumerate(prompt.items):
            run = setting.countscope(prompt, (item, *setting.background(prompt, around=index)))
            yield prompt.labels | {"position": index + 1, "p": Probability(run, prompt.n)}
