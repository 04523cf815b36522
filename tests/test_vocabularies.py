"""Prompts under the makers' own vocabularies and chat templates."""

from datetime import datetime
from functools import cache
from importlib.metadata import distribution
from itertools import product
from types import SimpleNamespace

import pytest
import transformers
from tiny import DATE, PARAMS
from transformers.convert_slow_tokenizer import TikTokenConverter
from transformers.utils import chat_template_utils

from artifact.models.model import Model
from artifact.models.prompts import Chat
from artifact.papers.countscope import drawing, lists
from artifact.papers.countscope.measure.setting import ImageSetting, TextSetting
from artifact.papers.routing.stimuli import Cases
from artifact.rehearsal import stand_ins, vocabulary

CASES = Cases(PARAMS.routing.stimuli)
PIECES = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,%d}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
BOS = "<|begin_of_text|>"
QWEN_IMAGE_TOKENS = vocabulary.IMAGE_TOKENS["qwen2_5_vl"]
MAKERS = {
    "llama": (
        ("llama-models", "llama_models/llama3/tokenizer.model"),
        PIECES % 3,
        [BOS, "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"],
    ),
    "qwen": (
        ("qwen-agent", "qwen_agent/utils/qwen.tiktoken"),
        PIECES % 1,
        ["<|im_start|>", *QWEN_IMAGE_TOKENS.values(), "<|im_end|>"],
    ),
}
TEMPLATES = ["llama3", "llama3_2", "qwen2_5"]


@cache
def converted(maker):
    (package, path), pattern, special = MAKERS[maker]
    file = str(distribution(package).locate_file(path))
    return TikTokenConverter(vocab_file=file, pattern=pattern, extra_special_tokens=special).converted()


@cache
def chat(template):
    maker = template[:5] if template.startswith("llama") else "qwen"
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=converted(maker),
        eos_token=MAKERS[maker][2][-1],
        chat_template=distribution("trl").locate_file(f"trl/chat_templates/{template}.jinja").read_text(),
        **(
            {"bos_token": BOS, "add_bos_token": True}
            if maker == "llama"
            else {"extra_special_tokens": QWEN_IMAGE_TOKENS}
        ),
    )
    return Chat(tokenizer, DATE)


def words(of, prompt, positions):
    return of.decode([prompt.ids[position] for position in positions]).strip()


def text_setting(template):
    return TextSetting(SimpleNamespace(chat=chat(template), layers=[]), PARAMS.countscope, "", None)


@pytest.mark.parametrize(
    ("template", "case", "length", "first"),
    [
        ("llama3_2", CASES.p1(), 68, 43),
        ("llama3_2", CASES.p3(), 64, 39),
        ("qwen2_5", CASES.p1(), 62, 37),
        ("qwen2_5", CASES.p3(), None, 33),
    ],
)
def test_lengths_and_list_positions_are_those_that_the_routing_authors_recorded(template, case, length, first):
    stimulus = CASES.write(case)
    prompt = chat(template).prompt(stimulus["message"])
    assert [prompt.tokens(*span) for span in stimulus["spans"]] == [(first + index,) for index in range(10)]
    assert length in (None, len(prompt))


@pytest.mark.parametrize("template", TEMPLATES[:2])
def test_there_is_one_bos_though_the_tokenizer_would_add_another(template):
    tokenizer = chat(template).tokenizer
    assert tokenizer(chat(template).render("Hello"))["input_ids"].count(tokenizer.bos_token_id) == 2
    assert chat(template).prompt("Hello").ids.count(tokenizer.bos_token_id) == 1


def test_todays_date_changes_no_token(monkeypatch):
    ours, plain = set(), set()
    for today in (datetime(2026, 5, 2), datetime(2031, 12, 25)):
        monkeypatch.setattr(chat_template_utils, "datetime", SimpleNamespace(now=lambda today=today: today))
        ours.add(chat("llama3_2").prompt("Hello").ids)
        plain.add(chat("llama3_2").tokenizer.apply_chat_template([{"role": "user", "content": "Hi"}], tokenize=False))
    assert (len(ours), len(plain)) == (1, 2)
    assert DATE in chat("llama3_2").render("Hello")


@pytest.mark.parametrize("template", TEMPLATES[1:])
def test_spans_of_every_routing_prompt_decode_to_their_items(template):
    for stimulus in map(CASES.write, CASES.all()):
        prompt = chat(template).prompt(stimulus["message"])
        covered = [words(chat(template), prompt, prompt.tokens(*span)) for span in stimulus["spans"]]
        assert covered == [stimulus["message"][start:end] for start, end in stimulus["spans"]]


@pytest.mark.parametrize("template", ["llama3", "qwen2_5"])
def test_spans_of_every_countscope_list_decode_to_their_items(template):
    setting, of = text_setting(template), chat(template)
    for stimulus in {row["text"]: row for row in lists.rows(PARAMS, PARAMS.profiles["paper"])}.values():
        for layout, question in product(
            ["first", "last"], ["general", "specific"][: 1 + (stimulus["set"] == "accuracy")]
        ):
            prompt = setting.prompt(stimulus, layout, question)
            assert words(of, prompt.encoded, prompt.context) == stimulus["text"]
            assert words(of, prompt.encoded, prompt.question).endswith("sentence?")
            for position, item in zip(prompt.items, stimulus["items"], strict=True):
                assert item.endswith(words(of, prompt.encoded, [position]) or "nothing")
            marks = [stimulus["text"][start:end] for start, end in stimulus["separator_spans"]]
            assert [words(of, prompt.encoded, [position]) for position in prompt.separators] == marks


@pytest.mark.parametrize("template", ["llama3", "qwen2_5"])
@pytest.mark.parametrize("fruit", ["peach", "mango", "coconut", "cherry", "plum"])
def test_a_first_fruit_of_two_tokens_is_read_at_its_last(template, fruit):
    prompt = text_setting(template).prompt({"items": [fruit] * 3} | lists.write([fruit] * 3))
    start = prompt.context[0]
    assert words(chat(template), prompt.encoded, [start, start + 1]) == fruit
    assert (prompt.items, prompt.separators) == ((start + 1, start + 3, start + 5), (start + 2, start + 4))


@pytest.mark.parametrize("layout", ["first", "last"])
def test_image_prompts_under_qwens_own_template(layout):
    config, processor = stand_ins.parts("qwen2_5_vl", 1, chat("qwen2_5_vl").tokenizer)
    model = Model(
        transformers.AutoModelForImageTextToText.from_config(config), Chat(processor.tokenizer, DATE, processor)
    )
    stimulus = {"image": {"bytes": drawing.picture(84)}, "corners": [[56, 28]], "object_px": 28, "grid": 3}
    stimulus["image_px"] = 84
    prompt = ImageSetting(model, PARAMS.countscope, "", None).prompt(stimulus, layout)
    assert words(model.chat, prompt.encoded, prompt.question) == "How many objects are there in the image?"
    assert [prompt.encoded.ids[position] for position in prompt.context] == [config.image_token_id] * 9
    assert prompt.items == (prompt.context[5],)


def test_numbers_are_one_token_in_llama_and_a_token_a_digit_in_qwen():
    assert [len(chat(template).tokens_alone(n)) for template in TEMPLATES[1:] for n in (1, 10)] == [1, 1, 1, 2]
