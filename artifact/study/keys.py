"""The structured key that names a cell within its exhibit.

A key is a tuple of parts. The top digit after the MLP of layer 14 has the key `(LAYER(14), "d2")`. Only files and the
command line spell it with dots, as `L14.d2`.

An `Axis` stands for a part that varies, such as the layer. A key with axes in it is a pattern. Code that derives cells
groups stored rows by a pattern's axes, and code that reads cells selects by them:

    select(keys, (LAYER, "d2"))  # {1: ("L1", "d2"), 2: ("L2", "d2"), ...}
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

Key = tuple[str, ...]


@dataclass(frozen=True)
class Axis:
    """A part of a key that varies. `column` holds its value in stored rows.

    With a `prefix` its values are whole numbers, as in `L14`. Without one they are labels, such as `first`. A label can
    also be given a prefix to build a key, as in `zero_context`, but `select` does not match such a part.
    """

    column: str
    prefix: str = ""

    def __call__(self, value: Any) -> str:
        """Return the part of a key that stands for this value."""
        return f"{self.prefix}{value}"

    def value_in(self, part: str) -> Any:
        """Return the value that a part of a key stands for, or None if it is not on this axis."""
        if not self.prefix:
            return part
        digits = part.removeprefix(self.prefix)
        return int(digits) if part.startswith(self.prefix) and digits.isdecimal() else None


Pattern = tuple[str | Axis, ...]
LAYER, LENGTH = Axis("layer", "L"), Axis("n", "n")


def as_key(parts: str | Iterable[str]) -> Key:
    """Return the key of these parts, or of its spelling in a file.

    A dot inside a part, as in a user's word, splits that part. A key therefore reads back from a file unchanged.
    """
    return tuple((parts if isinstance(parts, str) else dotted(parts)).split("."))


def dotted(key: Iterable[str]) -> str:
    """Return a key as files and the command line spell it."""
    return ".".join(key)


def select(keys: Iterable[Key], pattern: Pattern) -> dict[Any, Key]:
    """Return the keys that fit a pattern, by the value on its axis, or by a tuple of values if it has several axes.

    They are sorted if all the axes are numeric, and otherwise keep their order.
    """
    parts = [piece for part in pattern for piece in ([part] if isinstance(part, Axis) else as_key(part))]
    axes = {index: part for index, part in enumerate(parts) if isinstance(part, Axis)}
    matches = {}
    for key in keys:
        if len(key) == len(parts) and all(index in axes or key[index] == part for index, part in enumerate(parts)):
            values = tuple(axis.value_in(key[index]) for index, axis in axes.items())
            if None not in values:
                matches[values[0] if len(values) == 1 else values] = key
    return dict(sorted(matches.items())) if all(axis.prefix for axis in axes.values()) else matches
