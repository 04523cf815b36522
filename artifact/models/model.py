"""A loaded checkpoint, with the same attribute names whatever its architecture."""

import math
import re
import sys
import warnings
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cached_property, lru_cache
from typing import Any

import torch
import transformers
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from artifact.base.errors import CannotRunError, Caution, UsageError, one_line
from artifact.base.schema import Dtype
from artifact.models.families import FAMILIES
from artifact.models.matmul import CpuMatmul, matmul_mode_for
from artifact.models.numerics import keep_freed_memory, make_deterministic
from artifact.models.prompts import COMPLETION, SAMPLE, Chat
from artifact.models.spec import ModelSpec
from artifact.models.vision import ImageInputs
from artifact.models.weights import attention_for, load_network, with_adapter


class Model:
    """A plain transformers network (`network`), with its tokenizer and template (`chat`) and its `family`.

    A notebook may train, edit or move the network between calls. So the cached properties are computed afresh in each
    outermost `eval_mode` block.
    """

    def __init__(self, network: Any, chat: Chat) -> None:
        self.network, self.chat = network, chat
        self.family = FAMILIES[network.config.model_type]
        self.back_ends = set[str]()  # The attention back ends that have been used, for the manifest.
        self.compact = False  # Whether it computes in fp32 from matrices that are kept in bf16.
        self.is_differentiable = False  # Whether it is inside a `differentiable` block.
        self._in_eval_mode = False
        self._warned = set[str]()
        with self.eval_mode():
            largest = max(chat.tokenizer.vocab_size - 1, *self.chat.prompt(SAMPLE).ids)
        if largest >= len(network.get_input_embeddings().weight):
            raise CannotRunError("The tokenizer does not fit the model's vocabulary. Name its own with --tokenizer.")

    @contextmanager
    def eval_mode(self) -> Iterator[None]:
        """Prepare the network for hooked passes in evaluation mode, and restore it afterwards. Blocks may nest.

        This also switches off torch.compile, and any attention back end that cannot take a custom mask.
        """
        if self._in_eval_mode:
            yield
            return
        with ExitStack() as undo:
            self._forget()
            undo.callback(self._forget)
            self._in_eval_mode = True
            undo.callback(setattr, self, "_in_eval_mode", False)
            for caution in [caution for caution in self.chat.cautions() if caution not in self._warned]:
                self._warned.add(caution)
                warnings.warn(caution, Caution, stacklevel=1)
            for module in [module for module in self.network.modules() if module.training]:
                module.training = False
                undo.callback(setattr, module, "training", True)
            if "torch._dynamo" in sys.modules:  # A compiled module does not notice a new hook.
                undo.enter_context(torch.compiler.set_stance("force_eager"))
            if re.search("flash|flex", self.config._attn_implementation):  # These cannot take our masks.
                undo.enter_context(self.attention_back_end(attention_for(self.config)))
            self.back_ends.add(self.config._attn_implementation)
            yield

    def _forget(self) -> None:
        self.chat = self.chat.with_date(self.chat.date)
        for name, member in vars(Model).items():
            if isinstance(member, cached_property):
                vars(self).pop(name, None)

    @property
    def decoder(self) -> Any:
        """The language model without its head: the embedding, the layers and the final norm."""
        return self.network.get_submodule(self.family.decoder)

    @property
    def layers(self) -> Any:
        """The decoder layers, indexed from 0."""
        return self.network.get_submodule(self.family.layers_path)

    @property
    def norm(self) -> Any:
        """The final norm."""
        return self.decoder.get_submodule(self.family.norm)

    @property
    def config(self) -> Any:
        """The language model's config. In a vision model, that is the text config."""
        return self.decoder.config

    @property
    def parallel(self) -> bool:
        """Whether attention and the MLP read the same residual state, as in Pythia."""
        return self.family.is_parallel(vars(self.config))

    @property
    def device(self) -> torch.device:
        """The device of the embedding, where inputs go. Some layers may be on other GPUs."""
        return self.network.get_input_embeddings().weight.device

    @property
    def dtype(self) -> torch.dtype:
        """The dtype of the decoder's activations. A vision tower may have another."""
        return self.network.get_input_embeddings().weight.dtype

    @cached_property
    def matmul_mode(self) -> CpuMatmul | None:
        """The faster matrix products for this CPU, or None where torch's own are best."""
        return matmul_mode_for(self.device, self.dtype)

    @cached_property
    def images(self) -> ImageInputs:
        """A vision model's image inputs."""
        if self.family.vision is None:
            raise TypeError("This model takes no images.")
        return ImageInputs(self.network, self.chat, self.family.vision)

    @cached_property
    def clean_states(self) -> dict[Hashable, Any]:
        """The states of unedited runs that the steps of a training loop share. See `patching/clean_states.py`."""
        return {}

    def number(self, n: int, ending: str | None = None) -> tuple[int, ...]:
        """Return the tokens with the digits of `n`. See `Chat.number`."""
        return self.chat.number(n, ending)

    @cached_property
    def stop_tokens(self) -> set[int]:
        """The ids of the tokens that end a reply."""
        listed = self.network.generation_config.eos_token_id
        return {*(listed if isinstance(listed, list) else [listed]), self.chat.tokenizer.eos_token_id} - {None}

    @cached_property
    def starts_with_digit(self) -> Bool[Tensor, " vocab"]:
        """A mask of the tokens that start with a digit, and so would continue a number."""
        return self._tokens_like("[0-9]")

    @cached_property
    def begins_number(self) -> Bool[Tensor, " vocab"]:
        """A mask of the tokens that start with a digit, or with a space and a digit as in GPT-2."""
        return self._tokens_like("[Ġ▁]?[0-9]")

    @torch.inference_mode(False)  # Attribution takes gradients through the mask.
    def _tokens_like(self, pattern: str) -> Bool[Tensor, " vocab"]:
        tokenizer = self.chat.tokenizer
        mask = torch.zeros(len(self.network.get_output_embeddings().weight), dtype=torch.bool)
        mask[[index for index in _matching(tokenizer, len(tokenizer), pattern) if index < len(mask)]] = True
        return mask

    @cached_property
    def windows(self) -> list[int | None]:
        """Each layer's sliding attention window in tokens, or None where it attends to all of them."""
        kinds = getattr(self.config, "layer_types", None) or ["sliding_attention"] * len(self.layers)
        window = getattr(self.config, "sliding_window", None) if self.family.slides else None
        return [window if kind == "sliding_attention" else None for kind in kinds]

    @cached_property
    def longrope_threshold(self) -> float:
        """The sequence length above which LongRoPE changes its frequencies at every position. Otherwise infinity."""
        rope = getattr(self.config, "rope_parameters", None) or {}
        kinds = [kind for kind in (rope, *rope.values()) if isinstance(kind, dict)]
        limits = (kind["original_max_position_embeddings"] for kind in kinds if kind.get("rope_type") == "longrope")
        return min(limits, default=math.inf)

    def require_context_length(self, tokens: int) -> None:
        """Raise a `CannotRunError` if a sequence is longer than the model's context."""
        if tokens > (limit := self.config.max_position_embeddings):
            raise CannotRunError(
                f"A prompt with its reply has {tokens} tokens, and the model takes {limit}. Shorten either."
            )

    @contextmanager
    def inference(self, *, packed: bool = False) -> Iterator[None]:
        """Run a block in evaluation mode, without gradients, and with the faster matrix products on a CPU.

        A plain fp32 network gets those products only for `packed` runs, so that its unpacked runs equal transformers
        bit for bit. Inside `differentiable`, this changes nothing.
        """
        if self.is_differentiable:
            yield
            return
        plain = self.network.dtype == torch.float32 and not (packed or self.compact)
        with self.eval_mode(), torch.inference_mode(), (None if plain else self.matmul_mode) or nullcontext():
            yield

    @contextmanager
    def differentiable(self) -> Iterator[None]:
        """Run a block so that gradients flow through the network to its edits, but never to its weights."""
        if any(weight.is_inference() for weight in self.network.parameters()):
            raise UsageError(
                "The model was made in inference mode, so it allows no gradients. Load it outside that mode."
            )
        with ExitStack() as undo:
            # On CUDA, the gradients of the other attention kernels are not deterministic.
            for mode in (
                self.eval_mode(),
                torch.inference_mode(False),
                torch.enable_grad(),
                sdpa_kernel(SDPBackend.MATH),
            ):
                undo.enter_context(mode)
            undo.enter_context(self.matmul_mode or nullcontext())
            for weight in [weight for weight in self.network.parameters() if weight.requires_grad]:
                undo.callback(weight.requires_grad_, True)
                weight.requires_grad_(False)
            undo.callback(setattr, self, "is_differentiable", self.is_differentiable)
            self.is_differentiable = True
            yield

    @contextmanager
    def fixed_weights(self) -> Iterator[None]:
        """Promise that the weights do not change in this block, which lets a CPU reuse work between passes.

        If they do change, call `forget_weights`.
        """
        with self.eval_mode(), ExitStack() as stack:
            if self.matmul_mode:
                stack.enter_context(self.matmul_mode.saving_work(self.network.get_memory_footprint()))
            yield

    def reset(self, seed: int) -> None:
        """Seed torch, and drop the rows that were remembered from earlier passes."""
        torch.manual_seed(seed)
        if self.matmul_mode:
            self.matmul_mode.forget_rows()

    def forget_weights(self) -> None:
        """Drop all that `fixed_weights` has cached. Call it after changing a weight."""
        self.clean_states.clear()
        if self.matmul_mode:
            self.matmul_mode.forget()

    def eager_attention(self) -> AbstractContextManager[None]:
        """Use the eager attention back end in this block, since no other returns attention weights."""
        self.back_ends.add("eager")
        return self.attention_back_end("eager")

    @contextmanager
    def attention_back_end(self, back_end: str) -> Iterator[None]:
        """Switch the attention back end in every config. transformers' own switch misses a copied layer's config."""
        configs = {id(module.config): module.config for module in self.decoder.modules() if hasattr(module, "config")}
        with ExitStack() as undo:
            for config in configs.values():
                undo.callback(setattr, config, "_attn_implementation", config._attn_implementation)
                config._attn_implementation = back_end
            yield

    def unembed(self, normed: Float[Tensor, "*batch d_model"]) -> Float[Tensor, "*batch vocab"]:
        """Return the logits for states that have been through the final norm, with any soft cap applied."""
        with self.inference():
            return self._capped(self.network.get_output_embeddings()(normed.to(self.device))).float()

    def logits_of(self, normed: Float[Tensor, "row d_model"], tokens: Tensor) -> Float[Tensor, "row token"]:
        """Return the logits of these tokens only, computed in fp32 because bf16 would round away a small effect."""
        head = self.network.get_output_embeddings()
        if type(head) is not torch.nn.Linear or head._forward_hooks or head._forward_pre_hooks:
            logits = self.unembed(normed)
            return logits[:, tokens.to(logits.device)]
        with self.inference():
            tokens = tokens.to(head.weight.device)
            logits = normed.to(head.weight.device).float() @ head.weight[tokens].float().T
            return self._capped(logits if head.bias is None else logits + head.bias[tokens])

    def _capped(self, logits: Tensor) -> Tensor:
        cap = getattr(self.config, "final_logit_softcapping", None)
        return torch.tanh(logits / cap) * cap if cap else logits

    def final_norm(self, resid: Float[Tensor, "*batch d_model"]) -> Float[Tensor, "*batch d_model"]:
        """Apply the final norm to residual states."""
        with self.inference():
            return self.norm(resid.to(self.device))

    def lens(self, resid: Float[Tensor, "*batch d_model"]) -> Float[Tensor, "*batch vocab"]:
        """Apply the logit lens: put residual states through the final norm, once, and then the unembedding."""
        return self.unembed(self.final_norm(resid)).cpu()


