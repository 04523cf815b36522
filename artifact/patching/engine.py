"""The engine computes readouts: it takes what `runs.py` declares, and returns the results.

    engine = Engine(model)
    asked = [Probability(Run(prompt, (Zero((3,), (layer,)),)), 7) for layer in range(12)]
    engine.read(asked)  # {asked[0]: 0.12, asked[1]: 0.31, ...}

It packs neighbouring readouts together, so that the tokens which their runs share are computed once. Readouts that
share prompts should therefore follow each other. A pack goes through `pack.py`, which lays out its tokens, `plan.py`,
which says what each layer does, and `packed_pass.py`, which runs the model. Where packing would change a result, the
engine uses `unpacked.py` instead.
"""

import hashlib
import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import fields, is_dataclass
from functools import lru_cache, partial
from itertools import islice
from typing import Any

import pandas as pd
import torch
from torch import nn

from artifact.base.errors import Caution
from artifact.base.progress import progress
from artifact.models import sites
from artifact.models.hooks import PassCounter
from artifact.models.model import Model
from artifact.models.prompts import Prompt
from artifact.patching import scores
from artifact.patching.pack_reading import PackReading
from artifact.patching.runs import (
    Activations,
    Answer,
    Attention,
    Readout,
    SetDifference,
    trainable_tensors,
    validate_patches,
    with_sources,
)
from artifact.patching.tensor_patches import require_keys_left
from artifact.patching.unpacked import UnpackedRunner

Row = dict[str, Any]  # One row of an experiment's table. Its values are labels, or readouts still to be computed.
# The bytes of one residual stream of a whole pack. A GPU needs a large pack to stay busy while Python queues the next
# layer, and a CPU is fastest when the activations stay near its caches.
PACK_BYTES = {"cuda": 2**26, "cpu": 2**23}
SMALLEST_PACK, LARGEST_PACK = 2048, 32768
PROMPTS_IN_A_PACK = 32  # Each pack computes its clean prompts again, so long prompts get larger packs.
# The code that is known to treat a token alike wherever it stands in a pass.
POSITION_INDEPENDENT_CODE = ("torch.nn.", "transformers.", "accelerate.", "peft.tuners.lora.", "peft.utils.")


