"""The configuration of the papers' checkpoints, and the widths of their stand-ins.

For each checkpoint, `checkpoints/` holds the configuration files that its makers (Meta, Qwen or OpenGVLab) published.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

MAKERS_FILES: dict[str, dict[str, Any]] = {
    path.stem: json.loads(path.read_bytes()) for path in sorted(Path(__file__).with_name("checkpoints").glob("*.json"))
}


class DecoderWidths(NamedTuple):
    """The widths of a decoder, under the names that a transformers config gives them."""

    hidden_size: int
    num_attention_heads: int
    num_key_value_heads: int
    intermediate_size: int
    vocab_size: int | None  # None means the size of the tokenizer's vocabulary.
    tie_word_embeddings: bool = False


NARROW = DecoderWidths(32, 2, 1, 64, None)
# Heads of width 128, as in the checkpoints, so that a GPU picks the same kernels.
REAL_HEADS = DecoderWidths(256, 2, 1, 512, None)
NARROW_TOWER = (2, 16, 2, 32)  # A vision tower's blocks, width, heads and the width of its MLP.