@lru_cache(4)
def _matching(tokenizer: Any, _size: int, pattern: str) -> list[int]:
    """Return the ids of the tokens that start with `pattern`. `_size` renews the cache when a vocabulary grows."""
    begins = re.compile(pattern)
    return [index for token, index in tokenizer.get_vocab().items() if begins.match(token)]


@torch.inference_mode(False)  # No gradient could pass through weights that were made in that mode.
def load(spec: ModelSpec, dtype: Dtype, completion: str = COMPLETION, *, compact: bool = False) -> Model:
    """Load a model, onto the GPUs if there are any. No code from the checkpoint or the Hub is run.

    `completion` is the prompt format for a model without a chat template. With `compact`, an fp32 model on a CPU keeps
    its matrices in bf16, provided that this rounds nothing.
    """
    make_deterministic()
    keep_freed_memory()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    chat = Chat.of(_load_processor(spec), spec.date, completion)
    network, compact = load_network(spec, dtype, compact=compact)
    if spec.adapter:
        network = with_adapter(network, spec.adapter, len(chat.tokenizer) if spec.tokenizer else 0)
    model = Model(network.requires_grad_(False), chat)
    model.compact = compact
    if spec.fp32_decoder and dtype == "bf16":
        model.decoder.float()
        network.get_output_embeddings().float()
    return model


def _load_processor(spec: ModelSpec) -> Any:
    """Load a model's tokenizer, or a vision model's processor."""
    folder = (spec.tokenizer or spec).folder(weights=())
    try:
        if FAMILIES[spec.family].vision:  # The PIL and torchvision back ends resize differently.
            return transformers.AutoProcessor.from_pretrained(folder, backend="torchvision", trust_remote_code=False)
        return transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:  # The tokenizers library has no error classes.
        raise CannotRunError(
            f"The tokenizer in {folder} cannot be read ({one_line(error)}), so name another with --tokenizer."
        ) from None
