"""Loading a network's weights and its adapter, so that no weight stays random and no stored tensor is ignored.

transformers and peft only warn in those cases. Here they are errors that name the tensors.
"""

import pickle
import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from transformers.modeling_utils import load_state_dict

from artifact.base.errors import CannotRunError, Caution, one_line
from artifact.base.interrupts import scratch_folder
from artifact.base.schema import Dtype
from artifact.models import file_layout
from artifact.models.devices import device_map
from artifact.models.families import FAMILIES
from artifact.models.numerics import TORCH_DTYPES
from artifact.models.spec import ModelSpec, Repository

# What torch.compile, DataParallel, FSDP and activation checkpointing add to a tensor's name.
WRAPPERS = r"(?:^|(?<=\.))(?:(?:_orig_mod|module|_fsdp_wrapped_module|_checkpoint_wrapped_module)\.)+"
SPARE_BUFFERS = (".masked_bias", ".attn.bias", ".attention.bias", ".inv_freq")  # Older releases saved these constants.
MAX_TENSORS_NAMED = 4
FIRST_LAYER_SCORE = 20_000  # Qwen2.5's first layer has attention scores of 6,000 to 24,000.


def auto_class(family: str) -> Any:
    """Return the transformers class that loads this family."""
    return transformers.AutoModelForImageTextToText if FAMILIES[family].vision else transformers.AutoModelForCausalLM


def load_network(spec: ModelSpec, dtype: Dtype, *, compact: bool) -> tuple[Any, bool]:
    """Load a checkpoint's base network onto its devices. Return it, and whether it is compact.

    A compact network computes in fp32, but its decoder layers keep their matrices in bf16 for `CpuMatmul` to widen as
    it goes, which nearly halves its memory. `compact` allows that on a CPU, provided that bf16 rounds no value.

    A stand-in that was saved without weights takes the same steps, and transformers initialises it on its devices.
    """
    folder = spec.folder()
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    for section in (config, config.get_text_config()):
        vars(section).pop("quantization_config", None)  # It can only be null, as quantised models have been refused.
    options = {"attn_implementation": attention_for(config), "trust_remote_code": False}
    with torch.device("meta"):
        skeleton = auto_class(spec.family).from_config(deepcopy(config), dtype=torch.bfloat16, **options)
    stored = _stored_dtypes(spec.repo, file_layout.weight_files(folder))
    if any(name.endswith("lm_head.weight") for name in stored):
        head = skeleton.get_output_embeddings()  # A stored head takes GPU memory even if the config calls it tied.
        head.weight = torch.nn.Parameter(torch.empty_like(head.weight))
    compact &= dtype == "fp32" and not (spec.adapter or torch.cuda.is_available()) and _exact_in_bf16(skeleton, stored)
    drawn = spec.random_weights and not file_layout.has_weights(folder)
    torch.manual_seed(0)
    with _without_adapter(folder) as base_folder:
        network, report = type(skeleton).from_pretrained(
            None if drawn else base_folder,
            state_dict={} if drawn else None,
            config=config,
            dtype=TORCH_DTYPES["bf16" if compact else dtype],
            device_map=device_map(skeleton, spec, dtype),
            use_kernels=False,  # On CUDA, the default fetches unpinned code for the norms and the rotary embedding.
            key_mapping={WRAPPERS: ""},
            weights_only=True,
            ignore_mismatched_sizes=True,  # They are refused below, by name.
            output_loading_info=True,
            **options,
        )
    if drawn:
        return with_realistic_attention_scores(network), False
    mismatched = [key for key, *_ in report["mismatched_keys"]]
    _refuse_tensors(spec.repo, "has tensors of other shapes than its config gives", mismatched)
    _refuse_tensors(spec.repo, "lacks tensors, which would be left random", report["missing_keys"])
    # A tensor outside the network's own modules, such as a value head, does not affect a reply.
    inside = tuple(f"{name}." for name, _ in [*network.named_children(), *network.base_model.named_children()])
    unused = [key for key in report["unexpected_keys"] if key.startswith(inside) and not key.endswith(SPARE_BUFFERS)]
    _refuse_tensors(spec.repo, "has tensors that its config has no place for", unused)
    if compact:
        layers = network.get_submodule(FAMILIES[spec.family].layers_path)
        matrices = {module.weight for module in layers.modules() if type(module) is torch.nn.Linear}
        for parameter in set(network.parameters()) - matrices:
            parameter.data = parameter.data.float()
    return network, compact


def _exact_in_bf16(skeleton: Any, stored: dict[str, torch.dtype]) -> bool:
    """Return whether loading in bf16 rounds nothing. A bf16 buffer, such as Gemma's embedding scale, is rounded."""
    return {*stored.values()} == {torch.bfloat16} and all(data.dtype != torch.bfloat16 for data in skeleton.buffers())


