"""Many runs as one sequence under a 4-D attention mask.

Each token of each run is a node, known by what it can see, what it is, where it stands and how it is
patched. Two runs that agree on all four share the node, which is how prefixes, clean targets and repeated
runs come to be computed once. A donor is a node of the same pack, so a swap is a copy within a layer's input.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool
from torch import Tensor

from artifact.patching.runs import Add, Patch, Run, Swap, Zero

Position = tuple[int, ...]  # One number, or time, row and column.


class Edit(NamedTuple):
    """In these layers the state becomes the donor's, perhaps at the clean one's norm, plus the shift's vector.

    With neither a donor nor a shift it becomes zero.
    """

    layers: range
    donor: int | None = None
    shift: Add | None = None
    clean: int | None = None  # The same token in the run without patches.
    rescale: bool = False
    first_patched_layer: int = (
        0  # Below this layer nothing in the run is patched, so the state is copied from the clean one.
    )

    def overwrites(self, layer: int) -> bool:
        return layer < self.first_patched_layer or (layer in self.layers and not (self.shift and self.shift.pile_up))


class Node(NamedTuple):
    sees: int  # Bit i is set if this node attends to node i.
    token: int | tuple[bytes, int]  # A vocabulary id, or an image and the index of one of its tokens.
    position: Position
    edit: Edit | None


class Tip(NamedTuple):
    """The end of a sequence, from which it can go on."""

    node: int
    sees: int
    position: Position


class Pack:
    def __init__(self, axes: int) -> None:
        self.axes = axes
        self.nodes: dict[Node, int] = {}
        self._runs: dict[Hashable, tuple[list[int], Tip]] = {}

    def __len__(self) -> int:
        return len(self.nodes)

    def place(self, run: Run) -> tuple[list[int], Tip]:
        """Add what the run lacks, and return its node at each position."""
        if run not in self._runs:
            self._runs[run] = self._walk(run)
        return self._runs[run]

    def extend(self, tip: Tip, token: int) -> Tip:
        position = (max(tip.position) + 1,) * self.axes
        node = self._intern(Node(tip.sees, token, position, None))
        return Tip(node, tip.sees | 1 << node, position)

    def truncate(self, size: int) -> None:
        """Take back the nodes added since the pack had this size."""
        while len(self.nodes) > size:
            self.nodes.popitem()
        self._runs.clear()

    def mask(self, start: int) -> Bool[Tensor, "new all"]:
        """What each node from `start` on attends to."""
        width = (len(self) + 7) // 8
        rows = [(node.sees | 1 << index).to_bytes(width, "little") for node, index in list(self.nodes.items())[start:]]
        bits = np.frombuffer(b"".join(rows), np.uint8).reshape(len(rows), width)
        return torch.from_numpy(np.unpackbits(bits, axis=1, count=len(self), bitorder="little")).bool()

    def _intern(self, node: Node) -> int:
        return self.nodes.setdefault(node, len(self.nodes))

    def _walk(self, run: Run, stop: int | None = None) -> tuple[list[int], Tip]:
        prompt = run.prompt
        stop = len(prompt) if stop is None else stop
        edits = {
            position: edit
            for patch in run.patches
            for position, edit in zip(patch.positions, self._edits(run, patch), strict=True)
        }
        clean = self._prefix(Run(prompt), range(len(prompt) - 1)) if run.offline and edits else []
        nodes, sees = [], 0
        for index in range(stop):
            position = prompt.rope_positions[index] if prompt.rope_positions else (index,) * self.axes
            if index < len(clean) and index not in edits:
                node = clean[index]
            elif prompt.image is not None and index in prompt.image_tokens:
                token = (prompt.image, index - prompt.image_tokens.start)
                node = self._intern(Node(sees, token, position, edits.get(index)))
            else:
                node = self._intern(Node(sees, prompt.ids[index], position, edits.get(index)))
            nodes.append(node)
            sees |= 1 << node
        return nodes, Tip(node, sees, position)

    def _prefix(self, run: Run, positions: Sequence[int]) -> list[int]:
        """The nodes at these positions. What follows the last of them cannot affect them, and is left out."""
        if not positions:
            return []
        key = (run, max(positions) + 1)
        if key not in self._runs:
            self._runs[key] = self._walk(*key)
        return [self._runs[key][0][position] for position in positions]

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
                edit = Edit(
                    patch.layers, rescale=True, first_patched_layer=min(each.layers.start for each in run.patches)
                )
                return [edit._replace(donor=donor, clean=own) for donor, own in zip(donors, clean(), strict=True)]
            case Swap():
                return [Edit(patch.layers, donor) for donor in self._prefix(patch.source, patch.source_positions)]
            case Add(pile_up=True):
                return [Edit(patch.layers, shift=patch)] * len(patch.positions)
            case Add():
                return [Edit(patch.layers, donor, shift=patch) for donor in clean()]
