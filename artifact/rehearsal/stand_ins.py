"""Folders that load as the checkpoints do, through their real model and processor classes.

A folder holds no weights. They are drawn when it is loaded, so a full-size stand-in takes no disk.
"""

from typing import Any

import transformers

from artifact.base import files
from artifact.rehearsal import vocabulary
from artifact.rehearsal.shapes import NARROW, NARROW_TOWER, SHAPES, TOWERS, Shape
from artifact.store.workspace import Workspace

Tower = tuple[int, int, int, int]


def write_for(workspace: Workspace, full_size: bool) -> None:
    transformers.logging.set_verbosity_error()
    for key in workspace.profile.models.of():
        spec = workspace.params.models[key]
        shape, tower = (SHAPES[key], TOWERS.get(spec.family)) if full_size else (NARROW, NARROW_TOWER)
        tokenizer = vocabulary.train(workspace.params, spec.family)
        with files.new_folder(spec.fetch()) as folder:
            for part in parts(spec.family, spec.layers, tokenizer, shape, tower or NARROW_TOWER):
                part.save_pretrained(folder)


def parts(family: str, layers: int, tokenizer: Any, shape: Shape = NARROW, tower: Tower = NARROW_TOWER) -> list[Any]:
    """The configuration, and the tokenizer or processor."""
    text = shape._asdict() | {
        "num_hidden_layers": layers,
        "head_dim": shape.hidden_size // shape.num_attention_heads,
        "vocab_size": shape.vocab_size or len(tokenizer),
        "bos_token_id": None,
        "eos_token_id": tokenizer.eos_token_id,
        "pad_token_id": None,
        "rope_parameters": {"rope_type": "default", "rope_theta": 1e6} if family == "qwen2" else None,
    }
    if vision := {"qwen2_5_vl": _qwen_vl, "internvl": _internvl}.get(family):
        return vision(text, tokenizer, tower)
    return [transformers.AutoConfig.for_model(family, **text), tokenizer]


def _qwen_vl(text: dict[str, Any], tokenizer: Any, tower: Tower) -> list[Any]:
    depth, width, heads, mlp = tower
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
        **{
            f"{name}_id": tokenizer.convert_tokens_to_ids(token)
            for name, token in vocabulary.IMAGE_TOKENS["qwen2_5_vl"].items()
        },
    )
    processor = transformers.Qwen2_5_VLProcessor(
        transformers.Qwen2VLImageProcessor(size={"shortest_edge": 56**2, "longest_edge": 3584**2}),
        tokenizer,
        transformers.Qwen2VLVideoProcessor(),
        chat_template=tokenizer.chat_template,
    )
    return [config, processor]


def _internvl(text: dict[str, Any], tokenizer: Any, tower: Tower) -> list[Any]:
    names = ("num_hidden_layers", "hidden_size", "num_attention_heads", "intermediate_size")
    config = transformers.InternVLConfig(
        text_config=text | {"model_type": "qwen3"},
        vision_config=dict(zip(names, tower, strict=True)),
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