def with_adapter(network: Any, adapter: Repository, vocabulary: int) -> Any:
    """Load a peft adapter into a network, and return that network without peft's wrapper.

    `vocabulary` is the size of the adapter's own tokenizer, or 0 if it has none. The adapter is not merged into the
    weights, because rounding the sum to bf16 would lose much of a small change.
    """
    import peft

    folder = adapter.folder(file_layout.ADAPTER_WEIGHTS)
    _stored_dtypes(str(folder), file_layout.weight_files(folder, file_layout.ADAPTER_WEIGHTS))
    embedding = network.get_input_embeddings()
    name = next(name for name, module in network.named_modules() if module is embedding)
    embedding_key = re.compile(rf"{re.escape(name)}\.(token_adapter\.)?(base_layer\.)?weight$")
    saved = [len(rows) for key, rows in peft.load_peft_weights(str(folder), "cpu").items() if embedding_key.search(key)]
    if saved:
        network.resize_token_embeddings(saved[0])
    elif vocabulary > len(embedding.weight):  # As peft's own AutoPeftModel does.
        network.resize_token_embeddings(vocabulary)
        caution = "The adapter's tokenizer has tokens that the base model lacks. Their embeddings start from the mean."
        warnings.warn(caution, Caution, stacklevel=1)
    options: dict[str, Any] = {"torch_device": "cpu", "key_mapping": {WRAPPERS: ""}, "strict_adapter_check": "ignore"}
    try:
        wrapped = peft.PeftModel.from_pretrained(network, folder, **options)
        report = wrapped.load_adapter(folder, "default", **options)  # Only this call returns what did not fit.
    except (RuntimeError, ValueError, KeyError, TypeError) as error:
        raise CannotRunError(
            f"peft cannot load the adapter {folder} onto its base model ({one_line(error)}). Check that its "
            f"{file_layout.ADAPTER_CONFIG} is the one that it was trained with, and names that base."
        ) from None
    _refuse_tensors(str(folder), "lacks tensors of its adapter", report.missing_keys)
    # Only tensors with the adapter's prefix count, because peft also saves spare copies of resized embeddings.
    prefix = peft.mapping.PEFT_TYPE_TO_PREFIX_MAPPING[wrapped.active_peft_config.peft_type]
    unused = [key for key in report.unexpected_keys if prefix in key]
    _refuse_tensors(str(folder), "has tensors that its adapter has no place for", unused)
    return wrapped.get_base_model()


def attention_for(config: Any) -> str:
    """Return an attention back end that accepts any mask. Only the eager one caps scores, as Gemma 2 requires."""
    return "eager" if getattr(config.get_text_config(), "attn_logit_softcapping", None) else "sdpa"


def _refuse_tensors(name: str, fault: str, tensors: Collection[str]) -> None:
    if tensors:
        more = f" and {len(tensors) - MAX_TENSORS_NAMED} more" if len(tensors) > MAX_TENSORS_NAMED else ""
        named = ", ".join(sorted(tensors)[:MAX_TENSORS_NAMED])
        raise CannotRunError(f"{name} {fault} ({named}{more}), so save the whole model again with `save_pretrained`.")


def _stored_dtypes(name: str, files: list[Path]) -> dict[str, torch.dtype]:
    """Return the dtype of each tensor in these files, by name, and raise if a file is unreadable.

    No model or device is involved yet, so an error here is certainly the file's fault.
    """
    dtypes: dict[str, torch.dtype] = {}
    for file in files:
        try:
            tensors = load_state_dict(file, map_location="meta", weights_only=True)
        except pickle.UnpicklingError:
            raise CannotRunError(f"The weights of {name} hold more than tensors. Save them as safetensors.") from None
        except (SafetensorError, RuntimeError, ValueError, KeyError, EOFError) as error:
            raise CannotRunError(
                f"The weights of {name} cannot be read ({file.name}: {one_line(error)}), so save or fetch them again."
            ) from None
        dtypes |= {key: tensor.dtype for key, tensor in tensors.items() if isinstance(tensor, torch.Tensor)}
    return dtypes


@contextmanager
def _without_adapter(folder: Path) -> Iterator[Path]:
    """Yield a view of the folder without its adapter. transformers would load that too, and report only on it."""
    if not (folder / file_layout.ADAPTER_CONFIG).exists():
        yield folder
        return
    with scratch_folder() as links:
        for file in set(folder.iterdir()) - {folder / file_layout.ADAPTER_CONFIG}:
            (links / file.name).symlink_to(file)
        yield links


def with_realistic_attention_scores(network: Any) -> Any:
    """Give a Qwen network with random weights the huge first-layer attention scores of the trained model.

    A stand-in then tests a kernel's rounding as severely as the trained weights do.
    """
    if network.config.model_type in ("qwen2", "qwen2_5_vl"):
        raise_scores(network.get_decoder().layers[0].self_attn, FIRST_LAYER_SCORE)
    return network


def raise_scores(attention: Any, score: float) -> None:
    """Add about `score` to every attention score. Softmax cancels it, unless the scores are rounded first."""
    size = attention.head_dim
    slowest_rotary_pair = [size // 2 - 1, size - 1]
    for projection in (attention.q_proj, attention.k_proj):
        projection.weight.data.unflatten(0, (-1, size))[:, slowest_rotary_pair] = 0
        projection.bias.data.view(-1, size)[:, slowest_rotary_pair[0]] = (score / attention.scaling) ** 0.5
