"""The experiments' tools on one model, for notebooks. docs/api.md describes them."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
import torch

from artifact.base.errors import CannotRunError, UsageError, require_known
from artifact.base.schema import DTYPES, Dtype
from artifact.catalog import params_file
from artifact.models import checkpoint, exact, hub
from artifact.models import model as models
from artifact.models.adopting import adopt
from artifact.models.vision import as_png, size_of
from artifact.papers.countscope.measure.prefix import check_prefix
from artifact.papers.countscope.measure.setting import CountingPrompt, ImageSetting, Setting, TextSetting, setting_for
from artifact.papers.countscope.params import COUNTS, LAYOUTS
from artifact.papers.routing.measure.contrast import single_token_digits, top_digit
from artifact.papers.routing.measure.probe import probe
from artifact.patching import maps
from artifact.patching.engine import Engine
from artifact.patching.marked import Marked, Spans, Tokens, last_tokens, pairs
from artifact.patching.runs import NoSuchPlaceError, Probability, Run, States, Swap, Zero, whole
from artifact.patching.self_check import self_check
from artifact.patching.sites import INPUT, MIDDLE, OUTPUT, Residuals, at_site
from artifact.report.maps import draw
from artifact.study.params import Params

__all__ = ["Counter", "Marked", "Tokens", "draw", "load"]

TOKEN_BUDGET = 2048
Layers = int | Iterable[int] | None  # Counted from 1. None is all of them.
Method = TypeVar("Method", bound=Callable[..., Any])


def _on_the_model_as_it_is(method: Method) -> Method:
    @wraps(method)
    def call(self: "Counter", /, *arguments: Any, **named: Any) -> Any:
        with self.model.in_use():
            return method(self, *arguments, **named)

    return cast(Method, call)


@dataclass(frozen=True, repr=False)
class Counter:
    """A loaded model."""

    model: models.Model
    params: Params
    answer_prefix: str = ""
    name: str = "a model"

    def __repr__(self) -> str:
        model = self.model
        facts = f"{model.network.config.model_type}, {len(model.layers)} layers, {model.dtype} on {model.device}"
        return f"Counter({self.name}: {facts}, answer_prefix={self.answer_prefix!r})"

    # Prompts.

    @_on_the_model_as_it_is
    def list_prompt(self, items: int | Sequence[str], layout: str | None = None) -> Marked:
        """Ask how many items a list has. Its roles are `items`, `separators`, `context` and `question`."""
        made = self._example(self._text, items, layout)
        roles = {role: getattr(made, role) for role in ("items", "separators", "context", "question")}
        return self._marked(made.encoded, roles, made.n, made)

    @_on_the_model_as_it_is
    def image_prompt(self, shapes: int | Sequence[str], layout: str | None = None, seed: int = 0) -> Marked:
        """Ask how many shapes an image has. Its roles are `objects`, `background`, `context` and `question`."""
        for shape in chosen if isinstance(chosen := _count_or_words(shapes), list) else ():
            require_known("shape", shape, self.params.countscope.images.shapes)
        made = self._example(self._images, chosen, layout, whole(seed, "A seed"))
        roles = {"objects": made.items, "background": self._images.background(made)}
        return self._marked(made.encoded, roles | {"context": made.context, "question": made.question}, made.n, made)

    @_on_the_model_as_it_is
    def prompt(self, message: str, image: Any = None, points: Any = (), **roles: Spans) -> Marked:
        """Mark any message. Each role is a regular expression or a list of ranges of characters.

        With an image, the tokens at `points` are its `objects` and the rest its `background`.
        """
        found, points = dict[str, tuple[int, ...]](), pairs(points, "`points`")
        if not isinstance(message, str):
            raise UsageError(f"A message is text, and {message!r:.60} is not.")
        if image is None:
            if points:
                raise UsageError("`points` are pixels of an image. Give the `image` too.")
            encoded = self.model.chat.prompt(message, answer_prefix=self.answer_prefix)
        else:
            inputs, (width, height) = self._images.model.images, size_of(png := as_png(image))
            for x, y in ((x, y) for x, y in points if not (0 <= x < width and 0 <= y < height)):
                raise NoSuchPlaceError(f"The point x={x:g}, y={y:g} lies outside the image, which is {width}×{height}.")
            encoded = inputs.prompt(png, message, answer_prefix=self.answer_prefix)
            found["objects"] = tuple(dict.fromkeys(inputs.token_at(encoded, x, y) for x, y in points))
            found["background"] = tuple(at for at in encoded.image_tokens if at not in found["objects"])
        for role in found.keys() & roles.keys():
            raise UsageError(f"With an image, '{role}' stands for its tokens. Give your role another name.")
        return self._marked(
            encoded, found | {role: last_tokens(encoded, message, role, at) for role, at in roles.items()}
        )

    # Reading and patching. Each P(n) is of the whole number n.

    @_on_the_model_as_it_is
    def answer(self, prompt: Marked, counts: Iterable[int] | None = None) -> pd.Series:
        """P(n) without a patch."""
        return self._distribution(prompt.clean, counts, prompt)

    @_on_the_model_as_it_is
    def swap(
        self,
        source: Tokens,
        target: Tokens,
        layers: Layers = None,
        counts: Iterable[int] | None = None,
        *,
        offline: bool = False,
    ) -> pd.Series:
        """P(n) for the target's prompt, with the source's states in its tokens at the input of these layers."""
        positions, donors = zip(*maps.paired(source, target), strict=True)
        swap = Swap(positions, self._layers(layers), source.prompt.clean, donors, self._rescale)
        return self._distribution(Run(target.prompt.encoded, (swap,), offline), counts, source.prompt, target.prompt)

    @_on_the_model_as_it_is
    def zero(
        self, tokens: Tokens, layers: Layers = None, counts: Iterable[int] | None = None, *, offline: bool = False
    ) -> pd.Series:
        """P(n) with these tokens' states zeroed at the input of these layers."""
        run = Run(tokens.prompt.encoded, (Zero(_some(tokens), self._layers(layers)),), offline)
        return self._distribution(run, counts, tokens.prompt)

    @_on_the_model_as_it_is
    def read(self, tokens: Tokens, layers: Layers = None, counts: Iterable[int] | None = None) -> pd.Series:
        """CountScope: P(n) when one token goes into a list of one item, or an image's tokens into a blank image."""
        prompt, positions = tokens.prompt, _some(tokens)
        if all(at in prompt.encoded.image_tokens for at in positions):
            if not prompt.origin:
                raise UsageError("`read` needs the blank twin of an `image_prompt`. For your own image, use `swap`.")
            target, slots = self._images.receiver(prompt.origin, positions)
        elif len(positions) == 1:
            target = self._text.placeholders[prompt.origin.stimulus["layout"] if prompt.origin else self._text.layout]
            slots = target.items
        else:
            raise UsageError("CountScope reads one token of text at a time. Choose one, as in `prompt.items[-1]`.")
        swap = Swap(slots, self._layers(layers), prompt.clean, positions, self._rescale)
        return self._distribution(Run(target.encoded, (swap,)), counts, prompt)

    @_on_the_model_as_it_is
    def states(self, tokens: Tokens, layers: Layers = None) -> Residuals:
        """The residual stream at the input of these layers."""
        wanted, chosen = [States(tokens.prompt.clean, at) for at in _some(tokens)], list(self._layers(layers))
        read = self._engine.read(wanted)
        return Residuals(np.stack([read[each][chosen] for each in wanted]), INPUT)

    @_on_the_model_as_it_is
    def patch_map(
        self,
        source: Tokens,
        target: Tokens,
        count: int | None = None,
        *,
        null: Tokens | None = None,
        layers: Layers = None,
    ) -> pd.DataFrame:
        """P(count) with one target token patched at one layer at a time, beside the same under a null donor.

        `count` defaults to the source's. Without `null`, the null donor is the source's state, shuffled.
        """
        if (count := source.prompt.count if count is None else count) is None:
            raise UsageError("Give the count whose probability to map, as in `count=7`.")
        engine, chosen = self._engine, self._layers(layers)
        patched = maps.swaps(source, target, chosen, self._rescale)
        if null is None:
            return maps.table(
                engine, target, count, patched, maps.scrambled(engine, source, target, chosen, self._rescale)
            )
        return maps.table(engine, target, count, patched, maps.swaps(null, target, chosen, self._rescale))

    # The papers' own readings. Their list positions count from 1.

    @_on_the_model_as_it_is
    def lens(self, message: str) -> pd.DataFrame:
        """By layer: the top digit entering it (d0), after its attention (d1) and its MLP (d2), and the top token."""
        trace = exact.trace(self.model, prompt := self.prompt(message).encoded)
        digits = single_token_digits(self.model, self.params.routing.method.greatest_digit, ending=prompt.ending)
        states = {"d0": trace.resid_pre, "d1": trace.resid_mid, "d2": trace.resid_post}
        if self.model.parallel:
            warnings.warn("Attention and the MLP run in parallel in this model, so it has no d1.", stacklevel=3)
            del states["d1"]
        logits = {name: self.model.lens(resid) for name, resid in states.items()}
        columns = {name: [top_digit(row, digits, 0).value for row in rows] for name, rows in logits.items()}
        tokens = [self.model.chat.decode([token]) for token in logits["d2"].argmax(dim=-1).tolist()]
        found = pd.DataFrame(columns | {"top_token": tokens}, pd.RangeIndex(1, len(tokens) + 1, name="layer"))
        sites = {"d0": INPUT, "d1": MIDDLE, "d2": OUTPUT, "top_token": OUTPUT}
        return at_site(found, {name: sites[name] for name in found}, "d0 is a layer's input, d2 its output")

    @_on_the_model_as_it_is
    def probe(self, messages: Sequence[str], counts: Sequence[int]) -> pd.DataFrame:
        """The leave-one-out R² and error of a ridge probe on the last token, at each layer's output."""
        prompts, counts = [self.prompt(message).encoded for message in messages], list(counts)
        if len(prompts) != len(counts) or min(len(set(counts)), len(set(prompts))) < 3 or pd.isna(counts).any():
            raise UsageError("A probe needs one count for each message, and three or more different ones of each.")
        read = {prompt: exact.trace(self.model, prompt).hidden_states for prompt in dict.fromkeys(prompts)}
        states = torch.stack([read[prompt] for prompt in prompts]).float().numpy()
        found = probe(states, counts, self.params.routing.method.ridge_alpha, prompts).set_index("layer")
        return at_site(found, OUTPUT, "0 is the embedding, and the last is normed")

    @_on_the_model_as_it_is
    def countscope(self, items: Sequence[str], position: int) -> pd.Series:
        """P(1) to P(9) when one item's states are patched into a list of one placeholder."""
        prompt = self._example(self._text, items)
        return self._distribution(self._text.countscope(prompt, _items(prompt, [position])), COUNTS)

    @_on_the_model_as_it_is
    def patch(self, source: Sequence[str], target: Sequence[str], moves: Mapping[int, int]) -> pd.Series:
        """P(1) to P(9) for the target list, with `moves` taking the source's items to the target's positions."""
        donor, receiver = self._example(self._text, source), self._example(self._text, target)
        moves = dict(moves)
        swap = self._text.swap(_items(receiver, list(moves.values())), donor.clean, _items(donor, list(moves)))
        return self._distribution(Run(receiver.encoded, (swap,)), COUNTS)

    @property
    def _setting(self) -> Setting:
        return setting_for(self.model, self.params, self.answer_prefix, TOKEN_BUDGET)

    @property
    def _text(self) -> TextSetting:
        return TextSetting(self.model, self.params.countscope, self.answer_prefix, self._engine)

    @property
    def _images(self) -> ImageSetting:
        if not isinstance(setting := self._setting, ImageSetting):
            raise UsageError(f"{self.name} takes no images. Load a vision model, such as smolvlm-256m.")
        return setting

    @property
    def _rescale(self) -> bool:
        return self.params.countscope.method.rescale

    def _example(
        self, setting: Setting, items: int | Sequence[str], layout: str | None = None, seed: int = 0
    ) -> CountingPrompt:
        try:
            return setting.example(_count_or_words(items), layout and require_known("layout", layout, LAYOUTS), seed)
        except ValueError as error:
            raise UsageError(f"{error}.") from None

    def _marked(
        self, encoded: Any, roles: dict[str, tuple[int, ...]], count: int | None = None, origin: Any = None
    ) -> Marked:
        return Marked(
            encoded, [self.model.chat.tokenizer.decode([token]) for token in encoded.ids], roles, count, origin
        )

    def _layers(self, layers: Layers) -> tuple[int, ...]:
        every = range(1, len(self.model.layers) + 1)
        given: Any = every if layers is None else layers if np.iterable(layers) else [layers]
        chosen = [whole(layer, "A layer") for layer in given]
        if not chosen or not all(layer in every for layer in chosen):
            raise NoSuchPlaceError(f"Choose one or more of the layers 1 to {len(every)}, not {layers}.")
        return tuple(dict.fromkeys(layer - 1 for layer in chosen))

    @property
    def _engine(self) -> Engine:
        return Engine(self.model, TOKEN_BUDGET)

    def _distribution(self, run: Run, counts: Iterable[int] | None, *prompts: Marked) -> pd.Series:
        """By default the counts go to 9, or as far as the prompts' counts add up to where one is beyond 9."""
        if counts is None:
            known = [prompt.count or 0 for prompt in prompts]
            counts = range(1, (sum(known) if max(known) > COUNTS[-1] else COUNTS[-1]) + 1)
        if not (wanted := [Probability(run, n) for n in (counts if np.iterable(counts) else [cast(int, counts)])]):
            raise UsageError("Give one or more counts, or leave `counts` out.")
        read = self._engine.read(wanted)
        found = pd.Series([read[each] for each in wanted], pd.Index([each.n for each in wanted], name="n"), name="p")
        found.attrs = {"site": INPUT} if run.patches else {}
        return found


