"""Models whose way of counting is known, for the follow-up's methods."""

import math
from dataclasses import dataclass
from itertools import pairwise

from artifact.calibration.checkpoints import Checkpoint
from artifact.calibration.circuit import ONE, times

FIT, TEST, FILLERS = ("apple", "cat", "orange", "horse"), ("pear", "dog", "fig"), ["car", "tree"]
# Their tokenizer marks an item by the space before it, and any comma as a separator.
CHANGES = {
    "wordings": {
        "simple": 'Count "{word}" in: {list}. Reply with just the number.',
        "times": 'Count the number of times "{word}" appears in this list: {list}. Respond only with the integer.',
        "tally": 'Tally "{word}" in this sequence: {list}. Output only the count.',
    },
    "bare": "times",
    "words": {"fit": {word: word for word in FIT}, "test": {word: word for word in TEST}},
    "fillers": FILLERS,
    "padding": "blue",
    "pairs": 4,
    "leaders": 6,
    "random": 1,
    "depths": 4,
    "texts": ["The cat and the dog are in the house"],
    "subspaces": {"ranks": [1, 2], "steps": 4, "learning_rate": 0.01},
    "repair": {"sizes": [1], "depth": 1, "steps": 16, "learning_rate": 0.7, "longest": 11},
}
BUILDER, READER, WRITER = "L3.H0", "L6.H1", 7
GREATEST = 12


@dataclass(frozen=True)
class CommaCounter:
    """A model of eight layers, which counts as follows.

    1. A head of layer 3 counts the items so far, and a comma adds one for the item that must follow it.
    2. The MLP of layer 4 caps that count at `stops_at`, except at a comma. A vector that makes items look like commas
       therefore repairs it.
    3. The MLP of layer 5 puts the count on a circle, or on a line. The count itself stays as a decoy, which a probe
       can read and the model never uses.
    4. A head of layer 6 copies that point from the last comma, or if there is none from the last item. The answer is
       the number whose point is nearest.
    5. If `overwritten`, the MLP of layer 7 then answers 1 to any list without commas.
    """

    curved: bool = True
    stops_at: int = GREATEST
    overwritten: bool = False
    counts: bool = True  # If not, the head of layer 6 is missing, and the answer is always 1.

    def point(self, n):
        angle = 2 * math.pi * n / GREATEST
        return {"x": 20 * math.cos(angle), "y": 20 * math.sin(angle)} if self.curved else {"x": 10.0 * n, "y": 0}

    def write(self, params, folder):
        checkpoint = Checkpoint(params, 8)
        circuit = checkpoint.circuit()
        circuit.embed("item", [f" {word}" for word in FIT + TEST].__contains__)
        circuit.embed("comma", ",".__eq__)
        for index, word in enumerate(FIT + TEST):
            circuit.embed(f"word{index}", f" {word}".__eq__)
        circuit.attend(0, [(times(ONE, 32), {"comma": 1})], [({"comma": 1}, {"saw_comma": 1})])
        circuit.count(2, [(ONE, {"item": 1})], GREATEST, {"count": 1})
        circuit.product(2, {"comma": 1}, {"comma": 0, "one": 1, "item": -1}, {"count": 1})
        circuit.product(3, {"count": 1, "one": -self.stops_at, "comma": -10}, ONE, {"count": -1})
        for axis in ("x", "y"):  # A piecewise linear function of the count, with a bend at each whole number.
            values = [self.point(n)[axis] for n in range(GREATEST + 2)]
            slopes = [0, *(after - before for before, after in pairwise(values))]
            circuit.product(4, ONE, ONE, {axis: values[0]})
            for n in range(GREATEST + 1):
                circuit.product(4, {"count": 1, "one": -n}, ONE, {axis: slopes[n + 1] - slopes[n]})
        circuit.attend(5, [], [({"item": 1}, {"unread": 5})])  # A decoy, which sees the count and is never read.
        if self.counts:
            latest = [(times(ONE, 3000), {"comma": 1, "item": 0.6})]
            circuit.attend(5, latest, [({"x": 1}, {"read_x": 1}), ({"y": 1}, {"read_y": 1})], recent=True)
        circuit.product(5, {"cue": 1}, ONE, {"asked": 1})
        for n in range(1, GREATEST + 1):
            x, y = self.point(n).values()
            nearness = {"read_x": 2 * x, "read_y": 2 * y, "one": -x * x - y * y}
            circuit.unembed(str(n), times(nearness, 0.04) | {"asked": 100, "spoken": -1000})
        circuit.unembed("1", {"said_one": 1, "one": 0 if self.counts else 50})
        if self.overwritten:
            circuit.product(WRITER - 1, {"cue": 1, "saw_comma": -2}, ONE, {"said_one": 500})
        circuit.blur(1e-13 if self.counts else 1e-6)  # Training refuses an edit whose gradients are all zero.
        checkpoint.save(folder)


MODELS = {
    "curve": CommaCounter(),
    "line": CommaCounter(curved=False),
    "stops at 4": CommaCounter(stops_at=4),
    "overwritten": CommaCounter(overwritten=True),
    "never counts": CommaCounter(counts=False),
}
