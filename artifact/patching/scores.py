"""Each score of a reply as a sum of logits and log probabilities. Every way of running a model reads these terms."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from artifact.models.model import Model
from artifact.patching.runs import AnswerTokens, Logit, LogitDifference, Probability, Readout, TokenProbability


class Term(NamedTuple):
    """A token's log probability once some of the reply is written, or with `raw` its logit."""

    written: tuple[int, ...]
    token: int | None  # None is any that is no digit.
    sign: int = 1
    raw: bool = False


def terms(readout: Readout, model: Model, longest_number: float = math.inf) -> list[Term]:
    """Return none for a readout that is no score."""
    match readout:
        case Probability(run, n):
            tokens = model.chat.tokens_after(n, run.prompt.ending)
            return _in_turn((*tokens, None) if 10 * n <= longest_number else tokens)
        case TokenProbability(_, spelling):
            return _in_turn(spelling)
        case Logit(_, token):
            return [Term((), token, raw=True)]
        case LogitDifference(_, right, wrong):
            # What the answers share cancels, and so does the softmax's denominator where they part.
            fork = next(at for at, (one, other) in enumerate(zip(right, wrong, strict=False)) if one != other)
            raw = None not in (right[fork], wrong[fork])
            return [
                term._replace(sign=sign, raw=raw and len(term.written) == fork)
                for sign, answer in ((1, right), (-1, wrong))
                for term in _in_turn(answer)[fork:]
            ]
    return []


def _in_turn(spelling: AnswerTokens) -> list[Term]:
    tokens = tuple(token for token in spelling if token is not None)
    return [Term(tokens[:at], token) for at, token in enumerate(spelling)]


def total(readout: Readout, signed: Iterable[float]) -> float:
    return math.exp(sum(signed)) if isinstance(readout, Probability | TokenProbability) else sum(signed)


def log_chances(
    model: Model, logits: Float[Tensor, "row vocab"], tokens: Sequence[int | None]
) -> Float[Tensor, "row token"]:
    log_p = logits.log_softmax(dim=-1)
    chances = log_p[:, [token or 0 for token in tokens]]
    if None in tokens:
        others = log_p.masked_fill(model.starts_with_digit.to(log_p.device), -torch.inf)
        chances[:, tokens.index(None)] = others.logsumexp(dim=-1).clamp(max=0)
    return chances


def value(model: Model, term: Term, logits: Float[Tensor, " vocab"]) -> Float[Tensor, ""]:
    return term.sign * (logits[term.token] if term.raw else log_chances(model, logits[None], [term.token])[0, 0])


def divergence(logits: Float[Tensor, "*row vocab"], reference: Float[Tensor, "*row vocab"]) -> Float[Tensor, "*row"]:
    """In fp64, since a small divergence is a sum of terms that nearly cancel. A banned token adds nothing."""
    log_q, log_p = logits.double().log_softmax(dim=-1), reference.double().log_softmax(dim=-1)
    return (log_p.exp() * (log_p - log_q)).masked_fill(log_p.isneginf(), 0).sum(dim=-1)
