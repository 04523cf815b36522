"""A researcher's own images, points and processors, beside plain transformers."""

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
from PIL import Image
from tokenizers import processors

from artifact import api
from artifact.base.errors import UsageError

pytestmark = pytest.mark.filterwarnings("ignore::artifact.base.errors.Caution")
ASK = "How many stars?"
NOISE = np.random.default_rng(0).integers(0, 256, (60, 110, 4), np.uint8)


def loaded(family="qwen2_5_vl", edit=lambda _: None):
    built = tiny.build(family, layers=2)
    edit(built.chat.processor)
    return api.load(built.network, built.chat.processor)


def assert_plain(counter, given, plain):
    """The ids and the last layer's input are those that the processor and the network give for `plain`."""
    model, prompt = counter.model, counter.prompt(ASK, image=given, word="stars")
    turns = [{"role": "user", "content": [{"type": "image", "image": plain}, {"type": "text", "text": ASK}]}]
    inputs = model.chat.processor.apply_chat_template(
        turns,
        add_generation_prompt=True,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
        processor_kwargs=dict(model.family.vision.untiled_options),
    ).to(model.device)
    assert list(prompt.encoded.ids) == inputs["input_ids"][0].tolist() and prompt.word.text == [" stars"]
    with torch.no_grad():
        expected = model.network(**inputs, output_hidden_states=True).hidden_states[1][0, -1].cpu()
    np.testing.assert_allclose(counter.states(prompt.tokens[-1], layers=2)[0, 0], expected, atol=1e-4)


@pytest.mark.parametrize("family", ["qwen2_5_vl", "internvl", "idefics3"])
def test_an_image_of_any_mode_is_read_as_the_processor_reads_it(family):
    counter, palette = loaded(family), Image.fromarray(NOISE[..., :3]).quantize(4)
    palette.info["transparency"] = 0
    for image in (palette, *(Image.fromarray(NOISE).convert(mode) for mode in ("RGBA", "LA", "CMYK", "1"))):
        assert_plain(counter, image, image)
    assert_plain(counter, NOISE[..., :3], NOISE[..., :3])


def test_a_file_is_turned_upright_and_its_transparency_is_white(tmp_path):
    counter, (exif := Image.Exif())[0x0112] = loaded(), 6
    Image.fromarray(NOISE[..., :3]).save(tmp_path / "turned.png", exif=exif)
    assert_plain(counter, tmp_path / "turned.png", str(tmp_path / "turned.png"))
    Image.new("RGBA", (56, 56)).save(tmp_path / "clear.png")
    assert_plain(counter, tmp_path / "clear.png", Image.new("RGB", (56, 56), "white"))


def image_last(processor):
    processor.chat_template = processor.chat_template.replace("in turn.content", "in turn.content | reverse")


def adding_a_bos(processor):
    tokenizer = processor.tokenizer
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        single="<|im_end|> $A", special_tokens=[("<|im_end|>", tokenizer.eos_token_id)]
    )


def shrinking(processor):
    processor.image_processor.size = type(processor.image_processor.size)(shortest_edge=784, longest_edge=8 * 784)


@pytest.mark.parametrize("edit", [image_last, adding_a_bos, shrinking])
def test_another_processor_gives_its_own_tokens(edit):
    assert_plain(loaded(edit=edit), image := Image.fromarray(NOISE), image)


def test_points_in_any_form_fall_on_the_grid_that_the_processor_makes():
    counter, image = loaded(edit=shrinking), Image.new("RGB", (2000, 1000))
    points = [(1999.5, 0), (499.9, 500)]
    for given in (points, np.array(points), pd.DataFrame(points), np.array(points).astype(np.int16), iter(points)):
        prompt = counter.prompt(ASK, image=image, points=given)
        assert [at - prompt.encoded.image_tokens[0] for at in prompt.objects.positions] == [3, 4]
    with pytest.raises(UsageError, match=r"takes 10×10 tokens .* this processor makes 2×2"):
        counter.image_prompt(3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"points": [(1, 1)]}, "Give the `image` too"),
        ({"image": NOISE, "points": (1, 1)}, "pairs of numbers"),
        ({"image": NOISE, "points": [(30, 100)]}, "x=30, y=100 lies outside"),
        ({"image": NOISE, "objects": "stars"}, "another name"),
        ({"image": "absent.png"}, "absent.png"),
        ({"image": Image.new("RGB", (3000, 10))}, "3000×10"),
    ],
)
def test_what_cannot_be_marked_is_refused_in_the_users_terms(options, words):
    built = tiny.model("qwen2_5_vl")
    with pytest.raises(UsageError, match=words):
        api.load(built.network, built.chat.processor).prompt(ASK, **options)


def test_a_template_without_a_system_turn_serves_only_the_layout_that_needs_none():
    def dropping(processor):
        processor.chat_template = processor.chat_template.replace("in messages %", "in messages[-1:] %")

    counter = loaded(edit=dropping)
    assert len(counter.image_prompt(3, "last").objects) == 3
    with pytest.raises(UsageError, match="drops the system turn"):
        counter.image_prompt(3, "first")
