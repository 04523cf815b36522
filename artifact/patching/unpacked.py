"""Runs one prompt in each forward pass, so that every value equals that of plain transformers bit for bit.

The packed engine is much faster, but in bf16 a batch rounds differently, which can flip an argmax. So this runner
serves the cells that are single argmaxes, such as the logit lens's top digits. The engine also falls back on it for
models whose results packing would change. Both take the same runs and readouts:

    runner = UnpackedRunner(model)
    runner.read(Answer(Run(prompt), max_tokens=8))
    runner.trace(Run(prompt, (Zero(positions, layers, site=MLP_OUT),))).logits
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import cycle
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from artifact.base.layers import layer_index
from artifact.base.sites import ATTN_OUT, HEAD, MLP_OUT, RESID_MID, RESID_POST, RESID_PRE
from artifact.models import sites
from artifact.models.hooks import on_output, part
from artifact.models.model import Model
from artifact.models.prompts import Prompt
from artifact.patching import scores
from artifact.patching.decoding import PartialReply, decode
from artifact.patching.edit_math import as_mask, rescaled, shifted
from artifact.patching.runs import (
    Activations,
    Add,
    Along,
    Answer,
    Attention,
    Divergence,
    FromSource,
    Patch,
    Readout,
    Run,
    States,
    Swap,
    WithVectors,
)
from artifact.patching.tensor_patches import AttentionBias, Formula

CACHED_RUNS, CACHED_PASSES = 8, 64


@dataclass(frozen=True)
class Trace:
    """Everything that one pass computed at the prompt's last token. Row 0 is the first decoder layer.

    Where attention and the MLP run in parallel, `resid_mid` is the input plus attention's output, which nothing reads.
    """

    resid_pre: Float[Tensor, "layer d_model"]
    resid_mid: Float[Tensor, "layer d_model"]
    resid_post: Float[Tensor, "layer d_model"]
    mlp_out: Float[Tensor, "layer d_model"]
    attention: Float[Tensor, "layer head pos"]
    final: Float[Tensor, " d_model"]  # After the final norm.
    logits: Float[Tensor, " vocab"]

    @property
    def hidden_states(self) -> Float[Tensor, "layer_and_embedding d_model"]:
        """The states as transformers returns them: the embedding comes first, and the last state is normed."""
        return torch.cat([self.resid_pre, self.final[None]])

    def at(self, site: str, layer: int) -> Float[Tensor, " d_model"]:
        """Return a site's value in the layer with this number, counted from 1."""
        return getattr(self, site)[layer_index(layer)]


def plain_pass(
    model: Model, prompt: Prompt, reply: Sequence[int] = (), cache: Any = None, use_cache: bool = False
) -> Any:
    """Call the network on a prompt and the start of its reply. With a cache, only the last token is computed."""
    ids = [*prompt.ids, *reply]
    model.require_context_length(len(ids))
    if len(ids) == model.longrope_threshold + 1:  # As in `generate`: the cached keys were rotated at other rates.
        cache = None
    start = 0 if cache is None else len(ids) - 1
    inputs: dict[str, Any] = model.images.pixels(prompt.image) if prompt.image and cache is None else {}
    if model.family.vision and model.family.vision.rope_3d:  # Otherwise it would reuse the last image's offset.
        positions = prompt.followed_by(reply, "").rope_positions or [(index,) * 3 for index in range(len(ids))]
        inputs["position_ids"] = torch.tensor(positions[start:], device=model.device).T[:, None]
    tokens = torch.tensor([ids[start:]], device=model.device)
    return model.network(tokens, cache=cache, use_cache=use_cache, logits_to_keep=1, **inputs)


