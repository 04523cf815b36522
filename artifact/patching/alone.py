"""Runs in plain passes of their own, for the models and prompts whose results a pack would change."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from copy import deepcopy
from functools import lru_cache
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

from artifact.models import exact
from artifact.models.hooks import Tally, on_input, on_output
from artifact.models.model import Model
from artifact.patching.replies import Begun
from artifact.patching.runs import Add, Run, Swap

# The code that is known to treat a token alike wherever it stands in a pass.
KNOWN = ("torch.nn.", "transformers.", "accelerate.", "peft.tuners.lora.", "peft.utils.")
RUNS_KEPT, PASSES_KEPT = 8, 64


def packs_exactly(model: Model) -> bool:
    """Return whether the network is as transformers built it. To anyone's hook, a pack's last token is no prompt's."""
    config, everywhere = model.config, torch.nn.modules.module
    return (
        not (everywhere._global_forward_hooks or everywhere._global_forward_pre_hooks)
        and all(map(_is_plain, model.network.modules()))
        and len(set(model.layers)) == len(model.layers) == config.num_hidden_layers
        and config._attn_implementation in ("eager", "sdpa")
        and getattr(config, "is_causal", True)
        and not getattr(config, "use_bidirectional_attention", False)
    )


def _is_plain(module: nn.Module) -> bool:
    hooks = [*module._forward_pre_hooks.values(), *module._forward_hooks.values()]
    code: list[Any] = [type(module).forward, *(hook for hook in hooks if not isinstance(hook, Tally))]
    if own := vars(module).get("forward"):  # accelerate sets a partial there, and others may wrap that.
        code.append(getattr(own, "func", None))
    return all(str(getattr(each, "__module__", "")).startswith(KNOWN) for each in code)


class Alone:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.states = lru_cache(RUNS_KEPT)(self._states)
        self._chances = lru_cache(PASSES_KEPT)(self._next_token)
        self._caches: dict[Begun, Any] = {}

    def probability(self, run: Run, following: Sequence[int | None]) -> float:
        """Each token is scored by a pass that ends before it. None is any token that is no digit."""

        def chance(written: tuple, token: int | None) -> float:
            p = self._chances(run, written)
            return max(0.0, 1 - float(p[self.model.starts_with_digit].sum())) if token is None else float(p[token])

        return math.prod(chance(tuple(following[:index]), token) for index, token in enumerate(following))

    def next_logits(self, begun: Sequence[Begun]) -> Float[Tensor, "reply vocab"]:
        """A reply goes on from its cache, as in `generate`."""
        self._caches = self._caches if begun[0][1] else {}
        outputs = {
            (run, tokens): self._pass(run, tokens, deepcopy(self._caches.get((run, tokens[:-1]))), use_cache=True)[0]
            for run, tokens in begun
        }
        self._caches = {each: output.cache for each, output in outputs.items()}
        return torch.stack([outputs[each].logits[0, -1].float() for each in begun])

    def _next_token(self, run: Run, written: tuple[int, ...]) -> Float[Tensor, " vocab"]:
        return self._pass(run, written)[0].logits[0, -1].float().softmax(dim=-1).cpu()

    def _states(self, run: Run) -> Float[Tensor, "layer pos d_model"]:
        """Return each layer's input after the patches, and then the normed output."""
        return torch.stack(self._pass(run, (), keep=True)[1])

    def _pass(
        self, run: Run, written: tuple[int, ...], cache: Any = None, *, use_cache: bool = False, keep: bool = False
    ) -> tuple[Any, list]:
        sources = {patch: self.states(patch.source) for patch in run.patches if isinstance(patch, Swap)}
        clean = self.states(Run(run.prompt)) if run.patches else None
        seen: list[Tensor | None] = []

        def visit(states: Tensor) -> Tensor:
            if clean is not None and (cache is None or states.shape[1] > 1):  # A cache holds the patched prompt.
                states = _patched(states[0].cpu(), run, len(seen), clean, sources)[None].to(states.device)
            note(states)
            return states

        def note(states: Tensor) -> None:
            seen.append(states[0].to("cpu", copy=True) if keep else None)

        with ExitStack() as hooks:
            for layer in dict.fromkeys(self.model.layers):  # A layer that runs twice is hooked once.
                hooks.enter_context(on_input(layer, visit))
            hooks.enter_context(on_output(self.model.norm, note))
            return exact.forward(self.model, run.prompt, written, cache, use_cache), seen


def _patched(
    states: Float[Tensor, "pos d_model"], run: Run, layer: int, clean: Tensor, sources: dict[Swap, Tensor]
) -> Float[Tensor, "pos d_model"]:
    states, patches = states.clone(), [patch for patch in run.patches if layer in patch.layers]
    if run.offline and any(patch.positions for patch in run.patches):
        others = sorted({*range(len(run.prompt) - 1)}.difference(*(patch.positions for patch in patches)))
        states[others] = clean[layer, others]
    for patch in patches:
        at = list(patch.positions)
        if isinstance(patch, Swap):
            new = sources[patch][layer, list(patch.source_positions)].float()
            if patch.rescale:
                wanted = clean[layer, at].float().norm(dim=-1, keepdim=True)
                new = new * (wanted / new.norm(dim=-1, keepdim=True).clamp(min=1e-12))
        elif isinstance(patch, Add):
            new = (states if patch.pile_up else clean[layer])[at] + patch.at(layer)
        else:
            new = torch.zeros_like(states[at])
        states[at] = new.to(states.dtype)
    return states
