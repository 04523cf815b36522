"""Adapters, as peft loads them."""

import re
import warnings
from pathlib import Path
from typing import Any

from artifact.base.errors import CannotRunError, Caution, one_line
from artifact.models import file_layout
from artifact.models.weights import WRAPPERS, refuse_tensors, require_readable


def adapted(network: Any, folder: Path, vocabulary: int) -> Any:
    """`vocabulary` is the size of the adapter's own tokenizer, or 0 if it has none.

    The adapter is not merged, as rounding the sum to bf16 would lose much of a small change.
    """
    import peft

    require_readable(str(folder), file_layout.weight_files(folder, file_layout.ADAPTER_WEIGHTS))
    embedding = network.get_input_embeddings()
    name = next(name for name, module in network.named_modules() if module is embedding)
    whole = re.compile(rf"{re.escape(name)}\.(token_adapter\.)?(base_layer\.)?weight$")
    saved = [len(rows) for key, rows in peft.load_peft_weights(str(folder), "cpu").items() if whole.search(key)]
    if saved:
        network.resize_token_embeddings(saved[0])
    elif vocabulary > len(embedding.weight):  # As peft's own AutoPeftModel does.
        network.resize_token_embeddings(vocabulary)
        said = "The adapter's tokenizer has tokens that the base model lacks. Their embeddings start from the mean."
        warnings.warn(said, Caution, stacklevel=1)
    options: dict[str, Any] = {"torch_device": "cpu", "key_mapping": {WRAPPERS: ""}, "strict_adapter_check": "ignore"}
    try:
        wrapped = peft.PeftModel.from_pretrained(network, folder, **options)
        report = wrapped.load_adapter(folder, "default", **options)  # Only this call returns what did not fit.
    except (RuntimeError, ValueError, KeyError, TypeError) as error:
        raise CannotRunError(
            f"peft cannot load the adapter {folder} onto its base model ({one_line(error)}). Check that its "
            f"{file_layout.ADAPTER_CONFIG} is the one that it was trained with, and names that base."
        ) from None
    refuse_tensors(str(folder), "lacks tensors of its adapter", report.missing_keys)
    # peft also saves spare copies of resized embeddings.
    own = peft.mapping.PEFT_TYPE_TO_PREFIX_MAPPING[wrapped.active_peft_config.peft_type]
    unused = [key for key in report.unexpected_keys if own in key]
    refuse_tensors(str(folder), "has tensors that its adapter has no place for", unused)
    return wrapped.get_base_model()
