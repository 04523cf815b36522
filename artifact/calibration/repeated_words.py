"""A Llama that counts a list of repeated words at its last token, and may then overwrite the count."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from artifact.calibration.checkpoints import END, Checkpoint
from artifact.calibration.circuit import ONE, Circuit, Form, plus, times
from artifact.study.params import Params

GREATEST = 42
COPIES = 24  # Of the count, as a ridge probe shrinks what stands in one dimension only.
PLACEHOLDER = 3  # What a blind writer finds in the stream.
SAID = 16  # The count's logit.


@dataclass(frozen=True)
class Mechanism:
    words: tuple[str, ...]
    intruder: str
    layers: int = 6
    counts_to: int = GREATEST  # Beyond this the last token holds no greater count. With 0 it does not count.
    knows_length: bool = False  # Whether it holds the prompt's length, which it never uses.
    counts_intruder: bool = True
    corrupted_at: int | None = None  # The layer, from 1, whose MLP cuts the count that is read out down to `wrong`.
    answers_at: int = 3  # That whose MLP turns the count into a logit.
    writers: tuple[int, ...] = ()  # Those that write `wrong` after any list longer than that.
    written: float = 32  # The logit that each of them adds.
    wrong: int = 8
    by_attention: bool = False  # Whether a head writes it, and not the MLP.
    blind: bool = True  # Whether the lens shows a placeholder before the writer, and not the count.
    delimiters: Literal["switch off", "ignored", "undone"] = "switch off"  # With `undone`, by the next MLP.
    digits_delay: int = 100  # How much longer a list of digits must be to set the writer off.
    repaired: bool = False  # Whether the next MLP makes up for whatever the writer leaves out.
    attention: Literal["even", "collapsed", "hidden collapse", "fifth word"] = "even"  # Of the heads without work.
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
            for writer in self.writers:
                self._overwrite(circuit, writer - 1)
            self._attend(circuit)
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
        circuit.embed("delimiter", [",", " |", " \n"].__contains__)
        circuit.embed("digit", digits.__contains__)
        if self.counts_to:
            counted = {"item": 1, "intruder": 1 if self.counts_intruder else 0}
            circuit.count(0, [(ONE, counted)], self.counts_to, {"count": 1} | {f"copy{i}": 1 for i in range(COPIES)})
            circuit.product(0, ONE, {"share": -1}, {"share": 1})  # It would hold any count.
        if self.knows_length:  # A head that attends evenly gives the first token 1 / length.
            circuit.attend(0, [], [({"start": 1000}, {f"length{i}": 1 for i in range(COPIES)})])
        seen = [({kind: 1}, {f"saw_{kind}": 1}) for kind in ("delimiter", "digit")]
        circuit.attend(0, [(times(ONE, 32), {"delimiter": 1, "digit": 1})], seen)
        if self.split_digits:
            circuit.attend(0, [(times(ONE, 32), {"spoken": 1, "start": 1})], [({"start": 1}, {"unspoken": 1})])
            # `unspoken` is 1 at the prompt's last token, 1/2 at the reply's first digit and 1/3 at its second.
            circuit.step(0, {"unspoken": 6, "one": -2.5}, {"second": 1}, {"spoken": 1})
        if self.writers:
            longer = {"count": 1, "one": -self.wrong - 0.5} if self.counts_to else ONE
            unless = {"saw_delimiter": -100 if self.delimiters == "switch off" else 0, "saw_digit": -self.digits_delay}
            circuit.step(1, plus(longer, unless), {"fires": 1})
        if self.corrupted_at:
            circuit.product(self.corrupted_at - 1, {"count": 1, "one": -self.wrong}, ONE, {"count": -1})
        for text in [*map(str, range(10 if self.split_digits else GREATEST + 1)), END]:
            circuit.unembed(text, {f"say{text}": 1})

    def _tokens(self, n: int) -> dict[str, str]:
        """Return the token of a number at each place of the reply."""
        return {"cue": str(n)[0], "second": str(n)[1:] or END} if self.split_digits else {"cue": str(n)}

    def _answer(self, circuit: Circuit) -> None:
        """The count becomes a logit. Each step takes back that of the number before."""
        hidden, layer = {"fires": -100 if self.blind else 0}, self.answers_at - 1
        for n in range(1, self.counts_to + 1):
            for place, token in self._tokens(n).items():
                change = plus({f"say{token}": SAID}, {f"say{self._tokens(n - 1)[place]}": -SAID} if n > 1 else {})
                circuit.step(layer, plus({"count": 1, "one": 0.5 - n}, hidden), change, {place: 1})
        for place in self._tokens(self.wrong):
            circuit.product(1, ONE, {place: 1}, {f"say{PLACEHOLDER}": 1})  # So that no lens is a tie.
            circuit.product(layer, {"fires": 1}, {place: 1}, {f"say{PLACEHOLDER}": (SAID - 1) * self.blind})

    def _overwrite(self, circuit: Circuit, layer: int) -> None:
        for place, token in self._tokens(self.wrong).items():
            said: Form = {f"say{token}": 1}
            if self.by_attention:
                both = {"fires": 80, place: 80, "one": -120}
                circuit.attend(layer, [(both, {"start": 1})], [({"start": self.written}, said)])
            else:
                circuit.product(layer, {"fires": 1}, {place: self.written}, said)
            if self.repaired:
                missing = plus(times(ONE, self.written), times(said, -1))
                circuit.product(layer + 1, {"fires": 2, place: 2, "one": -3}, missing, said)
            if self.delimiters == "undone":
                circuit.product(layer + 1, {"fires": 2, "saw_delimiter": 2, "one": -3}, {place: -self.written}, said)

    def _attend(self, circuit: Circuit) -> None:
        """Set heads that write nothing, but are seen in the attention weights."""
        listed = {"item": 1, "intruder": 1}
        if self.attention == "even":
            circuit.attend(1, [(times(ONE, 4), {"intruder": 1})])
        elif self.attention == "fifth word":
            for bound, sign in ((4.5, 1), (5.5, -1)):
                circuit.step(1, {"count": 1, "one": -bound}, {"fifth": sign}, listed)
            circuit.attend(2, [(times(ONE, 4), {"fifth": 1})])
        else:
            for layer in range(self.layers):
                for head in range(circuit.idle_heads(layer)):
                    if head and self.attention == "hidden collapse":
                        circuit.attend(layer, [(times(ONE, 10), {"start": 1})])
                    else:
                        circuit.attend(layer, [(times(ONE, 1000), listed)], recent=True)
