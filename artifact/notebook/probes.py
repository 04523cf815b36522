"""A linear probe that is fitted on some prompts, scored on others, and steered along."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from jaxtyping import Float
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score

from artifact.base.errors import UsageError
from artifact.notebook.edits import Edited, Site, some
from artifact.patching.conversions import copy_as_fp32
from artifact.patching.marked_prompts import Tokens

PENALTIES = np.logspace(-4, 2, 13)  # As shares of the states' total variance, so that their scale does not count.


@dataclass(frozen=True, eq=False)
class Probe:
    """Its reading of a state is `state @ weights + intercept`. `shift` is how the mean state moves for each unit."""

    site: Site = field(repr=False)
    weights: Float[np.ndarray, " width"] = field(repr=False)
    intercept: float
    shift: Float[np.ndarray, " width"] = field(repr=False)
    fitted_on: frozenset[Hashable] = field(repr=False)

    @classmethod
    def by_layer(cls, site: Site, tokens: Iterable[Tokens], values: Iterable[float]) -> dict[int, "Probe"]:
        """Ridge regression, whose penalty is chosen by leaving out one state at a time. Copies count as one.

        Dimensions are not standardised, since that would turn the direction toward those that the model hardly uses.
        """
        chosen, truth = _labelled(tokens, values)
        copies: dict[Hashable, list[int]] = {}
        for index, token in enumerate(chosen):
            copies.setdefault(_seen_by(token), []).append(index)
        read = _states(site, [chosen[indices[0]] for indices in copies.values()])
        means, found = np.array([truth[indices].mean() for indices in copies.values()]), {}
        if len(means) < 3 or not np.ptp(means):
            raise UsageError("A probe needs three or more different tokens, whose values are not all the same.")
        for layer, states in zip(site.layers, read.swapaxes(0, 1), strict=True):
            ridge = RidgeCV(PENALTIES * (states.var(axis=0).sum() or 1)).fit(states, means)
            shift, own = np.polyfit(means, states - states[0], 1)[0], replace(site, layers=(layer,))
            found[layer + 1] = cls(own, ridge.coef_, float(ridge.intercept_), shift, frozenset(copies))
        return found

    @property
    def direction(self) -> Float[np.ndarray, " width"]:
        """Of length 1, toward greater values."""
        if not self.weights.any():
            raise UsageError("All the states were alike, so the probe has no direction. Choose later tokens or layers.")
        return self.weights / np.linalg.norm(self.weights)

    def predict(self, tokens: Iterable[Tokens]) -> Float[np.ndarray, " token"]:
        return self.reading(_states(self.site, single(tokens))[:, 0])

    def reading(self, states: Any) -> Float[np.ndarray, "*state"]:
        values = states if isinstance(states, np.ndarray) else copy_as_fp32(states).numpy()
        return values @ self.weights + self.intercept

    def score(self, tokens: Iterable[Tokens], values: Iterable[float]) -> float:
        """Return R² on tokens that it was not fitted on."""
        chosen, truth = _labelled(tokens, values)
        for index in (index for index, token in enumerate(chosen) if _seen_by(token) in self.fitted_on):
            raise UsageError(f"The probe was fitted on the state of token {index}, so score it on other prompts.")
        if not np.ptp(truth):
            raise UsageError("R² needs two or more different values. Use `predict` for one.")
        return float(r2_score(truth, self.predict(chosen)))

    def set(self, tokens: Tokens, value: float, *, reply: bool = False) -> Edited:
        """Move these tokens' states along the direction, until the probe reads `value`."""
        some(tokens)
        direction = self.direction
        along = (value - self.intercept) / (direction @ self.weights)
        return replace(self.site, tokens=tokens, reply=reply).set(direction, along)


def _seen_by(token: Tokens) -> Hashable:
    """Return all that a token's state depends on."""
    prompt = token.prompt.encoded
    return prompt.ids[: token.positions[0] + 1], prompt.image


def _states(site: Site, tokens: list[Tokens]) -> Float[np.ndarray, "token layer width"]:
    return np.stack(site.values_at(tokens))[:, 0].astype(float)


def single(tokens: Iterable[Tokens]) -> list[Tokens]:
    chosen = list(tokens) if np.iterable(tokens) and not hasattr(tokens, "roles") else []
    if not chosen or any(len(some(token)) != 1 for token in chosen):
        raise UsageError("A probe reads single tokens. Give a list such as `[each.tokens[-1] for each in prompts]`.")
    return chosen


def _labelled(tokens: Iterable[Tokens], values: Iterable[float]) -> tuple[list[Tokens], np.ndarray]:
    chosen = single(tokens)
    try:
        truth = np.array([] if isinstance(values, str) else [*map(float, values)])
    except (TypeError, ValueError):
        truth = np.empty(0)
    if truth.shape != (len(chosen),) or not np.isfinite(truth).all():
        raise UsageError(f"Give one number for each of the {len(chosen)} tokens.")
    return chosen, truth
