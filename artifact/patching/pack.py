"""Lays out many runs as one set of *nodes*, in which each distinct token is present once.

A node is one token in one context. Two runs share a node if they agree on the token, on its edits and on all the nodes
before it, so the nodes form a prefix tree. For example, the prompts `a b c` and `a b d` take four nodes, and patching
`c` in the first adds one more. A swap's donor is a node of the same pack, so the swap is a copy between two rows.

The tree is built from *spans* of consecutive nodes, so the Python work is per run and hardly per token. Two more ideas
save computation:

- Each patched node has a *twin*: the same token in the run without patches. The two are equal up to the first patched
  layer, so the node need not be computed before it.
- An offline run recomputes only its last token. That token attends to the clean prompt, except that in a patch's layers
  an *overlay* puts the patched nodes in the place of the clean ones. Runs that differ only in their layers share those.

`plan.py` turns a pack into the integer arrays that a forward pass needs.
"""

import sys
from array import array
from collections.abc import Hashable, Sequence
from dataclasses import replace
from enum import IntEnum
from itertools import compress, count
from operator import ne
from typing import Any, NamedTuple

from artifact.base.sites import RESID_PRE
from artifact.models.prompts import Prompt
from artifact.patching.runs import Add, Along, FromSource, LayerIndices, Patch, Run, Swap, Zero
from artifact.patching.tensor_patches import AttentionBias

NO_NODE = NO_OVERLAY = -1
EVERY_LAYER = range(sys.maxsize)
Nodes = array  # Of node numbers. A run's nodes are indexed by position.


class Operation(IntEnum):
    """What an edit does to the value that it starts from, which is its donor's if it has one, and else its own."""

    ZERO, COPY, RESCALE, ADD, SET_COMPONENT, FORMULA, BIAS = range(7)


_OPERATIONS = {Zero: Operation.ZERO, Add: Operation.ADD, Along: Operation.SET_COMPONENT, AttentionBias: Operation.BIAS}


class EditKind(NamedTuple):
    """All that the edits of one patch have in common. Each edited node adds only its donor."""

    operation: Operation
    layers: LayerIndices
    site: str = RESID_PRE
    units: tuple[int, ...] | None = None
    patch: Patch | None = None  # For its tensors, if it has any.


class _Edits(NamedTuple):
    kind: int
    positions: Sequence[int]
    donors: Sequence[int]


class Replacement(NamedTuple):
    """Part of an overlay: in the layers of `kind`, these nodes stand at these positions."""

    kind: int
    positions: Sequence[int]
    nodes: range


