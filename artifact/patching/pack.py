"""Many runs as one sequence under a 4-D attention mask.

Each token of each run is a node, known by what it can see, what it is, where it stands and how it is
patched. Two runs that agree on all four share the node, which is how prefixes, clean targets and repeated
runs come to be computed once. A donor is a node of the same pack, so a swap is a copy within a site's values.

Until the first layer at which a patch can reach a node, the node equals its twin in the run without patches.

Offline, a run attends to the clean prompt, and in a patch's layers to the patched nodes instead. Those are patched at
every layer, so runs that differ only in their layers share them.
"""

import sys
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool
from torch import Tensor

from artifact.base.sites import RESID_PRE
from artifact.models.prompts import Prompt
from artifact.patching.runs import LayerIndices, Patch, Run, Swap, WithVectors

Token = int | tuple[bytes, int]  # A vocabulary id, or an image and the index of one of its tokens.
Position = tuple[int, ...]  # One number, or time, row and column.
Instead = tuple[tuple[LayerIndices, int], ...]  # In these layers, those bits of `sees` are flipped.
EVERY_LAYER = range(sys.maxsize)


class Edit(NamedTuple):
    """In these layers the site's value becomes the donor's, perhaps at the clean one's norm, and the shift moves it.

    With neither a donor nor a shift it becomes zero.
    """

    layers: LayerIndices
    donor: int | None = None
    shift: WithVectors | None = None
    clean: int | None = None  # The same token in the run without patches, if the donor takes its norm.
    otherwise: int | None = None  # The donor in all other layers.
    site: str = RESID_PRE
    units: tuple[int, ...] | None = None

    def at(self, layer: int) -> "Edit | None":
        if layer in self.layers:
            return self
        return None if self.otherwise is None else Edit((layer,), self.otherwise)

    @property
    def overwrites(self) -> bool:
        return self.donor is not None or self.shift is None


class Node(NamedTuple):
    sees: int  # Bit i is set if this node attends to node i.
    token: Token
    position: Position
    edits: tuple[Edit, ...]
    twin: int | None = None
    parts_at: int = 0  # Up to this layer's input, before any edit of it, the state is the twin's.
    instead: Instead = ()

    def edits_at(self, layer: int) -> list[Edit]:
        return [now for edit in self.edits if (now := edit.at(layer))]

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
    edits: tuple[Edit, ...] = ()  # Of each token that follows.


