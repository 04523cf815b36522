"""Turns a pack into a *plan*: integer arrays that say what each layer computes, edits and reads.

The plan is worked out backwards from the nodes that are read, as a compiler finds live variables. A layer *computes* a
node only if something that is read depends on its output. A node is left out while it still equals its twin, and a
node whose next state will be overwritten enters the layer only to supply a key and a value.

A layer's states are a compact tensor of rows, with the computed nodes first. Nothing is written in place. Each edit
appends its results to a pool of rows, and one gather then picks each node's latest row, so gradients can flow through.

All the work is done by NumPy on whole arrays, and neighbouring layers that do the same share one plan.
"""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from artifact.base.sites import KEY, RESID_PRE, SITES, VALUE
from artifact.patching.block_attention import Blocks, Indices, VisibleKeys
from artifact.patching.pack import EVERY_LAYER, NO_NODE, NO_OVERLAY, EditKind, Operation, Pack
from artifact.patching.runs import LayerIndices

Watch = tuple[str, LayerIndices]  # A site and the layers at which some nodes' values are read.
SITE_NUMBERS = {site: number for number, site in enumerate(SITES)}
SITES_OF_EVERY_ROW = (RESID_PRE, KEY, VALUE)  # The other sites exist only for the rows that a layer computes.


class EditStep(NamedTuple):
    """Edits with one operation, which do not depend on each other. The first three arrays are rows of the pool."""

    operation: Operation
    own_rows: Indices
    source_rows: Indices  # The donor's, or else the node's own.
    twin_rows: Indices
    kinds: Indices
    stretches: tuple[tuple[int, int], ...] = ()  # For formulas: each kind, with the number of consecutive edits by it.


class BiasStep(NamedTuple):
    """A layer's attention biases. Those of one query are summed in one *slot*, and the last slot stays empty."""

    slots: Indices
    kinds: Indices
    row_slots: Indices  # For each row of the layer.


class CleanNodes(NamedTuple):
    """The nodes of unpatched runs whose states one layer is given, and does not compute."""

    inputs: np.ndarray
    keys: np.ndarray


class SitePlan(NamedTuple):
    """What happens at one site of one layer."""

    steps: list[EditStep]
    output_rows: Indices  # The pool's rows that go on. None if they are the rows that came.
    watched_rows: dict[Watch, Indices]


class LayerPlan(NamedTuple):
    """What one decoder layer does."""

    nodes: Indices  # Of its rows, counted from the first node of the pass.
    computed: int  # How many of the first rows have an output that is used.
    sites: dict[str, SitePlan]
    blocks: Blocks
    biases: BiasStep | None


class Plan(NamedTuple):
    """One forward pass over the nodes of a pack, or over those that were added to it since the last pass."""

    tokens: Indices
    rope_positions: Indices
    layers: list[LayerPlan]
    final_rows: Indices  # The last layer's row of each node whose final state is read.
    kinds: Sequence[EditKind]


class _LiveLayer(NamedTuple):
    """The result of the backward sweep for one layer."""

    present: np.ndarray  # The nodes that enter it, with the computed ones first.
    visible: VisibleKeys
    edits: dict[str, list[np.ndarray]]  # By site, in groups that are made one after another.
    biases: np.ndarray  # The edits of attention scores.
    watches: list[Watch]
    clean: CleanNodes
    inputs: np.ndarray  # For each node, whose output of the layer before is its input.
    needed_before: np.ndarray  # A mask of the nodes that the layer before must compute.


