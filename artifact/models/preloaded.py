"""Wrapping a network that a notebook has already loaded."""

from pathlib import Path
from typing import Any

from torch.nn.parallel import DataParallel, DistributedDataParallel
from transformers import PreTrainedModel

from artifact.base.errors import UsageError
from artifact.models.checkpoint import family_of, refuse_prompt_adapter
from artifact.models.families import FAMILIES
from artifact.models.model import Model
from artifact.models.numerics import TORCH_DTYPES
from artifact.models.prompts import Chat


def adopt(network: Any, processor: Any, date: str, completion: str) -> Model:
    """Return a `Model` for a loaded network. `processor` is its tokenizer, or a vision model's processor."""
    while True:  # Hooks must go on the network inside any wrappers.
        if hasattr(network, "_orig_mod"):  # It is wrapped by torch.compile.
            network = network._orig_mod
        elif isinstance(network, DataParallel | DistributedDataParallel):
            network = network.module
        elif hasattr(network, "get_base_model"):  # It is wrapped by peft. The adapter stays in the inner modules.
            refuse_prompt_adapter("The adapter", network.active_peft_config.to_dict())
            network = network.get_base_model()
        else:
            break
    if not isinstance(network, PreTrainedModel):
        raise UsageError(f"A {type(network).__name__} is not a transformers model. Pass the one that it wraps.")
    family = FAMILIES[family_of("The model", network.config.to_dict())]
    if network.get_output_embeddings() is None:
        raise UsageError("The model has no language-modelling head. Load it with AutoModelForCausalLM.")
    is_loaded = not isinstance(processor, str | Path | None)
    if not is_loaded or bool(family.vision) != hasattr(processor, "image_processor"):
        raise UsageError(f"A loaded model needs its loaded {'processor' if family.vision else 'tokenizer'} beside it.")
    if network.dtype not in TORCH_DTYPES.values():
        raise UsageError(f"The model is in {network.dtype}. Call its `float()` or `bfloat16()` first.")
    return Model(network, Chat.of(processor, date, completion))
