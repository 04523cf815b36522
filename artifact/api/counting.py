"""The two papers' prompts and methods, as notebook calls.

The countscope paper patches the residual stream at the input of the layers, and reads P(n), the probability that the
model answers with the whole number n. Its calls here are shorthands for `at` and `answer`. These two are the same:

    model.swap(source, target, layers)
    model.answer(model.at(target, "resid_pre", layers).swap(source, rescale=True))

`lens` and `probe` are the routing paper's logit lens and linear probe.
"""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from artifact.base.errors import CannotRunError, UsageError, require_known
from artifact.base.layers import layer_number
from artifact.base.sites import RESID_MID, RESID_POST, RESID_PRE, SITES
from artifact.models.model import Model
from artifact.notebook import patch_maps
from artifact.notebook.edits import Edited, as_edited, require_tokens
from artifact.notebook.model import LayerNumbers, PromptsOrEdits, as_edits, in_eval_mode
from artifact.notebook.training import TrainableModel
from artifact.papers.countscope.measure.setting import CountingPrompt, ImageSetting, Setting, TextSetting, setting_for
from artifact.papers.countscope.params import COUNTS, LAYOUTS
from artifact.papers.routing.measure.contrast import single_token_digits, top_digit
from artifact.papers.routing.measure.probe import probe
from artifact.patching.marked_prompts import Marked, Tokens
from artifact.patching.runs import NoSuchPlaceError, Probability, Run, as_int
from artifact.patching.unpacked import UnpackedRunner
from artifact.study.params import Params

CountsToScore = Iterable[int] | None  # The n for which to return P(n). None is 1 to 9, or more for longer lists.


