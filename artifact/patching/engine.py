"""Fills in an experiment's rows, a pack at a time, or a run at a time where packing would change a result.

An experiment yields rows: dicts whose values are labels or readouts. Neighbouring rows are packed
together, so rows that share prompts should follow each other. Only finished readouts outlive a pack.
"""

import hashlib
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import lru_cache, reduce
from typing import Any

import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor, nn
from transformers import DynamicCache

from artifact.base.errors import Caution
from artifact.base.progress import progress
from artifact.models import sites
from artifact.models.hooks import PassCounter
from artifact.models.model import Model
from artifact.models.prompts import Prompt
from artifact.patching import scores
from artifact.patching.decoding import NextLogits, PartialReply, decode
from artifact.patching.forward import forward
from artifact.patching.pack import Pack, Tip
from artifact.patching.runs import Activations, Answer, Attention, Divergence, Readout, States
from artifact.patching.schedule import Spot
from artifact.patching.scores import Term
from artifact.patching.unpacked import UnpackedRunner

Row = dict[str, Any]
Step = tuple[int, Term]  # A node, and what is read of the token that follows it.
# The code that is known to treat a token alike wherever it stands in a pass.
KNOWN = ("torch.nn.", "transformers.", "accelerate.", "peft.tuners.lora.", "peft.utils.")
ROWS_UNEMBEDDED = 256  # At a time, to bound the memory of the logits.


