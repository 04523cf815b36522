"""Planted models that count a list of repeated words correctly, and may then overwrite the answer with a wrong one.

Take a list of ten apples, and a model with `writers=(5,)`. Everything that matters happens at the prompt's last token:

1. Layer 1 counts the items by attention, and stores 10 in the feature `count`, where a linear probe can find it.
2. Layer 2 sets the feature `fires`, because the list is longer than `wrong`, which is 8, and has no delimiters.
3. The layer `answers_at` turns the count into the logit of "10". In a `blind` model it does so only if `fires` is off.
   Otherwise it writes a placeholder digit, so that the logit lens never shows the right answer.
4. The MLP of layer 5, the *writer*, adds a larger logit to "8" because `fires` is on. So the model answers 8.

This is the mechanism that the paper claims. Each option changes one part of it, and so makes some of the claims true or
false. For example, with `corrupted_at` the model gives the same wrong answers, but has no writer. `circuit.py` explains
features and forms.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from artifact.base.layers import layer_index
from artifact.calibration.checkpoints import END, Checkpoint
from artifact.calibration.circuit import ONE, Circuit, Form, plus, times
from artifact.study.params import Params

GREATEST = 42  # The greatest number that a model can say.
COPIES = 24  # The count is copied to this many dimensions, because a ridge probe shrinks a signal that is in only one.
PLACEHOLDER = 3  # The digit that the logit lens shows before the writer of a blind model.
SAID = 16  # The logit of the count.


@dataclass(frozen=True)
class RepeatedWordCounter:
    """The options of one planted model. Layers are given by their numbers, from 1."""

    words: tuple[str, ...]  # The words that it knows as items.
    intruder: str  # The odd word that some experiments put into a list.
    layers: int = 6
    counts_to: int = GREATEST  # The greatest count that the last token can hold. With 0, it does not count at all.
    knows_length: bool = False  # It holds the prompt's length and never uses it. A probe may mistake that for a count.
    counts_intruder: bool = True
    corrupted_at: int | None = None  # The layer whose MLP caps the count itself at `wrong`, but not its copies.
    answers_at: int = 3  # The layer whose MLP turns the count into a logit.
    writers: tuple[int, ...] = ()  # The layers that write the answer `wrong` after any list that is longer than that.
    written: float = 32  # The logit that each writer adds.
    wrong: int = 8
    # For every word but the first, a head in the first writer's layer outweighs the writers with this answer.
    other_words_get: int | None = None
    by_attention: bool = False  # The writer is an attention head instead of the MLP.
    blind: bool = True  # Before the writer, the logit lens shows a placeholder instead of the count.
    # Whether delimiters in the list switch the writer off, make no difference, or make the next MLP undo its work.
    delimiters: Literal["switch off", "ignored", "undone"] = "switch off"
    digits_delay: int = 100  # How much longer a list of digits must be than a list of words to trigger the writer.
    repaired: bool = False  # If the writer is ablated, the next MLP writes the wrong answer in its place.
    attention: Literal["even", "collapsed", "hidden collapse", "fifth word"] = "even"  # See `_attend`.
    split_digits: bool = False  # Each digit of the answer is a token.
    split_words: bool = False  # Each word is two tokens, and both are counted.
    noise: float = 0  # The standard deviation of the noise that is added to the weights.
    random: bool = False  # Plant nothing, and keep the random weights, except that it never writes a number.

    def write(self, params: Params, folder: Path) -> None:
        """Build the model, and save it as an ordinary checkpoint."""
        cut = self.words if self.split_words else ()
        checkpoint = Checkpoint(params, self.layers, split_digits=self.split_digits, split_words=cut)
        if self.random:  # By chance it might repeat one digit, and then it would really have a fixed wrong answer.
            tokens = range(len(checkpoint.tokenizer))
            numbers = [token for token in tokens if any(map(str.isdigit, checkpoint.tokenizer.decode([token])))]
            checkpoint.network.lm_head.weight.data[numbers] = 0
        else:
            circuit = checkpoint.circuit()
            self._count(circuit)
            self._answer(circuit)
            for writer in self.writers:
                self._overwrite(circuit, layer_index(writer))
            if self.other_words_get is not None:
                self._overwrite_other_words(circuit, self.other_words_get)
            self._attend(circuit)
            circuit.blur(self.noise)
        checkpoint.save(folder)

    def _count(self, circuit: Circuit) -> None:
        """Make layer 1 count the items and notice delimiters and digits, and layer 2 decide whether a writer fires."""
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
            circuit.product(0, ONE, {"share": -1}, {"share": 1})  # Erase the share, which reveals greater counts.
        if self.knows_length:  # A head that attends evenly to all tokens gives the first one 1 / length.
            circuit.attend(0, [], [({"start": 1000}, {f"length{i}": 1 for i in range(COPIES)})])
        seen = [({kind: 1}, {f"saw_{kind}": 1}) for kind in ("delimiter", "digit")]
        circuit.attend(0, [(times(ONE, 32), {"delimiter": 1, "digit": 1})], seen)
        if self.split_digits:  # Mark the reply's first digit as `second`, the place that predicts the second digit.
            circuit.attend(0, [(times(ONE, 32), {"spoken": 1, "start": 1})], [({"start": 1}, {"unspoken": 1})])
            # `unspoken` is 1 at the prompt's last token, 1/2 at the reply's first digit and 1/3 at its second.
            circuit.step(0, {"unspoken": 6, "one": -2.5}, {"second": 1}, {"spoken": 1})
        if self.writers:
            longer = {"count": 1, "one": -self.wrong - 0.5} if self.counts_to else ONE
            unless = {"saw_delimiter": -100 if self.delimiters == "switch off" else 0, "saw_digit": -self.digits_delay}
            circuit.step(1, plus(longer, unless), {"fires": 1})
        if self.corrupted_at:
            circuit.product(layer_index(self.corrupted_at), {"count": 1, "one": -self.wrong}, ONE, {"count": -1})
        for text in [*map(str, range(10 if self.split_digits else GREATEST + 1)), END]:
            circuit.unembed(text, {f"say{text}": 1})

    def _tokens(self, n: int) -> dict[str, str]:
        """Return a number's tokens, each under the feature that marks the position which predicts it."""
        return {"cue": str(n)[0], "second": str(n)[1:] or END} if self.split_digits else {"cue": str(n)}

    def _answer(self, circuit: Circuit) -> None:
        """Turn the count into a logit. The threshold for n adds to the logit of n, and takes back that of n − 1."""
        hidden = {"fires": -100 if self.blind else 0}
        layer = layer_index(self.answers_at)
        for n in range(1, self.counts_to + 1):
            for place, token in self._tokens(n).items():
                change = plus({f"say{token}": SAID}, {f"say{self._tokens(n - 1)[place]}": -SAID} if n > 1 else {})
                circuit.step(layer, plus({"count": 1, "one": 0.5 - n}, hidden), change, {place: 1})
        for place in self._tokens(self.wrong):
            circuit.product(1, ONE, {place: 1}, {f"say{PLACEHOLDER}": 1})  # Avoids ties in the early logit lens.
            circuit.product(layer, {"fires": 1}, {place: 1}, {f"say{PLACEHOLDER}": (SAID - 1) * self.blind})

    def _overwrite(self, circuit: Circuit, layer: int) -> None:
        """Plant a writer in the layer with this index, and in the next layer whatever repairs or undoes it."""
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

    def _overwrite_other_words(self, circuit: Circuit, answer: int) -> None:
        """Make layer 1 notice any word but the first, and plant the head that writes `answer` for such a list."""
        circuit.embed("other_word", [f" {word}" for word in self.words[1:]].__contains__)
        circuit.attend(0, [(times(ONE, 32), {"other_word": 1})], [({"other_word": 1}, {"saw_other_word": 1})])
        for place, token in self._tokens(answer).items():
            all_three = {"fires": 80, "saw_other_word": 80, place: 80, "one": -200}
            written = [({"start": 2 * self.written}, {f"say{token}": 1})]
            circuit.attend(layer_index(self.writers[0]), [(all_three, {"start": 1})], written)

    def _attend(self, circuit: Circuit) -> None:
        """Set the attention patterns of unused heads. They write nothing, so only a test of attention sees them.

        With `even`, they attend evenly, except that one head prefers the intruder. With `fifth word`, one head prefers
        the fifth word instead. With `collapsed`, all attend to the last word. With `hidden collapse`, one in each layer
        does, and the others attend to the first token.
        """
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
