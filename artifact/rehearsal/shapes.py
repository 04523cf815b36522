"""The widths of the papers' checkpoints, as their config.json files give them."""

from typing import NamedTuple


class Shape(NamedTuple):
    hidden_size: int
    num_attention_heads: int
    num_key_value_heads: int
    intermediate_size: int
    vocab_size: int | None  # None takes the tokenizer's.
    tie_word_embeddings: bool = False


NARROW = Shape(32, 2, 1, 64, None)
REAL_HEADS = Shape(256, 2, 1, 512, None)  # Heads of 128, as in the checkpoints, so that a GPU picks the same kernels.
SHAPES = {
    "llama-1b": Shape(2048, 32, 8, 8192, 128256, True),
    "llama-3b": Shape(3072, 24, 8, 8192, 128256, True),
    "qwen-1.5b": Shape(1536, 12, 2, 8960, 151936, True),
    "qwen-3b": Shape(2048, 16, 2, 11008, 151936, True),
    "qwen-7b": Shape(3584, 28, 4, 18944, 152064),
    "llama3-8b": Shape(4096, 32, 8, 14336, 128256),
    "qwen-vl-7b": Shape(3584, 28, 4, 18944, 152064),
    "internvl-8b": Shape(4096, 32, 8, 12288, 151936),
}
# Vision towers by family: blocks, width, heads and the MLP's width.
NARROW_TOWER = (2, 16, 2, 32)
TOWERS = {"qwen2_5_vl": (32, 1280, 16, 3420), "internvl": (24, 1024, 16, 4096)}
