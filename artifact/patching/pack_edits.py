"""Making a pack's edits at one site, many nodes at a time."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from jaxtyping import Float
from torch import Tensor

from artifact.models import sites
from artifact.models.model import Model
from artifact.patching.edit_math import rescaled, shifted
from artifact.patching.pack import Edit, Node

Edits = dict[int, Edit]  # By node.


def rounds(nodes: Sequence[Node]) -> dict[str, list[Edits]]:
    """Group each site's edits so that a node's come in their order, and a donor's before it is copied."""
    latest, found = defaultdict[tuple[str, int | None], int](int), defaultdict[str, list[Edits]](list)
    for index, node in enumerate(nodes):
        for edit in node.edits:
            level = max(latest[edit.site, index], latest[edit.site, edit.donor])
            if level == len(found[edit.site]):
                found[edit.site].append({})
            found[edit.site][level][index], latest[edit.site, index] = edit, level + 1
    return found


def apply(model: Model, edits: Edits, layer: int, values: Float[Tensor, "row width"], row: Mapping[int, int]) -> None:
    """Make one round's edits in place. `row` says where each node's value is."""
    groups = defaultdict[tuple, Edits](dict)
    for node, edit in edits.items():
        groups[edit.site, edit.units, edit.donor is None, edit.clean is None, type(edit.shift)][node] = edit
    for (site, units, *_), alike in groups.items():
        columns, rows = sites.columns(model, site, units), [row[node] for node in alike]
        donors = [row[edit.donor] for edit in alike.values() if edit.donor is not None]
        shifts = [edit.shift for edit in alike.values() if edit.shift is not None]
        new = values[donors or rows][:, columns]
        if clean := [row[edit.clean] for edit in alike.values() if edit.clean is not None]:
            new = rescaled(new, values[clean][:, columns])
        whole = values[rows]
        whole[:, columns] = shifted(new, shifts, layer) if shifts else new if donors else 0
        values[rows] = whole
