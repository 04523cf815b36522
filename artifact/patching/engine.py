"""Fills in an experiment's rows, a pack at a time, or a run at a time where packing would change a result.

An experiment yields rows: dicts whose values are labels or readouts. Neighbouring rows are packed
together, so rows that share prompts should follow each other. Only finished readouts outlive a pack.
"""

import hashlib
import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import fields, is_dataclass
from functools import lru_cache
from typing import Any

import pandas as pd
import torch
from transformers import DynamicCache

from artifact.base.errors import Caution
from artifact.base.progress import progress
from artifact.models.model import Model
from artifact.models.prompts import Prompt
from artifact.patching.alone import Alone, packs_exactly
from artifact.patching.forward import forward
from artifact.patching.pack import Pack
from artifact.patching.replies import decode, from_pack
from artifact.patching.runs import Answer, Probability, Readout, States

Row = dict[str, Any]
Step = tuple[int, int | None]  # A node, and the token that must follow it: None for any that is no digit.
ROWS_UNEMBEDDED = 256  # At a time, to bound the memory of the logits.


class Engine:
    def __init__(
        self, model: Model, token_budget: int, *, longest_number: float = math.inf, tie_window: float = 0.0
    ) -> None:
        """Given a `longest_number`, P(n) asks that no digit follows n only where one could make a number up to that."""
        self.model, self.token_budget = model, token_budget
        self.longest_number, self.tie_window = longest_number, tie_window
        self.tokens_computed = 0
        self._axes = 3 if model.family.vision and model.family.vision.rope_3d else 1

    def table(self, rows: Iterable[Row], title: str | None = None) -> pd.DataFrame:
        """The rows, with each readout replaced by its result."""
        rows = list(rows)
        results = self.read([value for row in rows for value in row.values() if isinstance(value, Readout)], title)
        return pd.DataFrame(
            [
                {key: results[value] if isinstance(value, Readout) else value for key, value in row.items()}
                for row in rows
            ]
        )

    def identity(self, rows: Iterable[Row]) -> str:
        """Return a hash of all that decides the table of these rows, the model aside."""

        @lru_cache(maxsize=None, typed=True)
        def described(value: Any) -> Any:
            if isinstance(value, Prompt):
                return value.ids, value.image, value.ending
            if is_dataclass(value):
                parts = [type(value).__name__, *(described(getattr(value, each.name)) for each in fields(value))]
                return hashlib.sha256(repr(parts).encode()).hexdigest()
            if isinstance(value, torch.Tensor):
                return hashlib.sha256(value.numpy().tobytes()).hexdigest()
            return [*map(described, value)] if isinstance(value, tuple) else value

        content = [
            {name: described(each) if isinstance(each, Readout) else each for name, each in row.items()} for row in rows
        ]
        return hashlib.sha256(
            repr([self.token_budget, self.longest_number, self.tie_window, content]).encode()
        ).hexdigest()

    def read(self, readouts: Iterable[Readout], title: str | None = None) -> dict[Readout, Any]:
        waiting, model = list(dict.fromkeys(readouts)), self.model
        for run in {readout.run for readout in waiting}:
            run.require_fit(len(model.layers), model.config.hidden_size)
        with model.in_use():
            longest = model.longest_short_pass if packs_exactly(model) else 0
            apart = {each: None for each in waiting if longest < math.inf and self._length(each) > longest}
            packed = self._packed([each for each in waiting if each not in apart], title)
            return packed | self._alone(list(apart), title) if apart else packed

    def _length(self, readout: Readout) -> int:
        """Return at least the tokens of the longest pass that a readout needs."""
        reply = len(self._following(readout)) - 1 if isinstance(readout, Probability) else 0
        return readout.run.longest() + (readout.max_tokens if isinstance(readout, Answer) else reply)

    def _following(self, readout: Probability) -> list[int | None]:
        """Return the tokens that must follow the prompt in turn. None is any that is no digit."""
        tokens = self.model.chat.spelt(readout.n, readout.run.prompt.ending)
        return [*tokens, None] if 10 * readout.n <= self.longest_number else [*tokens]

    def _alone(self, waiting: Sequence[Readout], title: str | None) -> dict[Readout, Any]:
        alone, results = Alone(self.model), dict[Readout, Any]()
        for readout in progress(title, waiting):
            if isinstance(readout, States):
                results[readout] = alone.states(readout.run)[:, readout.position].float().numpy().copy()
            elif isinstance(readout, Probability):
                results[readout] = alone.probability(readout.run, self._following(readout))
            else:
                results[readout] = decode(self.model, [readout], alone.next_logits, self.tie_window)[readout]
        return results

    def _packed(self, waiting: Sequence[Readout], title: str | None) -> dict[Readout, Any]:
        results: dict[Readout, Any] = {}
        with progress(title, total=len(waiting)) as bar:
            while len(results) < len(waiting):
                pack, plan = self._fill(waiting, len(results))
                size = len(pack)
                try:
                    results |= self._compute(pack, plan)
                except torch.OutOfMemoryError:
                    if len(plan) == 1:
                        raise
                    self.token_budget = min(self.token_budget, size) // 2
                    warnings.warn(
                        f"The GPU ran out of memory, so packs were cut to {self.token_budget} tokens. "
                        "That can change how values round.",
                        Caution,
                        stacklevel=1,
                    )
                else:
                    self.tokens_computed += len(pack)
                    bar.update(len(plan))
        return results

    def _fill(self, waiting: Sequence[Readout], start: int) -> tuple[Pack, dict[Readout, Any]]:
        """Take readouts until the budget is spent. The first is taken whatever it needs."""
        pack, reserved = Pack(self._axes), 0
        plan: dict[Readout, Any] = {}
        for index in range(start, len(waiting)):
            readout, size = waiting[index], len(pack)
            nodes = self._place(pack, readout)
            reserved += readout.max_tokens if isinstance(readout, Answer) else 0
            if plan and len(pack) + reserved > self.token_budget:
                pack.truncate(size)
                break
            plan[readout] = nodes
        return pack, plan

    def _place(self, pack: Pack, readout: Readout) -> Any:
        if isinstance(readout, States):
            return pack.node_at(readout.run, readout.position)
        _, tip = pack.place(readout.run)
        if isinstance(readout, Answer):
            return tip
        steps: list[Step] = []
        for token in self._following(readout):
            if steps and (written := steps[-1][1]) is not None:
                tip = pack.extend(tip, written)
            steps.append((tip.node, token))
        return steps

    def _compute(self, pack: Pack, plan: dict[Readout, Any]) -> dict[Readout, Any]:
        answers = [readout for readout in plan if isinstance(readout, Answer)]
        watched = {readout: node for readout, node in plan.items() if isinstance(readout, States)}
        scored = {readout: steps for readout, steps in plan.items() if isinstance(readout, Probability)}
        cache = DynamicCache() if answers else None
        wanted = {step for steps in scored.values() for step in steps}
        read = [*(node for node, _ in wanted), *(plan[answer].node for answer in answers)]
        final, states = forward(self.model, pack, cache=cache, watch=list(watched.values()), read=read)
        chance = self._chances(final, wanted)
        results: dict[Any, Any] = dict(zip(watched, states.float().numpy(), strict=True))
        results |= {readout: math.prod(chance[step] for step in steps) for readout, steps in scored.items()}
        if answers:
            results |= decode(self.model, answers, from_pack(self.model, pack, final, cache), self.tie_window)
        return results

    def _chances(self, final: torch.Tensor, steps: set[Step]) -> dict[Step, float]:
        """Unembed only the nodes that are read."""
        nodes = sorted({node for node, _ in steps})
        tokens = sorted({token for _, token in steps if token is not None})
        chances: dict[Step, float] = {}
        for start in range(0, len(nodes), ROWS_UNEMBEDDED):
            chunk = nodes[start : start + ROWS_UNEMBEDDED]
            p = self.model.unembed(final[chunk]).softmax(dim=-1)
            no_digit = 1 - p[:, self.model.starts_with_digit.to(p.device)].sum(dim=-1, keepdim=True)
            for node, row in zip(chunk, torch.cat([p[:, tokens], no_digit.clamp(min=0)], dim=1).tolist(), strict=True):
                chances |= {(node, token): value for token, value in zip([*tokens, None], row, strict=True)}
        return chances
