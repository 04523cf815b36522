"""The one place that converts between the two ways of naming a layer.

A layer's *number* counts from 1. Users, tables and figures use numbers. Its *index* counts from 0, as `model.layers`
and the engine's runs do. So a table's layer 14 is `model.layers[layer_index(14)]`.
"""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def layer_index(number: int) -> int:
    """Return the index, from 0, of the layer that users know by this number."""
    return number - 1


def layer_number(index: T) -> T:
    """Return the number, from 1, of the layer at this index. An array of indices gives an array of numbers."""
    return index + 1  # type: ignore[operator, return-value]


def layer_numbers(depth: int) -> range:
    """Return the numbers of all the layers of a model that has `depth` of them."""
    return range(layer_number(0), layer_number(depth))


def by_layer_number(per_layer: Iterable[T]) -> dict[int, T]:
    """Key a sequence that has one entry for each layer by the layers' numbers."""
    return {layer_number(index): entry for index, entry in enumerate(per_layer)}
