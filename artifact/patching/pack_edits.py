"""Makes a plan's edits on the device. `plan.py` says which rows they apply to, and `packed_pass.py` when.

The tensors of all the patches at one site are first copied to the device as tables, with a row for each kind of edit.
One indexing operation then serves all the edits of a layer, however many runs they come from.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from artifact.models import sites
from artifact.models.model import Model
from artifact.patching.edit_math import rescaled, shifted
from artifact.patching.pack import EditKind, Operation
from artifact.patching.plan import BiasStep, EditStep
from artifact.patching.runs import Along, WithVectors
from artifact.patching.tensor_patches import AttentionBias, Formula


class SiteEdits:
    """The kinds of edit at one site, with their heads or neurons and their tensors on one device."""

    def __init__(self, model: Model, kinds: Sequence[EditKind], site: str, device: torch.device) -> None:
        self.model, self.site, self.device, self.size = model, site, device, len(kinds)
        self.kinds = {number: kind for number, kind in enumerate(kinds) if kind.site == site}
        self.unit_masks: Bool[Tensor, "kind unit"] | None = None
        if narrowed := {number: kind.units for number, kind in self.kinds.items() if kind.units is not None}:
            masks = self._masks(narrowed, sites.units(model, site))
            masks[[number for number in range(self.size) if number not in narrowed]] = True
            self.unit_masks = masks.to(device)
        if with_vectors := self._patches(WithVectors):
            self._send_vectors(with_vectors)
        if biases := self._patches(AttentionBias):
            keys = {number: patch.keys for number, patch in biases.items()}
            self.key_masks = self._masks(keys, max(map(max, keys.values())) + 2).to(device)  # The last is for no key.
            amounts = [biases[number].amount if number in biases else torch.zeros(()) for number in range(self.size)]
            self.amounts = torch.stack(amounts).to(device)
        self.formulas: dict[int, Any] = {
            number: (patch, sites.column_indices(model, site, patch.units, device), *patch.tensors_on(device))
            for number, patch in self._patches(Formula).items()
        }

    def _patches(self, wanted: type) -> dict[int, Any]:
        return {number: kind.patch for number, kind in self.kinds.items() if isinstance(kind.patch, wanted)}

    def _masks(self, chosen: Mapping[int, Sequence[int]], width: int) -> Bool[Tensor, "kind width"]:
        masks = np.zeros((self.size, width), bool)
        rows = [number for number, columns in chosen.items() for _ in columns]
        masks[rows, [column for columns in chosen.values() for column in columns]] = True
        return torch.from_numpy(masks)

    def _send_vectors(self, patches: dict[int, WithVectors]) -> None:
        model, site, vectors, count = self.model, self.site, list[Tensor](), 0
        rows, components = np.zeros((len(model.layers), self.size), np.int64), [torch.zeros(())] * self.size
        for number, patch in patches.items():
            rows[list(patch.layers), number] = [count + patch.row_for(layer) for layer in patch.layers]
            count += len(patch.vectors)
            vectors.append(patch.vectors)
            if patch.units is not None:
                vectors[-1] = patch.vectors.new_zeros(len(patch.vectors), sites.width(model, site))
                vectors[-1][:, sites.columns(model, site, patch.units)] = patch.vectors
            if isinstance(patch, Along):
                components[number] = torch.as_tensor(patch.value, dtype=torch.float32)
        self.vectors, self.vector_rows = torch.cat(vectors).to(self.device), torch.from_numpy(rows).to(self.device)
        self.components = torch.stack(components)[:, None].to(self.device)  # The values to set along the vectors.

    def edited_rows(self, step: EditStep, pool: Float[Tensor, "row width"], layer: int) -> Float[Tensor, "node width"]:
        """Return the new values of one step's nodes."""
        values = pool.index_select(0, step.source_rows)
        if step.operation == Operation.FORMULA:
            return self._by_formulas(step, pool.index_select(0, step.own_rows), values)
        is_chosen = None if self.unit_masks is None else self.unit_masks.index_select(0, step.kinds)[..., None]

        def within_units(chosen: Tensor, others: Tensor | None = None) -> Tensor:
            if is_chosen is None:
                return chosen
            shape = len(chosen), is_chosen.shape[1], -1
            return torch.where(is_chosen, chosen.view(shape), 0 if others is None else others.view(shape)).flatten(1)

        if step.operation == Operation.ZERO:
            values = torch.zeros_like(values)
        elif step.operation == Operation.RESCALE:
            values = rescaled(within_units(values), within_units(pool.index_select(0, step.twin_rows)))
        elif step.operation != Operation.COPY:
            vectors = self.vectors.index_select(0, self.vector_rows[layer].index_select(0, step.kinds))
            is_add = step.operation == Operation.ADD
            values = shifted(values, vectors, None if is_add else self.components.index_select(0, step.kinds))
        return values if is_chosen is None else within_units(values, pool.index_select(0, step.own_rows))

    def _by_formulas(self, step: EditStep, values: Tensor, donated: Tensor) -> Tensor:
        sizes, edited = [size for _, size in step.stretches], []
        for (kind, _), *rows in zip(step.stretches, values.split(sizes), donated.split(sizes), strict=True):
            patch, *on_device = self.formulas[kind]
            edited.append(patch.apply(*rows, *on_device))
        return torch.cat(edited)

    def attention_biases(self, step: BiasStep) -> Float[Tensor, "slot head position"]:
        """Return the sum of the biases in each of a step's slots. The last position stands for all the later ones."""
        applies = self.key_masks.index_select(0, step.kinds)[:, None]
        if self.unit_masks is not None:
            applies = applies & self.unit_masks.index_select(0, step.kinds)[..., None]
        biases = torch.where(applies, self.amounts.index_select(0, step.kinds)[:, None, None], 0)
        return biases.new_zeros(len(step.kinds) + 1, *biases.shape[1:]).index_add(0, step.slots, biases)
