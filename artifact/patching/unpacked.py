"""Runs in plain passes of their own, for the models and prompts whose results a pack would change."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from functools import lru_cache, partial
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

from artifact.base.sites import HEAD, RESID_PRE
from artifact.models import exact, sites
from artifact.models.hooks import PassCounter, on_output, part
from artifact.models.model import Model
from artifact.patching.decoding import Begun
from artifact.patching.edit_math import rescaled, shifted
from artifact.patching.runs import Patch, Run, Swap, WithVectors

# The code that is known to treat a token alike wherever it stands in a pass.
KNOWN = ("torch.nn.", "transformers.", "accelerate.", "peft.tuners.lora.", "peft.utils.")
RUNS_KEPT, PASSES_KEPT = 8, 64


def can_pack(model: Model) -> bool:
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
    code: list[Any] = [type(module).forward, *(hook for hook in hooks if not isinstance(hook, PassCounter))]
    if own := vars(module).get("forward"):  # accelerate sets a partial there, and others may wrap that.
        code.append(getattr(own, "func", None))
    return all(str(getattr(each, "__module__", "")).startswith(KNOWN) for each in code)


class UnpackedRunner:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.values = lru_cache(RUNS_KEPT)(self._values)
        self.logits = lru_cache(PASSES_KEPT)(self._logits)
        self._caches: dict[Begun, Any] = {}

    @contextmanager
    def editing(self, run: Run) -> Iterator[None]:
        """Make a run's patches in each plain pass over its prompt, or over a token of its reply."""
        patches = [patch for patch in run.patches if patch.positions]
        donors: dict[Patch, Tensor] = {
            each: self.values(each.source, each.site) for each in patches if isinstance(each, Swap)
        }
        needing = (patch.site for patch in patches if run.offline or _needs_clean(patch))
        clean = {site: self.values(Run(run.prompt), site) for site in needing}

        def edit(site: str, layer: int, given: Tensor) -> Tensor:
            values, here = given[0].clone(), [each for each in patches if each.site == site and layer in each.layers]
            cached = len(values) < len(run.prompt)  # The cache holds the patched prompt.
            if run.offline and not cached:
                others = sorted({*range(len(run.prompt) - 1)}.difference(*(patch.positions for patch in here)))
                values[others] = clean[site][layer][others].to(values.device)
            for patch in here:
                written = range(0 if cached else len(run.prompt), len(values)) if patch.reply else ()
                if at := [*(() if cached else patch.positions), *written]:
                    _make(self.model, patch, layer, values, at, donors.get(patch), clean.get(site))
            return values[None]

        with ExitStack() as hooks:
            for site in dict.fromkeys(patch.site for patch in patches):
                hooks.enter_context(sites.in_each_layer(self.model, site, partial(edit, site)))
            yield

    def next_logits(self, begun: Sequence[Begun]) -> Float[Tensor, "reply vocab"]:
        """A reply goes on from its cache, as in `generate`."""
        self._caches, outputs = self._caches if begun[0][1] else {}, {}
        for run, tokens in begun:
            # After a prompt of one token, a step from the cache could not be told from the first pass.
            cache = deepcopy(self._caches.get((run, tokens[:-1]))) if len(run.prompt) > 1 else None
            with self.editing(run):
                outputs[run, tokens] = exact.forward(self.model, run.prompt, tokens, cache)
        self._caches = {each: output.cache for each, output in outputs.items()}
        return torch.stack([outputs[each].logits[0, -1].float() for each in begun])

    def attention(self, run: Run, positions: Sequence[int]) -> Float[Tensor, "position layer head attended"]:
        model, seen = self.model, list[Tensor]()
        sites.require_equal_widths(model, HEAD)
        with self.editing(run), model.eager_attention(), ExitStack() as hooks:
            for layer in dict.fromkeys(model.layers):
                module = part(layer, model.family.attention)
                hooks.enter_context(on_output(module, lambda out: seen.append(out[1][0][:, list(positions)].cpu())))
            exact.forward(model, run.prompt, use_cache=False)
        return torch.stack(seen).permute(2, 0, 1, 3)

    def _logits(self, run: Run, written: tuple[int, ...]) -> Float[Tensor, " vocab"]:
        """Each token is scored by a pass that ends before it."""
        with self.editing(run):
            return exact.forward(self.model, run.prompt, written, use_cache=False).logits[0, -1].float().cpu()

    def _values(self, run: Run, site: str) -> Float[Tensor, "layer pos width"]:
        """Return a site's values after the patches. Those of each layer's input end with the normed output."""
        seen = list[Tensor]()

        def note(values: Tensor) -> None:
            seen.append(values[0].to("cpu", copy=True))

        with ExitStack() as hooks:
            hooks.enter_context(self.editing(run))
            for layer in dict.fromkeys(self.model.layers):
                hooks.enter_context(sites.on_site(self.model, layer, site, note))
            if site == RESID_PRE:
                hooks.enter_context(on_output(self.model.norm, note))
            exact.forward(self.model, run.prompt, use_cache=False)
        return torch.stack(seen)


def _needs_clean(patch: Patch) -> bool:
    return patch.rescale if isinstance(patch, Swap) else not patch.needs_no_other_run


def _make(model: Model, patch: Patch, layer: int, values: Tensor, at: list[int], donors: Any, clean: Any) -> None:
    """Edit these rows in place."""
    columns, rows = sites.columns(model, patch.site, patch.units), values[at]
    own = (clean[layer][at].to(values.device) if _needs_clean(patch) else rows)[:, columns]
    if isinstance(patch, Swap):
        donated = donors[layer][list(patch.source_positions)][:, columns].to(values.device)
        rows[:, columns] = rescaled(donated, own) if patch.rescale else donated
    else:
        rows[:, columns] = shifted(own, [patch] * len(at), layer) if isinstance(patch, WithVectors) else 0
    values[at] = rows
