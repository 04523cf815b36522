"""A loaded checkpoint, with every family behind the same few names."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, cached_property
from typing import Any

import torch
import transformers
from jaxtyping import Bool, Float
from torch import Tensor

from artifact.base.errors import CannotRunError, briefly
from artifact.base.schema import Dtype
from artifact.models.arithmetic import keep_freed_memory, make_deterministic
from artifact.models.contents import WEIGHTS
from artifact.models.families import FAMILIES
from artifact.models.products import products_for
from artifact.models.prompts import COMPLETION, Chat
from artifact.models.spec import ModelSpec, Part
from artifact.models.vision import ImageInputs
from artifact.models.weights import load_network


class Model:
    def __init__(self, network: Any, chat: Chat) -> None:
        self.network = network.eval()
        self.chat = chat
        if chat.tokenizer.vocab_size > len(network.get_input_embeddings().weight):
            raise CannotRunError(
                "The tokenizer does not fit the model's vocabulary. Name the model's own with --tokenizer."
            )
        self.family = FAMILIES[network.config.model_type]
        self.decoder = network.get_submodule(self.family.decoder)
        self.layers = self.decoder.get_submodule(self.family.layers)
        self.norm = self.decoder.get_submodule(self.family.norm)
        self.config = self.decoder.config
        self.parallel = self.family.is_parallel(vars(self.config))
        self.device = network.get_input_embeddings().weight.device
        self.products = products_for(self.device, network.dtype)
        self.back_ends = {self.decoder.config._attn_implementation}
        self.number = cache(chat.number)

    @property
    def dtype(self) -> torch.dtype:
        """Of the decoder's states. A vision tower may have another."""
        return self.network.get_input_embeddings().weight.dtype

    @cached_property
    def images(self) -> ImageInputs:
        if self.family.vision is None:
            raise TypeError("This model takes no images.")
        return ImageInputs(self.network, self.chat, self.family.vision)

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

    def _tokens_like(self, pattern: str) -> Bool[Tensor, " vocab"]:
        mask, begins = (
            torch.zeros(len(self.network.get_output_embeddings().weight), dtype=torch.bool),
            re.compile(pattern),
        )
        mask[[index for token, index in self.chat.tokenizer.get_vocab().items() if begins.match(token)]] = True
        return mask

    @cached_property
    def windows(self) -> list[int | None]:
        """For each layer, how many of the latest tokens a token attends to, if not all."""
        kinds = getattr(self.config, "layer_types", None) or ["sliding_attention"] * len(self.layers)
        window = getattr(self.config, "sliding_window", None) if self.family.slides else None
        return [window if kind == "sliding_attention" else None for kind in kinds]

    def require_room(self, tokens: int) -> None:
        if tokens > (limit := self.config.max_position_embeddings):
            raise CannotRunError(
                f"A prompt with its reply has {tokens} tokens, and the model takes {limit}. Shorten either."
            )

    @contextmanager
    def running(self) -> Iterator[None]:
        with torch.inference_mode(), self.products or nullcontext():
            yield

    def frozen(self) -> AbstractContextManager[None]:
        """Return a block in which the weights change only before a call of `reset`. That lets a CPU save work."""
        return self.products.saving_work(self.network.get_memory_footprint()) if self.products else nullcontext()

    def reset(self, seed: int) -> None:
        """Seed torch, and keep nothing from earlier passes."""
        torch.manual_seed(seed)
        if self.products:
            self.products.forget()

    @contextmanager
    def eager_attention(self) -> Iterator[None]:
        """Only the eager back end returns attention weights."""
        usual = self.decoder.config._attn_implementation
        self.network.set_attn_implementation("eager")
        self.back_ends.add("eager")
        try:
            yield
        finally:
            self.network.set_attn_implementation(usual)

    def unembed(self, normed: Float[Tensor, "*batch d_model"]) -> Float[Tensor, "*batch vocab"]:
        with self.running():
            logits = self.network.get_output_embeddings()(normed.to(self.device))
            if cap := getattr(self.config, "final_logit_softcapping", None):
                logits = torch.tanh(logits / cap) * cap
            return logits.float()

    def final_norm(self, resid: Float[Tensor, "*batch d_model"]) -> Float[Tensor, "*batch d_model"]:
        with self.running():
            return self.norm(resid.to(self.device))

    def lens(self, resid: Float[Tensor, "*batch d_model"]) -> Float[Tensor, "*batch vocab"]:
        """The logit lens: a residual state through the final norm, once, and the unembedding."""
        return self.unembed(self.final_norm(resid)).cpu()


def load(spec: ModelSpec, dtype: Dtype, completion: str = COMPLETION) -> Model:
    """Load onto the GPUs if there are any. No code from the checkpoint or the Hub runs."""
    make_deterministic()
    keep_freed_memory()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    folder, vision = Part(spec, WEIGHTS).folder(), FAMILIES[spec.family].vision
    beside = Part(spec.tokenizer or spec, ()).folder()
    try:
        if vision:  # The PIL and torchvision back ends resize differently.
            reader = transformers.AutoProcessor.from_pretrained(beside, backend="torchvision", trust_remote_code=False)
        else:
            reader = transformers.AutoTokenizer.from_pretrained(beside, trust_remote_code=False)
    except Exception as error:  # The tokenizers library raises plain ones.
        raise CannotRunError(
            f"The tokenizer in {beside} cannot be read ({briefly(error)}), so name another with --tokenizer."
        ) from None
    network = load_network(spec, folder, dtype).requires_grad_(False)
    model = Model(network, Chat.of(reader, spec.date, completion))
    if spec.fp32_decoder:
        model.decoder.float()
        network.get_output_embeddings().float()
    return model