class Pack:
    """The nodes of some runs. `axes` is 3 for a model whose rotary positions are time, row and column, and else 1."""

    def __init__(self, axes: int, depth: int) -> None:
        self.axes, self.depth = axes, depth
        # One *slot* for each token of each distinct prompt. A negative token is row `~token` of the images' features.
        self.slot_tokens, self.slot_positions, self.slot_rope = array("q"), array("q"), array("q")
        self.images: dict[bytes, int] = {}  # With the row at which each one's features begin.
        self.node_slots, self.node_twins = array("q"), array("q")
        # For each span: its length, the first layer whose output differs from its twins', and its overlay.
        self.span_sizes, self.span_first_layers, self.span_overlays = array("q"), array("q"), array("q")
        self.span_paths: list[Nodes] = []  # The nodes from the start of the prompt to the end of the span.
        self.edit_nodes, self.edit_kinds, self.edit_donors = array("q"), array("q"), array("q")
        self.kinds: dict[EditKind, int] = {}
        self.overlays: dict[tuple[Replacement, ...], int] = {}
        self._image_rows = 0
        self._branches: dict[tuple[int, Hashable], tuple[int, list]] = {}  # By the parent node and the first symbol.
        self._slots: dict[tuple[Prompt, tuple[int, ...]], tuple[int, list[int]]] = {}
        self._placed: dict[tuple[Run, int, tuple[int, ...]], Nodes] = {}
        self._clean: dict[tuple[Prompt, int, tuple[int, ...]], Nodes] = {}
        self._donors: dict[Hashable, tuple[list[int], list[int]]] = {}
        self._overlay_nodes: dict[Hashable, range] = {}

    def __len__(self) -> int:
        return len(self.node_slots)

    def last_node(self, run: Run, written: tuple[int, ...] = ()) -> int:
        """Add a run, followed by these tokens of a reply. Return the node whose state predicts the next token."""
        return self._place(run, len(run.prompt) + len(written), written)[-1]

    def nodes_at(self, run: Run, positions: Sequence[int]) -> list[int]:
        """Add a run up to the last of these positions, and return its nodes there."""
        if run.offline and min(positions) < len(run.prompt) - 1:
            run = _as_online(run, self.depth)
        return [*map(self._place(run, max(positions) + 1, ()).__getitem__, positions)]

    def continue_reply(self, run: Run, parent: int, span: int, token: int) -> int:
        """Add a new node for a generated token. `span` is the one that holds its parent."""
        slot, position = self.node_slots[parent], self.slot_positions[self.node_slots[parent]] + 1
        self.slot_rope.extend([max(self.slot_rope[slot * self.axes : (slot + 1) * self.axes]) + 1] * self.axes)
        self.slot_positions.append(position)
        self.slot_tokens.append(token)
        path, node = self.span_paths[span][:position], len(self)
        path.append(node)
        self._add_span([len(self.slot_tokens) - 1], [node], path, 0, self.span_overlays[span])
        for patch in run.patches:
            if patch.reply:
                self._add_edits([node], self._kind(patch, patch.layers), [NO_NODE])
        return node

    def _place(self, run: Run, stop: int, written: tuple[int, ...]) -> Nodes:
        """Return the run's nodes before the position `stop`, and add those that are missing."""
        if (nodes := self._placed.get((run, stop, written))) is None:
            nodes = self._placed[run, stop, written] = self._add_run(run, stop, written)
        return nodes

    def _place_clean(self, prompt: Prompt, stop: int, written: tuple[int, ...]) -> Nodes:
        if (nodes := self._clean.get((prompt, stop, written))) is None:
            first_slot, tokens = self._lay_out(prompt, written)
            nodes = self._clean[prompt, stop, written] = array("q")
            if (start := self._follow(nodes, tokens[:stop])) < stop:
                self._add_span(range(first_slot + start, first_slot + stop), nodes[start:], nodes, 0, NO_OVERLAY)
        return nodes

    def _add_run(self, run: Run, stop: int, written: tuple[int, ...]) -> Nodes:
        if run.offline and not all(isinstance(patch, Swap | Zero) for patch in run.patches):
            return self._place(_as_online(run, self.depth), stop, written)
        clean, length = self._place_clean(run.prompt, stop, written), len(run.prompt)
        first_slot, tokens = self._lay_out(run.prompt, written)
        # A symbol is a token, wrapped once for each edit of it. Equal symbols after equal nodes are the same node.
        symbols: list[Any] = tokens[:stop]
        edits, replacements, fork, first_layer = [], [], stop, self.depth
        for patch in run.patches:
            positions, donors = self._edited_positions(patch, clean, length, is_first=len(run.patches) == 1)
            if positions:
                first_layer = min(first_layer, min(patch.layers))
            if run.offline and (earlier := [position < length - 1 for position in positions]) and any(earlier):
                overlaid = tuple(compress(positions, earlier)), tuple(compress(donors, earlier))
                replacements.append(self._replacement(patch, first_slot, clean, *overlaid))
                positions, donors = (
                    [*compress(values, (not flag for flag in earlier))] for values in (positions, donors)
                )
            if positions:
                edits.append(_Edits(kind := self._kind(patch, patch.layers), positions, donors))
                fork = min(fork, positions[0])
                for position, donor in zip(positions, donors, strict=True):
                    symbols[position] = symbols[position], kind, donor
        overlay = NO_OVERLAY
        if replacements:
            overlay, fork = self.overlays.setdefault(tuple(replacements), len(self.overlays)), length - 1
            symbols[fork] = symbols[fork], overlay
        nodes = clean[:fork]
        if (start := self._follow(nodes, symbols)) < stop:
            self._add_span(range(first_slot + start, first_slot + stop), clean[start:], nodes, first_layer, overlay)
            for kind, positions, donors in edits:
                if start > fork:  # The shared nodes have their edits already.
                    is_new = [position >= start for position in positions]
                    positions, donors = [*compress(positions, is_new)], [*compress(donors, is_new)]
                self._add_edits([*map(nodes.__getitem__, positions)], kind, donors)
        return nodes

    def _edited_positions(
        self, patch: Patch, clean: Nodes, prompt_length: int, *, is_first: bool
    ) -> tuple[Sequence[int], Sequence[int]]:
        """Return the positions among `clean` at which a patch changes something, in order, and the donor for each."""
        if patch.needs_no_other_run:
            positions = [position for position in sorted(patch.positions) if position < len(clean)]
            positions += range(prompt_length, len(clean)) if patch.reply else ()
            return positions, [NO_NODE] * len(positions)
        source, sources = (
            (patch.source, patch.source_positions) if isinstance(patch, FromSource) else (None, patch.positions)
        )
        key = clean[-1], patch.positions, source, sources, is_first  # A scan's runs differ only in layers and heads.
        if key not in self._donors:
            placed = sorted(pair for pair in zip(patch.positions, sources, strict=True) if pair[0] < len(clean))
            positions, twins = [position for position, _ in placed], [clean[position] for position, _ in placed]
            donors = self.nodes_at(source, [position for _, position in placed]) if source and placed else twins
            # Up to the first real change, a token that is swapped with itself stays clean.
            first = _first_difference(donors, twins) if source and is_first else 0
            self._donors[key] = positions[first:], donors[first:]
        return self._donors[key]

    def _replacement(
        self, patch: Patch, first_slot: int, clean: Nodes, positions: tuple[int, ...], donors: tuple[int, ...]
    ) -> Replacement:
        """Add an offline patch's nodes. They are overwritten at every layer, so they serve any choice of layers."""
        kind, twins = self._kind(patch, EVERY_LAYER), tuple(map(clean.__getitem__, positions))
        if (nodes := self._overlay_nodes.get((kind, twins, donors))) is None:
            nodes = self._overlay_nodes[kind, twins, donors] = range(len(self), len(self) + len(positions))
            self._add_span([first_slot + position for position in positions], twins, array("q"), 0, NO_OVERLAY)
            self._add_edits(nodes, kind, donors)
        return Replacement(self._kind(patch, patch.layers), positions, nodes)

    def _follow(self, nodes: Nodes, symbols: list) -> int:
        """Extend `nodes` to the length of `symbols`, by existing nodes as far as those match.

        Return the position from which they are new. The caller must then add those as a span.
        """
        while (start := len(nodes)) < len(symbols):
            branch, rest = (nodes[-1] if nodes else NO_NODE, symbols[start]), symbols[start:]
            if branch not in self._branches:
                self._branches[branch] = len(self), rest
                nodes.extend(range(len(self), len(self) + len(rest)))
                return start
            first_node, known = self._branches[branch]
            nodes.extend(range(first_node, first_node + _first_difference(known, rest)))
        return start

    def _add_span(
        self, slots: Sequence[int], twins: Sequence[int], path: Nodes, first_layer: int, overlay: int
    ) -> None:
        self.node_slots.extend(slots)
        self.node_twins.extend(twins)
        self.span_sizes.append(len(slots))
        self.span_first_layers.append(first_layer)
        self.span_overlays.append(overlay)
        self.span_paths.append(path)

    def _add_edits(self, nodes: Sequence[int], kind: int, donors: Sequence[int]) -> None:
        self.edit_nodes.extend(nodes)
        self.edit_donors.extend(donors)
        self.edit_kinds.extend(array("q", [kind]) * len(nodes))

    def _kind(self, patch: Patch, layers: LayerIndices) -> int:
        if isinstance(patch, Swap):
            operation = Operation.RESCALE if patch.rescale else Operation.COPY
        else:
            operation = _OPERATIONS.get(type(patch), Operation.FORMULA)
        kind = EditKind(operation, layers, patch.site, patch.units, None if isinstance(patch, Swap | Zero) else patch)
        return self.kinds.setdefault(kind, len(self.kinds))

    def _lay_out(self, prompt: Prompt, written: tuple[int, ...]) -> tuple[int, list[int]]:
        """Return the first slot and the tokens of a prompt with the start of a reply."""
        if (laid_out := self._slots.get((prompt, written))) is None:
            tokens, visual = [*prompt.ids, *written], prompt.image_tokens
            if prompt.image is not None:
                if prompt.image not in self.images:
                    self.images[prompt.image], self._image_rows = self._image_rows, self._image_rows + len(visual)
                first = ~self.images[prompt.image]
                tokens[visual.start : visual.stop] = range(first, first - len(visual), -1)
            laid_out = self._slots[prompt, written] = len(self.slot_tokens), tokens
            self.slot_tokens.extend(tokens)
            self.slot_positions.extend(range(len(tokens)))
            if rope := prompt.rope_positions and prompt.followed_by(written, "").rope_positions:
                self.slot_rope.extend([value for position in rope for value in position])
            else:
                self.slot_rope.extend(sorted([*range(len(tokens))] * self.axes))
        return laid_out


def _first_difference(one: Sequence, other: Sequence) -> int:
    """Return the first index at which two sequences differ, or else the shorter one's length."""
    return next(compress(count(), map(ne, one, other)), min(len(one), len(other)))


def _as_online(run: Run, depth: int) -> Run:
    """Return an online run that equals an offline one, by swapping in the clean states wherever no patch sets them.

    It is slower than an overlay, but has real nodes at every position, which can be read and can pile up edits.
    """
    clean, last = Run(run.prompt), len(run.prompt) - 1
    unpatched = set(range(last)).difference(*(patch.positions for patch in run.patches))
    held = [(sorted(unpatched), range(depth))]
    for patch in run.patches:
        other_layers = [layer for layer in range(depth) if layer not in patch.layers]
        held.append(([position for position in patch.positions if position < last], other_layers))  # type: ignore[arg-type]
    swaps = [Swap(tuple(at), tuple(layers), clean, tuple(at), False) for at, layers in held if at and layers]
    return replace(run, patches=(*swaps, *run.patches), offline=False)
