"""A loaded checkpoint, with every family behind the same few names."""

import math
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cached_property, lru_cache
from typing import Any

import torch
import transformers
from jaxtyping import Bool, Float
from torch import Tensor

from artifact.base.errors import CannotRunError, Caution, one_line
from artifact.base.schema import Dtype
from artifact.models.adapters import adapted
from artifact.models.families import FAMILIES
from artifact.models.file_layout import ADAPTER_WEIGHTS, WEIGHTS
from artifact.models.matmul import CpuMatmul, matmul_mode_for
from artifact.models.numerics import keep_freed_memory, make_deterministic
from artifact.models.prompts import COMPLETION, SAMPLE, Chat
from artifact.models.spec import CheckpointPart, ModelSpec
from artifact.models.vision import ImageInputs
from artifact.models.weights import attention_for, load_compact, load_network


class Model:
    """A notebook may train, edit or move the network between calls. So caches last for one `eval_mode` block."""

    def __init__(self, network: Any, chat: Chat) -> None:
        self.network, self.chat = network, chat
        self.family = FAMILIES[network.config.model_type]
        self.back_ends = set[str]()  # Of attention, as they have been used.
        self.compact = False  # Whether it computes in fp32 from matrices that are kept in bf16.
        self._in_eval_mode, self._said = False, set[str]()
        with self.eval_mode():
            largest = max(chat.tokenizer.vocab_size - 1, *self.chat.prompt(SAMPLE).ids)
        if largest >= len(network.get_input_embeddings().weight):
            raise CannotRunError(
                "The tokenizer does not fit the model's vocabulary. Name the model's own with --tokenizer."
            )

    @contextmanager
    def eval_mode(self) -> Iterator[None]:
        """Take the network as it now is, in evaluation mode, and give it back as it came. Blocks may nest."""
        if self._in_eval_mode:
            yield
            return
        with ExitStack() as undo:
            self._forget()
            undo.callback(self._forget)
            self._in_eval_mode = True
            undo.callback(setattr, self, "_in_eval_mode", False)
            for said in (said for said in self.chat.cautions() if said not in self._said):
                self._said.add(said)
                warnings.warn(said, Caution, stacklevel=1)
            for module in (module for module in self.network.modules() if module.training):
                module.training = False
                undo.callback(setattr, module, "training", True)
            if "torch._dynamo" in sys.modules:  # A compiled module does not notice a new hook.
                undo.enter_context(torch.compiler.set_stance("force_eager"))
            if re.search("flash|flex", self.config._attn_implementation):  # They take no mask of ours.
                undo.enter_context(self._attending(attention_for(self.config)))
            self.back_ends.add(self.config._attn_implementation)
            yield

    def _forget(self) -> None:
        self.chat = self.chat.with_date(self.chat.date)
        for name in (name for name, member in vars(Model).items() if isinstance(member, cached_property)):
            vars(self).pop(name, None)

    @property
    def decoder(self) -> Any:
        return self.network.get_submodule(self.family.decoder)

    @property
    def layers(self) -> Any:
        return self.decoder.get_submodule(self.family.layers)

    @property
    def norm(self) -> Any:
        return self.decoder.get_submodule(self.family.norm)

    @property
    def config(self) -> Any:
        return self.decoder.config

    @property
    def parallel(self) -> bool:
        return self.family.is_parallel(vars(self.config))

    @property
    def device(self) -> torch.device:
        return self.network.get_input_embeddings().weight.device

    @property
    def dtype(self) -> torch.dtype:
        """Of the decoder's states. A vision tower may have another."""
        return self.network.get_input_embeddings().weight.dtype

    @cached_property
    def matmul_mode(self) -> CpuMatmul | None:
        return matmul_mode_for(self.device, self.dtype)

    @cached_property
    def images(self) -> ImageInputs:
        if self.family.vision is None:
            raise TypeError("This model takes no images.")
        return ImageInputs(self.network, self.chat, self.family.vision)

    def number(self, n: int, ending: str | None = None) -> tuple[int, ...]:
        return self.chat.number(n, ending)

    @cached_property
    def stop_tokens(self) -> set[int]:
        listed = self.network.generation_config.eos_token_id
        return {*(listed if isinstance(listed, list) else [listed]), self.chat.tokenizer.eos_token_id} - {None}

    @cached_property
    def starts_with_digit(self) -> Bool[Tensor, " vocab"]:
        """The tokens that would lengthen a number."""
        return self._tokens_like("[0-9]")

    @cached_property
    def begins_number(self) -> Bool[Tensor, " vocab"]:
        """Those, and the ones in which a space comes first, as in GPT-2."""
        return self._tokens_like("[Ġ▁]?[0-9]")

    @torch.inference_mode(False)  # Attribution takes gradients through the mask.
    def _tokens_like(self, pattern: str) -> Bool[Tensor, " vocab"]:
        mask, tokenizer = (
            torch.zeros(len(self.network.get_output_embeddings().weight), dtype=torch.bool),
            self.chat.tokenizer,
        )
        mask[[index for index in _matching(tokenizer, len(tokenizer), pattern) if index < len(mask)]] = True
        return mask

    @cached_property
    def windows(self) -> list[int | None]:
        """For each layer, how many of the latest tokens a token attends to, if not all."""
        kinds = getattr(self.config, "layer_types", None) or ["sliding_attention"] * len(self.layers)
        window = getattr(self.config, "sliding_window", None) if self.family.slides else None
        return [window if kind == "sliding_attention" else None for kind in kinds]

    @cached_property
    def longrope_threshold(self) -> float:
        """LongRoPE turns every position at another rate in a pass of more tokens than this."""
        rope = getattr(self.config, "rope_parameters", None) or {}
        kinds = [each for each in (rope, *rope.values()) if isinstance(each, dict)]
        limits = (each["original_max_position_embeddings"] for each in kinds if each.get("rope_type") == "longrope")
        return min(limits, default=math.inf)

    def require_context_length(self, tokens: int) -> None:
        if tokens > (limit := self.config.max_position_embeddings):
            raise CannotRunError(
                f"A prompt with its reply has {tokens} tokens, and the model takes {limit}. Shorten either."
            )

    @contextmanager
    def inference(self, *, packed: bool = False) -> Iterator[None]:
        """A plain fp32 network keeps torch's own products outside packs, so as to equal transformers bit for bit."""
        plain = self.network.dtype == torch.float32 and not (packed or self.compact)
        with self.eval_mode(), torch.inference_mode(), (None if plain else self.matmul_mode) or nullcontext():
            yield

    @contextmanager
    def fixed_weights(self) -> Iterator[None]:
        """In this block, the weights change only after `forget_weights`. That lets a CPU save work."""
        with (
            self.eval_mode(),
            self.matmul_mode.saving_work(self.network.get_memory_footprint()) if self.matmul_mode else nullcontext(),
        ):
            yield

    def reset(self, seed: int) -> None:
        """Seed torch, and keep nothing from earlier passes."""
        torch.manual_seed(seed)
        if self.matmul_mode:
            self.matmul_mode.forget_rows()

    def forget_weights(self) -> None:
        if self.matmul_mode:
            self.matmul_mode.forget()

    def widen_weights(self) -> None:
        """A compact model runs only inside `running`, which allows no gradients. This makes it a plain fp32 one."""
        if self.compact:
            if self.matmul_mode:
                self.matmul_mode.hold_nothing()  # The weights are about to take that memory.
            self.network.float()
            self.compact = False

    def eager_attention(self) -> AbstractContextManager[None]:
        """Only the eager back end returns attention weights."""
        return self._attending("eager")

    @contextmanager
    def _attending(self, back_end: str) -> Iterator[None]:
        """A layer that was copied has a config of its own, which transformers' own switch does not reach."""
        configs = {id(each.config): each.config for each in self.decoder.modules() if hasattr(each, "config")}
        self.back_ends.add(back_end)
        with ExitStack() as undo:
            for config in configs.values():
                undo.callback(setattr, config, "_attn_implementation", config._attn_implementation)
                config._attn_implementation = back_end
            yield

    def unembed(self, normed: Float[Tensor, "*batch d_model"]) -> Float[Tensor, "*batch vocab"]:
        with self.inference():
            return self._capped(self.network.get_output_embeddings()(normed.to(self.device))).float()

    def logits_of(self, normed: Float[Tensor, "row d_model"], tokens: list[int]) -> Float[Tensor, "row token"]:
        """Return some tokens' logits alone. They are left in fp32, as bf16 would round away a small effect."""
        head = self.network.get_output_embeddings()
        if type(head) is not torch.nn.Linear or head._forward_hooks or head._forward_pre_hooks:
            return self.unembed(normed)[:, tokens]
        with self.inference():
            logits = normed.to(head.weight.device).float() @ head.weight[tokens].float().T
            return self._capped(logits if head.bias is None else logits + head.bias[tokens])

    def _capped(self, logits: Tensor) -> Tensor:
        cap = getattr(self.config, "final_logit_softcapping", None)
        return torch.tanh(logits / cap) * cap if cap else logits

    def final_norm(self, resid: Float[Tensor, "*batch d_model"]) -> Float[Tensor, "*batch d_model"]:
        with self.inference():
            return self.norm(resid.to(self.device))

    def lens(self, resid: Float[Tensor, "*batch d_model"]) -> Float[Tensor, "*batch vocab"]:
        """The logit lens: a residual state through the final norm, once, and the unembedding."""
        return self.unembed(self.final_norm(resid)).cpu()


