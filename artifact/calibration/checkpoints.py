"""Empty checkpoints of supported families, to plant mechanisms in."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

from artifact.calibration.circuit import ROPE_THETA, SHAPE, Circuit
from artifact.rehearsal import stand_ins, vocabulary
from artifact.study.params import Params

START, CUE, END = "<|start|>", "<|answer|>", "<|im_end|>"  # The first and last tokens of a prompt, and a reply's end.


def pieces(split_digits: bool, split_words: Sequence[str]) -> str:
    """Return the pattern that cuts text into tokens. A quoted word, or a digit in a list, has a token of its own."""
    halves = "".join(f" ?{word[:2]}(?={word[2:]}\\b)|" for word in split_words)
    return rf""" ?"\w+"| integer,|{halves} ?\p{{L}}+| \d|\d{{1,{1 if split_digits else 3}}}| ?[^\s\w]|\s*\n|\s+"""


class Checkpoint:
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
        words = [f' "{word}"' for word in [*vocabulary.words(params), *range(10)]] + [
            f" {digit}" for digit in range(10)
        ]
        tokenizer = vocabulary.train(
            params, family, pieces(split_digits, split_words), [*words, " integer,", " |", " \n"]
        )
        tokenizer.add_tokens([START, CUE], special_tokens=True)
        tokenizer.chat_template = START + tokenizer.chat_template + CUE
        config, self.reader = stand_ins.parts(family, layers, tokenizer, SHAPE)
        config.get_text_config().rope_parameters["rope_theta"] = ROPE_THETA
        auto: Any = transformers.AutoModelForImageTextToText if vision else transformers.AutoModelForCausalLM
        torch.manual_seed(0)
        self.tokenizer, self.network = tokenizer, auto.from_config(config, dtype=torch.float32)

    def circuit(self) -> Circuit:
        """Return the network at zero, but that it knows a prompt's first and last tokens, and ends after a number."""
        circuit = Circuit(self.network, self.tokenizer)
        circuit.embed("start", START.__eq__)
        circuit.embed("cue", CUE.__eq__)
        circuit.embed("spoken", str.isdigit)
        circuit.unembed(END, {"spoken": 12})
        return circuit

    def save(self, folder: Path) -> None:
        self.network.save_pretrained(folder)
        self.reader.save_pretrained(folder)