class UnpackedRunner:
    """Computes readouts with one plain pass at a time. `Engine` explains `longest_number` and `tie_window`."""

    def __init__(self, model: Model, *, longest_number: float = math.inf, tie_window: float = 0.0) -> None:
        self.model, self.longest_number, self.tie_window = model, longest_number, tie_window
        self._site_values = lru_cache(CACHED_RUNS)(self._compute_site_values)
        self._logits = lru_cache(CACHED_PASSES)(self._compute_logits)

    def read(self, readout: Readout) -> Any:
        """Return the result of one readout, in the same form as `Engine.read` gives it."""
        with self.model.eval_mode():
            match readout:
                case States(run, position):
                    values = self._site_values(run, RESID_PRE)[:, position]
                case Activations(run, positions, layers, site):
                    values = self._site_values(run, site)[list(layers)].transpose(0, 1)[list(positions)]
                case Attention(run, positions):
                    values = self._attention(run, positions)
                case Divergence(run, reference):
                    values = scores.divergence(self._logits(run, ()), self._logits(reference, ()))
                case Answer():
                    return decode(self.model, [readout], partial(self._next_logits, {}), self.tie_window)[readout]
                case _:
                    values = scores.evaluate(
                        readout, self.model, partial(self._logits, readout.run), self.longest_number
                    )
            return scores.as_result(self.model, values if values.dim() == 0 else values.float())

    def trace(self, run: Run) -> Trace:
        """Record every layer at the last token, with the run's patches made. It uses eager attention."""
        model, recorded = self.model, dict[str, list[Tensor]]()
        sites.require_equal_widths(model, HEAD)

        def record(name: str, select: Callable[[Any], Tensor] = lambda states: states[0, -1]) -> Callable[[Any], None]:
            return lambda output: recorded.setdefault(name, []).append(select(output).to("cpu", copy=True))

        with self._patching(run) as hooks, model.eager_attention():
            for layer in dict.fromkeys(model.layers):  # A layer that runs twice is hooked once.
                for site in (RESID_PRE, ATTN_OUT if model.parallel else RESID_MID, MLP_OUT, RESID_POST):
                    hooks.enter_context(sites.on_site(model, layer, site, record(site)))
                attention = part(layer, model.family.attention)
                hooks.enter_context(on_output(attention, record("attention", lambda output: output[1][0, :, -1])))
            hooks.enter_context(on_output(model.norm, record("final")))
            logits = plain_pass(model, run.prompt).logits[0, -1].float().cpu()
        (final,) = recorded.pop("final")
        if model.parallel:
            recorded[RESID_MID] = [*map(torch.add, recorded[RESID_PRE], recorded.pop(ATTN_OUT))]
        return Trace(**{name: torch.stack(rows) for name, rows in recorded.items()}, final=final, logits=logits)

    @contextmanager
    def _patching(self, run: Run) -> Iterator[ExitStack]:
        """Make a run's patches in each pass of this block. Hooks added to the yielded stack see the patched values."""
        biases = [patch for patch in run.patches if isinstance(patch, AttentionBias)]
        patches = [patch for patch in run.patches if patch.positions and patch not in biases]
        donors = {
            patch: self._site_values(patch.source, patch.site) for patch in patches if isinstance(patch, FromSource)
        }
        needing_clean = (patch.site for patch in patches if run.offline or _needs_clean_values(patch))
        clean = {site: self._site_values(Run(run.prompt), site) for site in needing_clean}

        def edit(site: str, layer: int, given: Tensor) -> Tensor:
            values = given[0].clone()
            active = [patch for patch in patches if patch.site == site and layer in patch.layers]
            from_cache = len(values) < len(run.prompt)  # Then the cache holds the patched prompt.
            if run.offline and not from_cache:
                unpatched = sorted({*range(len(run.prompt) - 1)}.difference(*(patch.positions for patch in active)))
                values[unpatched] = clean[site][layer][unpatched].to(values.device)
            for patch in active:
                reply_rows = range(0 if from_cache else len(run.prompt), len(values)) if patch.reply else ()
                if rows := [*(() if from_cache else patch.positions), *reply_rows]:
                    _apply(self.model, patch, layer, values, rows, donors.get(patch), clean.get(site))  # type: ignore[call-overload]
            return values[None]

        with ExitStack() as hooks, self.model.inference():
            for site in dict.fromkeys(patch.site for patch in patches):
                hooks.enter_context(sites.in_each_layer(self.model, site, partial(edit, site)))
            if biases:
                hooks.enter_context(_biasing_attention(self.model, biases, len(run.prompt)))
            yield hooks

    def _next_logits(self, caches: dict[PartialReply, Any], replies: Sequence[PartialReply]) -> Tensor:
        """Continue each reply from the key-value cache of the step before, as `generate` does."""
        continuations, outputs = Counter((run, tokens[:-1]) for run, tokens in replies), {}
        for run, tokens in replies:
            # After a prompt of one token, the hooks could not tell a step from the cache from the first pass.
            # An attention bias names its keys by position, which a sliding window's cache would shift.
            is_cached = len(run.prompt) > 1 and not any(isinstance(patch, AttentionBias) for patch in run.patches)
            parent = run, tokens[:-1]
            cache = caches.get(parent) if is_cached else None
            cache = deepcopy(cache) if continuations[parent] > 1 else cache  # A pass extends its cache in place.
            with self._patching(run):
                outputs[run, tokens] = plain_pass(self.model, run.prompt, tokens, cache, use_cache=True)
        caches.clear()
        caches.update({reply: output.cache for reply, output in outputs.items()})
        return torch.stack([outputs[reply].logits[0, -1].float() for reply in replies])

    def _attention(self, run: Run, positions: Sequence[int]) -> Float[Tensor, "position layer head attended"]:
        model, patterns = self.model, list[Tensor]()
        sites.require_equal_widths(model, HEAD)
        with self._patching(run) as hooks, model.eager_attention():
            for layer in dict.fromkeys(model.layers):
                module = part(layer, model.family.attention)
                hooks.enter_context(on_output(module, lambda out: patterns.append(out[1][0][:, list(positions)].cpu())))
            plain_pass(model, run.prompt)
        return torch.stack(patterns).permute(2, 0, 1, 3)

    def _compute_logits(self, run: Run, written: tuple[int, ...]) -> Float[Tensor, " vocab"]:
        """Return the logits of the token that follows the prompt and these first tokens of a reply."""
        with self._patching(run):
            return plain_pass(self.model, run.prompt, written).logits[0, -1].float().cpu()

    def _compute_site_values(self, run: Run, site: str) -> Float[Tensor, "layer pos width"]:
        """Return a site's values after the patches. For `resid_pre`, the normed output follows the last layer."""
        values = list[Tensor]()

        def record(states: Tensor) -> None:
            values.append(states[0].to("cpu", copy=True))

        with self._patching(run) as hooks:
            for layer in dict.fromkeys(self.model.layers):
                hooks.enter_context(sites.on_site(self.model, layer, site, record))
            if site == RESID_PRE:
                hooks.enter_context(on_output(self.model.norm, record))
            plain_pass(self.model, run.prompt)
        return torch.stack(values)


