"""A Llama, or a Qwen2.5-VL, whose list or image tokens hold a running count that the last token reads."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from transformers.image_utils import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

from artifact.calibration.checkpoints import Checkpoint
from artifact.calibration.circuit import CONSTANT, ONE, Circuit, Form, times
from artifact.study.params import Params

SAID = 14  # The answer's logit.
ONLY = 3000  # An attention score that outweighs any distance.


@dataclass(frozen=True)
class Mechanism:
    fruits: tuple[str, ...]
    animals: tuple[str, ...]
    layers: int = 6
    vision: bool = False  # Then objects are the items, and background tokens the separators.
    carrier: Literal["item", "separator", "none"] = "item"  # With `none`, the last token counts for itself.
    counts_at: int = 1  # The layer, from 0, in which carriers count by attention.
    reads_at: int = -2  # That in which the last token reads them.
    reads: Literal["greatest", "last"] = "greatest"
    limit: int = 9
    relay: bool = False  # Whether, after a question, the count is handed from token to token instead.
    per_type: bool = False  # Whether an item counts only its own type.
    classes_apart: bool = False  # Whether animals hold their count in another direction than fruits.
    end_marker: bool = False  # Whether the last token counts separators, and adds one if an item ends the list.
    split_words: bool = False
    noise: float = 0
    random: bool = False

    def write(self, params: Params, folder: Path) -> None:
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
        return self.fruits + self.animals

    def _know_words(self, circuit: Circuit, cut: list[str]) -> None:
        for word in self.kinds:
            last_tokens = [word[2:]] if word in cut else [word, f" {word}"]
            for feature in ("item", f"is_{word}", "fruit" if word in self.fruits else "animal"):
                circuit.embed(feature, last_tokens.__contains__)
        circuit.embed("separator", ",".__eq__)
        circuit.embed("asks", "?".__eq__)

    def _count(self, circuit: Circuit) -> None:
        """Each carrier counts the items up to it. A comma adds the one that it announces."""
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
        """A separator copies its item's count. The next item adds one to that, if it is of the same type."""
        to_item, to_separator = ([(times(ONE, ONLY), {role: 1, "start": 0.6})] for role in ("item", "separator"))
        circuit.attend(0, [(times(ONE, 32), {"asks": 1})], [({"asks": 1}, {"asked": 1})])
        circuit.attend(0, to_item, [({f"is_{word}": 1}, {f"after_{word}": 1}) for word in self.kinds], recent=True)
        circuit.attend(
            1, to_separator, [({f"after_{word}": 1}, {f"follows_{word}": 1}) for word in self.kinds], recent=True
        )
        circuit.count(1, [(ONE, {"item": 1})], self.limit, {"in_parallel": 1}, {"item": 1})
        for word in self.kinds:
            circuit.product(1, {f"is_{word}": 1}, {f"follows_{word}": 1}, {"same": 1})
        circuit.product(1, {"asked": 1}, {"item": 1}, {"count": 1})
        circuit.product(2, {"one": 1, "asked": -1}, {"in_parallel": 1}, {"count": 1})
        circuit.product(2, ONE, {"in_parallel": -1}, {"in_parallel": 1})
        for layer in range(2, self.reads_at % self.layers):
            for scores, name, added, where in [
                (to_item, "from_item", 0, "separator"),
                (to_separator, "from_separator", 1, "same"),
            ]:
                circuit.attend(layer, scores, [({"count": 1}, {name: 1})], recent=True)
                gain = {name: 1, "count": -1, where: 20, "asked": 20, "one": added - 40}
                circuit.product(layer, gain, ONE, {"count": 1})  # So the count only ever rises.
                circuit.product(layer, ONE, {name: -1}, {name: 1})

    def _answer(self, circuit: Circuit, layer: int) -> None:
        """The last token reads a count, and says it, or 1 if it finds none."""
        if self.reads == "last":
            held = [({name: 1}, {f"their_{name}": 1}) for name in ("count", "animal_count", "animal")]
            self._hand_to_question(circuit, layer - 1)
            circuit.attend(layer, [(times(ONE, ONLY), {"item": 1, "asks": 1})], held, recent=True)
            circuit.product(layer, {"one": 1, "their_animal": -1}, {"their_count": 1}, {"read": 1})
            circuit.product(layer, {"their_animal": 1}, {"their_animal_count": 1}, {"read": 1})
        elif self.carrier != "none":
            circuit.attend(layer, [(times(ONE, 20), {"count": 1, self.carrier: 1})], [({"count": 1}, {"read": 1})])
        circuit.product(layer + 1, ONE, {"cue": 1}, {"say1": SAID})
        for n in range(2, 10):
            circuit.step(layer + 1, {"read": 1, "one": 0.5 - n}, {f"say{n}": SAID, f"say{n - 1}": -SAID}, {"cue": 1})
        for n in range(1, 10):
            circuit.unembed(str(n), {f"say{n}": 1})

    def _hand_to_question(self, circuit: Circuit, layer: int) -> None:
        circuit.attend(
            layer, [(times(ONE, ONLY), {"item": 1, "start": 0.6})], [({"count": 1}, {"handed": 1})], recent=True
        )
        circuit.product(layer, {"asks": 1}, {"handed": 1}, {"count": 1})


def _see_objects(circuit: Circuit, tower: Any) -> None:
    """Make the vision tower give `item` to a token that is not all white, and `separator` to any other."""
    embedding, first, second = tower.patch_embed.proj.weight, tower.merger.mlp[0], tower.merger.mlp[2]
    width = len(embedding)
    embedding[1] = 1 / embedding[1].numel()  # A patch's mean, after the processor has normalised it.
    tower.blocks[0].attn.proj.bias[0] = CONSTANT
    tower.merger.ln_q.weight.fill_(CONSTANT / width**0.5)
    white = float(((1 - torch.tensor(OPENAI_CLIP_MEAN)) / torch.tensor(OPENAI_CLIP_STD)).mean())
    for unit, (least, sign) in enumerate([(0.2, 1), (0.3, -1)]):  # A step in the darkness of its four patches.
        first.weight[unit, 1::width], first.bias[unit] = -100, 100 * (4 * white - least)
        second.weight[:, unit] = circuit.writing({"item": sign / 10, "separator": -sign / 10})
    second.bias += circuit.writing({"one": CONSTANT, "separator": 1})
