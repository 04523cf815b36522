"""Section 3: prompts whose items have known token positions, the patches between them, and CountScope.

CountScope reads the count that a token represents. It patches that token's hidden states into a target prompt that has
no count of its own: a list of one placeholder item, or a blank image. If the fourth item of "apple, apple, apple,
apple, apple" replaces the placeholder and the model then answers 4, that item carried the count 4.

Lists and images differ only in how a stimulus becomes a `CountingPrompt`, and in CountScope's target. Layers count
from 0 here, as they do in the paper.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from random import Random
from typing import Any

import numpy as np

from artifact.base.errors import CannotRunError
from artifact.models.model import Model
from artifact.models.prompts import Prompt
from artifact.papers.countscope import drawing, images, lists
from artifact.papers.countscope.measure.prefix import check_prefix
from artifact.papers.countscope.params import COUNTS, GRIDS, CountscopeParams, question_end
from artifact.patching.engine import Engine, Row
from artifact.patching.runs import Probability, Run, Swap, Zero
from artifact.patching.transcript import Transcript
from artifact.study.experiment import Job
from artifact.study.harness import Harness, engine_for
from artifact.study.params import OWN
from artifact.study.seeding import stream
from artifact.study.steps import Steps

Positions = tuple[int, ...]


@dataclass(frozen=True)
class CountingPrompt:
    """A prompt about a list or an image, with the token positions of its parts.

    The `context` is the whole list or image.
    """

    stimulus: Row
    id: str
    encoded: Prompt
    items: Positions
    separators: Positions
    context: Positions
    question: Positions

    @property
    def n(self) -> int:
        """The number of items."""
        return len(self.stimulus["items"])

    @cached_property
    def clean(self) -> Run:
        """The run of this prompt without any patch."""
        return Run(self.encoded)

    @property
    def labels(self) -> Row:
        """The columns that identify this prompt in a row."""
        return {"seed": self.stimulus["seed"], "prompt": self.id, "n": self.n}

    def labels_with(self, source: "CountingPrompt") -> Row:
        """Return the columns that identify this prompt as the target of a patch from `source`."""
        return self.labels | {"prompt": f"{source.id} → {self.id}"}

    def rng(self, *purpose: Any) -> Random:
        """Return a random number generator for this purpose, which is the same for all the prompts of a series."""
        return stream(self.stimulus["seed"], *purpose, self.stimulus["sample"])


class Setting(Harness, ABC):
    """The paper's textual or visual setting, on one model."""

    layout: str  # Whether the question comes "first" or "last", unless an experiment says otherwise.
    category: str  # Likewise, which types of item a stimulus has.

    def __init__(
        self, model: Model, params: CountscopeParams, answer_prefix: str, engine: Engine, stimuli: Sequence[Row] = ()
    ) -> None:
        super().__init__(engine, Steps(Transcript(model.chat)))
        self.model, self.params, self.method = model, params, params.method
        self.answer_prefix, self.stimuli = answer_prefix, stimuli
        self.all_layers = range(len(model.layers))

    @classmethod
    def of(cls, job: Job, seeds: Sequence[int] = ()) -> Any:
        """Return the setting for a job, with the stimuli of these seeds, and warn if the answer prefix is unsuitable.

        `Setting.of` chooses the subclass that suits the model.
        """
        params, seeds = job.params.countscope, seeds or job.sample_seeds
        stimuli = [row for row in job.stimuli if row["seed"] in seeds and row.get("model") in (None, "", job.key)]
        engine = engine_for(job, params.method.longest_number)
        kind = setting_class(job.model) if cls is Setting else cls
        setting = kind(job.model, params, params.answer_prefix.get(job.key, ""), engine, stimuli)
        setting.steps = job.steps
        if not job.params.models[job.key].random_weights:
            setting.check_prefix(_listed_as(job.params, job.key))
        return setting

    def check_prefix(self, listed_as: str | None = None) -> None:
        """Warn if the answer prefix is unsuitable for this model, as `prefix.check_prefix` describes."""

        def ask(n: int, answer_prefix: str) -> Run:
            return type(self)(self.model, self.params, answer_prefix, self.engine).example(n).clean

        check_prefix(self.engine, ask, self.answer_prefix, listed_as)

    @abstractmethod
    def example(self, items: int | Sequence[str], layout: str | None = None, seed: int = 0) -> CountingPrompt:
        """Return a prompt about these items, or about this many items of one type."""

    @abstractmethod
    def prompt(self, stimulus: Row, layout: str | None = None, question: str = "general") -> CountingPrompt:
        """Return the prompt about a stimulus. A "general" question counts all items, and any other one type."""

    @abstractmethod
    def receiver(self, source: CountingPrompt, positions: Positions) -> tuple[CountingPrompt, Positions]:
        """Return CountScope's target prompt, and the positions in it that receive the source's states."""

    def prompts(self, group: str, layout: str | None = None, category: str | None = None) -> list[CountingPrompt]:
        """Return the prompts of one set of stimuli, such as "accuracy", optionally of one category only."""
        chosen = (row for row in self.stimuli if row["set"] == group and category in (None, row["category"]))
        return [self.prompt(row, layout) for row in chosen]

    def series(self, layout: str | None = None, category: str | None = None) -> list[dict[int, CountingPrompt]]:
        """Return each series: the prompts of one to nine items that differ in nothing else, by their count."""
        by_sample: dict[tuple, dict[int, CountingPrompt]] = {}
        for prompt in self.prompts("series", layout, category or self.category):
            by_sample.setdefault((prompt.stimulus["seed"], prompt.stimulus["sample"]), {})[prompt.n] = prompt
        return list(by_sample.values())

    def layers(self, chosen: range | None = None) -> range:
        """Return the layers whose inputs to patch, in order to patch the `chosen` layers (by default, all).

        If the method patches outputs, these are one layer later. The last layer's output is never patched.
        """
        chosen = self.all_layers if chosen is None else chosen
        shift = 1 if self.method.activations == "outputs" else 0
        return range(min(chosen.start + shift, self.all_layers[-1]), min(chosen.stop + shift, len(self.all_layers)))

    def depths(self, most: int | None) -> list[int]:
        """Return at most this many layers, evenly spaced from the first to the last."""
        count = min(most or len(self.all_layers), len(self.all_layers))
        return sorted({*np.linspace(self.all_layers[-1], 0, count).round().astype(int).tolist()})

    def item(self, prompt: CountingPrompt, index: int) -> Positions:
        """Return the tokens that CountScope reads for one item."""
        return (prompt.items[index],)

    def zero(self, positions: Positions) -> Zero:
        """Return the patch that zeroes these positions in every layer."""
        return Zero(positions, self.layers())

    def swap(self, positions: Positions, source: Run, source_positions: Positions, layers: range | None = None) -> Swap:
        """Return the patch that gives these positions the source's states, by default in every layer."""
        return Swap(positions, self.layers(layers), source, source_positions, self.method.rescale)

    def countscope(
        self,
        prompt: CountingPrompt,
        positions: Positions,
        *,
        run: Run | None = None,
        layers: range | None = None,
        offline: bool = False,
    ) -> Run:
        """Return the run that reads these positions of a prompt with CountScope.

        The states come from `run` if it is given, and otherwise from the clean prompt.
        """
        target, slots = self.receiver(prompt, positions)
        return Run(target.encoded, (self.swap(slots, run or prompt.clean, positions, layers),), offline)


