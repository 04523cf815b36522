"""One pack of readouts, from placing them to their results.

The work has three phases, so that the host can prepare the next pack while a GPU computes this one:

1. The constructor fills the pack and plans it. That uses only the host.
2. `start` sends the plan and queues the pass and the scoring on the device.
3. `results` waits for the device, and fetches what it computed.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from artifact.base.sites import RESID_PRE
from artifact.models import sites
from artifact.models.model import Model
from artifact.patching import scores
from artifact.patching.block_attention import Indices
from artifact.patching.clean_states import as_cache, clean_states
from artifact.patching.decoding import PartialReply, decode
from artifact.patching.pack import Pack
from artifact.patching.packed_pass import run_pass, to_device
from artifact.patching.plan import Planner, Watch
from artifact.patching.runs import Activations, Answer, Divergence, OfLogits, Readout, States
from artifact.patching.scores import Term

ROWS_UNEMBEDDED = 256  # At a time, to bound the memory of the logits.
VALUES_PER_NODE = 16  # Computing a node takes about the memory of so many residual states that are kept to be read.


class _ScoreTable(NamedTuple):
    """The final states and the tokens whose logits, or log probabilities, some terms need."""

    rows: Indices
    tokens: Indices


class PackReading:
    """Takes readouts from `waiting` until the next would exceed the token budget. The first is always taken.

    With `training`, the unpatched part of the pack is computed apart, as `clean_states.py` explains.
    """

    def __init__(
        self,
        model: Model,
        waiting: Iterator[Readout],
        budget: int,
        terms_of: Callable[[Readout], Sequence[Term]],
        training: bool = False,
    ) -> None:
        self.model, self.size = model, 0
        self.pack = Pack(3 if model.family.vision and model.family.vision.rope_3d else 1, len(model.layers))
        self.readouts: list[Readout] = []
        self._final: dict[int, int] = {}  # The nodes whose final states are read, each with its row among them.
        self._watched = defaultdict[Watch, list[int]](list)
        self._terms: list[tuple[int, int, Term]] = []  # Each with its readout's index and its final row.
        self._others: dict[Readout, Any] = {}  # Where the result of each readout that is no score will be.
        reserved = 0.0
        for readout in waiting:
            terms, watch = terms_of(readout), self._watch(readout)
            nodes = self._place(readout, terms)
            if isinstance(readout, Answer):
                reserved += readout.max_tokens
            elif watch:
                relative_width = sites.width(model, watch[0]) / model.config.hidden_size
                reserved += len(nodes) * len(watch[1]) * relative_width / VALUES_PER_NODE
            if self.readouts and len(self.pack) + reserved > budget:
                break  # Its nodes stay in the pack, but nothing reads them, so no layer computes them.
            self._note(readout, nodes, terms, watch)
            self.size = len(self.pack)
        self._answers = [readout for readout in self._others if isinstance(readout, Answer)]
        self._planner = Planner(self.pack, model.device.type, clean_is_given=training and not self._answers)
        continued = [self.pack.last_node(answer.run) for answer in self._answers]
        self.plan = self._planner.plan([*self._final], self._watched, continued)

    def _watch(self, readout: Readout) -> Watch | None:
        if isinstance(readout, Activations):
            return readout.site, readout.layers
        return (RESID_PRE, range(self.pack.depth)) if isinstance(readout, States) else None

    def _place(self, readout: Readout, terms: Sequence[Term]) -> list[int]:
        if terms:
            return [self.pack.last_node(readout.run, term.written) for term in terms]
        match readout:
            case States(run, position):
                return self.pack.nodes_at(run, [position])
            case Activations(run, positions):
                return self.pack.nodes_at(run, positions)
        return [*map(self.pack.last_node, readout.runs())]

    def _note(self, readout: Readout, nodes: list[int], terms: Sequence[Term], watch: Watch | None) -> None:
        final = self._final
        rows = [] if isinstance(readout, Activations) else [final.setdefault(node, len(final)) for node in nodes]
        if terms:
            self._terms += [(len(self.readouts), row, term) for row, term in zip(rows, terms, strict=True)]
        elif watch:
            first = len(self._watched[watch])
            self._others[readout] = watch, slice(first, first + len(nodes)), rows
            self._watched[watch] += nodes
        else:
            self._others[readout] = rows
        self.readouts.append(readout)

    def start(self) -> None:
        """Queue the pass and the scoring on the device, without waiting for them."""
        model, tables, self._entries = self.model, [], []
        model.require_context_length(int(self.plan.rope_positions.max()) + 1)
        columns = [(owner, row, term.token, term.sign, term.raw) for owner, row, term in self._terms]
        owners, rows, tokens, signs, is_raw = np.array(columns, np.int64).reshape(-1, 5).T
        for chosen in (is_raw == 1, is_raw == 0):
            (distinct_rows, row), (distinct_tokens, column) = (
                np.unique(values[chosen], return_inverse=True) for values in (rows, tokens)
            )
            tables.append(_ScoreTable(distinct_rows, distinct_tokens))
            self._entries.append((owners[chosen], signs[chosen], row, column))
        pairs = np.array([rows for key, rows in self._others.items() if isinstance(key, Divergence)], np.int64)
        logits, chances, pairs_on_device = to_device(list[Any]([*tables, pairs.reshape(-1, 2)]), model.device)
        digits = model.starts_with_digit.to(model.device) if scores.NO_DIGIT in tables[1].tokens else None
        clean = clean_states(model, self.pack, self._planner.clean_nodes) if self._planner.clean_is_given else []
        self._cache = as_cache(clean) if clean or self._answers else None
        final, watched = run_pass(model, self.plan, [*self.pack.images], self._cache, [layer.inputs for layer in clean])
        self._final_states = final = final.to(model.device)
        self._values = {
            watch: torch.stack([by_layer[layer].to(model.device) for layer in watch[1]], dim=1)
            for watch, by_layer in watched.items()
        }

        def in_chunks(rows: Tensor, score: Callable[[Tensor], Tensor], size: int) -> Tensor:
            return torch.cat([score(final[chunk]) for chunk in rows.split(size)]) if len(rows) else torch.zeros(0, 0)

        self._scores = [
            in_chunks(logits.rows, lambda states: model.logits_of(states, logits.tokens), ROWS_UNEMBEDDED),
            in_chunks(
                chances.rows,
                lambda states: scores.log_probabilities(model.unembed(states), chances.tokens, digits),
                ROWS_UNEMBEDDED,
            ),
            in_chunks(
                pairs_on_device, lambda pairs: scores.divergence(*model.unembed(pairs).unbind(1)), ROWS_UNEMBEDDED // 8
            ),
        ]

    def results(self, tie_window: float) -> dict[Readout, Any]:
        """Fetch each readout's result. Replies are generated now, from the pass's key-value cache."""
        model = self.model
        *tables, divergences = (table.cpu().double() for table in self._scores)
        totals = torch.zeros(len(self.readouts), dtype=torch.float64)
        for table, entries in zip(tables, self._entries, strict=True):
            owners, signs, row, column = map(torch.from_numpy, entries)
            totals = totals.index_add(0, owners, signs * table[row, column])
        is_probability = torch.tensor([*map(scores.is_probability, self.readouts)])
        totals = totals.masked_scatter(is_probability, totals[is_probability].exp())
        entries_of = Tensor.unbind if model.is_differentiable else Tensor.tolist
        results: dict[Any, Any] = dict(zip(self.readouts, entries_of(totals), strict=True))
        compared = [readout for readout in self._others if isinstance(readout, Divergence)]
        results |= zip(compared, entries_of(divergences.ravel()), strict=True)
        values = {watch: stacked.cpu().float() for watch, stacked in self._values.items()}
        final = self._final_states.cpu().float() if values else None
        for readout, place in self._others.items():
            if isinstance(readout, Activations):
                results[readout] = scores.as_result(model, values[place[0]][place[1]])
            elif isinstance(readout, States) and final is not None:
                results[readout] = scores.as_result(model, torch.cat([values[place[0]][place[1]][0], final[place[2]]]))
        of_logits = [readout for readout in self._others if isinstance(readout, OfLogits)]
        for start in range(0, len(of_logits), ROWS_UNEMBEDDED):
            some = of_logits[start : start + ROWS_UNEMBEDDED]
            logits = model.unembed(self._final_states[[self._others[readout][0] for readout in some]]).cpu()
            for readout, row in zip(some, logits, strict=True):
                results[readout] = scores.as_result(model, readout.function(row))
        if self._answers:
            results |= decode(self.model, self._answers, self._continuing(), tie_window)
        return results

    def _continuing(self) -> Callable[[Sequence[PartialReply]], Tensor]:
        """Return the function that gives the decoder its logits. Each step is one pass over one new node a reply."""
        pack, planner, nodes = self.pack, self._planner, dict[PartialReply, int]()

        def next_logits(replies: Sequence[PartialReply]) -> Tensor:
            if not replies[0][1]:
                nodes.update({reply: pack.last_node(reply[0]) for reply in replies})
                return self.model.unembed(self._final_states[[self._final[nodes[reply]] for reply in replies]])
            for run, tokens in dict.fromkeys(replies):
                parent = nodes[run, tokens[:-1]]
                nodes[run, tokens] = pack.continue_reply(run, parent, int(planner.spans[parent]), tokens[-1])
            plan = planner.plan([nodes[reply] for reply in replies], {})
            self.model.require_context_length(int(plan.rope_positions.max()) + 1)
            return self.model.unembed(run_pass(self.model, plan, kv_cache=self._cache).final)

        return next_logits
