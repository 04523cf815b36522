"""Our ids and P(n) beside those of plain transformers, over families, tokenizers, templates and prompts."""

import os
import warnings
from copy import deepcopy
from datetime import datetime
from functools import cache
from types import SimpleNamespace
from unittest import mock

import plain_answers
import pytest
import tiny
import transformers
from hypothesis import example, given
from hypothesis import strategies as st
from tokenizers import processors
from transformers.utils import chat_template_utils

from artifact import api
from artifact.base.errors import CannotRunError, Caution, UsageError
from artifact.models.prompts import Chat
from artifact.rehearsal import vocabulary

pytestmark = pytest.mark.filterwarnings("ignore::artifact.base.errors.Caution")
WORDS = ["Count", "fig", "plum", "figs", "Answer", "the"]


def pieces(words=(), legacy=False, **options):
    """As SentencePiece: a dummy prefix, bytes for the rest, and a BOS."""
    spelt = [*WORDS, *(f"▁{word}" for word in [*WORDS, *words])]
    merges = list(dict.fromkeys((word[:n], word[n]) for word in spelt for n in range(1, len(word))))
    single = ["<unk>", "<s>", "</s>", *(f"<0x{n:02X}>" for n in range(256)), "▁", *map(chr, range(33, 127))]
    vocab = {token: n for n, token in enumerate(dict.fromkeys([*single, *map("".join, merges)]))}
    return transformers.LlamaTokenizer(vocab=vocab, merges=merges, add_bos_token=True, legacy=legacy, **options)


def bytes_with_bos():
    tokenizer = vocabulary.train(tiny.PARAMS, "llama")
    tokenizer.bos_token = "<|im_start|>"
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        single="<|im_start|> $A", special_tokens=[("<|im_start|>", tokenizer.bos_token_id)]
    )
    return tokenizer


TOKENIZERS = {
    "digits apart": lambda: vocabulary.train(tiny.PARAMS, "qwen2"),
    "whole numbers, with a BOS": bytes_with_bos,
    "a space joins a number": lambda: vocabulary.train(
        tiny.PARAMS, "gpt2", r" ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+", [f" {n}" for n in range(20)]
    ),
    "pieces": pieces,
    "pieces, with a space after each special token": lambda: pieces(legacy=True),
    "pieces, where a space joins a digit": lambda: pieces("0123456789"),
}
MESSAGE = "{{ messages[-1].content }}"
TEMPLATES = {
    "none": None,
    "turns": vocabulary.chat_template("llama"),
    "trims": "{{ bos_token or '' }}[INST] {{ messages[-1].content | trim }} [/INST]",
    "ends in a space": f"User: {MESSAGE}{{{{ '\\nAssistant: ' }}}}",
    "ends in a special token": f"{MESSAGE}{{{{ eos_token }}}}",
    "dated": f"{{% set form = '%-d %B %Y, 100%%d' %}}{{{{ strftime_now(form) }}}}\n{MESSAGE}{{{{ '\\n' }}}}",
}


@cache
def reader(kind, template):
    tokenizer = TOKENIZERS[kind]()
    tokenizer.chat_template = TEMPLATES[template]
    return tokenizer


@cache
def network(family):
    return tiny.build(family, layers=2, vocab_size=2500).network


def plain_ids(tokenizer, message, more):
    """Of the prompt's text with more after it, on the date that the product fixes."""
    if not tokenizer.chat_template:
        return tokenizer(f"{message}\nAnswer: {more}")["input_ids"]
    with mock.patch.object(chat_template_utils, "datetime", SimpleNamespace(now=lambda: datetime(2026, 7, 2))):
        turns = [{"role": "user", "content": message}]
        text = tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)
        return (
            plain_answers.chat_ids(tokenizer, message)
            if not more
            else tokenizer.encode(text + more, add_special_tokens=False)
        )


spaces = st.sampled_from(["", " ", "\n", " \n"])
bodies = st.lists(st.sampled_from([*WORDS, " ", ", ", "\n", "7", "é", "三", "{x}"]), max_size=8).map("".join)


@pytest.mark.slow
@given(
    st.sampled_from(tiny.TEXT_FAMILIES),
    st.sampled_from(list(TOKENIZERS)),
    st.sampled_from(list(TEMPLATES)),
    st.tuples(spaces, st.just("Count "), bodies, st.just(" plum"), spaces).map("".join),
    st.sampled_from(["", "Answer: ", "Answer:"]),
)
@example("llama", "pieces", "none", "Count plum", "")
@example("llama", "pieces, where a space joins a digit", "none", "Count plum", "")
@example("phi3", "pieces, with a space after each special token", "ends in a special token", "Count plum", "")
@example("mistral", "pieces", "trims", " \nCount plum\n", "")
@example("smollm3", "whole numbers, with a BOS", "dated", "Count plum", "")
@example("gpt2", "a space joins a number", "ends in a space", "Count plum", "")
def test_ids_and_probabilities_are_those_of_plain_transformers(family, kind, template, message, prefix):
    tokenizer, counts = reader(kind, template), [3, 12]
    counter = api.load(network(family), tokenizer, answer_prefix=prefix)
    prompt = counter.prompt(message, last=r"m(?=\s*$)")
    replies = [plain_ids(tokenizer, message, f"{prefix}{n}") for n in counts]
    # A closing space is the reply's only where the tokenizer makes it so.
    ids = os.path.commonprefix([plain_ids(tokenizer, message, prefix), *replies])  # noqa: RUF071
    assert list(prompt.encoded.ids) == ids and len(plain_ids(tokenizer, message, prefix)) - len(ids) <= 1
    assert prompt.last.text[0].endswith("m")
    expected = [plain_answers.chance(network(family), tokenizer, ids, reply[len(ids) :]) for reply in replies]
    assert list(counter.answer(prompt, counts)) == pytest.approx(expected, rel=1e-3)


def test_no_role_is_found_in_what_a_template_has_trimmed():
    counter = api.load(network("llama"), reader("pieces", "trims"))
    with pytest.raises(UsageError, match="span of 'end'"):
        counter.prompt("Count the figs\n", end="\n")


def test_a_template_that_rewrites_a_message_is_refused_with_that_message():
    tokenizer = deepcopy(reader("pieces", "none"))
    tokenizer.chat_template = "{{ messages[-1].content | replace('fig', 'plum') }}:"
    with pytest.raises(CannotRunError, match="alters the message 'One fig'"):
        Chat(tokenizer, tiny.DATE).prompt("One fig")


def test_an_end_of_text_that_the_tokenizer_appends_is_left_out_and_that_is_said():
    tokenizer = pieces(add_eos_token=True)
    with pytest.warns(Caution, match="ends each text with a special token"):
        counter = api.load(network("llama"), tokenizer)
    assert [*counter.prompt("Count").encoded.ids, tokenizer.eos_token_id] == plain_ids(tokenizer, "Count", "")


def test_a_template_that_is_told_not_to_think_says_so():
    tokenizer = deepcopy(reader("pieces", "none"))
    tokenizer.chat_template = f"{MESSAGE}{{{{ ' Now:' if enable_thinking is false }}}}"
    with warnings.catch_warnings(record=True, action="always") as caught:
        api.load(network("llama"), tokenizer).list_prompt(3)
    assert sum("enable_thinking=False" in str(warning.message) for warning in caught) == 1


def test_the_lens_reads_the_digits_where_a_space_would_come_first():
    counter = api.load(
        network("phi3"), reader("pieces, with a space after each special token", "ends in a special token")
    )
    assert set(counter.lens("Count")["d2"]) <= set(range(1, 10))
