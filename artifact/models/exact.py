"""The exact path: one unpadded prompt a pass, with every layer captured at once.

It is for cells that are single argmaxes, which the rounding of a padded batch can flip in bf16.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from artifact.base.near_ties import MAX_TIES_FOLLOWED, Reading, Value, first_integer, has_answered, with_ties
from artifact.base.sites import ATTN_OUT, HEAD, MLP_OUT, RESID_MID, RESID_POST, RESID_PRE
from artifact.models.hooks import on_output, part
from artifact.models.model import Model
from artifact.models.prompts import Prompt
from artifact.models.sites import on_site, require_equal_widths


@dataclass(frozen=True)
class Trace:
    """What one pass computed at the last token. Row 0 is the first decoder layer.

    Where attention and the MLP run in parallel, `resid_mid` is the input plus attention's output, which nothing reads.
    """

    resid_pre: Float[Tensor, "layer d_model"]
    resid_mid: Float[Tensor, "layer d_model"]
    resid_post: Float[Tensor, "layer d_model"]
    mlp_out: Float[Tensor, "layer d_model"]
    attention: Float[Tensor, "layer head pos"]
    final: Float[Tensor, " d_model"]
    logits: Float[Tensor, " vocab"]

    @property
    def hidden_states(self) -> Float[Tensor, "layer_and_embedding d_model"]:
        """As transformers returns them: the embedding first, and the last one normed."""
        return torch.cat([self.resid_pre, self.final[None]])


def inputs(model: Model, prompt: Prompt, reply: Sequence[int] = (), cache: Any = None) -> dict[str, Any]:
    """Return what the network takes for a prompt and a begun reply, or for its last token after the others' cache."""
    ids = [*prompt.ids, *reply]
    model.require_context_length(len(ids))
    if len(ids) == model.longrope_threshold + 1:  # As in `generate`, since the cached keys were turned at other rates.
        cache = None
    start = 0 if cache is None else len(ids) - 1
    given: dict[str, Any] = model.images.pixels(prompt.image) if prompt.image and cache is None else {}
    if model.family.vision and model.family.vision.rope_3d:  # Else it would reuse the offset of the last image.
        places = prompt.followed_by(reply, "").rope_positions or [(index,) * 3 for index in range(len(ids))]
        given["position_ids"] = torch.tensor(places[start:], device=model.device).T[:, None]
    return given | {"input_ids": torch.tensor([ids[start:]], device=model.device), "cache": cache}


def forward(model: Model, prompt: Prompt, reply: Sequence[int] = (), cache: Any = None, use_cache: bool = True) -> Any:
    """One plain pass."""
    with model.inference():
        given = inputs(model, prompt, reply, cache)
        return model.network(given.pop("input_ids"), use_cache=use_cache, logits_to_keep=1, **given)


def trace(model: Model, prompt: Prompt) -> Trace:
    require_equal_widths(model, HEAD)
    seen: dict[str, list[Tensor]] = {}

    def keep(name: str, pick: Callable[[Any], Tensor] = lambda states: states[0, -1]) -> Callable[[Any], None]:
        return lambda value: seen.setdefault(name, []).append(pick(value).to("cpu", copy=True))

    with ExitStack() as hooks, model.inference(), model.eager_attention():
        for layer in dict.fromkeys(model.layers):  # A layer that runs twice is hooked once.
            for site in (RESID_PRE, ATTN_OUT if model.parallel else RESID_MID, MLP_OUT, RESID_POST):
                hooks.enter_context(on_site(model, layer, site, keep(site)))
            attention = part(layer, model.family.attention)
            hooks.enter_context(on_output(attention, keep("attention", lambda output: output[1][0, :, -1])))
        hooks.enter_context(on_output(model.norm, keep("final")))
        logits = forward(model, prompt, use_cache=False).logits[0, -1]
    final = seen.pop("final")[0]
    if model.parallel:
        seen[RESID_MID] = [*map(torch.add, seen[RESID_PRE], seen.pop(ATTN_OUT))]
    return Trace(**{name: torch.stack(rows) for name, rows in seen.items()}, final=final, logits=logits.float().cpu())


def generate(model: Model, prompt: Prompt, max_tokens: int, penalty: float) -> list[int]:
    """The greedy reply, under transformers' repetition penalty."""
    return [int(scores.argmax()) for scores, _ in _steps(model, prompt, max_tokens, penalty, lambda _: False)]


def answer(model: Model, prompt: Prompt, max_tokens: int, penalty: float, tie_window: float) -> Reading:
    """The first integer of the greedy reply, and those that a near tie on a digit would have led to."""
    steps = partial(_steps, model, prompt, max_tokens, penalty, has_answered)
    reply: list[int] = []
    rivals: list[tuple[Value, float]] = []
    for scores, cache in steps():
        winner = int(scores.argmax())
        for token in scores.topk(MAX_TIES_FOLLOWED + 1).indices.tolist():
            gap = float(scores[winner] - scores[token])
            if token != winner and gap <= tie_window and model.begins_number[[winner, token]].any():
                rest = [int(each.argmax()) for each, _ in steps([*reply, token], deepcopy(cache))]
                rivals.append((first_integer(model.chat.decode([*reply, token, *rest])), gap))
        reply.append(winner)
    text = model.chat.decode(reply)
    return replace(with_ties(first_integer(text), rivals), reply=text)


def _steps(
    model: Model,
    prompt: Prompt,
    max_tokens: int,
    penalty: float,
    until: Callable[[str], bool],
    begun: Sequence[int] = (),
    cache: Any = None,
) -> Iterator[tuple[Float[Tensor, " vocab"], Any]]:
    """Each greedy step's scores and key-value cache. A begun reply comes with the cache of all but its last token."""
    reply = list(begun)
    while len(reply) < max_tokens and not (model.stop_tokens & set(reply[-1:]) or until(model.chat.decode(reply))):
        output = forward(model, prompt, reply, cache)
        raw, cache = output.logits[0, -1].to("cpu", torch.float32, copy=True), output.cache
        used = torch.tensor([*prompt.ids, *reply])
        scores = raw.index_put((used,), torch.where(raw < 0, raw * penalty, raw / penalty)[used])
        yield scores, cache
        reply.append(int(scores.argmax()))
