"""A loaded model, with the notebook calls that apply to any task. docs/api.md has examples.

An experiment has three steps. `prompt` or `text` tokenises a string and names some of its tokens. `at` chooses
activations at those tokens to read or edit. A readout, such as `logit` or `generate`, then runs the edited prompts.
Probes and scans are built from the same parts.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial, wraps
from numbers import Integral
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
import torch

from artifact.base.errors import UsageError
from artifact.base.layers import layer_numbers
from artifact.base.sites import HEAD, MLP_OUT, NEURON, RESID_PRE, SITES_WITH_HEADS
from artifact.models import sites
from artifact.models.model import Model
from artifact.models.prompts import Prompt
from artifact.models.vision import as_png, size_of
from artifact.notebook.edits import Edited, Residuals, Site, as_edited, require_tokens, run_containing
from artifact.notebook.probes import Probe, single_tokens
from artifact.notebook.saved_edits import Recorded, recorded_site
from artifact.patching import attribution, pairs_file, scans, scores
from artifact.patching import runs as declared
from artifact.patching.conversions import copy_as_fp32
from artifact.patching.engine import Engine
from artifact.patching.marked_prompts import Marked, Spans, Tokens, last_tokens, number_pairs
from artifact.patching.pairs import Component, Metric, Pair, check, tokens_of_answers
from artifact.patching.runs import NoSuchPlaceError, Readout, Run, as_int, layer_indices, require_units
from artifact.study.params import Params

LayerNumbers = int | Iterable[int] | None  # Counted from 1. None is all of them.
UnitIndices = int | Iterable[int] | None  # Heads or neurons, counted from 0. None is all of them.
PromptsOrEdits = Marked | Edited | Iterable[Marked | Edited]  # Several are packed together, and give a result each.
AnswerText = str | tuple[int, ...]  # A string, or the ids of its tokens.
AnswerTexts = AnswerText | list[AnswerText]  # One for all the runs, or a list with one for each.
ModelMethod = TypeVar("ModelMethod", bound=Callable[..., Any])


def in_eval_mode(method: ModelMethod) -> ModelMethod:
    """Run a method inside `Model.eval_mode`, because the user may be training the network between calls."""

    @wraps(method)
    def call(self: "NotebookModel", /, *arguments: Any, **named: Any) -> Any:
        with self.model.eval_mode():
            return method(self, *arguments, **named)

    return cast(ModelMethod, call)


@dataclass(frozen=True, repr=False)
class NotebookModel:
    """A loaded model. In its calls, layers count from 1, and heads, neurons and positions from 0."""

    model: Model
    params: Params
    answer_prefix: str = ""  # The text with which the assistant's reply begins, before the answer that is scored.
    name: str = "a model"

    def __repr__(self) -> str:
        model = self.model
        facts = f"{model.network.config.model_type}, {len(model.layers)} layers, {model.dtype} on {model.device}"
        return f"{type(self).__name__}({self.name}: {facts}, answer_prefix={self.answer_prefix!r})"

    @property
    def layers(self) -> range:
        """The numbers of the layers, from 1."""
        return layer_numbers(len(self.model.layers))

    @property
    def heads(self) -> range:
        """The indices of a layer's query heads, from 0."""
        return range(self.model.config.num_attention_heads)

    @property
    def width(self) -> int:
        """The number of dimensions of the residual stream."""
        return self.model.config.hidden_size

    @property
    def network(self) -> Any:
        """The plain transformers model."""
        return self.model.network

    @property
    def tokenizer(self) -> Any:
        """The model's transformers tokenizer."""
        return self.model.chat.tokenizer

    # Prompts.

    @in_eval_mode
    def prompt(
        self, message: str, image: Any = None, points: Any = (), *, answer_prefix: str | None = None, **roles: Spans
    ) -> Marked:
        """Put a user's message into the chat template, and name some of its tokens.

        Each role is a regular expression or a list of character ranges, and stands for the last token of each span. For
        example, `prompt("One cat, one dog.", animals="cat|dog").animals` is two tokens. With an image, the tokens at
        the pixels `points` get the role `objects`, and the image's other tokens get the role `background`.
        """
        points = number_pairs(points, "`points`")
        prefix = self.answer_prefix if answer_prefix is None else answer_prefix
        _require_text(message)
        positions = dict[str, tuple[int, ...]]()
        if image is None:
            if points:
                raise UsageError("`points` are pixels of an image. Give the `image` too.")
            encoded = self.model.chat.prompt(message, answer_prefix=prefix)
        else:
            self._require_vision()
            width, height = size_of(png := as_png(image))
            if outside := [f"x={x:g}, y={y:g}" for x, y in points if not (0 <= x < width and 0 <= y < height)]:
                raise NoSuchPlaceError(f"The point {outside[0]} lies outside the image, which is {width}×{height}.")
            encoded = self.model.images.prompt(png, message, answer_prefix=prefix)
            positions["objects"] = tuple(dict.fromkeys(self.model.images.token_at(encoded, x, y) for x, y in points))
            positions["background"] = tuple(at for at in encoded.image_tokens if at not in positions["objects"])
        if taken := positions.keys() & roles.keys():
            raise UsageError(f"With an image, '{min(taken)}' stands for its tokens. Give your role another name.")
        return Marked.of(self.model.chat, encoded, positions | last_tokens(encoded, message, roles))

    @in_eval_mode
    def text(self, text: str, **roles: Spans) -> Marked:
        """Like `prompt`, for a plain text that the model is to continue. It gets no chat template or answer prefix."""
        encoded = self.model.chat.raw(_require_text(text))
        if not len(encoded):
            raise UsageError("The text has no tokens. Give one or more.")
        return Marked.of(self.model.chat, encoded, last_tokens(encoded, text, roles))

    # Activations and probes.

    def at(
        self,
        tokens: Tokens,
        site: str = RESID_PRE,
        layers: LayerNumbers = None,
        *,
        heads: UnitIndices | Iterable[tuple[int, int]] = None,
        neurons: UnitIndices = None,
        reply: bool = False,
    ) -> Site:
        """Choose activations to read or edit: one site, such as `mlp_out`, in these layers and at these tokens.

        `heads` narrows the sites `q`, `k`, `v` and `head`, and `neurons` the site `neuron`. In the place of `layers`,
        `heads` may be a list of (layer, head) pairs. With `reply`, an edit also applies to every token that is
        generated after the prompt.
        """
        if isinstance(tokens, Recorded):  # The edit is being saved.
            return recorded_site(tokens, site, layers, heads=heads, neurons=neurons, reply=reply)
        require_tokens(tokens)
        sites.require(self.model, site)
        sites.require_unpruned(self.model, site)
        if heads is not None and site not in SITES_WITH_HEADS:
            raise UsageError(f"`heads` goes with the site 'head', 'q', 'k' or 'v', not with '{site}'.")
        if neurons is not None and site != NEURON:
            raise UsageError(f"`neurons` goes with the site 'neuron', not with '{site}'.")
        given: Any = neurons if heads is None else heads
        listed: Any = None if given is None else list(given) if np.iterable(given) else [given]
        if heads is not None and any(map(np.iterable, listed)):
            return self._at_pairs(tokens, site, layers, listed, reply)
        units = None if listed is None else tuple(as_int(unit, "A head or a neuron") for unit in listed)
        require_units(self.model, site, units)
        return Site(self._engine, tokens, site, layer_indices(self.model, layers), units, reply)

    def _at_pairs(self, tokens: Tokens, site: str, layers: LayerNumbers, pairs: list[Any], reply: bool) -> Site:
        if layers is not None or not all(np.shape(pair) == (2,) for pair in pairs):
            raise UsageError("Give heads either as numbers with `layers`, or as (layer, head) pairs without it.")
        if len({*map(tuple, pairs)}) < len(pairs):
            raise UsageError("A (layer, head) pair is given twice. Give each once.")
        parts = [self.at(tokens, site, layer, heads=head) for layer, head in pairs]
        units = tuple(unit for part in parts for unit in part.units or ())
        return Site(self._engine, tokens, site, tuple(part.layers[0] for part in parts), units, reply, paired=True)

    def states(self, tokens: Tokens, layers: LayerNumbers = None) -> Residuals:
        """Return the residual stream at the input of these layers, by token, layer and dimension."""
        return self.at(tokens, RESID_PRE, layers).read()

    @torch.no_grad()
    def attention(self, tokens: Tokens, layers: LayerNumbers = None, under: Edited | None = None) -> np.ndarray:
        """Return these tokens' attention weights, by token, layer, head and attended position."""
        readout = declared.Attention(run_containing(tokens, under), tokens.positions)
        return self._engine.read([readout])[readout][:, list(layer_indices(self.model, layers))]

    def attention_pattern(self, tokens: Tokens, layer: int, head: int, under: Edited | None = None) -> pd.DataFrame:
        """Return one head's attention, with a row for each of these tokens and a column for each that they can see."""
        require_units(self.model, HEAD, (as_int(head, "A head"),))
        weights = self.attention(tokens, as_int(layer, "A layer"), under)[:, 0, head]
        seen = tokens.prompt.tokens[: max(tokens.positions) + 1]
        rows, columns = ([*map("{} {!r}".format, some.positions, some.text)] for some in (tokens, seen))
        table = pd.DataFrame(weights[:, : len(seen)], rows, columns).rename_axis(index="from", columns="to")
        table.attrs = {"layer": layer, "head": head}
        return table

    def fit_probe(
        self, tokens: Iterable[Tokens], values: Iterable[float], layer: int, site: str = RESID_PRE, **units: UnitIndices
    ) -> Probe:
        """Fit a linear probe to one token's state in each prompt. `heads` or `neurons` narrow the site, as in `at`."""
        return self.fit_probes(tokens, values, as_int(layer, "A probe's layer"), site, **units)[layer]

    def fit_probes(
        self,
        tokens: Iterable[Tokens],
        values: Iterable[float],
        layers: LayerNumbers = None,
        site: str = RESID_PRE,
        **units: Any,
    ) -> dict[int, Probe]:
        """Fit a probe at each of these layers from one pass over the prompts, and return them by layer."""
        chosen = single_tokens(tokens)
        return Probe.by_layer(self.at(chosen[0], site, layers, **units), chosen, values)

    # Readouts. One prompt or edit gives one result, and a list of them gives a result for each.

    @in_eval_mode
    def unembed(self, states: Any, tokens: AnswerTexts, after: Marked | None = None) -> Any:
        """Apply the logit lens: return these tokens' logits, as if each state were the last layer's output.

        Each text is tokenised as it is written, so `Paris` and ` Paris` are different tokens. With `after`, it gets the
        token that `logit` would read after that prompt.
        """
        given, model = copy_as_fp32(states), self.model
        if given.shape[-1:] != (model.config.hidden_size,):
            raise UsageError(f"A state of the residual stream has {model.config.hidden_size} dimensions.")
        with model.differentiable() if given.requires_grad else nullcontext():
            normed = model.final_norm(given.to(model.dtype).reshape(-1, given.shape[-1]))
            logits = model.logits_of(normed, torch.tensor(self._token_ids(tokens, after)))
            return scores.as_result(model, logits.reshape(*given.shape[:-1], -1).cpu())

    @in_eval_mode
    def output_rows(self, tokens: AnswerTexts, after: Marked | None = None) -> np.ndarray:
        """Return each token's row of the unembedding matrix. Texts are tokenised as in `unembed`."""
        rows = self.model.network.get_output_embeddings().weight[self._token_ids(tokens, after)]
        return rows.float().detach().cpu().numpy()

    def logits(self, runs: PromptsOrEdits) -> Any:
        """Return the logits of the next token, for the whole vocabulary."""
        return self._read_runs(runs, lambda edited: declared.OfLogits(edited.run, torch.clone))

    def logit(self, runs: PromptsOrEdits, token: AnswerTexts) -> Any:
        """Return the logit of one token as the next token."""

        def readout(edited: Edited, text: AnswerText) -> Readout:
            run, (text,) = self._before_answers(edited, text)
            return declared.Logit(run, self._token_id(text, run.prompt))

        return self._read_runs(runs, readout, token)

    def probability(self, runs: PromptsOrEdits, text: AnswerText | int | list[Any]) -> Any:
        """Return the probability that the reply begins with this text. Given a number, no digit may follow it."""
        return self._read_runs(runs, self._probability_readout, text)

    def logit_difference(self, runs: PromptsOrEdits, right: AnswerTexts, wrong: AnswerTexts) -> Any:
        """Return log P(right) − log P(wrong). For single tokens, that is the difference of their logits."""

        def readout(edited: Edited, *answers: AnswerText) -> Readout:
            run, (one, other) = self._before_answers(edited, *answers)
            tokens: Any = self._tokenise(one, run.prompt), self._tokenise(other, run.prompt)
            if isinstance(one, str) and isinstance(other, str):
                tokens = tokens_of_answers(self.model.chat, run.prompt, one, other)
            return declared.LogitDifference(run, *tokens)

        return self._read_runs(runs, readout, right, wrong)

    def kl(self, runs: PromptsOrEdits, reference: Any = None) -> Any:
        """Return KL(reference ‖ run) of the next token, in nats. The default reference is the prompt without edits."""

        def readout(edited: Edited, baseline: Any) -> Readout:
            return declared.Divergence(edited.run, as_edited(baseline or edited.prompt).run)

        return self._read_runs(runs, readout, reference)

    @in_eval_mode
    @torch.no_grad()
    def generate(self, runs: PromptsOrEdits, max_tokens: int = 32) -> Any:
        """Return the prompt followed by its greedy reply, which has the role `reply`. The result carries no edits."""
        if (limit := as_int(max_tokens, "`max_tokens`")) < 1:
            raise UsageError("`max_tokens` must be 1 or more.")
        edits = as_edits(runs)
        readouts = [declared.Reply(edited.run, limit) for edited in edits]
        replies = self._engine.read(readouts)
        prompts = []
        for prompt, readout in zip((edited.prompt for edited in edits), readouts, strict=True):
            ids = [token for token in replies[readout] if token not in self.model.stop_tokens]
            encoded = prompt.encoded.followed_by(ids, self.model.chat.decode(ids))
            roles = {**prompt.roles, "reply": tuple(range(len(prompt.encoded), len(encoded)))}
            prompts.append(Marked.of(self.model.chat, encoded, roles, prompt.count, prompt.origin))
        return prompts[0] if isinstance(runs, Marked | Edited) else prompts

    # Scans over pairs of prompts.

    @in_eval_mode
    def pairs(
        self,
        given: Any,
        *,
        raw: bool = False,
        last: int | None = None,
        columns: Mapping[str, str] | None = None,
        token_ids: bool = False,
        metric: Metric | None = None,
    ) -> list[Pair]:
        """Tokenise and check pairs of prompts, for `scan`, `attribute` and `confirm`.

        Args:
            given: A file, a DataFrame or a list of rows. A row has a source, a target, and the right and the wrong
                answer to the source. Each answer may be a list, whose probabilities are summed.
            raw: Whether a string goes through `text`, and not through `prompt`.
            last: Patch only this many tokens at the end of each prompt, so that the prompts may differ in length.
            columns: The names of any columns that are called otherwise, as in `{"source": "clean"}`.
            token_ids: Whether the answers are token ids, and not text.
            metric: Your own score, as `metric(logits, right, wrong)`. It gets the next token's logits and two lists of
                token ids, and returns one number. The rows then need no answers.
        """
        rows = pairs_file.rows_from(given, pairs_file.RowLayout(columns or {}, token_ids, needs_answers=metric is None))
        last = last if last is None else as_int(last, "`last`")

        def encode(prompt: Any) -> Prompt:
            return (prompt if isinstance(prompt, Marked) else self.text(prompt) if raw else self.prompt(prompt)).encoded

        pairs = [Pair.of(self.model, name, row, encode, last, metric) for name, row in rows.items()]
        check(self._engine, pairs)
        return pairs

    @in_eval_mode
    def scan(
        self, pairs: Sequence[Pair], site: str, layers: LayerNumbers = None, *, by_position: bool = False
    ) -> pd.DataFrame:
        """Patch each head, neuron or layer of a site in turn, and return the share of the score that it recovers."""
        pairs = _require_pairs(pairs)
        components = scans.components(self.model, pairs, site, layer_indices(self.model, layers), by_position)
        return self._scan(pairs, components)

    @in_eval_mode
    def attribute(
        self,
        pairs: Sequence[Pair],
        sites: str | Iterable[str] = (HEAD, MLP_OUT),
        *,
        steps: int = 5,
        by_position: bool = False,
    ) -> pd.DataFrame:
        """Estimate what `scan` would return from `steps` gradients for each pair. The largest estimates come first."""
        pairs = _require_pairs(pairs)
        names = dict.fromkeys([sites] if isinstance(sites, str) else sites)
        if as_int(steps, "`steps`") < 1 or not names:
            raise UsageError("Attribution needs one or more sites, and one or more steps.")
        layers = layer_indices(self.model, None)
        components = [part for site in names for part in scans.components(self.model, pairs, site, layers, by_position)]
        estimates = pd.DataFrame({"estimate": attribution.estimates(self._engine, pairs, components, steps)})
        ranked = scans.labelled(components, estimates).sort_values("estimate", key=abs, ascending=False, kind="stable")
        return ranked.reset_index(drop=True)

    @in_eval_mode
    def confirm(self, pairs: Sequence[Pair], ranked: pd.DataFrame, top: int = 20) -> pd.DataFrame:
        """Patch the first rows of `attribute`'s table for real. `attrs["agreement"]` says how well the two agree."""
        components = scans.components_in(ranked)[: max(0, as_int(top, "`top`"))]
        if not components or "estimate" not in ranked:
            raise UsageError("Give the table that `attribute` returned, and a `top` of 1 or more.")
        table = self._scan(_require_pairs(pairs), components)
        table.insert(4, "estimate", ranked["estimate"].to_numpy()[: len(components)])
        both = table[["estimate", "recovered"]]
        agreement = table.attrs["agreement"] = {
            **{kind: float(both.corr(kind).iloc[0, 1]) for kind in ("pearson", "spearman")},
            "same_sign": float((np.sign(table["estimate"]) == np.sign(table["recovered"])).mean()),
            "mean_error": float((table["estimate"] - table["recovered"]).abs().mean()),
        }
        return table.rename_axis(columns=", ".join(f"{name} {value:.2f}" for name, value in agreement.items()))

    @property
    def _engine(self) -> Engine:
        return Engine(self.model)

    def _require_vision(self) -> None:
        if not self.model.family.vision:
            raise UsageError(f"{self.name} takes no images. Load a vision model, such as smolvlm-256m.")

    def _scan(self, pairs: Sequence[Pair], components: Sequence[Component]) -> pd.DataFrame:
        measure = partial(scans.measure, self.model)
        return scans.scan(self.model.chat, pairs, components, measure, self.params.statistics)

    @in_eval_mode
    def _read_runs(self, runs: PromptsOrEdits, readout: Callable[..., Readout], *arguments: Any) -> Any:
        """Measure `readout(edited, *arguments)` for each run. An argument that is a list has an entry for each run."""
        edits = as_edits(runs)
        columns = [argument if isinstance(argument, list) else [argument] * len(edits) for argument in arguments]
        if any(len(column) != len(edits) for column in columns):
            raise UsageError(f"There are {len(edits)} runs. Give one answer for them all, or a list of one for each.")
        readouts = [readout(*row) for row in zip(edits, *columns, strict=True)]
        results = self._engine.read(readouts)
        if isinstance(runs, Marked | Edited):
            return results[readouts[0]]
        values = [results[readout] for readout in readouts]
        return torch.stack(values) if values and isinstance(values[0], torch.Tensor) else np.array(values)

    def _probability_readout(self, edited: Edited, answer: Any) -> Readout:
        if isinstance(answer, Integral):
            return declared.Probability(edited.run, int(answer))
        run, (text,) = self._before_answers(edited, answer)
        return declared.TokenProbability(run, self._tokenise(text, run.prompt))

    def _before_answers(self, edited: Edited, *answers: AnswerText) -> tuple[Run, tuple[AnswerText, ...]]:
        """Return the run and the answers, with a space at the prompt's end moved to the answers if it merges with them.

        For example, `"in "` followed by `"Paris"` is tokenised as `"in"` followed by `" Paris"`.
        """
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
        return replace(edited.run, prompt=prompt), moved

    def _token_ids(self, tokens: AnswerTexts, after: Marked | None) -> list[int]:
        is_one = isinstance(tokens, str) or (isinstance(tokens, tuple) and all(isinstance(t, int) for t in tokens))
        texts: list[Any] = [tokens] if is_one else list(tokens)
        if after is None:
            return [self._token_id(text, None) for text in texts]
        placed = (self._before_answers(as_edited(after), text) for text in texts)
        return [self._token_id(text, run.prompt) for run, (text,) in placed]

    def _token_id(self, text: AnswerText, after: Prompt | None) -> int:
        if len(tokens := self._tokenise(text, after)) != 1:
            raise UsageError(f"{text!r} is {len(tokens)} tokens here, so it has no logit. Use `probability`.")
        return tokens[0]

    def _tokenise(self, text: AnswerText, after: Prompt | None) -> tuple[int, ...]:
        chat = self.model.chat
        if isinstance(text, str) and text:
            return chat.tokens_alone(text) if after is None else chat.tokens_after(text, after.ending)
        size = len(self.model.network.get_output_embeddings().weight)
        if not (isinstance(text, tuple) and text and all(0 <= as_int(token, "A token") < size for token in text)):
            raise UsageError(
                f"Give an answer as text such as '7', or as a tuple of token ids below {size}, not {text!r:.60}."
            )
        return tuple(map(int, text))


def _require_text(message: Any) -> str:
    if not isinstance(message, str):
        raise UsageError(f"A message must be a string, not {message!r:.60}.")
    return message


def as_edits(runs: Any) -> list[Edited]:
    """Accept one prompt or edit, or several, and refuse anything else."""
    is_one = isinstance(runs, Marked | Edited | Tokens | str) or not np.iterable(runs)
    return [as_edited(run) for run in ([runs] if is_one else runs)]


def _require_pairs(pairs: Any) -> list[Pair]:
    chosen = list(pairs) if np.iterable(pairs) else [pairs]
    if not chosen or not all(isinstance(pair, Pair) for pair in chosen):
        raise UsageError("Give one or more of the pairs that `model.pairs` returns.")
    return chosen
