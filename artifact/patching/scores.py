"""Writes each score of a reply as a sum of *terms*, so that every way of running a model computes it alike.

For example, where digits are split, log P(12) has three terms: `1` after the prompt, `2` after `1`, and any token that
is no digit after `12`.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from artifact.models.model import Model
from artifact.patching.runs import (
    AnswerTokens,
    Logit,
    LogitDifference,
    OfLogits,
    Probability,
    Readout,
    SetDifference,
    TokenProbability,
)

NO_DIGIT = -1  # As a term's token, it stands for all the tokens that would not lengthen a number.


class Term(NamedTuple):
    """A token's log probability, or with `raw` its logit, once the tokens in `written` have begun the reply."""

    written: tuple[int, ...]
    token: int
    sign: int = 1
    raw: bool = False


def terms(readout: Readout, model: Model, longest_number: float = math.inf) -> Sequence[Term]:
    """Return a readout's terms. One that is not a score has none."""
    if isinstance(readout, Probability):
        tokens = model.chat.tokens_after(readout.n, readout.run.prompt.ending)
        return _token_by_token((*tokens, None) if 10 * readout.n <= longest_number else tokens)
    if isinstance(readout, LogitDifference):
        return _difference(readout.right, readout.wrong)
    if isinstance(readout, TokenProbability):
        return _token_by_token(readout.tokens)
    return [Term((), readout.token, raw=True)] if isinstance(readout, Logit) else ()


@lru_cache(4096)
def _token_by_token(answer: AnswerTokens) -> Sequence[Term]:
    tokens = tuple(NO_DIGIT if token is None else token for token in answer)
    return tuple(Term(tokens[:index], token) for index, token in enumerate(tokens))


@lru_cache(4096)
def _difference(right: AnswerTokens, wrong: AnswerTokens) -> Sequence[Term]:
    """The tokens that the answers share cancel, and so does the softmax's denominator where they part."""
    fork = next(index for index, (one, other) in enumerate(zip(right, wrong, strict=False)) if one != other)
    raw = None not in (right[fork], wrong[fork])
    return tuple(
        term._replace(sign=sign, raw=raw and len(term.written) == fork)
        for sign, answer in ((1, right), (-1, wrong))
        for term in _token_by_token(answer)[fork:]
    )


def is_probability(readout: Readout) -> bool:
    """Return whether a readout's result is the exponential of its terms' sum, and not the sum itself."""
    return isinstance(readout, Probability | TokenProbability)


def evaluate(
    readout: Readout, model: Model, logits_after: Callable[[tuple[int, ...]], Tensor], longest_number: float = math.inf
) -> Tensor:
    """Return a score from plain passes. `logits_after` gives the next token's logits after some tokens of a reply."""
    if isinstance(readout, OfLogits):
        return readout.function(logits_after(()).cpu())
    if isinstance(readout, SetDifference):
        return readout.combine(torch.stack([evaluate(part, model, logits_after) for part in readout.parts()]))
    values = [_value(model, term, logits_after(term.written)) for term in terms(readout, model, longest_number)]
    total = torch.stack(values).cpu().double().sum()
    return total.exp() if is_probability(readout) else total


def as_result(model: Model, values: Tensor) -> Any:
    """Return a number or an array of its own, or the tensor itself if gradients are to flow through it."""
    if model.is_differentiable:
        return values
    return values.item() if values.dim() == 0 else values.float().numpy(force=True).copy()


def log_probabilities(
    logits: Float[Tensor, "row vocab"], tokens: Int[Tensor, " token"], digits: Bool[Tensor, " vocab"] | None
) -> Float[Tensor, "row token"]:
    """Return these tokens' log probabilities. If `NO_DIGIT` is among them, `digits` masks the tokens that it omits."""
    log_p = logits.log_softmax(dim=-1)
    chosen = log_p.index_select(1, tokens.clamp(min=0))
    if digits is None:
        return chosen
    no_digit = log_p.masked_fill(digits, -torch.inf).logsumexp(dim=-1, keepdim=True).clamp(max=0)
    return torch.where(tokens == NO_DIGIT, no_digit, chosen)


def _value(model: Model, term: Term, logits: Float[Tensor, " vocab"]) -> Float[Tensor, ""]:
    """Return one term's signed value, from the logits that follow its `written` tokens."""
    if term.raw:
        return term.sign * logits[term.token]
    digits = model.starts_with_digit.to(logits.device) if term.token == NO_DIGIT else None
    return term.sign * log_probabilities(logits[None], torch.tensor([term.token], device=logits.device), digits)[0, 0]


def divergence(logits: Float[Tensor, "*row vocab"], reference: Float[Tensor, "*row vocab"]) -> Float[Tensor, "*row"]:
    """Return KL(reference ‖ logits). It is summed in fp64, since a small divergence's terms nearly cancel."""
    log_q, log_p = logits.double().log_softmax(dim=-1), reference.double().log_softmax(dim=-1)
    return (log_p.exp() * (log_p - log_q)).masked_fill(log_p.isneginf(), 0).sum(dim=-1)  # A banned token adds nothing.
