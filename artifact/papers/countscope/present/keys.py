"""The axes that the cells of several countscope exhibits share. `artifact.study.keys` explains axes and patterns."""

from artifact.study.keys import Axis

CATEGORY = Axis("category")  # Whether the items are all of one type, or of several.
LAYOUT = Axis("layout")  # Whether the question comes first or last.
REGION = Axis("region")  # An image's foreground or background.
K = Axis("k", "k")  # How many items are patched, or by how many positions a count is shifted.
POSITION = Axis("position", "position")  # An item's position in its list or image, from 1.
DECODED = Axis("decoded", "decoded")  # The number whose probability CountScope reads.