@dataclass(frozen=True, repr=False)
class Counter(TrainableModel):
    """What `api.load` returns: a `TrainableModel` that also has the papers' prompts and methods."""

    @classmethod
    def of(cls, model: Model, params: Params, answer_prefix: str | None, name: str) -> "Counter":
        """Wrap a loaded model. The default answer prefix is the one that params.yaml gives for this name."""
        prefix = params.countscope.answer_prefix.get(name, "") if answer_prefix is None else answer_prefix
        counter = cls(model, params, prefix, name)
        with model.eval_mode(), suppress(CannotRunError):  # The user's prompts may work where the paper's do not.
            setting_for(model, params, prefix).check_prefix()
        return counter

    # The countscope paper's prompts.

    @in_eval_mode
    def list_prompt(self, items: int | Sequence[str], layout: str | None = None, *, separator: str = ", ") -> Marked:
        """Ask how many items a list has. `items` is the words, or how many there are.

        `layout` puts the question `first` or `last`. The roles are `items`, `separators`, `context` and `question`.
        A `separator` of spaces alone is no token of its own, so that role is then empty.
        """
        if not (isinstance(separator, str) and separator):
            raise UsageError(f"Give a separator such as ', ' or ' ', not {separator!r}.")
        example = _example(self._text, items, layout, separator=separator)
        return self._marked(example, items=example.items, separators=example.separators)

    @in_eval_mode
    def image_prompt(self, shapes: int | Sequence[str], layout: str | None = None, seed: int = 0) -> Marked:
        """Draw an image, and ask how many shapes it has. `shapes` is their names, or how many there are.

        Each shape fills one token. The roles are `objects`, `background`, `context` and `question`.
        """
        shapes = _count_or_words(shapes)
        if isinstance(shapes, list):
            for shape in shapes:
                require_known("shape", shape, self.params.countscope.images.shapes)
        example = _example(self._images, shapes, layout, seed=as_int(seed, "A seed"))
        return self._marked(example, objects=example.items, background=self._images.background(example))

    # The countscope paper's patches.

    def answer(self, prompt: PromptsOrEdits, counts: CountsToScore = None) -> Any:
        """Return P(n) for a prompt or an edit, or a table with a row for each of a list of them.

        An answer of 12 does not count toward P(1).
        """
        if isinstance(prompt, Marked | Edited):
            return self._distribution(as_edited(prompt), counts)
        edits = as_edits(prompt)
        largest = max((edited.prompt.count or 0 for edited in edits), default=0)
        return self._distributions(edits, range(1, max(largest, COUNTS[-1]) + 1) if counts is None else counts)

    @in_eval_mode
    def swap(
        self,
        source: Tokens,
        target: Tokens,
        layers: LayerNumbers = None,
        counts: CountsToScore = None,
        *,
        offline: bool = False,
    ) -> pd.Series:
        """Return P(n) for the target's prompt, with the source's states in its tokens at the input of these layers."""
        edited = self.at(target, RESID_PRE, layers).swap(source, rescale=self._rescale)
        return self._distribution(edited.offline(offline), counts, [source.prompt, target.prompt])

    @in_eval_mode
    def zero(
        self, tokens: Tokens, layers: LayerNumbers = None, counts: CountsToScore = None, *, offline: bool = False
    ) -> pd.Series:
        """Return P(n) with these tokens' states set to zero at the input of these layers."""
        return self.answer(self.at(tokens, RESID_PRE, layers).zero().offline(offline), counts)

    @in_eval_mode
    def read(self, tokens: Tokens, layers: LayerNumbers = None, counts: CountsToScore = None) -> pd.Series:
        """Apply CountScope: swap tokens into a prompt that holds no count of its own, and return P(n) there.

        One token of text goes into a list of one placeholder. An image's tokens go to the same places in a blank image.
        """
        origin = require_tokens(tokens).prompt.origin
        if all(position in tokens.prompt.encoded.image_tokens for position in tokens.positions):
            if not origin:
                raise UsageError("`read` needs the blank twin of an `image_prompt`. For your own image, use `swap`.")
            blank, slots = self._images.receiver(origin, tokens.positions)
            target = Tokens(self._marked(blank), slots)
        elif len(tokens) == 1:
            target = self.list_prompt(1, origin.stimulus["layout"] if origin else None).items
        else:
            raise UsageError("CountScope reads one token of text at a time. Choose one, as in `prompt.items[-1]`.")
        edited = self.at(target, RESID_PRE, layers).swap(tokens, rescale=self._rescale)
        return self._distribution(edited, counts, [tokens.prompt])

    @in_eval_mode
    def countscope(self, items: Sequence[str], position: int) -> pd.Series:
        """Return P(1) to P(9) as `read` gives them for one item of a list. `position` counts from 1."""
        return self.read(_items_at(self.list_prompt(items), [position]), self._papers_layers, COUNTS)

    @in_eval_mode
    def patch(self, source: Sequence[str], target: Sequence[str], moves: Mapping[int, int]) -> pd.Series:
        """Return P(1) to P(9) as `swap` gives them for two lists. `moves={4: 1}` puts the fourth item first."""
        moves = dict(moves)
        donors = _items_at(self.list_prompt(source), list(moves))
        receivers = _items_at(self.list_prompt(target), list(moves.values()))
        return self.swap(donors, receivers, self._papers_layers, COUNTS)

    @in_eval_mode
    def patch_map(
        self,
        source: Tokens,
        target: Tokens,
        count: int | None = None,
        *,
        null: Tokens | None = None,
        layers: LayerNumbers = None,
    ) -> pd.DataFrame:
        """Return P(count) with one target token swapped at one layer at a time, beside the same with a null donor.

        `count` defaults to the source's. Without `null`, the null donor is the source's state, shuffled.
        """
        if (count := require_tokens(source).prompt.count if count is None else count) is None:
            raise UsageError("Give the count whose probability to map, as in `count=7`.")
        site = self.at(target, RESID_PRE, layers)
        patched = patch_maps.swaps(site, source, self._rescale)
        if null is None:
            return patch_maps.table(site, count, patched, patch_maps.shuffled_swaps(site, source, self._rescale))
        return patch_maps.table(site, count, patched, patch_maps.swaps(site, null, self._rescale))

    # The routing paper's methods.

    @in_eval_mode
    def lens(self, message: str) -> pd.DataFrame:
        """Apply the logit lens at the last token, and return a row for each layer.

        The columns are the top digit at the layer's input (d0), after its attention (d1) and after its MLP (d2), and
        the top token of the whole vocabulary at its output.
        """
        trace = UnpackedRunner(self.model).trace(Run(prompt := self.prompt(message).encoded))
        digits = single_token_digits(self.model, self.params.routing.method.greatest_digit, ending=prompt.ending)
        states = {"d0": trace.resid_pre, "d1": trace.resid_mid, "d2": trace.resid_post}
        if self.model.parallel:
            warnings.warn("Attention and the MLP run in parallel in this model, so it has no d1.", stacklevel=3)
            del states["d1"]
        logits = {name: self.model.lens(resid) for name, resid in states.items()}
        columns = {name: [top_digit(row, digits, 0).value for row in rows] for name, rows in logits.items()}
        tokens = [self.model.chat.decode([token]) for token in logits["d2"].argmax(dim=-1).tolist()]
        table = pd.DataFrame(columns | {"top_token": tokens}, pd.Index(self.layers, name="layer"))
        sites = {"d0": RESID_PRE, "d1": RESID_MID, "d2": RESID_POST, "top_token": RESID_POST}
        table.attrs["site"] = {name: sites[name] for name in table}
        return table.rename_axis(columns="d0 is a layer's input, d2 its output")

    @in_eval_mode
    def probe(self, messages: Sequence[str], counts: Sequence[int]) -> pd.DataFrame:
        """Return the leave-one-out R² and mean absolute error of a probe on the last token, at each layer's output."""
        if isinstance(messages, str) or isinstance(counts, str):
            raise UsageError("Give a list of messages, and a list of their counts.")
        prompts, counts = [self.prompt(message).encoded for message in messages], list(counts)
        if len(prompts) != len(counts) or min(len(set(counts)), len(set(prompts))) < 3 or pd.isna(counts).any():
            raise UsageError("A probe needs one count for each message, and three or more different ones of each.")
        runner = UnpackedRunner(self.model)
        by_prompt = {prompt: runner.trace(Run(prompt)).hidden_states for prompt in dict.fromkeys(prompts)}
        states = torch.stack([by_prompt[prompt] for prompt in prompts]).float().numpy()
        table = probe(states, counts, self.params.routing.method.ridge_alpha, prompts).set_index("layer")
        table.attrs["site"] = RESID_POST
        heading = f"{RESID_POST}, {SITES[RESID_POST]}: 0 is the embedding, and the last is normed"
        return table.rename_axis(columns=heading)

    @property
    def _text(self) -> TextSetting:
        return TextSetting(self.model, self.params.countscope, self.answer_prefix, self._engine)

    @property
    def _images(self) -> ImageSetting:
        self._require_vision()
        return ImageSetting(self.model, self.params.countscope, self.answer_prefix, self._engine)

    @property
    def _rescale(self) -> bool:
        return self.params.countscope.method.rescale

    @property
    def _papers_layers(self) -> list[int]:
        """The layers whose inputs the paper's experiments patch, which depend on `countscope.method.activations`."""
        return [layer_number(index) for index in self._text.layers()]

    def _marked(self, example: CountingPrompt, **roles: tuple[int, ...]) -> Marked:
        roles |= {"context": example.context, "question": example.question}
        return Marked.of(self.model.chat, example.encoded, roles, example.n, example)

    def _distribution(self, edited: Edited, counts: CountsToScore, lists: Sequence[Marked] = ()) -> pd.Series:
        """Return P(n). By default n goes to 9, or to the sum of the lists' counts if one of those is greater."""
        if counts is None:
            known = [prompt.count or 0 for prompt in lists or [edited.prompt]]
            counts = range(1, (sum(known) if max(known) > COUNTS[-1] else COUNTS[-1]) + 1)
        return self._distributions([edited], counts).iloc[0].rename("p")

    @torch.no_grad()
    def _distributions(self, edits: Sequence[Edited], counts: Iterable[int] | int) -> pd.DataFrame:
        numbers = [as_int(n, "A count") for n in (counts if isinstance(counts, Iterable) else [counts])]
        if not numbers:
            raise UsageError("Give one or more counts, or leave `counts` out.")
        readouts = [[Probability(run, n) for n in numbers] for run in (edited.run for edited in edits)]
        results = self._engine.read(readout for row in readouts for readout in row)
        table = pd.DataFrame([[*map(results.get, row)] for row in readouts], columns=pd.Index(numbers, name="n"))
        if sites := dict.fromkeys(patch.site for edited in edits for patch in edited.patches):
            table.attrs["site"] = ", ".join(sites)
        return table


def _example(setting: Setting, items: int | Sequence[str], layout: str | None, **options: Any) -> CountingPrompt:
    try:
        return setting.example(_count_or_words(items), layout and require_known("layout", layout, LAYOUTS), **options)
    except ValueError as error:
        raise UsageError(f"{error}.") from None


def _count_or_words(items: Any) -> int | list[str]:
    chosen = list(items) if np.iterable(items) else as_int(items, "A count")
    words = isinstance(chosen, list) and chosen and all(isinstance(word, str) and word.strip() for word in chosen)
    if isinstance(items, str) or not (words or (isinstance(chosen, int) and chosen > 0)):
        raise UsageError("Give the items as a list of words, such as ['apple', 'apple'], or as a count.")
    return chosen


def _items_at(prompt: Marked, places: Sequence[int]) -> Tokens:
    """Return the tokens of a list's items at these places, which count from 1 as in the paper, in the order given."""
    items = prompt.items
    if not places or not all(place in range(1, len(items) + 1) for place in places):
        raise NoSuchPlaceError(f"A position in this list is from 1 to {len(items)}.")
    return replace(items, positions=tuple(items.positions[as_int(place, "A position") - 1] for place in places))
