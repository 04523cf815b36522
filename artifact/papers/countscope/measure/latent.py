"""Figures 1 and 3 to 7, and Table 5: what CountScope reads in single items."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product

import numpy as np
import torch

from artifact.papers.countscope import sampling
from artifact.papers.countscope.measure.setting import CountingPrompt, Positions, Setting, distribution, influence
from artifact.papers.countscope.params import COUNTS, FEW, LONGEST, SHIFTS
from artifact.patching.engine import Row
from artifact.patching.runs import Add, Probability, Run, States
from artifact.study.experiment import Tables


def each_position(setting: Setting, categories: list[str], lengths: Sequence[int]) -> Iterator[Row]:
    """Figures 3, 4 and 7: read each item and each separator with CountScope."""
    for category, n in product(categories, lengths):
        for prompt in (series[n] for series in setting.series(category=category)):
            for labels, tokens in _items_and_separators(setting, prompt):
                yield labels | {"category": category} | distribution(setting.countscope(prompt, tokens))


def each_object(setting: Setting) -> Tables:
    """Figures 3 and 4c: read each object of images with five and with eight. Figure 4c uses only the former."""
    rings = setting.table("rings", each_position(setting, [setting.category], (FEW[-1], 8)))
    return {"rings": rings, "positions": rings[rings["n"] == FEW[-1]]}


def each_depth(setting: Setting, depths: int | None) -> Iterator[Row]:
    """Figure 1: read each token of a list of five with only the layers up to L patched."""
    for prompt in (series[FEW[-1]] for series in setting.series()):
        for (labels, tokens), layer in product(_items_and_separators(setting, prompt), setting.depths(depths)):
            yield labels | {"layer": layer} | distribution(setting.countscope(prompt, tokens, layers=range(layer + 1)))


def _items_and_separators(setting: Setting, prompt: CountingPrompt) -> Iterator[tuple[Row, Positions]]:
    items = [setting.item(prompt, index) for index in range(prompt.n)]
    separators: list[Positions] = [(position,) for position in prompt.separators]
    for role, places in {"item": items, "separator": separators}.items():
        for position, tokens in enumerate(places, start=1):
            yield prompt.labels | {"role": role, "position": position}, tokens


def type_counters(setting: Setting) -> Iterator[Row]:
    """Figure 5: read the last item of a list in groups, and score the total, its type and its last group."""
    for prompt in setting.prompts("groups"):
        run = setting.countscope(prompt, prompt.items[-1:])
        counts = {"total": prompt.n, "type": prompt.stimulus["type_count"], "last_group": prompt.stimulus["last_group"]}
        labels = prompt.labels | {"arrangement": prompt.stimulus["category"]}
        yield labels | {name: Probability(run, count) for name, count in counts.items()}


def by_depth(setting: Setting) -> Iterator[Row]:
    """Figure 6: read the last of nine items with only the layers up to L patched."""
    for prompt in (series[LONGEST] for series in setting.series()):
        for layer in setting.all_layers:
            run = setting.countscope(prompt, setting.item(prompt, -1), layers=range(layer + 1))
            yield prompt.labels | {"layer": layer} | distribution(run)


def position_means(setting: Setting, positions: Callable[[CountingPrompt], dict], sort: bool = False) -> dict:
    """Return the mean states, as [layer, d_model], over one nine-item stimulus of each type.

    `positions(prompt)` gives the token positions to average, by the keys that the result has. With `sort`, the engine
    gets the prompts in the order of their tokens. The order decides what shares a pass, and so the rounding in bf16.
    """
    prompts = {prompt.id: prompt for prompt in setting.prompts("types") if prompt.n == LONGEST}.values()
    wanted = [(key, States(prompt.clean, at)) for prompt in prompts for key, at in positions(prompt).items()]
    readouts = [readout for _, readout in wanted]
    if sort:
        readouts.sort(key=lambda readout: (readout.run.prompt.ids, readout.run.prompt.image or b""))
    states = setting.engine.read(readouts, "position means")
    by_key = {key: [states[readout] for other, readout in wanted if other == key] for key, _ in wanted}
    return {key: torch.from_numpy(np.mean(values, axis=0)) for key, values in by_key.items()}


def prompts_to_shift(setting: Setting) -> dict[str, list[CountingPrompt]]:
    """Return nine-item prompts of the types that the means come from, and of animals, which only lists have."""
    return {"own": [series[LONGEST] for series in setting.series()], "animals": setting.prompts("animals")}


def additivity(setting: Setting, count: int | None) -> Iterator[Row]:
    """Tables 5 and 20: add mean(j) − mean(i) to item i, and score whether CountScope then reads j."""
    means = position_means(setting, lambda prompt: dict(enumerate(prompt.items, start=1)))
    layers = setting.layers(setting.method.additive_layers.layers(len(setting.all_layers)))
    vectors = {(i, j): (means[j] - means[i])[list(layers)] for i in COUNTS for j in COUNTS if j - i in SHIFTS}
    for items, prompts in prompts_to_shift(setting).items():
        for prompt, k in product(prompts, SHIFTS):
            for i in sampling.at_most(prompt.rng("shift", k), COUNTS[:-k], count):
                item = prompt.items[i - 1 : i]
                shifted = Run(prompt.encoded, (Add(item, layers, vectors[i, i + k], setting.method.pile_up),))
                baseline, reading = setting.countscope(prompt, item), setting.countscope(prompt, item, run=shifted)
                labels = prompt.labels | {"items": items, "k": k, "prompt": f"{prompt.id} at {i}"}
                yield labels | influence(baseline, reading, i + k, i) | distribution(reading)
