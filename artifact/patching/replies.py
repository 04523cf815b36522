"""Greedy replies to every prompt of a pack at once, from raw logits."""

from dataclasses import dataclass, field
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from artifact.models.exact import RIVALS_FOLLOWED
from artifact.models.model import Model
from artifact.patching.forward import forward
from artifact.patching.pack import Pack, Tip
from artifact.patching.runs import Answer
from artifact.readings import Reading, Value, first_integer, has_answered, last_integer, with_rivals


@dataclass
class _Reply:
    asked: Answer
    tip: Tip
    tokens: list[int] = field(default_factory=list)
    rivals: list[tuple[Value, float]] = field(default_factory=list)


def decode(
    model: Model, pack: Pack, asked: list[Answer], final: Float[Tensor, "node d_model"], cache: Any, tie_window: float
) -> dict[Answer, Reading]:
    """Go on from a pack that has been computed into `cache`, one token of each unfinished reply a step."""
    replies = [_Reply(answer, pack.place(answer.run)[1]) for answer in asked]
    live, states = replies, dict(enumerate(final))
    while live:
        logits = model.unembed(torch.stack([states[reply.tip.node] for reply in live]))
        start = len(pack)
        live = [reply for reply, row in zip(live, logits, strict=True) if _step(model, reply, row, tie_window)]
        for reply in live:
            reply.tip = pack.extend(reply.tip, reply.tokens[-1])
        if len(pack) > start:
            states.update(enumerate(forward(model, pack, start=start, cache=cache)[0], start))
    return {
        reply.asked: with_rivals(
            (last_integer if reply.asked.last else first_integer)(model.chat.decode(reply.tokens)), reply.rivals
        )
        for reply in replies
    }


def _step(model: Model, reply: _Reply, logits: Float[Tensor, " vocab"], tie_window: float) -> bool:
    """Take the best token, note what its close rivals would have made of the answer, and say whether to go on."""
    winner = int(logits.argmax())
    if not reply.asked.last:
        best = logits.topk(RIVALS_FOLLOWED + 1)
        for token, gap in zip(best.indices.tolist(), (best.values[0] - best.values).tolist(), strict=True):
            if token != winner and gap <= tie_window and model.starts_with_digit[[winner, token]].any():
                reply.rivals.append((first_integer(model.chat.decode([*reply.tokens, token])), gap))
    reply.tokens.append(winner)
    answered = not reply.asked.last and has_answered(model.chat.decode(reply.tokens))
    return not (answered or winner in model.stop_tokens or len(reply.tokens) == reply.asked.max_tokens)
