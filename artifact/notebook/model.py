"""Scans and attribution over pairs of prompts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from artifact.base.errors import UsageError
from artifact.base.sites import HEAD, MLP_OUT
from artifact.models.prompts import Prompt
from artifact.notebook.prompts import LayerNumbers, in_eval_mode
from artifact.notebook.readouts import Readouts
from artifact.patching import attribution, pairs_file, scans
from artifact.patching.marked_prompts import Marked
from artifact.patching.pairs import Component, Pair, check
from artifact.patching.runs import as_int


@dataclass(frozen=True, repr=False)
class NotebookModel(Readouts):
    @in_eval_mode
    def pairs(self, given: Any, *, raw: bool = False, last: int | None = None) -> list[Pair]:
        """Take a file, a DataFrame or rows of a source, a target, and the right and wrong answer to the source.

        A prompt is one of this model's, or a message, or with `raw` a text. `last` lines prompts up at their ends.
        """
        rows = pairs_file.read(Path(given)) if isinstance(given, str | PathLike) else _rows(given)
        marked, last = self.text if raw else self.prompt, last if last is None else as_int(last, "`last`")

        def encode(prompt: Any) -> Prompt:
            return (prompt if isinstance(prompt, Marked) else marked(prompt)).encoded

        found = [Pair.of(self.model.chat, name, row, encode, last) for name, row in rows.items()]
        check(self._engine, found)
        return found

    @in_eval_mode
    def scan(
        self, pairs: Sequence[Pair], site: str, layers: LayerNumbers = None, *, by_position: bool = False
    ) -> pd.DataFrame:
        """Patch each head, neuron or layer of a site in turn, and return the share of the score that it recovers."""
        pairs = _checked(pairs)
        return self._scan(pairs, scans.components(self.model, pairs, site, self._layers(layers), by_position))

    @in_eval_mode
    def attribute(
        self,
        pairs: Sequence[Pair],
        sites: str | Iterable[str] = (HEAD, MLP_OUT),
        *,
        steps: int = 5,
        by_position: bool = False,
    ) -> pd.DataFrame:
        """Estimate what `scan` would give from `steps` gradients a pair. The largest estimates come first."""
        pairs, named = _checked(pairs), dict.fromkeys([sites] if isinstance(sites, str) else sites)
        if as_int(steps, "`steps`") < 1 or not named:
            raise UsageError("Attribution needs one or more sites, and one or more steps.")
        chosen = [
            each
            for site in named
            for each in scans.components(self.model, pairs, site, self._layers(None), by_position)
        ]
        found = pd.DataFrame({"estimate": attribution.estimates(self._engine, pairs, chosen, steps)})
        ranked = scans.labelled(chosen, found).sort_values("estimate", key=abs, ascending=False, kind="stable")
        return ranked.reset_index(drop=True)

    @in_eval_mode
    def confirm(self, pairs: Sequence[Pair], ranked: pd.DataFrame, top: int = 20) -> pd.DataFrame:
        """Patch the first rows of `attribute`'s table for real. `attrs["agreement"]` says how well the two agree."""
        chosen = scans.components_in(ranked)[: max(0, as_int(top, "`top`"))]
        if not chosen or "estimate" not in ranked:
            raise UsageError("Give the table that `attribute` returned, and a `top` of 1 or more.")
        found = self._scan(_checked(pairs), chosen)
        found.insert(4, "estimate", ranked["estimate"].to_numpy()[: len(chosen)])
        both = found[["estimate", "recovered"]]
        agreement = found.attrs["agreement"] = {
            **{kind: float(both.corr(kind).iloc[0, 1]) for kind in ("pearson", "spearman")},
            "same_sign": float((np.sign(found["estimate"]) == np.sign(found["recovered"])).mean()),
            "mean_error": float((found["estimate"] - found["recovered"]).abs().mean()),
        }
        return found.rename_axis(columns=", ".join(f"{name} {value:.2f}" for name, value in agreement.items()))

    def _scan(self, pairs: Sequence[Pair], chosen: Sequence[Component]) -> pd.DataFrame:
        measured = partial(scans.measure, self.model)
        return scans.scan(self.model.chat, pairs, chosen, measured, self.params.statistics)


def _rows(given: Any) -> pairs_file.PairRows:
    rows = given.to_dict("records") if isinstance(given, pd.DataFrame) else list(given) if np.iterable(given) else []
    found = {}
    for number, row in enumerate(rows):
        if not isinstance(row, Mapping):
            if not isinstance(row, tuple | list) or len(row) != len(pairs_file.COLUMNS):
                raise UsageError(f"Row {number} must hold a {', '.join(pairs_file.COLUMNS)}.")
            row = dict(zip(pairs_file.COLUMNS, row, strict=True))
        found[f"row {number}"] = pairs_file.fields(f"row {number}", row)
    if not found:
        raise UsageError("Give one or more pairs, as a file, a DataFrame or a list of rows.")
    return found


def _checked(pairs: Any) -> list[Pair]:
    chosen = list(pairs) if np.iterable(pairs) else [pairs]
    if not chosen or not all(isinstance(pair, Pair) for pair in chosen):
        raise UsageError("Give one or more of the pairs that `model.pairs` returns.")
    return chosen
