"""Writes stand-ins: folders with random weights that load through the real model and processor classes."""

import json
from pathlib import Path
from typing import Any

import torch
import transformers

from artifact.base import files
from artifact.models.spec import ModelSpec
from artifact.models.weights import auto_class, with_realistic_attention_scores
from artifact.rehearsal import vocabulary
from artifact.rehearsal.shapes import MAKERS_FILES, NARROW, NARROW_TOWER, DecoderWidths
from artifact.study.params import Params

Tower = tuple[int, int, int, int]  # A vision tower's sizes, in the order of `TOWER_NAMES`.
TOWER_NAMES = ("num_hidden_layers", "hidden_size", "num_attention_heads", "intermediate_size")
SIZES = {  # The entries of a config that a narrow stand-in replaces.
    *(*TOWER_NAMES, "num_key_value_heads", "head_dim", "vocab_size", "layer_types"),
    *("mrope_section", "depth", "num_heads", "out_hidden_size", "fullatt_block_indexes"),
}


def write(
    folder: Path,
    params: Params,
    spec: ModelSpec,
    key: str,
    shape: DecoderWidths | None = NARROW,
    *,
    with_weights: bool = True,
) -> None:
    """Write a stand-in with the family and depth of `spec`. Its weights are seeded, and in bf16 like the real ones.

    If `key` is one of the papers' checkpoints, it gets the published config, with the real widths if `shape` is None.
    """
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    config, reader = parts(spec.family, spec.layers, vocabulary.train(params, spec.family), shape or NARROW)
    makers = _like_the_makers(key, config, narrowed=shape is not None)
    with files.atomic_folder(folder) as draft:
        reader.save_pretrained(draft)
        config.save_pretrained(draft)
        if makers:
            (draft / "processor_config.json").unlink(missing_ok=True)
            # InternVL's config does not say that its head is untied. Only its weights do.
            (draft / "config.json").write_text(json.dumps({"tie_word_embeddings": False} | makers["config.json"]))
            config = transformers.AutoConfig.from_pretrained(draft)
        if with_weights:
            torch.manual_seed(0)
            network = auto_class(spec.family).from_config(config, dtype=torch.bfloat16)
            with_realistic_attention_scores(network).save_pretrained(draft)
        for name in makers.keys() - (set() if with_weights else {"config.json"}):
            (draft / name).write_text(json.dumps(makers[name], indent=2))


def _like_the_makers(key: str, config: Any, *, narrowed: bool) -> dict[str, Any]:
    """Return the makers' files, with the token ids of this configuration and, if `narrowed`, its sizes too."""
    if MAKERS_FILES.get(key, {}).get("config.json", {}).get("model_type") != config.model_type:
        return {}
    text = config.get_text_config().to_dict()
    ours = config.to_dict() | text | {"rope_scaling": text["rope_parameters"]}

    def adapted(published: dict[str, Any], stand_in: dict[str, Any]) -> dict[str, Any]:
        changed = dict(published)
        for name, value in published.items():
            if isinstance(value, dict) and name in stand_in:
                changed[name] = adapted(value, stand_in[name])
            elif name.endswith("_token_id"):
                changed[name] = [stand_in[name]] if isinstance(value, list) else stand_in.get(name)
            elif name == "initializer_range" or (narrowed and name in SIZES):
                changed[name] = stand_in[name]
        return changed

    return {name: adapted(content, ours) for name, content in MAKERS_FILES[key].items()}


def parts(
    family: str, layers: int, tokenizer: Any, shape: DecoderWidths = NARROW, tower: Tower = NARROW_TOWER
) -> list[Any]:
    """Return the config of a model of this family and size, and its tokenizer or, for a vision model, its processor."""
    text = shape._asdict() | {
        "num_hidden_layers": layers,
        "head_dim": shape.hidden_size // shape.num_attention_heads,
        "vocab_size": shape.vocab_size or len(tokenizer),
        "bos_token_id": None,
        "eos_token_id": tokenizer.eos_token_id,
        "pad_token_id": None,
        "rope_parameters": {"rope_type": "default", "rope_theta": 1e6} if family == "qwen2" else None,
    }
    if vision := {"qwen2_5_vl": _qwen_vl, "internvl": _internvl, "idefics3": _smolvlm}.get(family):
        return vision(text, tokenizer, tower)
    return [transformers.AutoConfig.for_model(family, **text), tokenizer]


def _qwen_vl(text: dict[str, Any], tokenizer: Any, tower: Tower) -> list[Any]:
    depth, width, heads, mlp = tower
    image_tokens = vocabulary.IMAGE_TOKENS["qwen2_5_vl"]
    sections = [text["head_dim"] * sixteenths // 16 for sixteenths in (2, 3, 3)]
    config = transformers.Qwen2_5_VLConfig(
        text_config=text | {"rope_parameters": {"rope_type": "default", "rope_theta": 1e6, "mrope_section": sections}},
        vision_config={
            "depth": depth,
            "hidden_size": width,
            "num_heads": heads,
            "intermediate_size": mlp,
            "out_hidden_size": text["hidden_size"],
            "fullatt_block_indexes": list(range(depth - 1, -1, -8)),
        },
        **{f"{name}_id": tokenizer.convert_tokens_to_ids(token) for name, token in image_tokens.items()},
    )
    processor = transformers.Qwen2_5_VLProcessor(
        transformers.Qwen2VLImageProcessor(size={"shortest_edge": 56**2, "longest_edge": 3584**2}),
        tokenizer,
        transformers.Qwen2VLVideoProcessor(),
        chat_template=tokenizer.chat_template,
    )
    return [config, processor]


def _internvl(text: dict[str, Any], tokenizer: Any, tower: Tower) -> list[Any]:
    config = transformers.InternVLConfig(
        text_config=text | {"model_type": "qwen3"},
        vision_config=dict(zip(TOWER_NAMES, tower, strict=True)),
        image_token_id=tokenizer.context_image_token_id,
        tie_word_embeddings=text["tie_word_embeddings"],
    )
    processor = transformers.InternVLProcessor(
        transformers.GotOcr2ImageProcessor(size={"height": 448, "width": 448}),
        tokenizer,
        transformers.InternVLVideoProcessor(),
        chat_template=tokenizer.chat_template,
    )
    return [config, processor]


def _smolvlm(text: dict[str, Any], tokenizer: Any, tower: Tower) -> list[Any]:
    config = transformers.Idefics3Config(
        text_config=text | {"model_type": "llama"},
        vision_config=dict(zip(TOWER_NAMES, tower, strict=True), image_size=512, patch_size=16),
        image_token_id=tokenizer.image_token_id,
        scale_factor=4,
        pad_token_id=None,
    )
    side = {"longest_edge": 512}
    images = transformers.Idefics3ImageProcessor(size=side, max_image_size=side)
    return [config, transformers.Idefics3Processor(images, tokenizer, 64, tokenizer.chat_template)]
