"""Where the count lies: in the context or the question, in which item, in objects or background."""

from collections.abc import Iterator

from artifact.countscope import pairs, sampling
from artifact.countscope.measure.lab import ImageLab, Lab, ListLab, Positions, Scene, influence
from artifact.countscope.params import COUNTS, FEW
from artifact.patching.engine import Row
from artifact.patching.runs import Patch, Probability, Run


def drop(scene: Scene, patched: Run) -> Row:
    return scene.labels | {"clean": Probability(scene.clean, scene.n), "patched": Probability(patched, scene.n)}


def zeroing(lab: Lab) -> Iterator[Row]:
    """With the question last, zero the context, the question or one item, and see P(right count) drop."""
    for series in lab.series("last"):
        for scene in series.values():
            parts = [("context", scene.context), ("question", scene.question), ("final_item", scene.items[-1:])]
            for part, positions in [*parts, *(("other_item", (item,)) for item in scene.items[:-1])]:
                yield {"part": part} | drop(
                    scene, Run(scene.prompt, (lab.zero(positions),), lab.method.localise_offline)
                )


def aligned(lab: Lab, target: Positions, source: Run, donors: Positions) -> tuple[Patch, ...]:
    """Swap spans of unequal length: surplus source positions are left out, and surplus target positions zeroed."""
    shared = min(len(target), len(donors))
    kept = slice(-shared, None) if lab.method.align == "end" else slice(shared)
    surplus = tuple(position for position in target if position not in target[kept])
    return lab.swap(target[kept], source, donors[kept]), lab.zero(surplus if lab.method.zero_surplus else ())


def swapping(lab: Lab, count: int | None) -> Iterator[Row]:
    """Swap the context or the question with that of another count. Does the answer follow the source?"""
    for series in lab.series("last"):
        rng = sampling.stream(series[1].stimulus["seed"], "swap", series[1].stimulus["sample"])
        for source_n, target_n in sampling.at_most(rng, pairs.unequal_pairs(lab.params.pairs), count):
            source, target = series[source_n], series[target_n]
            for part in ("context", "question"):
                patches = aligned(lab, getattr(target, part), source.clean, getattr(source, part))
                patched = Run(target.prompt, patches, lab.method.localise_offline)
                labels = target.labels | {"part": part, "prompt": f"{source.id} → {target.id}"}
                yield labels | influence(target.clean, patched, source_n, target_n)


def separators(lab: ListLab) -> Iterator[Row]:
    """Give every separator the first one's activations, and see P(right count) drop."""
    for category, drawn_as in {"monotypic": "monotypic", "unique": lab.params.lists.polytypic}.items():
        for series in lab.series(category=drawn_as):
            for scene in (series[n] for n in COUNTS[2:]):
                first, *later = scene.separators
                patch = lab.swap(tuple(later), scene.clean, (first,) * len(later))
                yield {"category": category} | drop(scene, Run(scene.prompt, (patch,)))


def _regions(lab: ImageLab, scene: Scene) -> dict[str, Positions]:
    return {"foreground": scene.items, "background": lab.background(scene)}


def regions(lab: ImageLab) -> Iterator[Row]:
    """CountScope on all the object tokens, or on all the background tokens, by grid."""
    for scene in [*lab.scenes("grids"), *lab.scenes("series")]:
        for region, positions in _regions(lab, scene).items() if scene.n in FEW else ():
            reading = Probability(lab.countscope(scene, positions), scene.n)
            yield scene.labels | {"region": region, "grid": scene.stimulus["grid"], "p": reading}


def windows(lab: ImageLab) -> Iterator[Row]:
    """The same, a few layers at a time."""
    for scene in (series[n] for series in lab.series() for n in FEW):
        for region, positions in _regions(lab, scene).items():
            for start in lab.all_layers[:: lab.method.window]:
                layers = range(start, start + lab.method.window)
                run = lab.countscope(scene, positions, layers=layers, offline=lab.method.window_offline)
                yield scene.labels | {"region": region, "layer": start, "p": Probability(run, scene.n)}


def rings(lab: ImageLab) -> Iterator[Row]:
    """CountScope on each object with its ring of background. Does it hold the total?"""
    for scene in (series[n] for series in lab.series() for n in (5, 8)):
        for index, item in enumerate(scene.items):
            run = lab.countscope(scene, (item, *lab.background(scene, around=index)))
            yield scene.labels | {"position": index + 1, "p": Probability(run, scene.n)}
