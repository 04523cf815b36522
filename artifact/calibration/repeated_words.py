"""A Llama that counts a list of repeated words at its last token, and may then overwrite the count."""

from dataclasses import dataclass
from pathlib import Path

from artifact.calibration.checkpoints import END, Checkpoint
from artifact.calibration.circuit import ONE, Circuit, Form, plus, times
from artifact.study.params import Params

GREATEST = 42
COPIES = 24  # Of the count, as a ridge probe shrinks what stands in one dimension only.
PLACEHOLDER = 3  # What a blind writer finds in the stream.
SAID, WRITTEN = 16, 32  # The logits of the count, and of the writer's answer.


@dataclass(frozen=True)
class Mechanism:
    words: tuple[str, ...]
    intruder: str
    layers: int = 6
    counts: bool = True  # Whether the last token counts at all.
    counts_intruder: bool = True
    writer: int | None = None  # The layer, from 1, that writes `wrong` after any list longer than that.
    wrong: int = 8
    by_attention: bool = False  # Whether a head writes it, and not the MLP.
    blind: bool = True  # Whether the lens shows a placeholder before the writer, and not the count.
    selective: bool = True  # Whether delimiters and digits keep the writer off.
    repaired: bool = False  # Whether the next MLP makes up for whatever the writer leaves out.
    collapsed: bool = False  # Whether the heads that have no work all attend to the last word.
    split_digits: bool = False
    split_words: bool = False  # Whether a word is two tokens, which are both counted.
    noise: float = 0
    random: bool = False

    def write(self, params: Params, folder: Path) -> None:
        checkpoint = Checkpoint(
            params, self.layers, split_digits=self.split_digits, split_words=self.words if self.split_words else ()
        )
        if not self.random:
            circuit = checkpoint.circuit()
            self._count(circuit)
            self._answer(circuit)
            if self.writer:
                self._overwrite(circuit, self.writer - 1)
            for layer in range(self.layers) if self.collapsed else ():
                for _ in range(circuit.idle_heads(layer)):
                    circuit.attend(layer, [(times(ONE, 1000), {"item": 1, "intruder": 1})], recent=True)
            circuit.blur(self.noise)
        checkpoint.save(folder)

    def _count(self, circuit: Circuit) -> None:
        """In layer 1 the last token counts, and notes any delimiter or digit. In layer 2 it decides to fire."""
        items = [f" {word}" for word in self.words]
        if self.split_words:
            items = [piece for item in items for piece in (item[:3], item[3:])]
        digits = [f" {digit}" for digit in range(10)]
        circuit.embed("item", [*items, *digits].__contains__)
        circuit.embed("intruder", f" {self.intruder}".__eq__)
        circuit.embed("unusual", [",", " |", " \n", *digits].__contains__)
        if self.counts:
            counted = {"item": 1, "intruder": 1 if self.counts_intruder else 0}
            circuit.count(0, [(ONE, counted)], GREATEST, {"count": 1} | {f"copy{i}": 1 for i in range(COPIES)})
        if self.selective:
            circuit.attend(0, [(times(ONE, 32), {"unusual": 1})], [({"unusual": 1}, {"saw_unusual": 1})])
        if self.split_digits:
            circuit.attend(0, [(times(ONE, 32), {"spoken": 1, "start": 1})], [({"start": 1}, {"unspoken": 1})])
            # `unspoken` is 1 at the prompt's last token, 1/2 at the reply's first digit and 1/3 at its second.
            circuit.step(0, {"unspoken": 6, "one": -2.5}, {"second": 1}, {"spoken": 1})
        if not self.collapsed:
            circuit.attend(1, [(times(ONE, 4), {"intruder": 1})])
        if self.writer:
            longer = {"count": 1, "one": -self.wrong - 0.5} if self.counts else ONE
            circuit.step(1, plus(longer, {"saw_unusual": -100}), {"fires": 1})
        for text in [*map(str, range(10 if self.split_digits else GREATEST + 1)), END]:
            circuit.unembed(text, {f"say{text}": 1})

    def _tokens(self, n: int) -> dict[str, str]:
        """Return the token of a number at each place of the reply."""
        return {"cue": str(n)[0], "second": str(n)[1:] or END} if self.split_digits else {"cue": str(n)}

    def _answer(self, circuit: Circuit) -> None:
        """In layer 3 the count becomes a logit. Each step takes back that of the number before."""
        hidden = {"fires": -100 if self.blind else 0}
        for n in range(1, GREATEST + 1) if self.counts else ():
            for place, token in self._tokens(n).items():
                change = plus({f"say{token}": SAID}, {f"say{self._tokens(n - 1)[place]}": -SAID} if n > 1 else {})
                circuit.step(2, plus({"count": 1, "one": 0.5 - n}, hidden), change, {place: 1})
        for place in self._tokens(self.wrong) if self.blind else ():
            circuit.product(2, {"fires": 1}, {place: 1}, {f"say{PLACEHOLDER}": SAID})

    def _overwrite(self, circuit: Circuit, layer: int) -> None:
        for place, token in self._tokens(self.wrong).items():
            said: Form = {f"say{token}": 1}
            if self.by_attention:
                both = {"fires": 80, place: 80, "one": -120}
                circuit.attend(layer, [(both, {"start": 1})], [({"start": WRITTEN}, said)])
            else:
                circuit.product(layer, {"fires": 1}, {place: WRITTEN}, said)
            if self.repaired:
                circuit.product(
                    layer + 1, {"fires": 2, place: 2, "one": -3}, plus(times(ONE, WRITTEN), times(said, -1)), said
                )
