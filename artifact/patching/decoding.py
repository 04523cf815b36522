"""The greedy decoder, which serves both packed and unpacked runs.

It advances many replies together, one token a step, and asks its caller for the logits of each step.

It also follows near ties. Suppose the model writes `8`, and `9` lost by only 0.1 logits. Another machine's rounding
could have written `9`, so the decoder continues that reply too, and reports both numbers in one `Reading`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from artifact.base.near_ties import MAX_TIES_FOLLOWED, with_ties
from artifact.base.replies import first_integer, has_answered, last_integer
from artifact.models.model import Model
from artifact.patching.runs import Answer, Reply, Run

PartialReply = tuple[Run, tuple[int, ...]]  # A run, and the tokens of its reply so far.
# The decoder's replies are one token longer at each call, so the callee can keep a key-value cache.
NextLogits = Callable[[Sequence[PartialReply]], Float[Tensor, "reply vocab"]]


@dataclass
class _Branch:
    """A greedy reply, or a side branch that begins with a token which nearly won."""

    readout: Answer
    tokens: list[int] = field(default_factory=list)
    lost_by: float | None = None  # For a side branch, the logits by which its first own token lost.
    side_branches: list["_Branch"] = field(default_factory=list)


def decode(model: Model, readouts: Sequence[Answer], next_logits: NextLogits, tie_window: float) -> dict[Answer, Any]:
    """Return each readout's result. A digit that loses by at most `tie_window` logits starts a side branch."""
    unfinished = replies = [_Branch(readout) for readout in readouts]
    while unfinished:
        logits = next_logits([(branch.readout.run, tuple(branch.tokens)) for branch in unfinished])
        scores = _with_repetition_penalty(logits, unfinished)
        best = scores.topk(MAX_TIES_FOLLOWED + 1)
        gaps = best.values[:, :1] - best.values
        steps = zip(unfinished, scores.argmax(dim=-1).tolist(), best.indices.tolist(), gaps.tolist(), strict=True)
        extended = []
        for branch, winner, candidates, their_gaps in steps:
            close = {token: gap for token, gap in zip(candidates, their_gaps, strict=True) if gap <= tie_window}
            extended += _extend(model, branch, winner, close)
        unfinished = [branch for branch in extended if not _is_finished(model, branch)]
    return {reply.readout: _result(model, reply) for reply in replies}


def _with_repetition_penalty(logits: Float[Tensor, "reply vocab"], branches: Sequence[_Branch]) -> Tensor:
    """Make each token that is already in the prompt or the reply less likely, by transformers' formula."""
    scores = logits.clone()
    for row, branch in zip(scores, branches, strict=True):
        if (penalty := branch.readout.repetition_penalty) != 1:
            used = torch.tensor([*branch.readout.run.prompt.ids, *branch.tokens], device=row.device)
            row[used] = torch.where(row[used] < 0, row[used] * penalty, row[used] / penalty)
    return scores


def _extend(model: Model, branch: _Branch, winner: int, close: dict[int, float]) -> list[_Branch]:
    """Append the winning token. Return the branch, and a side branch for each close token that changes the number."""
    follows_ties = branch.lost_by is None and not branch.readout.last
    side_branches = [
        _Branch(branch.readout, [*branch.tokens, token], gap)
        for token, gap in close.items()
        if follows_ties and token != winner and model.begins_number[[winner, token]].any()
    ]
    branch.tokens.append(winner)
    branch.side_branches += side_branches
    return [branch, *side_branches]


def _is_finished(model: Model, branch: _Branch) -> bool:
    answered = not branch.readout.last and has_answered(model.chat.decode(branch.tokens))
    return answered or branch.tokens[-1] in model.stop_tokens or len(branch.tokens) == branch.readout.max_tokens


def _result(model: Model, reply: _Branch) -> Any:
    if isinstance(reply.readout, Reply):
        return tuple(reply.tokens)
    number_in, text = last_integer if reply.readout.last else first_integer, model.chat.decode(reply.tokens)
    ties = [(number_in(model.chat.decode(branch.tokens)), branch.lost_by or 0.0) for branch in reply.side_branches]
    return replace(with_ties(number_in(text), ties), reply=text)
