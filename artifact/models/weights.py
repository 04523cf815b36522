"""Loading a network so that no weight is left at its random start, and none in the checkpoint is left out."""

import pickle
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from transformers.modeling_utils import load_state_dict

from artifact.base.errors import CannotRunError, one_line
from artifact.base.interrupts import scratch_folder
from artifact.base.schema import Dtype
from artifact.models import file_layout
from artifact.models.devices import device_map
from artifact.models.families import FAMILIES
from artifact.models.numerics import TORCH_DTYPES
from artifact.models.random_weights import with_real_scores
from artifact.models.spec import ModelSpec

# What torch.compile, DataParallel, FSDP and activation checkpointing add to a tensor's name.
WRAPPERS = r"(?:^|(?<=\.))(?:(?:_orig_mod|module|_fsdp_wrapped_module|_checkpoint_wrapped_module)\.)+"
SPARE_BUFFERS = (".masked_bias", ".attn.bias", ".attention.bias", ".inv_freq")  # Older releases saved these constants.
NAMED = 4


def auto_class(family: str) -> Any:
    return transformers.AutoModelForImageTextToText if FAMILIES[family].vision else transformers.AutoModelForCausalLM


def load_network(spec: ModelSpec, folder: Path, dtype: Dtype) -> Any:
    """A stand-in that was saved without weights takes the same steps, and transformers draws them on its devices."""
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    for each in (config, config.get_text_config()):
        vars(each).pop("quantization_config", None)  # A null one. Any other has been refused.
    options = {"dtype": TORCH_DTYPES[dtype], "attn_implementation": attention_for(config)}
    with torch.device("meta"):
        skeleton = auto_class(spec.family).from_config(deepcopy(config), trust_remote_code=False, **options)
    drawn = spec.random_weights and not file_layout.has_weights(folder)
    if any(name.endswith("lm_head.weight") for name in require_readable(spec.repo, file_layout.weight_files(folder))):
        head = skeleton.get_output_embeddings()  # It takes its own room on a card, even if the config calls it tied.
        head.weight = torch.nn.Parameter(torch.empty_like(head.weight))
    torch.manual_seed(0)
    with _without_adapter(folder) as alone:
        network, report = type(skeleton).from_pretrained(
            None if drawn else alone,
            state_dict={} if drawn else None,
            config=config,
            device_map=device_map(skeleton, spec, dtype),
            use_kernels=False,  # On CUDA, the default fetches unpinned code for the norms and the rotary embedding.
            key_mapping={WRAPPERS: ""},
            weights_only=True,
            trust_remote_code=False,
            ignore_mismatched_sizes=True,  # They are refused below, by name.
            output_loading_info=True,
            **options,
        )
    if drawn:
        return with_real_scores(network)
    refuse_tensors(
        spec.repo, "has tensors of other shapes than its config gives", [key for key, *_ in report["mismatched_keys"]]
    )
    refuse_tensors(spec.repo, "lacks tensors, which would be left random", report["missing_keys"])
    # A tensor outside the network's own modules, such as a value head, has no part in a reply.
    inside = tuple(f"{name}." for name, _ in [*network.named_children(), *network.base_model.named_children()])
    unused = [key for key in report["unexpected_keys"] if key.startswith(inside) and not key.endswith(SPARE_BUFFERS)]
    refuse_tensors(spec.repo, "has tensors that its config has no place for", unused)
    return network


def load_compact(spec: ModelSpec, folder: Path) -> Any | None:
    """Load an fp32 network whose decoder layers keep their matrices in bf16, for `CpuMatmul` to widen as it goes.

    It takes little more than half the memory. Return None on a GPU, and wherever bf16 would round a value.
    """
    if torch.cuda.is_available() or spec.adapter:
        return None
    if {*require_readable(spec.repo, file_layout.weight_files(folder)).values()} != {torch.bfloat16}:
        return None
    network, family = load_network(spec, folder, "bf16"), FAMILIES[spec.family]
    if any(buffer.dtype == torch.bfloat16 for buffer in network.buffers()):  # Such as the scale of Gemma's embedding.
        return None
    layers = network.get_submodule(family.decoder).get_submodule(family.layers)
    matrices = {module.weight for module in layers.modules() if type(module) is torch.nn.Linear}
    for parameter in set(network.parameters()) - matrices:
        parameter.data = parameter.data.float()
    return network


def attention_for(config: Any) -> str:
    """Return a back end that takes any mask. Only the eager one caps attention scores, as Gemma 2 asks."""
    return "eager" if getattr(config.get_text_config(), "attn_logit_softcapping", None) else "sdpa"


def refuse_tensors(name: str, fault: str, tensors: Collection[str]) -> None:
    if tensors:
        more = f" and {len(tensors) - NAMED} more" if len(tensors) > NAMED else ""
        named = ", ".join(sorted(tensors)[:NAMED])
        raise CannotRunError(f"{name} {fault} ({named}{more}), so save it again, whole, with `save_pretrained`.")


def require_readable(name: str, files: list[Path]) -> dict[str, torch.dtype]:
    """Open each file without a model or a device, so that only a fault of the file is blamed on it.

    Return each tensor's dtype, by name.
    """
    dtypes: dict[str, torch.dtype] = {}
    for file in files:
        try:
            tensors = load_state_dict(file, map_location="meta", weights_only=True)
        except pickle.UnpicklingError:
            raise CannotRunError(
                f"The weights of {name} hold more than tensors, so save them as safetensors."
            ) from None
        except (SafetensorError, RuntimeError, ValueError, KeyError, EOFError) as error:
            raise CannotRunError(
                f"The weights of {name} cannot be read ({file.name}: {one_line(error)}), so save or fetch them again."
            ) from None
        dtypes |= {key: tensor.dtype for key, tensor in tensors.items() if isinstance(tensor, torch.Tensor)}
    return dtypes


@contextmanager
def _without_adapter(folder: Path) -> Iterator[Path]:
    """Given both, transformers loads the adapter too, and then reports only on the adapter's tensors."""
    if not (folder / file_layout.ADAPTER_CONFIG).exists():
        yield folder
        return
    with scratch_folder() as links:
        for file in (file for file in folder.iterdir() if file.name != file_layout.ADAPTER_CONFIG):
            (links / file.name).symlink_to(file)
        yield links
