"""Which nodes each layer has to compute, worked out backwards from those that are read.

A node is left out of a layer while it still equals its twin, and once nothing that is read depends on it. One whose
next state will be overwritten serves only as a key and a value.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from artifact.base.sites import RESID_PRE
from artifact.patching.pack import Node


class Spot(NamedTuple):
    """Where one value is read."""

    node: int
    layer: int
    site: str


class LayerStep(NamedTuple):
    """Each list holds indices of nodes, in rising order."""

    present: list[int]  # Those that enter the layer.
    computed: list[int]  # Those among them whose output is used.


def schedule(
    nodes: Sequence[Node],
    depth: int,
    read: Iterable[int],
    watch: Iterable[int],
    spots: Collection[Spot] = (),
    *,
    keep_keys: bool,
) -> list[LayerStep]:
    """With `keep_keys`, every node enters every layer, as later tokens will attend to it."""
    steps, watched = [], set(watch)
    computed = {*read, *watched}
    for layer in reversed(range(depth)):
        computed = _with_donors(nodes, layer, computed | {spot.node for spot in spots if spot.layer == layer})
        seen = 0
        for index in computed:
            seen |= nodes[index].sees_at(layer) | 1 << index
        bits = f"{seen:0{len(nodes)}b}"[::-1]
        present = [index for index in range(len(nodes)) if keep_keys or bits[index] == "1"]
        steps.append(LayerStep(present, sorted(computed)))
        computed = _sources(nodes, layer, {*present, *watched})
    return steps[::-1]


def _with_donors(nodes: Sequence[Node], layer: int, computed: set[int]) -> set[int]:
    """Add the nodes whose values inside this layer go into these."""
    waiting = [index for index in computed if nodes[index].edits]
    while waiting:
        for edit in (edit for edit in nodes[waiting.pop()].edits_at(layer) if edit.site != RESID_PRE):
            for other in (edit.donor, edit.clean):
                if other is not None and other not in computed:
                    computed.add(other)
                    waiting.append(other)
    return computed


def _sources(nodes: Sequence[Node], layer: int, wanted: set[int]) -> set[int]:
    """Return the nodes whose output from the layer before goes into these nodes' inputs to this one."""
    found, waiting = set(), [*wanted]
    while waiting:
        node = nodes[index := waiting.pop()]
        edits = [edit for edit in node.edits_at(layer) if edit.site == RESID_PRE] if node.edits else []
        others = [other for edit in edits for other in (edit.donor, edit.clean)]
        if not any(edit.overwrites for edit in edits):
            if node.twin is not None and layer <= node.parts_at:
                others.append(node.twin)
            else:
                found.add(index)
        for other in others:
            if other is not None and other not in wanted:
                wanted.add(other)
                waiting.append(other)
    return found