@lru_cache(4)
def _matching(tokenizer: Any, _size: int, pattern: str) -> list[int]:
    """A vocabulary changes only by growing, so its size tells one state of it from another."""
    begins = re.compile(pattern)
    return [index for token, index in tokenizer.get_vocab().items() if begins.match(token)]


@torch.inference_mode(False)  # No gradient could pass through weights that were made in that mode.
def load(spec: ModelSpec, dtype: Dtype, completion: str = COMPLETION, *, compact: bool = False) -> Model:
    """Load onto the GPUs if there are any. No code from the checkpoint or the Hub runs.

    With `compact`, an fp32 model on a CPU keeps its matrices in bf16, provided that this rounds nothing.
    """
    make_deterministic()
    keep_freed_memory()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    folder, vision = CheckpointPart(spec, WEIGHTS).folder(), FAMILIES[spec.family].vision
    beside = CheckpointPart(spec.tokenizer or spec, ()).folder()
    try:
        if vision:  # The PIL and torchvision back ends resize differently.
            reader = transformers.AutoProcessor.from_pretrained(beside, backend="torchvision", trust_remote_code=False)
        else:
            reader = transformers.AutoTokenizer.from_pretrained(beside, trust_remote_code=False)
    except Exception as error:  # The tokenizers library raises plain ones.
        raise CannotRunError(
            f"The tokenizer in {beside} cannot be read ({one_line(error)}), so name another with --tokenizer."
        ) from None
    chat = Chat.of(reader, spec.date, completion)
    compacted = load_compact(spec, folder) if compact and dtype == "fp32" else None
    network = compacted or load_network(spec, folder, dtype)
    if spec.adapter:
        vocabulary = len(chat.tokenizer) if spec.tokenizer else 0
        network = adapted(network, CheckpointPart(spec.adapter, ADAPTER_WEIGHTS).folder(), vocabulary)
    model = Model(network.requires_grad_(False), chat)
    model.compact = compacted is not None
    if spec.fp32_decoder and dtype == "bf16":
        model.decoder.float()
        network.get_output_embeddings().float()
    return model
