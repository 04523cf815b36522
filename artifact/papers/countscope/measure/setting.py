"""Section 3: stimuli as prompts with known positions, the patches, and CountScope.

Lists and images differ only in how a stimulus becomes a `CountingPrompt`, and in CountScope's target.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from random import Random
from typing import Any

import numpy as np
import pandas as pd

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
from artifact.study.params import OWN
from artifact.study.steps import Steps, Tables

Positions = tuple[int, ...]
VETTING_BUDGET = 1024


@dataclass(frozen=True)
class CountingPrompt:
    """A prompt about a list or an image, with the positions of its parts."""

    stimulus: Row
    id: str
    encoded: Prompt
    items: Positions
    separators: Positions
    context: Positions
    question: Positions

    @property
    def n(self) -> int:
        return len(self.stimulus["items"])

    @property
    def clean(self) -> Run:
        return Run(self.encoded)

    @property
    def labels(self) -> Row:
        return {"seed": self.stimulus["seed"], "prompt": self.id, "n": self.n}


class Setting(ABC):
    """The paper's textual or visual setting, on one model."""

    layout: str  # The default one.
    category: str

    def __init__(
        self, model: Model, params: CountscopeParams, answer_prefix: str, engine: Engine, stimuli: Sequence[Row] = ()
    ) -> None:
        self.model, self.params, self.method = model, params, params.method
        self.answer_prefix, self.engine, self.stimuli = answer_prefix, engine, stimuli
        self.all_layers = range(len(model.layers))
        self.steps = Steps(Transcript(model.chat))

    @classmethod
    def of(cls, job: Job, seeds: Sequence[int] = ()) -> Any:
        params, budget = job.params.countscope, job.profile.token_budget
        engine = Engine(
            job.model, budget, longest_number=params.method.longest_number, tie_window=job.params.tie_window
        )
        seeds = seeds or job.sample_seeds
        own = [row for row in job.stimuli if row["seed"] in seeds and row.get("model") in (None, "", job.key)]
        setting = cls(job.model, params, params.answer_prefix.get(job.key, ""), engine, own)
        setting.steps = job.steps
        if not job.params.models[job.key].random_weights:
            check_prefix(setting, _listed_as(job.params, job.key))
        return setting

    def opening_with(self, answer_prefix: str) -> "Setting":
        return type(self)(self.model, self.params, answer_prefix, self.engine)

    @abstractmethod
    def example(self, items: int | Sequence[str], layout: str | None = None, seed: int = 0) -> CountingPrompt:
        """Return a prompt about these items, or about so many of one kind."""

    @abstractmethod
    def prompt(self, stimulus: Row, layout: str | None = None, question: str = "general") -> CountingPrompt: ...

    @abstractmethod
    def receiver(self, source: CountingPrompt, positions: Positions) -> tuple[CountingPrompt, Positions]:
        """CountScope's minimal target, and where in it the source's states go."""

    def prompts(self, group: str, layout: str | None = None, category: str | None = None) -> list[CountingPrompt]:
        chosen = (row for row in self.stimuli if row["set"] == group and category in (None, row["category"]))
        return [self.prompt(row, layout) for row in chosen]

    def series(self, layout: str | None = None, category: str | None = None) -> list[dict[int, CountingPrompt]]:
        """Return the prompts of one to nine items that differ in nothing else, by their count."""
        found: dict[tuple, dict[int, CountingPrompt]] = {}
        for prompt in self.prompts("series", layout, category or self.category):
            found.setdefault((prompt.stimulus["seed"], prompt.stimulus["sample"]), {})[prompt.n] = prompt
        return list(found.values())

    def layers(self, chosen: range | None = None) -> range:
        """Return the layers whose inputs to set. A layer's output is the next one's input, up to the last layer."""
        chosen = self.all_layers if chosen is None else chosen
        shift = 1 if self.method.activations == "outputs" else 0
        return range(min(chosen.start + shift, self.all_layers[-1]), min(chosen.stop + shift, len(self.all_layers)))

    def depths(self, most: int | None) -> list[int]:
        """Return so many layers, evenly spread from the first to the last."""
        count = min(most or len(self.all_layers), len(self.all_layers))
        return sorted({*np.linspace(self.all_layers[-1], 0, count).round().astype(int).tolist()})

    def item(self, prompt: CountingPrompt, index: int) -> Positions:
        """Return the tokens that CountScope reads for one item."""
        return (prompt.items[index],)

    def zero(self, positions: Positions) -> Zero:
        return Zero(positions, self.layers())

    def swap(self, positions: Positions, source: Run, source_positions: Positions, layers: range | None = None) -> Swap:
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
        """Patch a prompt's states into a target that holds no count of its own, so that its answer reads theirs."""
        target, slots = self.receiver(prompt, positions)
        return Run(target.encoded, (self.swap(slots, run or prompt.clean, positions, layers),), offline)

    def table(self, title: str, rows: Iterable[Row]) -> pd.DataFrame:
        """Return the rows with their readouts filled in, and their runs noted. An `answer` becomes three columns."""
        noted = [row | self.steps.transcript.of_row(row) for row in rows]

        def measure() -> pd.DataFrame:
            table = self.engine.table(noted, title)
            if "answer" in table:
                return table.join(pd.DataFrame([answer.answer_columns() for answer in table.pop("answer")]))
            return table

        return self.steps.once(lambda: self.engine.identity(noted), measure)

    def step(self, name: str, experiment: Callable[..., Any], *arguments: Any) -> Tables:
        """Run `experiment(self, *arguments)` as one step. It yields rows for the engine, or returns whole tables."""

        def measure() -> Tables:
            result = experiment(self, *arguments)
            return result if isinstance(result, dict) else {name: self.table(name, result)}

        return self.steps.run(name, experiment, measure)


