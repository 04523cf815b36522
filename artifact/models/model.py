"""A loaded checkpoint, with every family behind the same few names."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, cached_property
from typing import Any

import torch
import transformers
from jaxtyping import Bool, Float
from torch import Tensor

from artifact.base.schema import Dtype
from artifact.models.arithmetic import (
    TORCH_DTYPES,
    keep_freed_memory,
    make_deterministic,
)
from artifact.models.families import FAMILIES
from artifact.models.products import products_for
from artifact.models.prompts import Chat
from artifact.models.random_weights import random_network
from artifact.models.spec import ModelSpec
from artifact.models.vision import ImageInputs


class Model:
    def __init__(self, network: Any, chat: Chat) -> None:
        self.network = network.eval().requires_grad_(False)
        self.chat = chat
        self.family = FAMILIES[network.config.model_type]
        self.decoder = network.get_submodule(self.family.decoder)
        self.layers = self.decoder.layers
        self.device = network.get_input_embeddings().weight.device
        self.products = products_for(self.device, network.dtype)
        self.back_ends = {self.decoder.config._attn_implementation}
        self.number = cache(chat.bare)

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
        tokenizer = self.chat.tokenizer
        mask = torch.zeros(self.network.get_output_embeddings().out_features, dtype=torch.bool)
        mask[[index for token, index in tokenizer.get_vocab().items() if token[:1] in set("0123456789")]] = True
        return mask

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
            return self.network.get_output_embeddings()(normed.to(self.device)).float()

    def final_norm(self, resid: Float[Tensor, "*batch d_model"]) -> Float[Tensor, "*batch d_model"]:
        with self.running():
            return self.decoder.norm(resid.to(self.device))

    def lens(self, resid: Float[Tensor, "*batch d_model"]) -> Float[Tensor, "*batch vocab"]:
        """The logit lens: a residual state through the final norm, once, and the unembedding."""
        return self.unembed(self.final_norm(resid)).cpu()


def load(spec: ModelSpec, dtype: Dtype) -> Model:
    """Load onto the GPUs if there are any, spread by accelerate. No code from the checkpoint runs."""
    make_deterministic()
    keep_freed_memory()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    folder = spec.fetch()
    if FAMILIES[spec.family].vision:
        # The PIL and torchvision back ends resize differently.
        processor = transformers.AutoProcessor.from_pretrained(folder, backend="torchvision", trust_remote_code=False)
        chat, auto = Chat(processor.tokenizer, spec.date, processor), transformers.AutoModelForImageTextToText
    else:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        chat, auto = Chat(tokenizer, spec.date), transformers.AutoModelForCausalLM
    if spec.random_weights:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        return Model(random_network(auto, config, TORCH_DTYPES[dtype]), chat)
    network = auto.from_pretrained(
        folder,
        dtype=TORCH_DTYPES[dtype],
        device_map="auto" if torch.cuda.is_available() else None,
        use_safetensors=True,
        trust_remote_code=False,
    )
    return Model(network, chat)
