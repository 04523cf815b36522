"""Linear probes: fit one on some prompts, score it on others, and steer the model along it.

A probe is a ridge regression from one token's activations to a number, such as the length of a list. A good score shows
that the number can be decoded there. To test whether the model uses it, `Probe.set` edits the activations so that the
probe reads another number.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from jaxtyping import Float
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score

from artifact.base.errors import UsageError
from artifact.base.layers import layer_number
from artifact.notebook.edits import Edited, Site, require_tokens
from artifact.patching.conversions import copy_as_fp32
from artifact.patching.marked_prompts import Tokens

PENALTIES = np.logspace(-4, 2, 13)  # Relative to the states' total variance, so that their scale does not matter.


@dataclass(frozen=True, eq=False)
class Probe:
    """A linear probe at one layer of a site. It reads a state as `state @ weights + intercept`."""

    site: Site = field(repr=False)
    weights: Float[np.ndarray, " width"] = field(repr=False)
    intercept: float
    shift: Float[np.ndarray, " width"] = field(repr=False)  # How the mean state moves when the value rises by 1.
    fitted_on: frozenset[Hashable] = field(repr=False)  # The contexts of the training tokens.

    @classmethod
    def by_layer(cls, site: Site, tokens: Iterable[Tokens], values: Iterable[float]) -> dict[int, "Probe"]:
        """Fit a probe at each of the site's layers, and return them by layer number.

        The penalty is chosen by leave-one-out cross-validation. Tokens with the same context have the same state, so
        they count as one example. Dimensions are not standardised, because that would turn the direction toward those
        that the model hardly uses.
        """
        chosen, labels = _labelled(tokens, values)
        copies: dict[Hashable, list[int]] = {}
        for index, token in enumerate(chosen):
            copies.setdefault(_context(token), []).append(index)
        all_states = _states(site, [chosen[indices[0]] for indices in copies.values()])
        targets = np.array([labels[indices].mean() for indices in copies.values()])
        if len(targets) < 3 or not np.ptp(targets):
            raise UsageError("A probe needs three or more different tokens, whose values are not all the same.")
        probes = {}
        for layer, states in zip(site.layers, all_states.swapaxes(0, 1), strict=True):
            ridge = RidgeCV(PENALTIES * (states.var(axis=0).sum() or 1)).fit(states, targets)
            shift = np.polyfit(targets, states - states[0], 1)[0]
            at_layer = replace(site, layers=(layer,))
            probes[layer_number(layer)] = cls(at_layer, ridge.coef_, float(ridge.intercept_), shift, frozenset(copies))
        return probes

    @property
    def direction(self) -> Float[np.ndarray, " width"]:
        """The unit vector along which the probe's reading rises fastest."""
        if not self.weights.any():
            raise UsageError("All the states were alike, so the probe has no direction. Choose later tokens or layers.")
        return self.weights / np.linalg.norm(self.weights)

    def predict(self, tokens: Iterable[Tokens]) -> Float[np.ndarray, " token"]:
        """Run the tokens' prompts, and return the probe's reading at each token."""
        return self.reading(_states(self.site, single_tokens(tokens))[:, 0])

    def reading(self, states: Any) -> Float[np.ndarray, "*state"]:
        """Return the probe's reading of states that you already have."""
        values = states if isinstance(states, np.ndarray) else copy_as_fp32(states).numpy(force=True)
        return values @ self.weights + self.intercept

    def score(self, tokens: Iterable[Tokens], values: Iterable[float]) -> float:
        """Return R² on held-out tokens. A token whose state the probe was fitted on is refused."""
        chosen, labels = _labelled(tokens, values)
        if seen := [index for index, token in enumerate(chosen) if _context(token) in self.fitted_on]:
            raise UsageError(f"The probe was fitted on the state of token {seen[0]}, so score it on other prompts.")
        if not np.ptp(labels):
            raise UsageError("R² needs two or more different values. Use `predict` for one.")
        return float(r2_score(labels, self.predict(chosen)))

    def set(self, tokens: Tokens, value: float, *, reply: bool = False) -> Edited:
        """Return the edit that moves these tokens' states along `direction` until the probe reads `value`."""
        site = replace(self.site, tokens=require_tokens(tokens), reply=reply)
        return site.set(self.direction, (value - self.intercept) / (self.direction @ self.weights))


def _context(token: Tokens) -> Hashable:
    """Return everything that a token's state depends on: the tokens up to it, and the image."""
    prompt = token.prompt.encoded
    return prompt.ids[: token.positions[0] + 1], prompt.image


def _states(site: Site, tokens: list[Tokens]) -> Float[np.ndarray, "token layer width"]:
    return np.stack(site.values_at(tokens))[:, 0].astype(float)


def single_tokens(tokens: Iterable[Tokens]) -> list[Tokens]:
    """Return the argument as a list if each of its entries is one token of a prompt, and refuse anything else."""
    chosen = list(tokens) if np.iterable(tokens) and not hasattr(tokens, "roles") else []
    if not chosen or any(len(require_tokens(token)) != 1 for token in chosen):
        raise UsageError("A probe reads single tokens. Give a list like `[prompt.tokens[-1] for prompt in prompts]`.")
    return chosen


def _labelled(tokens: Iterable[Tokens], values: Iterable[float]) -> tuple[list[Tokens], np.ndarray]:
    chosen = single_tokens(tokens)
    try:
        labels = np.array([] if isinstance(values, str) else [*map(float, values)])
    except (TypeError, ValueError):
        labels = np.empty(0)
    if labels.shape != (len(chosen),) or not np.isfinite(labels).all():
        raise UsageError(f"Give one number for each of the {len(chosen)} tokens.")
    return chosen, labels