def load(
    name: Any,
    tokenizer: Any = None,
    *,
    dtype: Dtype | None = None,
    revision: str | None = None,
    answer_prefix: str | None = None,
    params: str | Path | Mapping[str, Any] | Params | None = None,
) -> Counter:
    """Load a key of params.yaml, a Hub id or a folder, in bf16 unless `dtype` says otherwise. Or take a loaded model.

    `answer_prefix` opens the replies that are scored. `params` is a file or a mapping of changes to params.yaml.
    """
    values = params if isinstance(params, Params) else params_file.with_changes(params)
    if isinstance(name, torch.nn.Module):
        if dtype or revision:
            raise UsageError("A loaded model is taken as it is. Leave out `dtype` and `revision`.")
        model = adopt(name, tokenizer, checkpoint.DATE, values.completion)
        label = model.network.name_or_path or type(model.network).__name__
    else:
        label = str(name)
        model = _load(label, tokenizer, require_known("precision", dtype or "bf16", DTYPES), revision, values)
    self_check(model)
    counter = Counter(model, values, values.countscope.answer_prefix.get(label, ""), label)
    counter = counter if answer_prefix is None else replace(counter, answer_prefix=answer_prefix)
    with model.in_use(), suppress(CannotRunError):  # Its own prompts may serve a model that the paper's do not.
        check_prefix(counter._setting)
    return counter


