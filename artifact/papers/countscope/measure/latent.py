"""Figures 1 and 3 to 7, and Table 5: what CountScope reads in single items."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import torch

from artifact.papers.countscope import sampling
from artifact.papers.countscope.measure.setting import CountingPrompt, Positions, Setting, distribution, influence
from artifact.papers.countscope.params import COUNTS, FEW, LONGEST, SHIFTS
from artifact.patching.engine import Row
from artifact.patching.runs import Add, Probability, Run, States
from artifact.study.experiment import Tables
from artifact.study.seeding import stream


def each_position(setting: Setting, categories: list[str], lengths: Sequence[int]) -> Iterator[Row]:
    """Figures 3, 4 and 7: read each item and each separator with CountScope."""
    for category, n in product(categories, lengths):
        for prompt in (series[n] for series in setting.series(category=category)):
            for labels, tokens in _items_and_separators(setting, prompt):
                yield labels | {"category": category} | distribution(setting.countscope(prompt, tokens))


def each_object(setting: Setting) -> Tables:
    """Figures 3 and 4c are one experiment: the first has five and eight objects, and the second those five."""
    rings = setting.table("rings", each_position(setting, [setting.category], (FEW[-1], 8)))
    return {"rings": rings, "positions": rings[rings["n"] == FEW[-1]]}


def each_depth(setting: Setting, depths: int | None) -> Iterator[Row]:
    """Figure 1: read each token of a list of five with only the layers up to L patched."""
    for prompt in (series[FEW[-1]] for series in setting.series()):
        for (labels, tokens), layer in product(_items_and_separators(setting, prompt), setting.depths(depths)):
            yield labels | {"layer": layer} | distribution(setting.countscope(prompt, tokens, layers=range(layer + 1)))


def _items_and_separators(setting: Setting, prompt: CountingPrompt) -> Iterator[tuple[Row, Positions]]:
    items = [setting.item(prompt, index) for index in range(prompt.n)]
    separators: list[Positions] = [(each,) for each in prompt.separators]
    for role, places in {"item": items, "separator": separators}.items():
        for position, tokens in enumerate(places, start=1):
            yield prompt.labels | {"role": role, "position": position}, tokens


def type_counters(setting: Setting) -> Iterator[Row]:
    """Figure 5: read the last item of a list in groups, and score the total, its type and its last group."""
    for prompt in setting.prompts("groups"):
        run = setting.countscope(prompt, prompt.items[-1:])
        counts = {"total": prompt.n, "type": prompt.stimulus["type_count"], "last_group": prompt.stimulus["last_group"]}
        yield (
            prompt.labels
            | {"arrangement": prompt.stimulus["category"]}
            | {name: Probability(run, count) for name, count in counts.items()}
        )


def by_depth(setting: Setting) -> Iterator[Row]:
    """Figure 6: read the last of nine items with only the layers up to L patched."""
    for prompt in (series[LONGEST] for series in setting.series()):
        for layer in setting.all_layers:
            run = setting.countscope(prompt, setting.item(prompt, -1), layers=range(layer + 1))
            yield prompt.labels | {"layer": layer} | distribution(run)


def position_means(setting: Setting) -> torch.Tensor:
    """Return the mean activation over types at each position of a full list, as [position, layer, d_model]."""
    prompts = {prompt.id: prompt for prompt in setting.prompts("types") if prompt.n == LONGEST}.values()
    wanted = [[States(prompt.clean, item) for item in prompt.items] for prompt in prompts]
    states = setting.engine.read([readout for row in wanted for readout in row], "position means")
    return torch.from_numpy(np.mean([[states[readout] for readout in row] for row in wanted], axis=0))


def additivity(setting: Setting, prompts: dict[str, list[CountingPrompt]], count: int | None) -> Iterator[Row]:
    """Tables 5 and 20: add mean(j) − mean(i) to item i, and score whether CountScope then reads j."""
    means, layers = (
        position_means(setting),
        setting.layers(setting.method.additive_layers.layers(len(setting.all_layers))),
    )
    vectors = {(i, j): (means[j - 1] - means[i - 1])[list(layers)] for i in COUNTS for j in COUNTS if j - i in SHIFTS}
    for items, prompt in ((name, prompt) for name, group in prompts.items() for prompt in group):
        for k in SHIFTS:
            rng = stream(prompt.stimulus["seed"], "shift", k, prompt.stimulus["sample"])
            for i in sampling.at_most(rng, COUNTS[:-k], count):
                item = prompt.items[i - 1 : i]
                shifted = Run(prompt.encoded, (Add(item, layers, vectors[i, i + k], setting.method.pile_up),))
                baseline, reading = setting.countscope(prompt, item), setting.countscope(prompt, item, run=shifted)
                labels = prompt.labels | {"items": items, "k": k, "prompt": f"{prompt.id} at {i}"}
                yield labels | influence(baseline, reading, i + k, i) | distribution(reading)
