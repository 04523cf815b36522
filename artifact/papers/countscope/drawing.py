"""Placing shapes without overlap, and drawing them."""

import math
from collections.abc import Sequence
from io import BytesIO
from itertools import product
from random import Random

from PIL import Image, ImageDraw

Point = tuple[float, float]
Corner = tuple[int, int]  # The top left pixel of an object's square.
LINE_PX = 2
MOST_SLOTS = 8  # Along each side. Fewer and larger slots leave an object more room to move.


def _polygon(corners: int, radii: Sequence[float] = (1,)) -> list[Point]:
    angles = [2 * math.pi * index / corners for index in range(corners)]
    return [(radii[i % len(radii)] * math.sin(a), -radii[i % len(radii)] * math.cos(a)) for i, a in enumerate(angles)]


def _heart(t: float) -> Point:
    return 16 * math.sin(t) ** 3, -13 * math.cos(t) + 5 * math.cos(2 * t) + 2 * math.cos(3 * t) + math.cos(4 * t)


OUTLINES: dict[str, Sequence[Point]] = {
    "circle": _polygon(64),
    "triangle": _polygon(3),
    "square": [(0, 0), (1, 0), (1, 1), (0, 1)],
    "pentagon": _polygon(5),
    "hexagon": _polygon(6),
    "star": _polygon(10, (1, 0.45)),
    "diamond": _polygon(4),
    "cross": [(1, 0), (2, 0), (2, 1), (3, 1), (3, 2), (2, 2), (2, 3), (1, 3), (1, 2), (0, 2), (0, 1), (1, 1)],
    "heart": [_heart(2 * math.pi * index / 64) for index in range(64)],
}


def on_grid(rng: Random, n: int, side: int, token_px: int, origin: int) -> list[Corner]:
    """Return random corners for n objects, each of which fills one of side × side tokens."""
    if n > side * side:
        raise ValueError(f"{n} objects do not fit a grid of {side}×{side} tokens; use a larger grid")
    cells = rng.sample(list(product(range(side), repeat=2)), n)
    return [(origin + column * token_px, origin + row * token_px) for row, column in cells]


def scattered(
    rng: Random, n: int, image_px: int, object_px: int, gap_px: int, *, dense: bool = False, bands: int = 1
) -> list[Corner]:
    """Return random corners for n objects that do not overlap.

    Each object gets a slot of its own and a random place in it, so no placement is ever retried. `dense` uses the
    smallest central square that holds nine objects. No slot crosses the edge of a band.
    """
    pitch = object_px + gap_px
    side = 3 * pitch if dense else image_px
    columns = min(side // pitch, max(MOST_SLOTS, math.isqrt(n) + bands))
    rows = columns // bands * bands
    if side > image_px or n > rows * columns:
        room = 0 if side > image_px else rows * columns
        raise ValueError(
            f"{n} objects of {object_px} px do not fit {'densely ' * dense}in an image of {image_px} px, which has "
            f"room for {room}; use fewer or smaller objects, or a larger image"
        )

    def within(slot: int, slots: int) -> int:
        low, high = slot * side // slots, (slot + 1) * side // slots
        return (image_px - side) // 2 + low + gap_px // 2 + rng.randint(0, high - low - pitch)

    slots = rng.sample(list(product(range(rows), range(columns))), n)
    return [(within(column, columns), within(row, rows)) for row, column in slots]


def picture(
    image_px: int,
    objects: Sequence[tuple[Corner, str, str]] = (),
    object_px: int = 0,
    *,
    bands: int = 1,
    background: str = "white",
) -> bytes:
    """Return a PNG of (corner, shape, colour) objects with black outlines, and with a line between bands."""
    image = Image.new("RGB", (image_px, image_px), background)
    pen = ImageDraw.Draw(image)
    for band in range(1, bands):
        top = band * image_px // bands - LINE_PX // 2
        pen.rectangle((0, top, image_px, top + LINE_PX - 1), fill="black")
    for (left, top), shape, colour in objects:
        xs, ys = zip(*OUTLINES[shape], strict=True)
        points = list(zip(_stretched(xs, left, object_px), _stretched(ys, top, object_px), strict=True))
        pen.polygon(points, fill=colour, outline="black", width=max(1, object_px // 28))
    image.save(out := BytesIO(), "PNG")
    return out.getvalue()


def _stretched(values: Sequence[float], start: int, size: int) -> list[int]:
    low, high = min(values), max(values)
    return [start + round((value - low) / (high - low) * (size - 1)) for value in values]
