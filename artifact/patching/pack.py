"""Many runs as one sequence under a 4-D attention mask.

Each token of each run is a node, known by what it can see, what it is, where it stands and how it is
patched. Two runs that agree on all four share the node, which is how prefixes, clean targets and repeated
runs come to be computed once. A donor is a node of the same pack, so a swap is a copy within a layer's input.

Until the first layer at which a patch can reach a node, the node equals its twin in the run without patches.

Offline, a run attends to the clean prompt, and in a patch's layers to the patched nodes instead. Those are patched at
every layer, so runs that differ only in their layers share them.
"""

import sys
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool
from torch import Tensor

from artifact.patching.runs import Add, Layers, Patch, Run, Swap, Zero

Position = tuple[int, ...]  # One number, or time, row and column.
Instead = tuple[tuple[Layers, int], ...]  # In these layers, those bits of `sees` are flipped.
EVERY_LAYER = range(sys.maxsize)


class Edit(NamedTuple):
    """In these layers the state becomes the donor's, perhaps at the clean one's norm, plus the shift's vector.

    With neither a donor nor a shift it becomes zero.
    """

    layers: Layers
    donor: int | None = None
    shift: Add | None = None
    clean: int | None = None  # The same token in the run without patches.
    rescale: bool = False
    otherwise: int | None = None  # The donor in all other layers.

    def at(self, layer: int) -> "Edit | None":
        if layer in self.layers:
            return self
        return None if self.otherwise is None else Edit((layer,), self.otherwise)

    @property
    def overwrites(self) -> bool:
        return not (self.shift and self.shift.pile_up)


class Node(NamedTuple):
    sees: int  # Bit i is set if this node attends to node i.
    token: int | tuple[bytes, int]  # A vocabulary id, or an image and the index of one of its tokens.
    position: Position
    edit: Edit | None
    twin: int | None = None
    parts_at: int = 0  # Up to this layer's input, before any edit of it, the state is the twin's.
    instead: Instead = ()

    def sees_at(self, layer: int) -> int:
        sees = self.sees
        for layers, flipped in self.instead:
            sees ^= flipped if layer in layers else 0
        return sees


class Tip(NamedTuple):
    """The end of a sequence, from which it can go on."""

    node: int
    sees: int
    position: Position
    twin: "Tip | None" = None
    parts_at: int = 0
    instead: Instead = ()


class Pack:
    def __init__(self, axes: int) -> None:
        self.axes = axes
        self.nodes: dict[Node, int] = {}
        self._runs: dict[Hashable, tuple[list[int], Tip]] = {}

    def __len__(self) -> int:
        return len(self.nodes)

    def place(self, run: Run) -> tuple[list[int], Tip]:
        """Add what the run lacks, and return its node at each position."""
        return self._walked(run, len(run.prompt))

    def extend(self, tip: Tip, token: int) -> Tip:
        position = (max(tip.position) + 1,) * self.axes
        twin = tip.twin and self.extend(tip.twin, token)
        node = self._intern(Node(tip.sees, token, position, None, twin and twin.node, tip.parts_at, tip.instead))
        return Tip(node, tip.sees | 1 << node, position, twin, tip.parts_at, tip.instead)

    def truncate(self, size: int) -> None:
        """Take back the nodes added since the pack had this size."""
        while len(self.nodes) > size:
            self.nodes.popitem()
        self._runs.clear()

    def mask(self, start: int, layer: int) -> Bool[Tensor, "new all"]:
        """What each node from `start` on attends to."""
        width, new = (len(self) + 7) // 8, list(self.nodes.items())[start:]
        rows = [(node.sees_at(layer) | 1 << index).to_bytes(width, "little") for node, index in new]
        bits = np.frombuffer(b"".join(rows), np.uint8).reshape(len(rows), width)
        return torch.from_numpy(np.unpackbits(bits, axis=1, count=len(self), bitorder="little")).bool()

    def _intern(self, node: Node) -> int:
        return self.nodes.setdefault(node, len(self.nodes))

    def _walk(self, run: Run, stop: int) -> tuple[list[int], Tip]:
        prompt = run.prompt
        edits = {
            position: edit
            for patch in run.patches
            for position, edit in zip(patch.positions, self._edits(run, patch), strict=True)
        }
        clean = self._prefix(Run(prompt), range(len(prompt) - 1)) if run.offline and edits else []
        nodes, sees, first, flips = [], 0, None, dict[Layers, int]()
        for index in range(stop):
            position = prompt.rope_positions[index] if prompt.rope_positions else (index,) * self.axes
            token: int | tuple[bytes, int] = prompt.ids[index]
            if prompt.image is not None and index in prompt.image_tokens:
                token = (prompt.image, index - prompt.image_tokens.start)
            if edit := edits.get(index):
                first = min(*edit.layers, edit.layers[0] if first is None else first)
            if index >= len(clean):
                twin = self._walked(Run(prompt), stop)[0][index] if first else None
                node = self._intern(Node(sees, token, position, edit, twin, first or 0, (*flips.items(),)))
            elif edit and (edit.shift or index == stop - 1):  # Its own states are needed, layer by layer.
                own = edit._replace(otherwise=clean[index])
                node = self._intern(Node(sees, token, position, own, instead=(*flips.items(),)))
            elif edit:
                node = self._intern(Node(sees, token, position, edit._replace(layers=EVERY_LAYER)))
            else:
                node = clean[index]
            if edit and index < len(clean):
                flips[edit.layers] = flips.get(edit.layers, 0) | 1 << node | 1 << clean[index]
            nodes.append(node)
            sees |= 1 << (clean[index] if index < len(clean) else node)
        twin_tip = self._walked(Run(prompt), stop)[1] if first else None
        return nodes, Tip(node, sees, position, twin_tip, first or 0, (*flips.items(),))

    def _walked(self, run: Run, stop: int) -> tuple[list[int], Tip]:
        if (run, stop) not in self._runs:
            self._runs[run, stop] = self._walk(run, stop)
        return self._runs[run, stop]

    def _prefix(self, run: Run, positions: Sequence[int]) -> list[int]:
        """The nodes at these positions. What follows the last of them cannot affect them, and is left out."""
        if run.offline or not positions:  # Offline, only the last node of a walk has its own states.
            return [self._walked(run, position + 1)[0][position] for position in positions]
        nodes, _ = self._walked(run, max(positions) + 1)
        return [nodes[position] for position in positions]

    def node_at(self, run: Run, position: int) -> int:
        return self._prefix(run, [position])[0]

    def _edits(self, run: Run, patch: Patch) -> list[Edit]:
        def clean() -> list[int]:
            return self._prefix(Run(run.prompt), patch.positions)

        match patch:
            case Zero():
                return [Edit(patch.layers)] * len(patch.positions)
            case Swap(rescale=True):
                donors = self._prefix(patch.source, patch.source_positions)
                edit = Edit(patch.layers, rescale=True)
                return [edit._replace(donor=donor, clean=own) for donor, own in zip(donors, clean(), strict=True)]
            case Swap():
                return [Edit(patch.layers, donor) for donor in self._prefix(patch.source, patch.source_positions)]
            case Add(pile_up=True):
                return [Edit(patch.layers, shift=patch)] * len(patch.positions)
            case Add():
                return [Edit(patch.layers, donor, shift=patch) for donor in clean()]