class Planner:
    """Plans the passes over one pack. For a generated reply it remembers where the key-value cache holds each node.

    With `clean_is_given`, the pass computes only what the patches change. `clean_nodes` then lists, for each layer, the
    states that it must be given.
    """

    def __init__(self, pack: Pack, device_type: str, *, clean_is_given: bool = False) -> None:
        self.pack, self.device_type, self.clean_is_given = pack, device_type, clean_is_given
        self._start = self._first_span = self._first_edit = 0
        self.cached_rows = [np.zeros(0, np.int64)] * pack.depth

    def plan(self, final: Sequence[int], watched: Mapping[Watch, Indices], continued: Sequence[int] = ()) -> Plan:
        """Plan a pass that gives the final states of `final`, and the values of `watched`.

        Replies will go on from the nodes in `continued`, so every key that those see enters every layer.
        """
        pack, start = self.pack, self._start
        slots = np.array(pack.node_slots)
        self.positions, self.twins = np.array(pack.slot_positions)[slots], np.array(pack.node_twins)
        self.spans = np.repeat(np.arange(len(pack.span_sizes)), pack.span_sizes)
        self._first_layers = np.array(pack.span_first_layers)[self.spans]
        self._watched = {watch: np.array(nodes, np.int64) for watch, nodes in watched.items()}
        self._continued = np.array(continued, np.int64)
        self._is_given = (self.twins == np.arange(len(pack))) & self.clean_is_given
        self._read_edits()
        self._read_paths()
        needed = np.zeros(len(pack), bool)
        needed[np.array(final, np.int64)] = True
        live = self._sweep_backwards(needed)
        layers, self.clean_nodes = self._assign_rows(live), [layer.clean for layer in live]
        final_rows = _row_of(live[-1].present, len(pack))[np.array(final, np.int64)]
        self._start, self._first_span, self._first_edit = len(pack), len(pack.span_sizes), len(pack.edit_nodes)
        rope = np.array(pack.slot_rope).reshape(-1, pack.axes)[slots[start:]].T
        return Plan(np.array(pack.slot_tokens)[slots[start:]], rope, layers, final_rows, [*pack.kinds])

    def _read_edits(self) -> None:
        pack = self.pack
        self._edit_nodes, self._edit_kinds, self._edit_donors = (
            np.array(column[self._first_edit :]) for column in (pack.edit_nodes, pack.edit_kinds, pack.edit_donors)
        )
        self._kind_operations = np.array([kind.operation for kind in pack.kinds], np.int64)
        self._kind_sites = np.array([SITE_NUMBERS[kind.site] for kind in pack.kinds], np.int64)
        distinct = {layers: number for number, layers in enumerate({kind.layers for kind in pack.kinds})}
        is_in = np.ones((pack.depth, len(distinct)), bool)
        for layers, number in distinct.items():
            if layers is not EVERY_LAYER:
                is_in[:, number] = [layer in layers for layer in range(pack.depth)]
        self._is_active = is_in[:, np.array([distinct[kind.layers] for kind in pack.kinds], np.int64)]

    def _read_paths(self) -> None:
        """Make a table with the path of each new span, and list the entries that overlays replace."""
        paths, overlays = self.pack.span_paths[self._first_span :], [*self.pack.overlays]
        lengths = np.array([*map(len, paths)])
        self._paths = np.full((len(paths), self.positions.max() + 1), NO_NODE)
        self._paths[np.arange(self._paths.shape[1]) < lengths[:, None]] = np.frombuffer(b"".join(paths), np.int64)
        replaced = [np.zeros((3, 0), np.int64)]
        for row, overlay in enumerate(self.pack.span_overlays[self._first_span :] if overlays else ()):
            if overlay != NO_OVERLAY:
                for kind, positions, nodes in overlays[overlay]:
                    entries = row * self._paths.shape[1] + np.array(positions)
                    replaced.append(np.stack([entries, np.arange(nodes.start, nodes.stop), np.full(len(nodes), kind)]))
        self._replaced = np.concatenate(replaced, axis=1)

    def _sweep_backwards(self, needed: np.ndarray) -> list[_LiveLayer]:
        """Find what each layer must do, from the last to the first. `needed` masks the last one's outputs."""
        live, previous_conditions = list[_LiveLayer](), None
        departures = {*self._first_layers[self._start :].tolist()} if self._first_layers.any() else set()
        for layer in reversed(range(self.pack.depth)):
            watches = [watch for watch in self._watched if layer in watch[1]]
            conditions = needed.tobytes(), self._is_active[layer].tobytes(), watches
            is_repeat = conditions == previous_conditions and not (layer and layer in departures)
            live.append(live[-1] if is_repeat else self._live_layer(layer, needed.copy(), watches))
            needed, previous_conditions = live[-1].needed_before, conditions
        return live[::-1]

    def _live_layer(self, layer: int, needed: np.ndarray, watches: list[Watch]) -> _LiveLayer:
        active = np.flatnonzero(self._is_active[layer][self._edit_kinds])
        is_bias = self._kind_operations[self._edit_kinds[active]] == Operation.BIAS
        biases, active = active[is_bias], active[~is_bias]
        their_sites, edits = self._kind_sites[self._edit_kinds[active]], {}
        in_use = {*np.flatnonzero(np.bincount(their_sites)).tolist()}

        def trace_back(site: str) -> None:
            number = SITE_NUMBERS[site]
            for watch in watches:
                if watch[0] == site:
                    needed[self._watched[watch]] = True
            if number in in_use:
                edits[site] = self._needed_edits(active[their_sites == number], needed, is_input=site == RESID_PRE)

        for site in reversed(SITES):
            if site not in SITES_OF_EVERY_ROW:
                trace_back(site)
        if not needed.any():  # A layer cannot be skipped, so it gets one node.
            needed[self._start] = True
        computed, paths = np.flatnonzero(needed), self._paths
        entries, nodes, kinds = self._replaced
        if (is_replaced := self._is_active[layer][kinds]).any():
            paths = paths.copy()
            paths.put(entries[is_replaced], nodes[is_replaced])
        visible = VisibleKeys(
            computed, self.spans[computed] - self._first_span, self.positions, paths, self.device_type
        )
        is_key = np.zeros_like(needed)
        is_key[visible.nodes] = True
        if len(self._continued):
            seen = paths[self.spans[self._continued] - self._first_span]
            is_key[seen[np.arange(seen.shape[1]) <= self.positions[self._continued, None]]] = True
        is_key[: self._start] = False  # Those are in the cache.
        biases, is_computed = biases[needed[self._edit_nodes[biases]]], needed.copy()
        needed |= is_key & ~self._is_given
        trace_back(VALUE)
        trace_back(KEY)
        present = np.append(computed, np.flatnonzero(needed & ~is_computed))
        trace_back(RESID_PRE)
        inputs = np.where(self._first_layers >= max(layer, 1), self.twins, np.arange(len(needed)))
        needed_before = np.zeros_like(needed)
        needed_before[inputs[needed]] = True
        clean = CleanNodes(np.flatnonzero(needed_before & self._is_given), np.flatnonzero(is_key & self._is_given))
        return _LiveLayer(present, visible, edits, biases, watches, clean, inputs, needed_before & ~self._is_given)

    def _needed_edits(self, pending: np.ndarray, needed: np.ndarray, *, is_input: bool) -> list[np.ndarray]:
        """Order one site's edits into groups, drop those that nothing reads, and mark the nodes that the others take.

        An edit comes after the earlier edits of its node, and after all those of its donor.
        """
        groups = []
        while len(pending):
            nodes, first_edit = self._edit_nodes[pending], np.full(len(needed) + 1, -1)  # The last is for NO_NODE.
            first_edit[nodes[::-1]] = pending[::-1]
            is_ready = (first_edit[nodes] == pending) & (first_edit[self._edit_donors[pending]] < 0)
            ready, pending = pending[is_ready], pending[~is_ready]
            operations = self._kind_operations[self._edit_kinds[ready]]
            groups += [ready[operations == operation] for operation in np.flatnonzero(np.bincount(operations))]
        kept = []
        for group in reversed(groups):
            if len(group := group[needed[self._edit_nodes[group]]]):
                nodes, donors = self._edit_nodes[group], self._edit_donors[group]
                operation = self._kind_operations[self._edit_kinds[group[0]]]
                if (
                    is_input and operation != Operation.FORMULA
                ):  # What was there before an overwrite need not be computed.
                    needed[nodes if operation == Operation.ZERO else nodes[donors != NO_NODE]] = False
                needed[donors[donors != NO_NODE]] = True
                if operation == Operation.RESCALE:
                    needed[self.twins[nodes]] = True
                kept.append(group)
        return kept[::-1]

    def _assign_rows(self, live: list[_LiveLayer]) -> list[LayerPlan]:
        """Go forwards through the layers, and turn nodes into rows."""
        size, plans, cached_rows = len(self.pack), list[LayerPlan](), list[np.ndarray]()
        before, previous_conditions = np.arange(self._start, size), None  # The first layer's input has every node.
        for layer, cached in zip(live, self.cached_rows, strict=True):
            conditions = id(layer), id(before), id(cached)
            if conditions != previous_conditions:
                rows, computed = _row_of(layer.present, size), len(layer.visible.queries)
                sites, inputs = {}, np.append(before, layer.clean.inputs)
                for site in {*layer.edits, *(site for site, _ in layer.watches)} - {RESID_PRE}:
                    nodes = layer.present if site in SITES_OF_EVERY_ROW else layer.present[:computed]
                    sites[site] = self._site_plan(layer, site, rows.copy(), len(nodes), nodes)
                input_rows = _row_of(inputs, size)[layer.inputs]
                sites[RESID_PRE] = self._site_plan(layer, RESID_PRE, input_rows, len(inputs), layer.present)
                keys_in_cache = cached.max() + 1 if len(cached) else len(layer.clean.keys)
                key_rows = np.append(cached, rows[self._start :] + keys_in_cache)
                key_rows[layer.clean.keys] = np.arange(len(layer.clean.keys))
                blocks = layer.visible.as_blocks(key_rows, len(layer.present))
                plan = LayerPlan(layer.present - self._start, computed, sites, blocks, self._bias_step(layer, rows))
            plans.append(plan)
            cached_rows.append(key_rows)
            before, previous_conditions = layer.present, conditions
        self.cached_rows = cached_rows
        return plans

    def _bias_step(self, layer: _LiveLayer, rows: np.ndarray) -> BiasStep | None:
        if not len(layer.biases):
            return None
        biased_rows, slots = np.unique(rows[self._edit_nodes[layer.biases]], return_inverse=True)
        row_slots = np.full(len(layer.present), len(slots))
        row_slots[biased_rows] = np.arange(len(biased_rows))
        return BiasStep(slots, self._edit_kinds[layer.biases], row_slots)

    def _site_plan(self, layer: _LiveLayer, site: str, rows: np.ndarray, pool: int, going_on: np.ndarray) -> SitePlan:
        """`rows` says where each node's value is in a pool of this size. It is updated as edits add to the pool."""
        steps, size_before = [], pool
        for group in layer.edits.get(site, ()):
            nodes, donors, kinds = self._edit_nodes[group], self._edit_donors[group], self._edit_kinds[group]
            operation, sources = Operation(self._kind_operations[kinds[0]]), np.where(donors == NO_NODE, nodes, donors)
            stretches = _stretches(kinds) if operation == Operation.FORMULA else ()
            steps.append(EditStep(operation, rows[nodes], rows[sources], rows[self.twins[nodes]], kinds, stretches))
            rows[nodes], pool = np.arange(pool, pool + len(nodes)), pool + len(nodes)
        output_rows: Any = rows[going_on]
        if len(output_rows) == size_before and (output_rows == np.arange(size_before)).all():
            output_rows = None
        watched = {watch: rows[self._watched[watch]] for watch in layer.watches if watch[0] == site}
        return SitePlan(steps, output_rows, watched)


def _stretches(values: np.ndarray) -> tuple[tuple[int, int], ...]:
    return tuple((value, len([*repeats])) for value, repeats in groupby(values.tolist()))


def _row_of(nodes: np.ndarray, size: int) -> np.ndarray:
    """Return each node's index in `nodes`. One that is not there gets row 0, and its value is never used."""
    rows = np.zeros(size, np.int64)
    rows[nodes] = np.arange(len(nodes))
    return rows
