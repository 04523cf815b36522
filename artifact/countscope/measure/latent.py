"""What CountScope reads in single items: their position, their type's count, by depth, and after a shift."""

from collections.abc import Iterator

import numpy as np
import torch

from artifact.countscope import sampling
from artifact.countscope.measure.lab import Lab, Scene, distribution, influence
from artifact.countscope.params import COUNTS, LONGEST, SHIFTS
from artifact.patching.engine import Row
from artifact.patching.runs import Add, Probability, Run, States


def each_position(lab: Lab, categories: list[str], n: int) -> Iterator[Row]:
    """Read every item and every separator."""
    for category in categories:
        for scene in (series[n] for series in lab.series(category=category)):
            for role, positions in {"item": scene.items, "separator": scene.separators}.items():
                for index, position in enumerate(positions, start=1):
                    labels = {"category": category, "role": role, "position": index}
                    yield scene.labels | labels | distribution(lab.countscope(scene, (position,)))


def type_counters(lab: Lab) -> Iterator[Row]:
    """Read the last item of a list in groups. Does it count everything, its own type, or its last group?"""
    for scene in lab.scenes("groups"):
        run = lab.countscope(scene, scene.items[-1:])
        counts = {"total": scene.n, "type": scene.stimulus["type_count"], "last_group": scene.stimulus["last_group"]}
        yield (
            scene.labels
            | {"arrangement": scene.stimulus["category"]}
            | {name: Probability(run, count) for name, count in counts.items()}
        )


def by_depth(lab: Lab) -> Iterator[Row]:
    """Read the last of nine items with only the layers up to L patched."""
    for scene in (series[LONGEST] for series in lab.series()):
        for layer in lab.all_layers:
            run = lab.countscope(scene, scene.items[-1:], layers=range(layer + 1))
            yield scene.labels | {"layer": layer} | distribution(run)


def position_means(lab: Lab) -> torch.Tensor:
    """The mean activation at each position of a full list, over types: [position, layer, d_model]."""
    scenes = {scene.id: scene for scene in lab.scenes("types") if scene.n == LONGEST}.values()
    wanted = [[States(scene.clean, item) for item in scene.items] for scene in scenes]
    states = lab.engine.read([readout for row in wanted for readout in row], "position means")
    return torch.from_numpy(np.mean([[states[readout] for readout in row] for row in wanted], axis=0))


def additivity(lab: Lab, scenes: dict[str, list[Scene]], count: int | None) -> Iterator[Row]:
    """Add mean(j) − mean(i) to item i. Does CountScope then read j?"""
    means, layers = position_means(lab), lab.layers(lab.method.additive_layers.layers(len(lab.all_layers)))
    vectors = {(i, j): means[j - 1] - means[i - 1] for i in COUNTS for j in COUNTS if j - i in SHIFTS}
    for items, scene in ((name, scene) for name, group in scenes.items() for scene in group):
        for k in SHIFTS:
            rng = sampling.stream(scene.stimulus["seed"], "shift", k, scene.stimulus["sample"])
            for i in sampling.at_most(rng, COUNTS[:-k], count):
                item = scene.items[i - 1 : i]
                shifted = Run(scene.prompt, (Add(item, layers, vectors[i, i + k], lab.method.pile_up),))
                baseline, reading = lab.countscope(scene, item), lab.countscope(scene, item, run=shifted)
                labels = scene.labels | {"items": items, "k": k, "prompt": f"{scene.id} at {i}"}
                yield labels | influence(baseline, reading, i + k, i) | distribution(reading)
