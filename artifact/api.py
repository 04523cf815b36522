"""The experiments' tools on one text model, for notebooks. docs/own-model.md has an example."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import torch

from artifact.base.errors import UsageError, require_known
from artifact.base.paths import DATA
from artifact.base.schema import DTYPES, Dtype
from artifact.catalog import params_file
from artifact.models import checkpoint, exact, hub
from artifact.models import model as models
from artifact.papers.countscope import lists
from artifact.papers.countscope.measure.setting import CountingPrompt, TextSetting
from artifact.papers.countscope.params import COUNTS
from artifact.papers.routing.measure.contrast import single_token_digits, top_digit
from artifact.papers.routing.measure.probe import probe
from artifact.patching.engine import Engine
from artifact.patching.runs import Probability, Run
from artifact.patching.self_check import self_check
from artifact.study.params import Params

TOKEN_BUDGET = 1024


@dataclass(frozen=True)
class Counter:
    """A loaded model. Layers and list positions count from 1."""

    model: models.Model
    params: Params
    answer_prefix: str = ""

    def lens(self, message: str) -> pd.DataFrame:
        """By layer: the top digit entering it (d0), after its attention (d1) and its MLP (d2), and the top token."""
        trace = exact.trace(self.model, self.model.chat.prompt(message))
        digits = single_token_digits(self.model, self.params.routing.method.greatest_digit)
        states = {"d0": trace.resid_pre, "d1": trace.resid_mid, "d2": trace.resid_post}
        logits = {name: self.model.lens(resid) for name, resid in states.items()}
        columns = {name: [top_digit(row, digits, 0).value for row in rows] for name, rows in logits.items()}
        tokens = [self.model.chat.decode([token]) for token in logits["d2"].argmax(dim=-1).tolist()]
        return pd.DataFrame(columns | {"top_token": tokens}, pd.RangeIndex(1, len(tokens) + 1, name="layer"))

    def probe(self, messages: Sequence[str], counts: Sequence[int]) -> pd.DataFrame:
        """By layer, with 0 for the embedding: the leave-one-out R² and error of a ridge probe on the last token."""
        if len(messages) != len(counts) or len(set(counts)) < 3:
            raise UsageError("A probe needs one count for each message, and three or more different counts.")
        traces = [exact.trace(self.model, self.model.chat.prompt(message)) for message in messages]
        states = torch.stack([trace.hidden_states for trace in traces]).float().numpy()
        return probe(states, counts, self.params.routing.method.ridge_alpha).set_index("layer")

    def countscope(self, items: Sequence[str], position: int) -> pd.Series:
        """P(n) when one item's states are patched into a list of one placeholder: the count that the item holds."""
        setting = self._setting()
        prompt = _prompt(setting, items)
        return _distribution(setting, setting.countscope(prompt, _tokens(prompt, [position])))

    def patch(self, source: Sequence[str], target: Sequence[str], moves: Mapping[int, int]) -> pd.Series:
        """P(n) for the target list, with `moves` taking the source's items to the target's positions, online."""
        setting = self._setting()
        donor, receiver = _prompt(setting, source), _prompt(setting, target)
        swap = setting.swap(_tokens(receiver, list(moves.values())), donor.clean, _tokens(donor, list(moves)))
        return _distribution(setting, Run(receiver.encoded, (swap,)))

    def _setting(self) -> TextSetting:
        engine = Engine(self.model, TOKEN_BUDGET, longest_number=self.params.countscope.method.longest_number)
        return TextSetting(self.model, self.params.countscope, self.answer_prefix, engine)


def load(
    name: str | Path, *, dtype: Dtype = "bf16", revision: str | None = None, answer_prefix: str | None = None
) -> Counter:
    """Load a key of params.yaml, a Hub id or a folder. `answer_prefix` opens the replies that are scored."""
    params, name = params_file.load(DATA / "params.yaml"), str(name)
    require_known("precision", dtype, DTYPES)
    if name not in params.models and checkpoint.names_checkpoint(name):
        spec = checkpoint.describe(name, revision)
    else:
        spec = params.models[require_known("model", name, params.models)]
        spec = checkpoint.describe(spec.repo, revision) if revision else spec
    if models.FAMILIES[spec.family].vision:
        raise UsageError(f"{name} is a vision model, and this API takes text models. Use `artifact reproduce --model`.")
    hub.download(spec)
    model = models.load(spec, dtype)
    self_check(model)
    return Counter(
        model, params, params.countscope.answer_prefix.get(name, "") if answer_prefix is None else answer_prefix
    )


def _prompt(setting: TextSetting, items: Sequence[str]) -> CountingPrompt:
    if isinstance(items, str) or not items or not all(items):
        raise UsageError("Give the items as a list of words, such as ['apple', 'apple'].")
    return setting.prompt({"items": list(items)} | lists.write(list(items)))


def _tokens(prompt: CountingPrompt, positions: Sequence[int]) -> tuple[int, ...]:
    if not all(1 <= position <= prompt.n for position in positions):
        raise UsageError(f"A position in this list is from 1 to {prompt.n}.")
    return tuple(prompt.items[position - 1] for position in positions)


def _distribution(setting: TextSetting, run: Run) -> pd.Series:
    readouts = [Probability(run, n) for n in COUNTS]
    read = setting.engine.read(readouts)
    return pd.Series([read[readout] for readout in readouts], pd.Index(COUNTS, name="n"), name="p")