def _needs_clean_values(patch: Patch) -> bool:
    return patch.rescale if isinstance(patch, Swap) else isinstance(patch, Add) and not patch.pile_up


def _apply(model: Model, patch: Patch, layer: int, values: Tensor, rows: list[int], donors: Any, clean: Any) -> None:
    """Make one patch in these rows of a layer's values, in place."""
    columns, edited = sites.columns(model, patch.site, patch.units), values[rows]
    donated = donors[layer][list(patch.source_positions)].to(values.device) if isinstance(patch, FromSource) else edited
    if isinstance(patch, Formula):
        indices = sites.column_indices(model, patch.site, patch.units, values.device)
        values[rows] = patch.apply(edited, donated, indices, *patch.tensors_on(values.device))
        return
    original = (clean[layer][rows].to(values.device) if _needs_clean_values(patch) else values[rows])[:, columns]
    if isinstance(patch, Swap):
        edited[:, columns] = rescaled(donated[:, columns], original) if patch.rescale else donated[:, columns]
    elif isinstance(patch, WithVectors):
        component = patch.value if isinstance(patch, Along) else None
        edited[:, columns] = shifted(original, patch.at(layer).to(values.device), component)
    else:
        edited[:, columns] = 0
    values[rows] = edited


@contextmanager
def _biasing_attention(model: Model, patches: Sequence[AttentionBias], prompt_length: int) -> Iterator[None]:
    """Add biases to each layer's attention mask. This uses eager attention, which is always given an additive mask."""
    indices = cycle(range(len(model.layers)))

    def add_biases(_: Any, inputs: tuple, named: dict[str, Any]) -> tuple:
        layer, mask = next(indices), named["attention_mask"]
        biases = torch.zeros(len(heads := range(sites.units(model, HEAD))), *mask.shape[-2:])
        for patch in patches:
            if layer in patch.layers:
                queries = [*patch.positions, *(range(prompt_length, mask.shape[-2]) if patch.reply else ())]
                biases[np.ix_(patch.units or heads, queries, patch.keys)] += patch.amount
        return inputs, named | {"attention_mask": torch.where(mask == 0, as_mask(biases, mask.dtype).to(mask), mask)}

    with model.eager_attention(), ExitStack() as hooks:
        for layer in dict.fromkeys(model.layers):
            attention = part(layer, model.family.attention)
            hooks.enter_context(attention.register_forward_pre_hook(add_biases, with_kwargs=True))
        yield