def setting_class(model: Model) -> type[Setting]:
    """Return the visual setting for a model that takes images, and the textual one for any other."""
    return ImageSetting if model.family.vision else TextSetting


def setting_for(model: Model, params: Any, answer_prefix: str) -> Setting:
    """Return a setting without stimuli that suits the model."""
    engine = Engine(model, longest_number=params.countscope.method.longest_number)
    return setting_class(model)(model, params.countscope, answer_prefix, engine)


def vet(model: Model, params: Any, key: str) -> None:
    """Check the model's answer prefix before any measurement starts."""
    setting = setting_for(model, params, params.countscope.answer_prefix.get(key, ""))
    setting.check_prefix(_listed_as(params, key))


def _listed_as(params: Any, key: str) -> str | None:
    return None if OWN in params.profiles else key


def distribution(run: Run) -> Row:
    """Return the readouts of P(1) to P(9), as the columns `p1` to `p9`."""
    return {f"p{n}": Probability(run, n) for n in COUNTS}


def influence(target: Run, patched: Run, expected: int, original: int) -> Row:
    """Return the readouts of the four probabilities from which `pairs.causal_influence` computes the CI score."""
    return {
        "expected": expected,
        "original": original,
        "clean_expected": Probability(target, expected),
        "clean_original": Probability(target, original),
        "p_expected": Probability(patched, expected),
        "p_original": Probability(patched, original),
    }


class TextSetting(Setting):
    """The textual setting, in which the model counts the words of a list."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.layout, self.category = self.method.text_layout, self.params.lists.category

    def prompt(self, stimulus: Row, layout: str | None = None, question: str = "general") -> CountingPrompt:
        """Return the prompt about a list."""
        prompts, layout = self.params.prompts, layout or self.layout
        noun = prompts.general_items if question == "general" else self.params.lists.fruits[stimulus["asked"]]
        before, after = (part.format(items=noun) for part in getattr(prompts, layout).split("{list}"))
        before = f"{prompts.instruction}\n{before}"
        message = before + stimulus["text"] + after
        prompt = self.model.chat.prompt(message, answer_prefix=self.answer_prefix)

        def tokens(start: int, end: int) -> Positions:
            return prompt.tokens(len(before) + start, len(before) + end)

        item_token = -1 if self.method.item_token == "last" else 0
        asks = message.index(self.method.question_starts, len(prompts.instruction))
        return CountingPrompt(
            stimulus | {"layout": layout},
            stimulus["text"],
            prompt,
            items=tuple(tokens(*span)[item_token] for span in stimulus["item_spans"]),
            separators=tuple(tokens(*span)[-1] for span in stimulus["separator_spans"]),
            context=tokens(0, len(stimulus["text"])),
            question=prompt.tokens(asks, question_end(message, asks)),
        )

    def example(
        self, items: int | Sequence[str], layout: str | None = None, seed: int = 0, separator: str = ", "
    ) -> CountingPrompt:
        """Return a prompt about these words, or about this many placeholders."""
        words = [self.params.prompts.placeholder] * items if isinstance(items, int) else list(items)
        mark = separator.rstrip(" ")
        written = lists.write(words, [mark] * (len(words) - 1), separator[len(mark) :])
        return self.prompt({"items": words} | written, layout)

    @cached_property
    def placeholders(self) -> dict[str, CountingPrompt]:
        """The prompt about a list of one placeholder, for each layout."""
        return {layout: self.example(1, layout) for layout in ("first", "last")}

    def receiver(self, source: CountingPrompt, positions: Positions) -> tuple[CountingPrompt, Positions]:
        """Return the list of one placeholder, and the placeholder's position."""
        target = self.placeholders[source.stimulus.get("layout", self.layout)]
        return target, target.items


