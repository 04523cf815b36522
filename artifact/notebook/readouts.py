"""Choosing sites, and reading what a model does under edits."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from artifact.base.errors import UsageError
from artifact.base.sites import HEAD, NEURON, RESID_PRE
from artifact.models import sites
from artifact.models.prompts import Prompt
from artifact.notebook.edits import Edited, Site, run_at, run_of, some
from artifact.notebook.labels import Residuals
from artifact.notebook.probes import Probe, single
from artifact.notebook.prompts import LayerNumbers, PromptBuilder, in_eval_mode
from artifact.patching.conversions import copy_as_fp32
from artifact.patching.marked_prompts import Marked, Tokens
from artifact.patching.pairs import tokens_of_answers
from artifact.patching.runs import (
    Attention,
    Divergence,
    Logit,
    LogitDifference,
    Readout,
    Reply,
    Run,
    TokenProbability,
    as_int,
    require_units,
)

Runs = Marked | Edited | Iterable[Marked | Edited]  # Several are packed together, and give a result each.
Text = str | tuple[int, ...]  # Or the ids of its tokens.
Texts = Text | list[Text]  # For all the runs, or one for each.


@dataclass(frozen=True, repr=False)
class Readouts(PromptBuilder):
    def at(
        self,
        tokens: Tokens,
        site: str = RESID_PRE,
        layers: LayerNumbers = None,
        *,
        heads: LayerNumbers = None,
        neurons: LayerNumbers = None,
        reply: bool = False,
    ) -> Site:
        """Choose a site to read or edit. With `reply`, an edit also holds at each token written after the prompt."""
        some(tokens)
        sites.require(self.model, site)
        sites.require_unpruned(self.model, site)
        given: dict[str, Any] = {HEAD: heads, NEURON: neurons}
        for name in (name for name, chosen in given.items() if chosen is not None and name != site):
            raise UsageError(f"`{name}s` goes with the site '{name}', not with '{site}'.")
        units = given.get(site)
        if units is not None:
            units = tuple(as_int(each, f"A {site}") for each in (units if np.iterable(units) else [units]))
        require_units(self.model, site, units)
        return Site(self._engine, tokens, site, self._layers(layers), units, reply)

    def states(self, tokens: Tokens, layers: LayerNumbers = None) -> Residuals:
        """The residual stream at the input of these layers."""
        return self.at(tokens, RESID_PRE, layers).read()

    def attention(self, tokens: Tokens, layers: LayerNumbers = None, under: Edited | None = None) -> np.ndarray:
        """What these tokens attend to, by token, layer, head and position in the prompt."""
        asked, chosen = Attention(run_at(tokens, under), tokens.positions), list(self._layers(layers))
        return self._engine.read([asked])[asked][:, chosen]

    def fit_probe(
        self,
        tokens: Iterable[Tokens],
        values: Iterable[float],
        layer: int,
        site: str = RESID_PRE,
        **units: LayerNumbers,
    ) -> Probe:
        """Fit a linear probe to one token's state in each prompt. `heads` or `neurons` narrow it as in `at`."""
        return self.fit_probes(tokens, values, as_int(layer, "A probe's layer"), site, **units)[layer]

    def fit_probes(
        self,
        tokens: Iterable[Tokens],
        values: Iterable[float],
        layers: LayerNumbers = None,
        site: str = RESID_PRE,
        **units: Any,
    ) -> dict[int, Probe]:
        """Fit a probe at each layer, from one pass over the prompts."""
        chosen = single(tokens)
        return Probe.by_layer(self.at(chosen[0], site, layers, **units), chosen, values)

    @in_eval_mode
    def unembed(self, states: Any, tokens: Texts, after: Marked | None = None) -> np.ndarray:
        """The logit lens: these tokens' logits, were each state the last layer's output.

        Each text is taken as it is written, so `Paris` and ` Paris` are different tokens. With `after`, it gets the
        token that `logit` would read after that prompt.
        """
        given, model = copy_as_fp32(states), self.model
        if given.shape[-1:] != (model.config.hidden_size,):
            raise UsageError(f"A state of the residual stream has {model.config.hidden_size} dimensions.")
        normed = model.final_norm(given.to(model.dtype).reshape(-1, given.shape[-1]))
        found = model.logits_of(normed, self._token_ids(tokens, after))
        return found.reshape(*given.shape[:-1], -1).detach().cpu().numpy()

    @in_eval_mode
    def output_rows(self, tokens: Texts, after: Marked | None = None) -> np.ndarray:
        """Each token's row of the unembedding. Texts are read as in `unembed`."""
        rows = self.model.network.get_output_embeddings().weight[self._token_ids(tokens, after)]
        return rows.float().detach().cpu().numpy()

    def logit(self, runs: Runs, token: Texts) -> Any:
        """The logit of one token, as the next."""

        def readout(edited: Edited, text: Text) -> Readout:
            run, (text,) = self._before(edited, text)
            return Logit(run, self._single(text, run.prompt))

        return self._each(runs, readout, token)

    def probability(self, runs: Runs, text: Texts) -> Any:
        """The probability that the reply begins with this text's tokens."""

        def readout(edited: Edited, text: Text) -> Readout:
            run, (text,) = self._before(edited, text)
            return TokenProbability(run, self._spelt(text, run.prompt))

        return self._each(runs, readout, text)

    def logit_difference(self, runs: Runs, right: Texts, wrong: Texts) -> Any:
        """log P(right) − log P(wrong). For single tokens, that is the difference of their logits."""

        def readout(edited: Edited, *answers: Text) -> Readout:
            run, (one, other) = self._before(edited, *answers)
            spelt: Any = self._spelt(one, run.prompt), self._spelt(other, run.prompt)
            if isinstance(one, str) and isinstance(other, str):
                spelt = tokens_of_answers(self.model.chat, run.prompt, one, other)
            return LogitDifference(run, *spelt)

        return self._each(runs, readout, right, wrong)

    def kl(self, runs: Runs, reference: Any = None) -> Any:
        """KL(reference ‖ run) of the next token, in nats. By default the reference is the prompt without edits."""
        return self._each(runs, lambda edited, own: Divergence(edited.run, run_of(own or edited.prompt).run), reference)

    @in_eval_mode
    def generate(self, runs: Runs, max_tokens: int = 32) -> Any:
        """Return the prompt with its greedy reply after it, as the role `reply`. The result has no edits."""
        if (limit := as_int(max_tokens, "`max_tokens`")) < 1:
            raise UsageError("`max_tokens` must be 1 or more.")
        several, chat = _several(runs), self.model.chat
        asked = [Reply(edited.run, limit) for edited in several]
        read = self._engine.read(asked)

        def with_reply(prompt: Marked, written: Sequence[int]) -> Marked:
            ids = [token for token in written if token not in self.model.stop_tokens]
            encoded = prompt.encoded.followed_by(ids, chat.decode(ids))
            roles = {**prompt.roles, "reply": tuple(range(len(prompt.encoded), len(encoded)))}
            return Marked.of(chat, encoded, roles, prompt.count, prompt.origin)

        found = [with_reply(edited.prompt, read[each]) for edited, each in zip(several, asked, strict=True)]
        return found[0] if isinstance(runs, Marked | Edited) else found

    @in_eval_mode
    def _each(self, runs: Runs, readout: Callable[..., Readout], *arguments: Any) -> Any:
        several = _several(runs)
        columns = [each if isinstance(each, list) else [each] * len(several) for each in arguments]
        if any(len(column) != len(several) for column in columns):
            raise UsageError(f"There are {len(several)} runs. Give one answer for them all, or a list of one for each.")
        asked = [readout(*row) for row in zip(several, *columns, strict=True)]
        found = [*map(self._engine.read(asked).__getitem__, asked)]
        return found[0] if isinstance(runs, Marked | Edited) else np.array(found)

    def _before(self, edited: Edited, *answers: Text) -> tuple[Run, tuple[Text, ...]]:
        """Return the run after which these answers are read. Its closing space may have moved to the answers."""
        texts = [answer for answer in answers if isinstance(answer, str) and answer]
        prompt, moved = self.model.chat.before_answers(edited.prompt.encoded, *texts)
        if prompt is edited.prompt.encoded:
            return edited.run, answers
        if len(texts) < len(answers) or any(len(prompt) in patch.positions for patch in edited.patches):
            raise UsageError(
                f"The prompt ends in a space that belongs to the answer's first token, {moved[0]!r}, so that space can "
                "be neither edited nor followed by token ids. End the prompt before the space, and begin the answer "
                "with it."
            )
        return Run(prompt, edited.patches), moved

    def _token_ids(self, tokens: Texts, after: Marked | None) -> list[int]:
        alone = isinstance(tokens, str) or (isinstance(tokens, tuple) and all(isinstance(t, int) for t in tokens))
        texts: list[Any] = [tokens] if alone else list(tokens)
        if after is None:
            return [self._single(text, None) for text in texts]
        placed = (self._before(run_of(after), text) for text in texts)
        return [self._single(text, run.prompt) for run, (text,) in placed]

    def _single(self, text: Text, prompt: Prompt | None) -> int:
        if len(spelt := self._spelt(text, prompt)) != 1:
            raise UsageError(f"{text!r} is {len(spelt)} tokens here, so it has no logit. Use `probability`.")
        return spelt[0]

    def _spelt(self, text: Text, prompt: Prompt | None) -> tuple[int, ...]:
        if isinstance(text, str) and text:
            return (
                self.model.chat.tokens_alone(text)
                if prompt is None
                else self.model.chat.tokens_after(text, prompt.ending)
            )
        vocabulary = range(len(self.model.network.get_output_embeddings().weight))
        if not (isinstance(text, tuple) and text and all(as_int(token, "A token") in vocabulary for token in text)):
            raise UsageError(
                f"Give text such as '7', or a tuple of token ids below {len(vocabulary)}, not {text!r:.60}."
            )
        return tuple(map(int, text))


def _several(runs: Any) -> list[Edited]:
    return [*map(run_of, [runs] if isinstance(runs, Marked | Edited | Tokens | str) or not np.iterable(runs) else runs)]