def pack_size(width: int, dtype: torch.dtype, device_type: str, longest_prompt: int = 0) -> int:
    """Return how many tokens a pack should hold, for a model of this width and precision on this kind of device."""
    usual = max(PACK_BYTES.get(device_type, 0) // (width * dtype.itemsize), SMALLEST_PACK)
    return min(max(usual, PROMPTS_IN_A_PACK * longest_prompt), 8 * usual, LARGEST_PACK)


class Engine:
    """Computes readouts on one model.

    `token_budget` is the most tokens in one pack. By default it is chosen for the model and its device.

    P(n) normally also requires that no further digit follows n, which costs one more token. Given a `longest_number`,
    it requires that only where another digit could make a number up to that one.

    A digit that loses by at most `tie_window` logits is reported with a generated answer, as a near tie.
    """

    def __init__(
        self,
        model: Model,
        token_budget: int | None = None,
        *,
        longest_number: float = math.inf,
        tie_window: float = 0.0,
    ) -> None:
        self.model, self.token_budget = model, token_budget
        self.longest_number, self.tie_window = longest_number, tie_window
        self.tokens_computed = 0

    def table(self, rows: Iterable[Row], title: str | None = None) -> pd.DataFrame:
        """Return the rows as a table, with each readout replaced by its result."""
        rows = list(rows)
        results = self.read([value for row in rows for value in row.values() if isinstance(value, Readout)], title)
        return pd.DataFrame(
            {key: results[value] if isinstance(value, Readout) else value for key, value in row.items()} for row in rows
        )

    @property
    def settings(self) -> tuple:
        """All but the model that decides a readout's result."""
        return self.token_budget, self.longest_number, self.tie_window

    def read(self, readouts: Iterable[Readout], title: str | None = None) -> dict[Readout, Any]:
        """Return each readout's result. With a `title`, a progress bar is shown.

        If a patch has a tensor that requires gradients, the numbers and arrays are tensors through which those flow.
        """
        asked, model = list(dict.fromkeys(readouts)), self.model
        runs = with_sources(run for readout in asked for run in readout.runs())
        validate_patches(model, runs)
        for run in [run for run in runs if len(run.patches) > 1]:  # A single cut was checked when it was made.
            require_keys_left(model, run.patches)
        watched = {(readout.site, readout.layers): readout for readout in asked if isinstance(readout, Activations)}
        for (site, _), readout in watched.items():
            sites.require_unpruned(model, site)
            readout.validate(model)
        of_sets = {readout: readout.parts() for readout in asked if isinstance(readout, SetDifference)}
        if of_sets:
            asked = list(dict.fromkeys(part for readout in asked for part in of_sets.get(readout, [readout])))  # type: ignore[call-overload]
        training = bool(trainable_tensors(runs))
        with model.differentiable() if training and torch.is_grad_enabled() else model.eval_mode():
            results = self._read(asked, max((len(run.prompt.ids) for run in runs), default=0), training, title)
            stack = torch.stack if model.is_differentiable else partial(torch.tensor, dtype=torch.float64)
            for whole, parts in of_sets.items():
                results[whole] = scores.as_result(model, whole.combine(stack([results[part] for part in parts])))
        return results

    def _read(self, asked: list[Readout], longest_prompt: int, training: bool, title: str | None) -> dict[Readout, Any]:
        model = self.model
        longest_packed = model.longrope_threshold if can_pack(model) else 0
        unpacked = dict.fromkeys(
            readout
            for readout in asked
            if isinstance(readout, Attention) or (longest_packed < math.inf and self._length(readout) > longest_packed)
        )
        packed = [readout for readout in asked if readout not in unpacked] if unpacked else asked
        budget = pack_size(model.config.hidden_size, model.dtype, model.device.type, longest_prompt)
        with model.inference(packed=True):
            results = self._read_packed(packed, budget, training, title)
        runner = UnpackedRunner(model, longest_number=self.longest_number, tie_window=self.tie_window)
        return results | {readout: runner.read(readout) for readout in (progress(title, unpacked) if unpacked else ())}

    def _terms(self, readout: Readout) -> Sequence[scores.Term]:
        return scores.terms(readout, self.model, self.longest_number)

    def _length(self, readout: Readout) -> int:
        """Return an upper bound on the tokens of the longest pass that a readout needs."""
        written = max((len(term.written) for term in self._terms(readout)), default=0)
        reply = readout.max_tokens if isinstance(readout, Answer) else written
        return max(run.longest_prompt() for run in readout.runs()) + reply

    def _read_packed(self, asked: list[Readout], budget: int, training: bool, title: str | None) -> dict[Readout, Any]:
        results = dict[Readout, Any]()

        def fill(start: int) -> PackReading | None:
            if start == len(asked):
                return None
            return PackReading(
                self.model, islice(asked, start, None), self.token_budget or budget, self._terms, training
            )

        reading = fill(0)
        with progress(title, total=len(asked)) as bar:
            while reading:
                try:
                    reading.start()
                    following = fill(len(results) + len(reading.readouts))  # A GPU computes in the meantime.
                    results |= reading.results(self.tie_window)
                except torch.OutOfMemoryError:
                    if len(reading.readouts) == 1:
                        raise
                    self.token_budget = max(1, reading.size // 2)
                    message = f"The GPU ran out of memory, so packs were cut to {self.token_budget} tokens."
                    warnings.warn(f"{message} That can change how values round.", Caution, stacklevel=1)
                    reading = fill(len(results))
                else:
                    self.tokens_computed += reading.size
                    bar.update(len(reading.readouts))
                    reading = following
        return results


def identity(rows: Iterable[Row]) -> str:
    """Return a hash of these rows' labels and readouts, down to the tokens of each prompt."""

    @lru_cache(maxsize=None, typed=True)
    def described(value: Any) -> Any:
        if isinstance(value, Prompt):
            parts = [value.ids, value.image, value.ending]
        elif is_dataclass(value):
            parts = [type(value).__name__, *(described(getattr(value, field.name)) for field in fields(value))]
        elif isinstance(value, torch.Tensor):
            parts = [value.numpy().tobytes()]
        else:
            return [*map(described, value)] if isinstance(value, tuple) else value
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    content = [
        {name: described(entry) if isinstance(entry, Readout) else entry for name, entry in row.items()} for row in rows
    ]
    return hashlib.sha256(repr(content).encode()).hexdigest()


def can_pack(model: Model) -> bool:
    """Return whether packing leaves this model's results unchanged, which needs the network as transformers built it.

    A user's hook that edits "the last token", for example, would edit the last token of the whole pack.
    """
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
    if wrapper := vars(module).get("forward"):  # accelerate sets a partial there, and others may wrap that.
        code.append(getattr(wrapper, "func", None))
    return all(str(getattr(function, "__module__", "")).startswith(POSITION_INDEPENDENT_CODE) for function in code)


def chunks(items: list[Any], size: int) -> Iterable[list[Any]]:
    """Cut a list into consecutive pieces of this size. The last may be shorter."""
    return (items[start : start + size] for start in range(0, len(items), size))
