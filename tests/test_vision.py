"""Images through the real processor classes: packed against plain, and the map from pixels to tokens."""

import io

import by_hand
import pytest
import tiny
import torch
import transformers
from PIL import Image

from artifact.models.model import Model, load
from artifact.models.prompts import Chat
from artifact.papers.countscope import drawing
from artifact.patching.engine import Engine
from artifact.patching.runs import Probability, Run, States, Swap, Zero
from artifact.patching.self_check import self_check

FAMILIES = ["qwen2_5_vl", "internvl", "idefics3"]
QUESTION = "How many objects are there in the image?"


def build(family):
    if family != "idefics3":
        return tiny.build(family)
    folder = tiny.PARAMS.models["smolvlm-256m"].fetch()
    config = transformers.AutoConfig.from_pretrained(folder)
    narrow = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2, "initializer_range": 0.2}
    config.text_config.update(narrow | {"num_hidden_layers": tiny.LAYERS, "num_key_value_heads": 1, "head_dim": 16})
    config.vision_config.update(narrow | {"num_hidden_layers": 1})
    processor = transformers.AutoProcessor.from_pretrained(folder, backend="torchvision")
    torch.manual_seed(0)
    network = transformers.AutoModelForImageTextToText.from_config(config, dtype=torch.float32)
    return Model(network.to(tiny.DEVICE), Chat(processor.tokenizer, tiny.DATE, processor))


def plain_inputs(model):
    def inputs(prompt):
        text, image = model.chat.render(QUESTION, with_image=True), Image.open(io.BytesIO(prompt.image))
        untiled_options = {"internvl": {"crop_to_patches": False}, "idefics3": {"do_image_splitting": False}}
        options = untiled_options.get(model.network.config.model_type, {})
        return model.chat.processor(
            images=[image], text=[text], return_tensors="pt", add_special_tokens=False, **options
        )

    return inputs


@pytest.mark.parametrize("family", FAMILIES)
def test_packed_and_patched_runs_equal_plain_passes_also_after_an_image_of_another_size(family):
    model = build(family)
    self_check(model)
    engine = Engine(model, 4096)
    for side in (112, 196):
        source, target = (
            model.images.prompt(drawing.picture(side, [(corner, "star", "red")], 28), QUESTION)
            for corner in [(28, 0), (56, 84)]
        )
        at = tuple(target.image_tokens[1:12])
        runs = [
            Run(target),
            Run(target, (Swap(at, range(tiny.LAYERS), Run(source), at[::-1], True),)),
            Run(target, (Swap(at, range(1, 3), Run(source), at, True),), offline=True),
            Run(target, (Zero(at, range(tiny.LAYERS)),)),
        ]
        results = engine.read([States(run, len(target) - 1) for run in runs])
        ours = [model.unembed(torch.from_numpy(states[-1])).cpu() for states in results.values()]
        for run, logits in zip(runs, ours, strict=True):
            plain = by_hand.forward(model, run, inputs=plain_inputs(model))[1][-1]
            torch.testing.assert_close(logits, plain, atol=1e-4, rtol=0)
        assert all((logits - ours[0]).abs().max() > 1e-3 for logits in ours[1:])


@pytest.mark.parametrize("family", FAMILIES)
def test_one_cells_pixels_change_the_token_that_the_map_names(family):
    model = build(family)
    for name, weight in model.network.named_parameters():  # Without attention, a vision block mixes no positions.
        if ("visual" in name or "vision" in name) and ("attn" in name or ".attention." in name):
            weight.data.zero_()
    vision = model.family.vision
    pitch, side = vision.token_px, vision.token_px * (vision.grid or 10)
    blank = model.images.prompt(drawing.picture(side), QUESTION)
    for column, row in [(5, 1), (2, 6)]:
        png = drawing.picture(side, [((column * pitch + 4, row * pitch + 4), "square", "red")], pitch - 8)
        marked = model.images.prompt(png, QUESTION)
        before, after = (by_hand.forward(model, Run(p), inputs=plain_inputs(model))[0][0] for p in (blank, marked))
        changed = (before - after).abs().amax(dim=-1) > 1e-5
        assert changed.nonzero().flatten().tolist() == [model.images.token_at(marked, column * pitch, row * pitch)]


def test_an_image_is_encoded_once_however_many_packs_use_it(monkeypatch):
    model, calls = build("qwen2_5_vl"), []
    encode = model.network.model.get_image_features
    monkeypatch.setattr(model.network.model, "get_image_features", lambda **kw: calls.append(1) or encode(**kw))
    prompt = model.images.prompt(drawing.picture(112), QUESTION)
    Engine(model, 1).read(Probability(Run(prompt, (Zero((at,), range(2)),)), 3) for at in prompt.image_tokens)
    assert len(calls) == 1


def test_an_fp32_decoder_gives_the_logits_of_a_plain_fp32_model_on_the_features_of_the_bf16_tower(tmp_path):
    tiny.save(build("idefics3"), tmp_path)
    spec = tiny.PARAMS.models["smolvlm-256m"].model_copy(update={"repo": str(tmp_path), "layers": tiny.LAYERS})
    plain = transformers.AutoModelForImageTextToText.from_pretrained(tmp_path, dtype=torch.bfloat16).float()
    errors = {}
    for widened in (True, False):
        model = load(spec.model_copy(update={"fp32_decoder": widened}), "bf16")
        self_check(model)
        prompt = model.images.prompt(drawing.picture(112, [((28, 0), "star", "red")], 28), QUESTION)
        with model.inference():
            features = model.images.features(prompt.image)
        assert features.dtype == torch.bfloat16
        embeddings = plain.get_input_embeddings()(torch.tensor(prompt.ids)).detach()
        embeddings[list(prompt.image_tokens)] = features.float()
        expected = plain(inputs_embeds=embeddings[None]).logits[0, -1]
        last = States(Run(prompt), len(prompt) - 1)
        state = torch.from_numpy(Engine(model, 4096).read([last])[last][-1])
        errors[widened] = (model.unembed(state.to(model.dtype)).cpu() - expected).abs().max()
    assert errors[True] < 1e-4 and errors[False] > 1e-2