def setting_for(model: Model, params: Any, answer_prefix: str, token_budget: int) -> Setting:
    """Return a setting without stimuli, of the model's kind."""
    engine = Engine(model, token_budget, longest_number=params.countscope.method.longest_number)
    return (ImageSetting if model.family.vision else TextSetting)(model, params.countscope, answer_prefix, engine)


def vet(model: Model, params: Any, key: str) -> None:
    setting = setting_for(model, params, params.countscope.answer_prefix.get(key, ""), VETTING_BUDGET)
    check_prefix(setting, _listed_as(params, key))


def _listed_as(params: Any, key: str) -> str | None:
    return None if OWN in params.profiles else key


def distribution(run: Run, name: str = "p") -> Row:
    return {f"{name}{n}": Probability(run, n) for n in COUNTS}


def influence(target: Run, patched: Run, expected: int, original: int) -> Row:
    """Return a row that asks for the four probabilities of the CI score."""
    return {
        "expected": expected,
        "original": original,
        "clean_expected": Probability(target, expected),
        "clean_original": Probability(target, original),
        "p_expected": Probability(patched, expected),
        "p_original": Probability(patched, original),
    }


class TextSetting(Setting):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.layout, self.category = self.method.text_layout, self.params.lists.category

    def prompt(self, stimulus: Row, layout: str | None = None, question: str = "general") -> CountingPrompt:
        prompts, layout = self.params.prompts, layout or self.layout
        noun = prompts.general_items if question == "general" else self.params.lists.fruits[stimulus["asked"]]
        before, after = (part.format(items=noun) for part in getattr(prompts, layout).split("{list}"))
        before = f"{prompts.instruction}\n{before}"
        message = before + stimulus["text"] + after
        prompt = self.model.chat.prompt(message, answer_prefix=self.answer_prefix)

        def tokens(start: int, end: int) -> Positions:
            return prompt.tokens(len(before) + start, len(before) + end)

        asks = message.index(self.method.question_starts, len(prompts.instruction))
        return CountingPrompt(
            stimulus | {"layout": layout},
            stimulus["text"],
            prompt,
            items=tuple(
                tokens(*span)[-1 if self.method.item_token == "last" else 0] for span in stimulus["item_spans"]
            ),
            separators=tuple(tokens(*span)[-1] for span in stimulus["separator_spans"]),
            context=tokens(0, len(stimulus["text"])),
            question=prompt.tokens(asks, question_end(message, asks)),
        )

    def example(self, items: int | Sequence[str], layout: str | None = None, seed: int = 0) -> CountingPrompt:
        words = [self.params.prompts.placeholder] * items if isinstance(items, int) else list(items)
        return self.prompt({"items": words} | lists.write(words), layout)

    @cached_property
    def placeholders(self) -> dict[str, CountingPrompt]:
        return {layout: self.example(1, layout) for layout in ("first", "last")}

    def receiver(self, source: CountingPrompt, positions: Positions) -> tuple[CountingPrompt, Positions]:
        target = self.placeholders[source.stimulus.get("layout", self.layout)]
        return target, target.items


class ImageSetting(Setting):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.layout, self.category = self.method.image_layout, self.params.images.category
        self._blanks: dict[tuple[int, str], CountingPrompt] = {}

    def prompt(
        self, stimulus: Row, layout: str | None = None, question: str = "general", closing: str | None = None
    ) -> CountingPrompt:
        prompts, layout, png = self.params.prompts, layout or self.layout, stimulus["image"]["bytes"]
        noun = prompts.general_objects if question == "general" else self.params.images.shapes[stimulus["asked"]]
        asks = prompts.image.format(objects=noun)
        prompt = self.model.images.prompt(
            png,
            f"{asks} {closing or prompts.instruction}",
            system=prompts.image_task if layout == "first" else None,
            answer_prefix=self.answer_prefix,
        )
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
        shapes: Any = [next(iter(self.params.images.shapes))] * items if isinstance(items, int) else list(items)
        vision, rng = self.model.images.vision, Random(seed)
        side = min(vision.grid or GRIDS[-1], GRIDS[-1])
        return self.prompt(images.on_tokens(rng, self.params.images, shapes, vision, side), layout)

    def receiver(self, source: CountingPrompt, positions: Positions) -> tuple[CountingPrompt, Positions]:
        size, layout = key = source.stimulus["image_px"], source.stimulus["layout"]
        if key not in self._blanks:
            png = drawing.picture(size, background=self.method.blank)
            self._blanks[key] = self.prompt(source.stimulus | {"image": {"bytes": png}, "corners": []}, layout)
        return self._blanks[key], positions

    def item(self, prompt: CountingPrompt, index: int) -> Positions:
        """An object goes with its ring of background."""
        return prompt.items[index], *self.background(prompt, around=index)

    def background(self, prompt: CountingPrompt, around: int | None = None) -> Positions:
        """Return the grid's tokens that hold no object: all of them, or the ring around one object."""
        origin, pitch, side = (prompt.stimulus[name] for name in ("origin", "object_px", "grid"))
        corners = list(product(range(origin, origin + side * pitch, pitch), repeat=2))
        if around is not None:
            left, top = prompt.stimulus["corners"][around]
            corners = [(x, y) for x, y in corners if max(abs(x - left), abs(y - top)) <= pitch]
        return tuple(
            sorted({self.model.images.token_at(prompt.encoded, *corner) for corner in corners} - set(prompt.items))
        )
