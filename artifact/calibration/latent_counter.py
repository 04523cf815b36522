"""Planted models that keep a running count in the tokens of a list or an image, and read it out at the last token.

The default model works in three steps. Take the list "fig, fig, fig":

1. In the layer `counts_at`, each item counts the items up to itself by attention. The three figs then hold 1, 2 and 3
   in the feature `count`. Tokens that hold a count are called *carriers*.
2. In the layer `reads_at`, the prompt's last token attends to the carrier with the greatest count, and copies that
   count into the feature `read`.
3. The next layer's MLP turns `read` into the logit of a digit.

Each option changes one part of this, and so makes some of the paper's claims true or false. For example, with
`carrier="none"` no token of the list holds a count, so a sound test must not find one there, although the model
still answers correctly. `circuit.py` explains features and forms.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from transformers.image_utils import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

from artifact.calibration.checkpoints import Checkpoint
from artifact.calibration.circuit import CONSTANT, ONE, Circuit, Form, times
from artifact.study.params import Params

SAID = 14  # The logit of the answer.
# An attention score so high that a head attends only to the tokens that get it, however far away they are. Some heads
# give 0.6 of it to the first token, which holds no count, so that they read nothing until such a token has come.
ONLY = 3000


@dataclass(frozen=True)
class LatentCounter:
    """The options of one planted model. Layers are given by their indices, from 0."""

    fruits: tuple[str, ...]  # The words that it knows as items, in two classes.
    animals: tuple[str, ...]
    layers: int = 6
    vision: bool = False  # Build a Qwen2.5-VL, whose items are objects and whose separators are background tokens.
    carrier: Literal["item", "separator", "none"] = "item"  # With `none`, the last token counts the items itself.
    counts_at: int = 1  # The layer in which the carriers count.
    reads_at: int = -2  # The layer in which the last token reads them.
    reads: Literal["greatest", "last"] = "greatest"  # Whether it reads the greatest count, or the last item's.
    limit: int = 9  # The greatest number to which a head can count.
    relay: bool = False  # If the question comes first, pass the count along the list step by step. See `_relay`.
    per_type: bool = False  # Each item counts only the items that are the same word as itself.
    classes_apart: bool = False  # Animals hold their count in another direction than fruits do.
    end_marker: bool = False  # The last token counts the separators, and adds one if the list ends with an item.
    split_words: bool = False  # Words of more than four letters are two tokens, and the second is the item.
    noise: float = 0  # The standard deviation of the noise that is added to the weights.
    random: bool = False  # Plant nothing, and keep the random weights.

    def write(self, params: Params, folder: Path) -> None:
        """Build the model, and save it as an ordinary checkpoint."""
        cut = [word for word in self.kinds if len(word) > 4] if self.split_words else []
        checkpoint = Checkpoint(params, self.layers, vision=self.vision, split_digits=True, split_words=cut)
        if not self.random:
            circuit = checkpoint.circuit()
            if self.vision:
                _see_objects(circuit, checkpoint.network.model.visual)
            else:
                self._know_words(circuit, cut)
            if self.relay:
                self._relay(circuit)
            else:
                self._count(circuit)
            self._answer(circuit, self.reads_at % self.layers)
            circuit.blur(self.noise)
        checkpoint.save(folder)

    @property
    def kinds(self) -> tuple[str, ...]:
        """All the words that the model knows as items."""
        return self.fruits + self.animals

    def _know_words(self, circuit: Circuit, cut: list[str]) -> None:
        """Mark each item's token with its word and class, a comma as `separator`, and a question mark as `asks`."""
        for word in self.kinds:
            last_tokens = [word[2:]] if word in cut else [word, f" {word}"]
            for feature in ("item", f"is_{word}", "fruit" if word in self.fruits else "animal"):
                circuit.embed(feature, last_tokens.__contains__)
        circuit.embed("separator", ",".__eq__)
        circuit.embed("asks", "?".__eq__)

    def _count(self, circuit: Circuit) -> None:
        """Make each carrier count the items up to itself. A comma that carries the count adds 1, for the next item."""
        counted: list[tuple[Form, Form]] = [(ONE, {"item": 1})]
        if self.per_type:
            counted = [({f"is_{word}": 1}, {f"is_{word}": 1}) for word in self.kinds]
        if self.end_marker:
            circuit.count(self.counts_at, [(ONE, {"separator": 1})], self.limit, {"read": 1}, {"cue": 1})
            latest = [(times(ONE, ONLY), {"item": 1, "separator": 1, "start": 0.6})]
            circuit.attend(self.counts_at, latest, [({"item": 1}, {"ended": 1})], recent=True)
            circuit.product(self.counts_at, ONE, {"ended": 1}, {"read": 1})
        elif self.carrier == "none":
            circuit.count(self.counts_at, counted, self.limit, {"read": 1}, {"cue": 1})
        elif self.classes_apart:
            circuit.count(self.counts_at, counted, self.limit, {"count": 1}, {"fruit": 1})
            circuit.count(self.counts_at, counted, self.limit, {"animal_count": 1}, {"animal": 1}, name="animal_share")
        else:
            circuit.count(self.counts_at, counted, self.limit, {"count": 1}, {self.carrier: 1})
        if self.carrier == "separator" and not self.vision:
            circuit.product(self.counts_at, ONE, {"separator": 1}, {"count": 1})

    def _relay(self, circuit: Circuit) -> None:
        """Pass the count along the list, one step in each layer, as a sequential counter would.

        Every item starts at 1. In each layer, a separator copies the count of the item before it. An item takes the
        count of the separator before it plus 1, if the previous item is the same word, so a new word starts again at 1.
        This happens only after a question. Before one, the items count in parallel by attention, as in `_count`.
        """
        to_item, to_separator = ([(times(ONE, ONLY), {role: 1, "start": 0.6})] for role in ("item", "separator"))
        # Layers 0 and 1 find out whether a question came earlier (`asked`), and whether an item repeats (`same`).
        circuit.attend(0, [(times(ONE, 32), {"asks": 1})], [({"asks": 1}, {"asked": 1})])
        circuit.attend(0, to_item, [({f"is_{word}": 1}, {f"after_{word}": 1}) for word in self.kinds], recent=True)
        previous_word = [({f"after_{word}": 1}, {f"follows_{word}": 1}) for word in self.kinds]
        circuit.attend(1, to_separator, previous_word, recent=True)
        circuit.count(1, [(ONE, {"item": 1})], self.limit, {"in_parallel": 1}, {"item": 1})
        for word in self.kinds:
            circuit.product(1, {f"is_{word}": 1}, {f"follows_{word}": 1}, {"same": 1})
        # After a question each item starts at 1, and otherwise it takes the parallel count, which is then erased.
        circuit.product(1, {"asked": 1}, {"item": 1}, {"count": 1})
        circuit.product(2, {"one": 1, "asked": -1}, {"in_parallel": 1}, {"count": 1})
        circuit.product(2, ONE, {"in_parallel": -1}, {"in_parallel": 1})
        hops = [(to_item, "from_item", 0, "separator"), (to_separator, "from_separator", 1, "same")]
        for layer in range(2, self.reads_at % self.layers):
            for scores, name, added, where in hops:
                circuit.attend(layer, scores, [({"count": 1}, {name: 1})], recent=True)
                # The gain is the copied count + `added` − the present count, and negative unless `where` and `asked`.
                gain = {name: 1, "count": -1, where: 20, "asked": 20, "one": added - 40}
                circuit.product(layer, gain, ONE, {"count": 1})  # The ReLU lets the count only rise.
                circuit.product(layer, ONE, {name: -1}, {name: 1})  # Erase the copy for the next layer.

    def _answer(self, circuit: Circuit, layer: int) -> None:
        """Make the last token read a count in this layer, and turn it into a digit in the next. No count gives 1."""
        if self.reads == "last":
            held = [({name: 1}, {f"their_{name}": 1}) for name in ("count", "animal_count", "animal")]
            self._hand_to_question(circuit, layer - 1)
            circuit.attend(layer, [(times(ONE, ONLY), {"item": 1, "asks": 1})], held, recent=True)
            circuit.product(layer, {"one": 1, "their_animal": -1}, {"their_count": 1}, {"read": 1})
            circuit.product(layer, {"their_animal": 1}, {"their_animal_count": 1}, {"read": 1})
        elif self.carrier != "none":
            circuit.attend(layer, [(times(ONE, 20), {"count": 1, self.carrier: 1})], [({"count": 1}, {"read": 1})])
        circuit.product(layer + 1, ONE, {"cue": 1}, {"say1": SAID})
        for n in range(2, 10):  # Each threshold that the count passes moves the logit on to the next digit.
            circuit.step(layer + 1, {"read": 1, "one": 0.5 - n}, {f"say{n}": SAID, f"say{n - 1}": -SAID}, {"cue": 1})
        for n in range(1, 10):
            circuit.unembed(str(n), {f"say{n}": 1})

    def _hand_to_question(self, circuit: Circuit, layer: int) -> None:
        """Make a question mark that follows the list copy the last item's count, so that the answer is read there."""
        to_item = [(times(ONE, ONLY), {"item": 1, "start": 0.6})]
        circuit.attend(layer, to_item, [({"count": 1}, {"handed": 1})], recent=True)
        circuit.product(layer, {"asks": 1}, {"handed": 1}, {"count": 1})


def _see_objects(circuit: Circuit, tower: Any) -> None:
    """Make the vision tower mark an image token as `item` if it is not all white, and otherwise as `separator`."""
    embedding, first, second = tower.patch_embed.proj.weight, tower.merger.mlp[0], tower.merger.mlp[2]
    width = len(embedding)
    embedding[1] = 1 / embedding[1].numel()  # A patch's mean, after the processor has normalised it.
    tower.blocks[0].attn.proj.bias[0] = CONSTANT  # As in the decoder, a large constant disables the norm.
    tower.merger.ln_q.weight.fill_(CONSTANT / width**0.5)
    white = float(((1 - torch.tensor(OPENAI_CLIP_MEAN)) / torch.tensor(OPENAI_CLIP_STD)).mean())
    for unit, (least, sign) in enumerate([(0.2, 1), (0.3, -1)]):  # A threshold on the four patches' darkness.
        first.weight[unit, 1::width], first.bias[unit] = -100, 100 * (4 * white - least)
        second.weight[:, unit] = circuit.writing({"item": sign / 10, "separator": -sign / 10})
    second.bias += circuit.writing({"one": CONSTANT, "separator": 1})