class Pack:
    def __init__(self, axes: int) -> None:
        self.axes = axes
        self.nodes: dict[Node, int] = {}
        self._runs: dict[Hashable, tuple[list[int], Tip]] = {}
        self._tokens = cache(partial(_lay_out, axes))

    def __len__(self) -> int:
        return len(self.nodes)

    def place(self, run: Run) -> tuple[list[int], Tip]:
        """Add what the run lacks, and return its node at each position."""
        return self._walked(run, len(run.prompt))

    def extend(self, tip: Tip, token: int) -> Tip:
        position = (max(tip.position) + 1,) * self.axes
        twin = tip.twin and self.extend(tip.twin, token)
        node = self._intern(Node(tip.sees, token, position, tip.edits, twin and twin.node, tip.parts_at, tip.instead))
        return tip._replace(node=node, sees=tip.sees | 1 << node, position=position, twin=twin)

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
        edits, onward = defaultdict[int, tuple[Edit, ...]](tuple), []
        for patch in run.patches:
            made = self._edits(run, patch)
            onward += made[:1] if patch.reply else []
            for index, edit in zip(patch.positions, made, strict=True):
                edits[index] += (edit,)
        if run.offline and edits:
            return self._walk_offline(run.prompt, stop, edits)
        nodes, sees, first, twins = [], 0, None, list[int]()
        for index, (token, position) in enumerate(self._tokens(run.prompt)[:stop]):
            own = edits.get(index, ())
            if own and first is None:  # Until a patch has been made, a swap from the same prefix changes nothing.
                same = self.nodes.get(Node(sees, token, position, ()), -1)
                own = () if all(each.donor == same and each.shift is each.clean is None for each in own) else own
            for edit in own:
                first = min(*edit.layers, edit.layers[0] if first is None else first)
            twins = twins or (self._walked(Run(run.prompt), stop)[0] if first else [])
            nodes.append(self._intern(Node(sees, token, position, own, twins[index] if first else None, first or 0)))
            sees |= 1 << nodes[-1]
        twin = self._walked(Run(run.prompt), stop)[1] if first else None
        return nodes, Tip(nodes[-1], sees, position, twin, first or 0, edits=tuple(onward))

    def _walk_offline(self, prompt: Prompt, stop: int, edits: Mapping[int, tuple[Edit, ...]]) -> tuple[list[int], Tip]:
        clean = self.nodes_at(Run(prompt), range(len(prompt) - 1))
        nodes, sees, flips = [], 0, dict[LayerIndices, int]()
        for index, (token, position) in enumerate(self._tokens(prompt)[: min(stop, len(clean))]):
            node = clean[index]
            for edit in edits.get(index, ()):
                if edit.shift or index == stop - 1:  # Its own states are needed, layer by layer.
                    own = edit._replace(otherwise=clean[index])
                    node = self._intern(Node(sees, token, position, (own,), instead=(*flips.items(),)))
                else:
                    node = self._intern(Node(sees, token, position, (edit._replace(layers=EVERY_LAYER),)))
                flips[edit.layers] = flips.get(edit.layers, 0) | 1 << node | 1 << clean[index]
            nodes.append(node)
            sees |= 1 << clean[index]
        if stop < len(prompt):
            return nodes, Tip(node, sees, position)
        first, instead = min(min(edit.layers) for (edit,) in edits.values()), (*flips.items(),)
        twin, (token, position) = self._walked(Run(prompt), stop)[1] if first else None, self._tokens(prompt)[-1]
        node = self._intern(Node(sees, token, position, edits.get(stop - 1, ()), twin and twin.node, first, instead))
        return [*nodes, node], Tip(node, sees | 1 << node, position, twin, first, instead)

    def _walked(self, run: Run, stop: int) -> tuple[list[int], Tip]:
        if (run, stop) not in self._runs:
            self._runs[run, stop] = self._walk(run, stop)
        return self._runs[run, stop]

    def nodes_at(self, run: Run, positions: Sequence[int]) -> list[int]:
        """The nodes at these positions. What follows the last of them cannot affect them, and is left out."""
        if run.offline or not positions:  # Offline, only the last node of a walk has its own states.
            return [self._walked(run, position + 1)[0][position] for position in positions]
        nodes, _ = self._walked(run, max(positions) + 1)
        return [nodes[position] for position in positions]

    def _edits(self, run: Run, patch: Patch) -> list[Edit]:
        shift = patch if isinstance(patch, WithVectors) else None
        edit = Edit(patch.layers, shift=shift, site=patch.site, units=patch.units)
        if patch.needs_no_other_run:
            return [edit] * len(patch.positions)
        if not isinstance(patch, Swap):
            return [edit._replace(donor=own) for own in self.nodes_at(Run(run.prompt), patch.positions)]
        swaps = [edit._replace(donor=donor) for donor in self.nodes_at(patch.source, patch.source_positions)]
        if not patch.rescale:
            return swaps
        clean = self.nodes_at(Run(run.prompt), patch.positions)
        return [swap._replace(clean=own) for swap, own in zip(swaps, clean, strict=True)]


def _lay_out(axes: int, prompt: Prompt) -> list[tuple[Token, Position]]:
    visual = prompt.image_tokens
    return [
        (
            (prompt.image, index - visual.start) if prompt.image is not None and index in visual else token,
            prompt.rope_positions[index] if prompt.rope_positions else (index,) * axes,
        )
        for index, token in enumerate(prompt.ids)
    ]
