"""Training a steering vector: with the product, and by hand on a batched forward pass."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import batched
import numpy as np
import torch
from torch import Tensor

from artifact import api
from artifact.base.layers import layer_index
from artifact.patching.engine import chunks

WORDS, COUNTS = ("cat", "dog", "fig", "pear"), range(2, 10)
BATCH_SIZES = (8, 16, 32)  # Each step sums the gradients of all 32 prompts, in batches of one of these sizes.


class VectorFit:
    """One vector at the middle layer is added to every item of a list but the first, to make the answer its count."""

    def __init__(self, notebook: api.Counter, learning_rate: float) -> None:
        self.notebook, self.learning_rate, self.layer = notebook, learning_rate, len(notebook.layers) // 2
        self.prompts = [notebook.list_prompt([word] * count, separator=" ") for count in COUNTS for word in WORDS]

    def answer(self, prompt: api.Marked) -> tuple[int, ...]:
        return self.notebook.model.number(prompt.count, prompt.encoded.ending)

    def ours(self, steps: int) -> np.ndarray:
        """Return the loss before each step."""
        notebook, vector = self.notebook, torch.zeros(self.notebook.width, requires_grad=True)

        def edit(prompt: api.Marked) -> api.Edited:
            return notebook.at(prompt.items[1:], "resid_pre", self.layer).add(vector)

        training = notebook.fit(edit, self.prompts, self.answer, steps=steps, learning_rate=self.learning_rate)
        return training.history["loss"].to_numpy()

    def by_hand(self, forward: batched.Forward, size: int, steps: int) -> np.ndarray:
        """The same. Prompts of like length share a batch, and the matrix kernels are the product's."""
        model, losses = self.notebook.model, []
        vector = torch.zeros(self.notebook.width, device=model.device, requires_grad=True)
        optimiser, head = torch.optim.Adam([vector], self.learning_rate), model.network.get_output_embeddings()
        batches = [*map(self._tensors, chunks(self.prompts, size))]

        def add(is_item: Tensor, states: Tensor) -> None:
            states += is_item[..., None] * vector

        for _ in range(steps):
            optimiser.zero_grad()
            for tokens, is_item, last, answers in batches:
                with model.matmul_mode or nullcontext():
                    final = forward(tokens, {f"layers.{layer_index(self.layer)}": partial(add, is_item)})
                    logits = head(final[torch.arange(len(last), device=last.device), last]).float()
                loss = torch.nn.functional.cross_entropy(logits, answers, reduction="sum") / len(self.prompts)
                loss.backward()
                losses.append(loss.detach())
            optimiser.step()
        return torch.stack(losses).view(steps, -1).sum(dim=1).numpy(force=True)

    def at_best_batch(self, forward: batched.Forward) -> Callable[[int], np.ndarray]:
        """Time one step at each batch size, and return `by_hand` with the fastest."""

        def seconds(size: int) -> float:
            started = time.perf_counter()
            self.by_hand(forward, size, 1)
            return time.perf_counter() - started

        return partial(self.by_hand, forward, min(BATCH_SIZES, key=seconds))

    def _tensors(self, prompts: list[api.Marked]) -> list[Tensor]:
        width = max(len(prompt.tokens) for prompt in prompts)
        columns = [
            [[*prompt.encoded.ids, *[0] * (width - len(prompt.tokens))] for prompt in prompts],
            [[position in prompt.items[1:].positions for position in range(width)] for prompt in prompts],
            [len(prompt.tokens) - 1 for prompt in prompts],
            [token for prompt in prompts for token in self.answer(prompt)],
        ]
        return [torch.tensor(column, device=self.notebook.model.device) for column in columns]