@dataclass(frozen=True)
class Placed:
    """What a readout needs of a pack."""

    read: Sequence[int] = ()  # The nodes whose final states it takes.
    terms: Sequence[Term] = ()  # One for each of those, if it is a score.
    watch: Sequence[int] = ()
    spots: Sequence[Spot] = ()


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
        runs = {run for readout in waiting for run in readout.runs()}
        read_at = {readout.site for readout in waiting if isinstance(readout, Activations)}
        for site in read_at | {patch.site for run in runs for patch in run.patches}:
            sites.require_unpruned(model, site)
        for run in runs:
            run.validate(model)
        for readout in waiting:
            readout.validate(model)
        with model.eval_mode():
            longest = model.longrope_threshold if can_pack(model) else 0
            apart = {
                each: None
                for each in waiting
                if isinstance(each, Attention) or (longest < math.inf and self._length(each) > longest)
            }
            packed = self._packed([each for each in waiting if each not in apart], title)
            runner = UnpackedRunner(model, longest_number=self.longest_number, tie_window=self.tie_window)
            return packed | {readout: runner.read(readout) for readout in progress(title, apart)}

    def _terms(self, readout: Readout) -> list[Term]:
        return scores.terms(readout, self.model, self.longest_number)

    def _length(self, readout: Readout) -> int:
        """Return at least the tokens of the longest pass that a readout needs."""
        written = max((len(term.written) for term in self._terms(readout)), default=0)
        reply = readout.max_tokens if isinstance(readout, Answer) else written
        return max(run.longest() for run in readout.runs()) + reply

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

    def _fill(self, waiting: Sequence[Readout], start: int) -> tuple[Pack, dict[Readout, Placed]]:
        """Take readouts until the budget is spent. The first is taken whatever it needs."""
        pack, reserved = Pack(self._axes), 0
        plan: dict[Readout, Placed] = {}
        for index in range(start, len(waiting)):
            readout, size = waiting[index], len(pack)
            placed = self._place(pack, readout)
            reserved += readout.max_tokens if isinstance(readout, Answer) else 0
            if plan and len(pack) + reserved > self.token_budget:
                pack.truncate(size)
                break
            plan[readout] = placed
        return pack, plan

    def _place(self, pack: Pack, readout: Readout) -> Placed:
        match readout:
            case States(run, position):
                return Placed(watch=pack.nodes_at(run, [position]))
            case Activations(run, positions, layers, site):
                return Placed(spots=[Spot(node, at, site) for node in pack.nodes_at(run, positions) for at in layers])
            case Answer() | Divergence():
                return Placed([pack.place(run)[1].node for run in readout.runs()])
        tip, terms = pack.place(readout.run)[1], self._terms(readout)
        return Placed([reduce(pack.extend, term.written, tip).node for term in terms], terms)

    def _compute(self, pack: Pack, plan: dict[Readout, Placed]) -> dict[Readout, Any]:
        model, answers = self.model, [readout for readout in plan if isinstance(readout, Answer)]
        cache = DynamicCache() if answers else None
        read, watch, spots = (
            [each for placed in plan.values() for each in getattr(placed, kind)] for kind in ("read", "watch", "spots")
        )
        final, watched, values = forward(model, pack, cache=cache, watch=watch, read=read, spots=spots)
        states = dict(zip(watch, watched.float().numpy(), strict=True))
        steps = {each: [*zip(placed.read, placed.terms, strict=False)] for each, placed in plan.items()}
        term = self._read_terms(final, {step for some in steps.values() for step in some})

        def result(readout: Readout, placed: Placed) -> Any:
            match readout:
                case States():
                    return states[placed.watch[0]]
                case Activations(_, positions):
                    rows = torch.stack([values[spot] for spot in placed.spots])
                    return rows.unflatten(0, (len(positions), -1)).float().numpy()
            return scores.total(readout, (term[step] for step in steps[readout]))

        compared = {each: placed.read for each, placed in plan.items() if isinstance(each, Divergence)}
        results: dict[Any, Any] = dict(zip(compared, self._divergences(final, [*compared.values()]), strict=True))
        if answers:
            results |= decode(model, answers, from_pack(model, pack, final, cache), self.tie_window)
        return results | {each: result(each, placed) for each, placed in plan.items() if each not in results}

    def _read_terms(self, final: torch.Tensor, steps: set[Step]) -> dict[Step, float]:
        """Unembed only the nodes that are read, and where no softmax is needed, only the tokens that are."""
        model, found = self.model, dict[tuple[int, int | None, bool], float]()
        for raw in (True, False):
            nodes = sorted({node for node, term in steps if term.raw == raw})
            tokens: list[Any] = sorted({term.token for _, term in steps if term.raw == raw}, key=str)
            for chunk in chunks(nodes, ROWS_UNEMBEDDED):
                states = final[chunk]
                rows = (
                    model.logits_of(states, tokens) if raw else scores.log_chances(model, model.unembed(states), tokens)
                )
                for node, row in zip(chunk, rows.tolist(), strict=True):
                    found |= {(node, token, raw): value for token, value in zip(tokens, row, strict=True)}
        return {(node, term): term.sign * found[node, term.token, term.raw] for node, term in steps}

    def _divergences(self, final: torch.Tensor, pairs: list[Sequence[int]]) -> Iterator[float]:
        for chunk in chunks(pairs, ROWS_UNEMBEDDED // 8):
            nodes, rows = torch.tensor(chunk).unique(return_inverse=True)
            yield from scores.divergence(*self.model.unembed(final[nodes.tolist()])[rows.T]).tolist()


def can_pack(model: Model) -> bool:
    """Return whether the network is as transformers built it. To anyone's hook, a pack's last token is no prompt's."""
    config, everywhere = model.config, torch.nn.modules.module
    return (
        not (everywhere._global_forward_hooks or everywhere._global_forward_pre_hooks)
        and all(map(_is_plain, model.network.modules()))
        and len(set(model.layers)) == len(model.layers) == config.num_hidden_layers
        and config._attn_implementation in ("eager", "sdpa")
        and getattr(config, "is_causal", True)
        and not getattr(config, "use_bidirectional_attention", False)
    )


def _is_plain(module: nn.Module) -> bool:
    hooks = [*module._forward_pre_hooks.values(), *module._forward_hooks.values()]
    code: list[Any] = [type(module).forward, *(hook for hook in hooks if not isinstance(hook, PassCounter))]
    if own := vars(module).get("forward"):  # accelerate sets a partial there, and others may wrap that.
        code.append(getattr(own, "func", None))
    return all(str(getattr(each, "__module__", "")).startswith(KNOWN) for each in code)


def from_pack(model: Model, pack: Pack, final: Float[Tensor, "node d_model"], cache: Any) -> NextLogits:
    """Go on from a pack that has been computed into `cache`."""
    tips, states = dict[PartialReply, Tip](), dict(enumerate(final))

    def next_logits(begun: Sequence[PartialReply]) -> Tensor:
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


def chunks(items: list[Any], size: int) -> Iterator[list[Any]]:
    return (items[start : start + size] for start in range(0, len(items), size))
