"""Greedy replies to many prompts at once, from raw logits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from artifact.base.near_ties import MAX_TIES_FOLLOWED, Reading, first_integer, has_answered, last_integer, with_ties
from artifact.models.model import Model
from artifact.patching.forward import forward
from artifact.patching.pack import Pack, Tip
from artifact.patching.runs import Answer, Reply, Run

Begun = tuple[Run, tuple[int, ...]]  # A run, and the tokens of its reply so far.
NextLogits = Callable[[Sequence[Begun]], Float[Tensor, "reply vocab"]]  # Each call is for one token more than the last.


@dataclass
class _Reply:
    asked: Answer
    tokens: list[int] = field(default_factory=list)
    gap: float | None = None  # Set on a rival: the logits by which its first own token lost.
    rivals: list["_Reply"] = field(default_factory=list)


def from_pack(model: Model, pack: Pack, final: Float[Tensor, "node d_model"], cache: Any) -> NextLogits:
    """Go on from a pack that has been computed into `cache`."""
    tips, states = dict[Begun, Tip](), dict(enumerate(final))

    def next_logits(begun: Sequence[Begun]) -> Tensor:
        start = len(pack)
        for run, tokens in begun:
            if tokens:
                tips[run, tokens] = pack.extend(tips[run, tokens[:-1]], tokens[-1])
            else:
                tips[run, tokens] = pack.place(run)[1]._replace(twin=None, parts_at=0)
        if len(pack) > start:
            states.update(enumerate(forward(model, pack, start=start, cache=cache).final, start))
        return model.unembed(torch.stack([states[tips[each].node] for each in begun]))

    return next_logits


def decode(model: Model, asked: list[Answer], next_logits: NextLogits, tie_window: float) -> dict[Answer, Any]:
    """Add one token to each unfinished reply a step."""
    live = replies = [_Reply(answer) for answer in asked]
    while live:
        logits = next_logits([(reply.asked.run, tuple(reply.tokens)) for reply in live])
        stepped = [
            each for reply, row in zip(live, logits, strict=True) for each in _step(model, reply, row, tie_window)
        ]
        live = [reply for reply in stepped if not _finished(model, reply)]

    def number(reply: _Reply) -> int | None:
        return (last_integer if reply.asked.last else first_integer)(model.chat.decode(reply.tokens))

    def reading(reply: _Reply) -> Reading:
        rivals = [(number(rival), rival.gap or 0.0) for rival in reply.rivals]
        return replace(with_ties(number(reply), rivals), reply=model.chat.decode(reply.tokens))

    return {each.asked: tuple(each.tokens) if isinstance(each.asked, Reply) else reading(each) for each in replies}


def _step(model: Model, reply: _Reply, logits: Float[Tensor, " vocab"], tie_window: float) -> list[_Reply]:
    """Append the best token. Return the reply, and a new rival reply for each near tie on a digit."""
    winner, rivals = int(logits.argmax()), []
    if reply.gap is None and not reply.asked.last:
        best = logits.topk(MAX_TIES_FOLLOWED + 1)
        for token, gap in zip(best.indices.tolist(), (best.values[0] - best.values).tolist(), strict=True):
            if token != winner and gap <= tie_window and model.begins_number[[winner, token]].any():
                rivals.append(_Reply(reply.asked, [*reply.tokens, token], gap))
    reply.tokens.append(winner)
    reply.rivals += rivals
    return [reply, *rivals]


def _finished(model: Model, reply: _Reply) -> bool:
    answered = not reply.asked.last and has_answered(model.chat.decode(reply.tokens))
    return answered or reply.tokens[-1] in model.stop_tokens or len(reply.tokens) == reply.asked.max_tokens
