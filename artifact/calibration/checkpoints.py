"""Small networks of real architectures, with a convenient tokenizer, in which to plant a mechanism."""

from collections.abc import Sequence
from pathlib import Path

import torch

from artifact.calibration.circuit import ROPE_THETA, SHAPE, Circuit
from artifact.models.weights import auto_class
from artifact.rehearsal import stand_ins, vocabulary
from artifact.study.params import Params

START, CUE, END = "<|start|>", "<|answer|>", "<|im_end|>"  # The first and last tokens of a prompt, and a reply's end.


def _token_pattern(split_digits: bool, split_words: Sequence[str]) -> str:
    """Return the regular expression that cuts text into tokens.

    A quoted word and a digit after a space are tokens of their own. So the word that a question quotes is not mistaken
    for an item of the list, and a digit in a list is not mistaken for one of the reply.
    """
    halves = "".join(f" ?{word[:2]}(?={word[2:]}\\b)|" for word in split_words)
    return rf""" ?"\w+"| integer,|{halves} ?\p{{L}}+| \d|\d{{1,{1 if split_digits else 3}}}| ?[^\s\w]|\s*\n|\s+"""


class Checkpoint:
    """A Llama, or with `vision` a Qwen2.5-VL, whose weights are random until `circuit` clears them.

    With `split_digits`, each digit of a number is a token. Each of `split_words` is cut in two after its second letter.
    """

    def __init__(
        self,
        params: Params,
        layers: int,
        *,
        vision: bool = False,
        split_digits: bool = False,
        split_words: Sequence[str] = (),
    ) -> None:
        family = "qwen2_5_vl" if vision else "llama"
        quoted = [f' "{word}"' for word in [*vocabulary.words(params), *range(10)]]
        extra_tokens = [*quoted, *(f" {digit}" for digit in range(10)), " integer,", " |", " \n"]
        tokenizer = vocabulary.train(params, family, _token_pattern(split_digits, split_words), extra_tokens)
        tokenizer.add_tokens([START, CUE], special_tokens=True)
        tokenizer.chat_template = START + tokenizer.chat_template + CUE
        config, self.reader = stand_ins.parts(family, layers, tokenizer, SHAPE)
        config.get_text_config().rope_parameters["rope_theta"] = ROPE_THETA
        torch.manual_seed(0)
        self.tokenizer, self.network = tokenizer, auto_class(family).from_config(config, dtype=torch.float32)

    def circuit(self) -> Circuit:
        """Clear the network, and plant what every mechanism needs.

        The feature `start` marks a prompt's first token, `cue` its last, and `spoken` a number in the reply. After a
        number, the model ends its reply.
        """
        circuit = Circuit(self.network, self.tokenizer)
        circuit.embed("start", START.__eq__)
        circuit.embed("cue", CUE.__eq__)
        circuit.embed("spoken", str.isdigit)
        circuit.unembed(END, {"spoken": 12})
        return circuit

    def save(self, folder: Path) -> None:
        """Write the network and its tokenizer or processor as an ordinary checkpoint."""
        self.network.save_pretrained(folder)
        self.reader.save_pretrained(folder)
