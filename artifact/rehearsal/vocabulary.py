"""A small byte-level tokenizer for a stand-in, trained on the prompts so that they have about their real lengths."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

from artifact.catalog.papers import PAPERS
from artifact.study.params import Params

SYSTEM = "You are a helpful assistant who answers each question that the user asks."
# Llama 3 has a token for each number of up to three digits. The other families split numbers into digits.
PIECES = r"[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,%d}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
IMAGE_TOKENS = {
    "qwen2_5_vl": {
        "vision_start_token": "<|vision_start|>",
        "vision_end_token": "<|vision_end|>",
        "image_token": "<|image_pad|>",
        "video_token": "<|video_pad|>",
    },
    "internvl": {
        "start_image_token": "<img>",
        "end_image_token": "</img>",
        "context_image_token": "<IMG_CONTEXT>",
        "video_token": "<video>",
    },
    "idefics3": {
        "image_token": "<image>",
        "fake_image_token": "<fake_token_around_image>",
        "global_image_token": "<global-img>",
        "end_of_utterance_token": "<end_of_utterance>",
    },
}
IMAGE_MARKS = {
    "qwen2_5_vl": "<|vision_start|><|image_pad|><|vision_end|>",
    "internvl": "<IMG_CONTEXT>\n",
    "idefics3": "<image>",
}


def chat_template(family: str) -> str:
    """Return a ChatML template with a default system turn, which marks an image as this family does."""
    parts = "{% for part in turn.content %}{{ part.text if part.type == 'text' else image }}{% endfor %}"
    return (
        f"{{% set image = {IMAGE_MARKS.get(family, '')!r} %}}"
        f"{{% if messages[0].role != 'system' %}}<|im_start|>system\n{SYSTEM}<|im_end|>\n{{% endif %}}"
        "{% for turn in messages %}<|im_start|>{{ turn.role }}\n"
        f"{{% if turn.content is string %}}{{{{ turn.content }}}}{{% else %}}{parts}{{% endif %}}<|im_end|>\n"
        "{% endfor %}<|im_start|>assistant{{ '\\n' }}"
    )


def train(params: Params, family: str, pieces: str | None = None, more: Sequence[str] = ()) -> Any:
    """Train a BPE tokenizer in which each word of the papers' prompts is one token.

    `pieces` replaces the regular expression that cuts the text before merging, and `more` is added to the corpus.
    """
    tokenizer = Tokenizer(models.BPE())
    split = pre_tokenizers.Split(Regex(pieces or PIECES % (3 if family == "llama" else 1)), "isolated")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(False, use_regex=False)])
    tokenizer.decoder = decoders.ByteLevel()
    named = IMAGE_TOKENS.get(family, {})
    trainer = trainers.BpeTrainer(
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        special_tokens=["<|im_start|>", "<|im_end|>", *named.values()],
        show_progress=False,
    )
    tokenizer.train_from_iterator([*_corpus(params), *more], trainer)
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        eos_token="<|im_end|>",
        pad_token="<|im_end|>",
        chat_template=chat_template(family),
        extra_special_tokens=named,
    )


def words(params: Params) -> list[str]:
    """Return every word in the papers' parameters, which include their prompts, and in the system turn."""
    sections = "".join(getattr(params, name).model_dump_json() for paper in PAPERS.values() for name in paper.sections)
    return sorted(set(re.findall("[A-Za-z]+", f"{SYSTEM} system {sections}")))


def _corpus(params: Params) -> Iterator[str]:
    for word in words(params):
        yield from (word, f" {word}")
    yield from map(str, range(100))
