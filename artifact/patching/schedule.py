"""Which nodes each layer has to compute, worked out backwards from those that are read.

A node is left out of a layer while it still equals its twin, and once nothing that is read depends on it. One whose
next state will be overwritten serves only as a key and a value.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from artifact.patching.pack import Node


class Step(NamedTuple):
    """Each list holds indices of nodes, in rising order."""

    present: list[int]  # Those that enter the layer.
    computed: list[int]  # Those among them whose output is used.


def schedule(
    nodes: Sequence[Node], depth: int, read: Iterable[int], watch: Iterable[int], *, keep_keys: bool
) -> list[Step]:
    """With `keep_keys`, every node enters every layer, as later tokens will attend to it."""
    steps, watched = [], set(watch)
    computed = {*read, *watched}
    for layer in reversed(range(depth)):
        seen = 0
        for index in computed:
            seen |= nodes[index].sees_at(layer) | 1 << index
        bits = f"{seen:0{len(nodes)}b}"[::-1]
        present = [index for index in range(len(nodes)) if keep_keys or bits[index] == "1"]
        steps.append(Step(present, sorted(computed)))
        computed = _sources(nodes, layer, {*present, *watched})
    return steps[::-1]


def _sources(nodes: Sequence[Node], layer: int, wanted: set[int]) -> set[int]:
    """Return the nodes whose output from the layer before goes into these nodes' inputs to this one."""
    found, waiting = set(), [*wanted]
    while waiting:
        node = nodes[index := waiting.pop()]
        edit = node.edit and node.edit.at(layer)
        others = [edit.donor, edit.clean] if edit else []
        if not (edit and edit.overwrites):
            if node.twin is not None and layer <= node.parts_at:
                others.append(node.twin)
            else:
                found.add(index)
        for other in others:
            if other is not None and other not in wanted:
                wanted.add(other)
                waiting.append(other)
    return found