def _load(name: str, tokenizer: Any, dtype: Any, revision: str | None, params: Params) -> models.Model:
    if not isinstance(tokenizer, str | Path | None):
        raise UsageError("A loaded tokenizer goes with a loaded model. Here, name the tokenizer's Hub id or folder.")
    reader = str(tokenizer) if tokenizer else None
    if not checkpoint.names_checkpoint(name, params.models):
        spec = params.models[require_known("model", name, params.models)]
        if revision or tokenizer:
            spec = checkpoint.describe(spec.repo, revision or spec.revision, reader)
    else:
        spec = checkpoint.describe(name, revision, reader)
    hub.download(spec)
    checkpoint.require_as_described(spec)
    return models.load(spec, dtype, params.completion)


def _count_or_words(items: Any) -> int | list[str]:
    chosen = list(items) if np.iterable(items) else whole(items, "A count")
    words = isinstance(chosen, list) and chosen and all(isinstance(word, str) and word.strip() for word in chosen)
    if isinstance(items, str) or not (words or (isinstance(chosen, int) and chosen > 0)):
        raise UsageError("Give the items as a list of words, such as ['apple', 'apple'], or as a count.")
    return chosen


def _some(tokens: Tokens) -> tuple[int, ...]:
    if not len(tokens):
        raise NoSuchPlaceError("That choice of tokens is empty.")
    return tokens.positions


def _items(prompt: CountingPrompt, positions: Sequence[int]) -> tuple[int, ...]:
    if not positions or not all(position in range(1, prompt.n + 1) for position in positions):
        raise NoSuchPlaceError(f"A position in this list is from 1 to {prompt.n}.")
    return tuple(prompt.items[whole(position, "A position") - 1] for position in positions)