class ImageSetting(Setting):
    """The visual setting, in which the model counts the shapes in an image."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.layout, self.category = self.method.image_layout, self.params.images.category
        self._blanks: dict[tuple[int, str], CountingPrompt] = {}

    def prompt(
        self, stimulus: Row, layout: str | None = None, question: str = "general", closing: str | None = None
    ) -> CountingPrompt:
        """Return the prompt about an image. `closing` replaces the instruction that follows the question."""
        prompts, layout, png = self.params.prompts, layout or self.layout, stimulus["image"]["bytes"]
        noun = prompts.general_objects if question == "general" else self.params.images.shapes[stimulus["asked"]]
        asks = prompts.image.format(objects=noun)
        message = f"{asks} {closing or prompts.instruction}"
        system = prompts.image_task if layout == "first" else None
        prompt = self.model.images.prompt(png, message, system=system, answer_prefix=self.answer_prefix)
        if stimulus["grid"]:
            self._require_grid(prompt, stimulus["image_px"])
        half = stimulus["object_px"] // 2
        centres = [(x + half, y + half) for x, y in stimulus["corners"]] if stimulus["grid"] else []
        return CountingPrompt(
            stimulus | {"layout": layout},
            hashlib.sha256(png).hexdigest()[:12],
            prompt,
            items=tuple(self.model.images.token_at(prompt, *centre) for centre in centres),
            separators=(),
            context=tuple(prompt.image_tokens),
            question=prompt.tokens(0, question_end(asks)),
        )

    def _require_grid(self, prompt: Prompt, side_px: int) -> None:
        vision = self.model.images.vision
        if prompt.image_grid != (side := vision.grid or round(side_px / vision.token_px), side):
            rows, columns = prompt.image_grid
            raise CannotRunError(
                f"Each object must fill one token, which takes {side}×{side} tokens for an image of {side_px} pixels "
                f"a side, and this processor makes {rows}×{columns}. Name a processor of those sizes with --tokenizer. "
                "In a notebook, `prompt` takes an image of your own."
            )

    def example(self, items: int | Sequence[str], layout: str | None = None, seed: int = 0) -> CountingPrompt:
        """Return a prompt about an image of these shapes, or of this many shapes of one type."""
        shapes: Any = [next(iter(self.params.images.shapes))] * items if isinstance(items, int) else list(items)
        vision, rng = self.model.images.vision, Random(seed)
        side = min(vision.grid or GRIDS[-1], GRIDS[-1])
        return self.prompt(images.on_tokens(rng, self.params.images, shapes, vision, side), layout)

    def receiver(self, source: CountingPrompt, positions: Positions) -> tuple[CountingPrompt, Positions]:
        """Return a blank image of the source's size, and the same positions in it."""
        size, layout = key = source.stimulus["image_px"], source.stimulus["layout"]
        if key not in self._blanks:
            png = drawing.picture(size, background=self.method.blank)
            self._blanks[key] = self.prompt(source.stimulus | {"image": {"bytes": png}, "corners": []}, layout)
        return self._blanks[key], positions

    def item(self, prompt: CountingPrompt, index: int) -> Positions:
        """Return an object's token, with the ring of background tokens around it."""
        return prompt.items[index], *self.background(prompt, around=index)

    def background(self, prompt: CountingPrompt, around: int | None = None) -> Positions:
        """Return the grid's tokens that hold no object: all of them, or the ring around one object."""
        origin, pitch, side = (prompt.stimulus[name] for name in ("origin", "object_px", "grid"))
        corners = list(product(range(origin, origin + side * pitch, pitch), repeat=2))
        if around is not None:
            left, top = prompt.stimulus["corners"][around]
            corners = [(x, y) for x, y in corners if max(abs(x - left), abs(y - top)) <= pitch]
        tokens = {self.model.images.token_at(prompt.encoded, *corner) for corner in corners}
        return tuple(sorted(tokens - set(prompt.items)))
