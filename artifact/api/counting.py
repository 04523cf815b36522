"""The two papers' prompts and readings, as a layer over the rest of the API."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd
import torch

from artifact.base.errors import CannotRunError, UsageError, require_known
from artifact.base.sites import RESID_MID, RESID_POST, RESID_PRE
from artifact.models.model import Model
from artifact.notebook import patch_maps
from artifact.notebook.edits import Edited, run_of, some
from artifact.notebook.labels import at_site
from artifact.notebook.model import NotebookModel
from artifact.notebook.prompts import TOKEN_BUDGET, LayerNumbers, in_eval_mode
from artifact.papers.countscope.measure.prefix import check_prefix
from artifact.papers.countscope.measure.setting import CountingPrompt, ImageSetting, Setting, TextSetting, setting_for
from artifact.papers.countscope.params import COUNTS, LAYOUTS
from artifact.papers.routing.measure.contrast import single_token_digits, top_digit
from artifact.papers.routing.measure.probe import probe
from artifact.patching.marked_prompts import Marked, Tokens
from artifact.patching.runs import NoSuchPlaceError, Probability, Run, Swap, Zero, as_int
from artifact.patching.unpacked import UnpackedRunner
from artifact.study.params import Params


@dataclass(frozen=True, repr=False)
class Counter(NotebookModel):
    """A loaded model, with all that the API does."""

    @classmethod
    def of(cls, model: Model, params: Params, answer_prefix: str | None, name: str) -> "Counter":
        """Without an answer prefix, it takes the one that params.yaml has for this name."""
        prefix = params.countscope.answer_prefix.get(name, "") if answer_prefix is None else answer_prefix
        counter = cls(model, params, prefix, name)
        with model.eval_mode(), suppress(CannotRunError):  # Its own prompts may serve a model that the paper's do not.
            check_prefix(counter._setting)
        return counter

    # Prompts.

    @in_eval_mode
    def list_prompt(self, items: int | Sequence[str], layout: str | None = None) -> Marked:
        """Ask how many items a list has. Its roles are `items`, `separators`, `context` and `question`."""
        made = self._example(self._text, items, layout)
        roles = {role: getattr(made, role) for role in ("items", "separators", "context", "question")}
        return Marked.of(self.model.chat, made.encoded, roles, made.n, made)

    @in_eval_mode
    def image_prompt(self, shapes: int | Sequence[str], layout: str | None = None, seed: int = 0) -> Marked:
        """Ask how many shapes an image has. Its roles are `objects`, `background`, `context` and `question`."""
        for shape in chosen if isinstance(chosen := _count_or_words(shapes), list) else ():
            require_known("shape", shape, self.params.countscope.images.shapes)
        made = self._example(self._images, chosen, layout, as_int(seed, "A seed"))
        roles = {"objects": made.items, "background": self._images.background(made)}
        return Marked.of(
            self.model.chat, made.encoded, roles | {"context": made.context, "question": made.question}, made.n, made
        )

    # Reading and patching. Each P(n) is of the whole number n.

    @in_eval_mode
    def answer(self, prompt: Marked | Edited, counts: Iterable[int] | None = None) -> pd.Series:
        """P(n) for a prompt, with its edits if it has any."""
        edited = run_of(prompt)
        return self._distribution(edited.run, counts, edited.prompt)

    @in_eval_mode
    def swap(
        self,
        source: Tokens,
        target: Tokens,
        layers: LayerNumbers = None,
        counts: Iterable[int] | None = None,
        *,
        offline: bool = False,
    ) -> pd.Series:
        """P(n) for the target's prompt, with the source's states in its tokens at the input of these layers."""
        positions, donors = zip(*patch_maps.paired(source, target), strict=True)
        swap = Swap(positions, self._layers(layers), source.prompt.clean, donors, self._rescale)
        return self._distribution(Run(target.prompt.encoded, (swap,), offline), counts, source.prompt, target.prompt)

    @in_eval_mode
    def zero(
        self, tokens: Tokens, layers: LayerNumbers = None, counts: Iterable[int] | None = None, *, offline: bool = False
    ) -> pd.Series:
        """P(n) with these tokens' states zeroed at the input of these layers."""
        run = Run(tokens.prompt.encoded, (Zero(some(tokens), self._layers(layers)),), offline)
        return self._distribution(run, counts, tokens.prompt)

    @in_eval_mode
    def read(self, tokens: Tokens, layers: LayerNumbers = None, counts: Iterable[int] | None = None) -> pd.Series:
        """CountScope: P(n) when one token goes into a list of one item, or an image's tokens into a blank image."""
        prompt, positions = tokens.prompt, some(tokens)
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
        """P(count) with one target token patched at one layer at a time, beside the same under a null donor.

        `count` defaults to the source's. Without `null`, the null donor is the source's state, shuffled.
        """
        if (count := source.prompt.count if count is None else count) is None:
            raise UsageError("Give the count whose probability to map, as in `count=7`.")
        engine, chosen = self._engine, self._layers(layers)
        patched = patch_maps.swaps(source, target, chosen, self._rescale)
        if null is None:
            return patch_maps.table(
                engine, target, count, patched, patch_maps.scrambled(engine, source, target, chosen, self._rescale)
            )
        return patch_maps.table(engine, target, count, patched, patch_maps.swaps(null, target, chosen, self._rescale))

    # The papers' own readings. Their list positions count from 1.

    @in_eval_mode
    def lens(self, message: str) -> pd.DataFrame:
        """By layer: the top digit entering it (d0), after its attention (d1) and its MLP (d2), and the top token."""
        trace = UnpackedRunner(self.model).trace(Run(prompt := self.prompt(message).encoded))
        digits = single_token_digits(self.model, self.params.routing.method.greatest_digit, ending=prompt.ending)
        states = {"d0": trace.resid_pre, "d1": trace.resid_mid, "d2": trace.resid_post}
        if self.model.parallel:
            warnings.warn("Attention and the MLP run in parallel in this model, so it has no d1.", stacklevel=3)
            del states["d1"]
        logits = {name: self.model.lens(resid) for name, resid in states.items()}
        columns = {name: [top_digit(row, digits, 0).value for row in rows] for name, rows in logits.items()}
        tokens = [self.model.chat.decode([token]) for token in logits["d2"].argmax(dim=-1).tolist()]
        found = pd.DataFrame(columns | {"top_token": tokens}, pd.RangeIndex(1, len(tokens) + 1, name="layer"))
        sites = {"d0": RESID_PRE, "d1": RESID_MID, "d2": RESID_POST, "top_token": RESID_POST}
        return at_site(found, {name: sites[name] for name in found}, "d0 is a layer's input, d2 its output")

    @in_eval_mode
    def probe(self, messages: Sequence[str], counts: Sequence[int]) -> pd.DataFrame:
        """The leave-one-out R² and error of a ridge probe on the last token, at each layer's output."""
        if isinstance(messages, str) or isinstance(counts, str):
            raise UsageError("Give a list of messages, and a list of their counts.")
        prompts, counts = [self.prompt(message).encoded for message in messages], list(counts)
        if len(prompts) != len(counts) or min(len(set(counts)), len(set(prompts))) < 3 or pd.isna(counts).any():
            raise UsageError("A probe needs one count for each message, and three or more different ones of each.")
        read = {
            prompt: UnpackedRunner(self.model).trace(Run(prompt)).hidden_states for prompt in dict.fromkeys(prompts)
        }
        states = torch.stack([read[prompt] for prompt in prompts]).float().numpy()
        found = probe(states, counts, self.params.routing.method.ridge_alpha, prompts).set_index("layer")
        return at_site(found, RESID_POST, "0 is the embedding, and the last is normed")

    @in_eval_mode
    def countscope(self, items: Sequence[str], position: int) -> pd.Series:
        """P(1) to P(9) when one item's states are patched into a list of one placeholder."""
        prompt = self._example(self._text, items)
        return self._distribution(self._text.countscope(prompt, _items(prompt, [position])), COUNTS)

    @in_eval_mode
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
        self._require_vision()
        return cast(ImageSetting, self._setting)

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

    def _distribution(self, run: Run, counts: Iterable[int] | None, *prompts: Marked) -> pd.Series:
        """By default the counts go to 9, or as far as the prompts' counts add up to where one is beyond 9."""
        if counts is None:
            known = [prompt.count or 0 for prompt in prompts]
            counts = range(1, (sum(known) if max(known) > COUNTS[-1] else COUNTS[-1]) + 1)
        if not (wanted := [Probability(run, n) for n in (counts if np.iterable(counts) else [cast(int, counts)])]):
            raise UsageError("Give one or more counts, or leave `counts` out.")
        read = self._engine.read(wanted)
        found = pd.Series([read[each] for each in wanted], pd.Index([each.n for each in wanted], name="n"), name="p")
        found.attrs = {"site": ", ".join(dict.fromkeys(patch.site for patch in run.patches))} if run.patches else {}
        return found


def _count_or_words(items: Any) -> int | list[str]:
    chosen = list(items) if np.iterable(items) else as_int(items, "A count")
    words = isinstance(chosen, list) and chosen and all(isinstance(word, str) and word.strip() for word in chosen)
    if isinstance(items, str) or not (words or (isinstance(chosen, int) and chosen > 0)):
        raise UsageError("Give the items as a list of words, such as ['apple', 'apple'], or as a count.")
    return chosen


def _items(prompt: CountingPrompt, positions: Sequence[int]) -> tuple[int, ...]:
    if not positions or not all(position in range(1, prompt.n + 1) for position in positions):
        raise NoSuchPlaceError(f"A position in this list is from 1 to {prompt.n}.")
    return tuple(prompt.items[as_int(position, "A position") - 1] for position in positions)
