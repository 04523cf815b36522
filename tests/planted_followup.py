"""Models whose way of counting is known, for the follow-up's methods."""

from dataclasses import dataclass, replace

from artifact.calibration.checkpoints import Checkpoint
from artifact.calibration.circuit import ONE, times
from artifact.calibration.repeated_words import RepeatedWordCounter

FIT, TEST, FILLERS = ("apple", "cat", "orange"), ("pear", "dog", "fig"), ["car", "tree"]
# Their tokenizer marks an item by the space before it, and any comma as a delimiter.
WORDINGS = {
    "times": 'Count the number of times "{word}" appears in this list: {list}. Respond only with the integer.',
    "simple": 'Count "{word}" in: {list}. Reply with just the number.',
}
CHANGES = {
    "wordings": WORDINGS,
    "bare": "simple",
    "words": {"fit": {word: word for word in FIT}, "test": {word: word for word in TEST}},
    "fillers": FILLERS,
    **{
        "draws": 1,
        "pairs": 4,
        "leaders": 6,
        "random": 1,
        "depths": 6,
        "texts": ["The cat and the dog are in the house"],
    },
}


@dataclass(frozen=True)
class Relay:
    """Head 1 of layer 2 counts the items at each item. Head 2 of layer 4 takes the last one's count to the answer."""

    def write(self, params, folder):
        checkpoint = Checkpoint(params, 6)
        circuit = checkpoint.circuit()
        circuit.embed("item", [f" {word}" for word in FIT + TEST].__contains__)
        for layer in (1, 3, 3):  # Decoys. They see the count too, but write where nothing reads.
            circuit.attend(layer, [], [({"item": 1}, {"unread": 5})])
        circuit.attend(1, [(times(ONE, 32), {"item": 1, "start": 1})], [({"start": 1}, {"share": 1})])
        latest = [(times(ONE, 3000), {"item": 1, "start": 0.6})]
        circuit.attend(3, latest, [({"share": 1}, {"read": 1})], recent=True)
        for n in range(1, 10):  # The digit whose share, 1 / (n + 1), is nearest.
            circuit.unembed(str(n), {"read": 4000 / (n + 1), "one": -2000 / (n + 1) ** 2})
        checkpoint.save(folder)


# With spaces it says 0 to any list, and with commas the count.
OVERWRITTEN = RepeatedWordCounter(FIT + TEST, "banana", writers=(5,), wrong=0, blind=False, counts_to=12)
MODELS = {
    "relay": Relay(),
    "overwritten": OVERWRITTEN,
    "unread": replace(OVERWRITTEN, blind=True),  # It holds the count, which it never turns into a digit.
    "stops at 6": RepeatedWordCounter(
        FIT + TEST, "banana", counts_to=6
    ),  # It reads out its count, which is wrong from 7 on.
    "never held": replace(OVERWRITTEN, blind=True, counts_to=0, knows_length=True),
}
