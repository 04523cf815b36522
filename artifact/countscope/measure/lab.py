"""What the experiments work with: stimuli as prompts with known positions, patches, and CountScope.

Lists and images differ only in how a stimulus becomes a `Scene`, and in CountScope's target.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import pandas as pd

from artifact.countscope import drawing, lists
from artifact.countscope.params import COUNTS, CountscopeParams
from artifact.job import Job
from artifact.models.model import Model
from artifact.models.prompts import Prompt
from artifact.patching.engine import Engine, Row
from artifact.patching.runs import Probability, Run, Swap, Zero

Positions = tuple[int, ...]


@dataclass(frozen=True)
class Scene:
    """A list or an image inside a prompt."""

    stimulus: Row
    id: str
    prompt: Prompt
    items: Positions
    separators: Positions
    context: Positions
    question: Positions

    @property
    def n(self) -> int:
        return len(self.stimulus["items"])

    @property
    def clean(self) -> Run:
        return Run(self.prompt)

    @property
    def labels(self) -> Row:
        return {"seed": self.stimulus["seed"], "prompt": self.id, "n": self.n}


class Lab(ABC):
    medium: str
    layout: str  # The default one.
    category: str

    def __init__(
        self, model: Model, params: CountscopeParams, answer_prefix: str, engine: Engine, stimuli: Sequence[Row] = ()
    ) -> None:
        self.model, self.params, self.method = model, params, params.method
        self.answer_prefix, self.engine, self.stimuli = answer_prefix, engine, stimuli
        self.all_layers = range(len(model.layers))

    @classmethod
    def of(cls, job: Job) -> Any:
        params, budget = job.params.countscope, job.profile.token_budget
        engine = Engine(
            job.model, budget, longest_number=params.method.longest_number, tie_window=job.params.tie_window
        )
        rows = job.stimuli[cls.medium]
        own = [row for row in rows if row["seed"] in job.sample_seeds and row.get("model") in (None, "", job.key)]
        return cls(job.model, params, params.answer_prefix.get(job.key, ""), engine, own)

    @abstractmethod
    def scene(self, stimulus: Row, layout: str | None = None, question: str = "general") -> Scene: ...

    @abstractmethod
    def receiver(self, source: Scene, positions: Positions) -> tuple[Scene, Positions]:
        """CountScope's minimal target, and where in it the source's states go."""

    def scenes(self, group: str, layout: str | None = None, category: str | None = None) -> list[Scene]:
        chosen = (row for row in self.stimuli if row["set"] == group and category in (None, row["category"]))
        return [self.scene(row, layout) for row in chosen]

    def series(self, layout: str | None = None, category: str | None = None) -> list[dict[int, Scene]]:
        """Scenes of one to nine items that differ in nothing else, by their count."""
        found: dict[tuple, dict[int, Scene]] = {}
        for scene in self.scenes("series", layout, category or self.category):
            found.setdefault((scene.stimulus["seed"], scene.stimulus["sample"]), {})[scene.n] = scene
        return list(found.values())

    def layers(self, chosen: range | None = None) -> range:
        """The layers whose inputs to set. A layer's output is the next one's input."""
        chosen = self.all_layers if chosen is None else chosen
        shift = self.method.activations == "outputs"
        return range(chosen.start + shift, min(chosen.stop + shift, len(self.all_layers)))

    def zero(self, positions: Positions) -> Zero:
        return Zero(positions, self.layers())

    def swap(self, positions: Positions, source: Run, source_positions: Positions, layers: range | None = None) -> Swap:
        return Swap(positions, self.layers(layers), source, source_positions, self.method.rescale)

    def countscope(
        self,
        scene: Scene,
        positions: Positions,
        *,
        run: Run | None = None,
        layers: range | None = None,
        offline: bool = False,
    ) -> Run:
        """Patch a scene's states into a target that holds no count of its own, so that its answer reads theirs."""
        target, slots = self.receiver(scene, positions)
        return Run(target.prompt, (self.swap(slots, run or scene.clean, positions, layers),), offline)

    def table(self, title: str, rows: Iterable[Row]) -> pd.DataFrame:
        return self.engine.table(rows, title)


def distribution(run: Run, name: str = "p") -> Row:
    return {f"{name}{n}": Probability(run, n) for n in COUNTS}


def influence(target: Run, patched: Run, expected: int, original: int) -> Row:
    """The four probabilities of the CI score."""
    return {
        "expected": expected,
        "original": original,
        "clean_expected": Probability(target, expected),
        "clean_original": Probability(target, original),
        "p_expected": Probability(patched, expected),
        "p_original": Probability(patched, original),
    }


class ListLab(Lab):
    medium = "lists"

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.layout, self.category = self.method.text_layout, self.params.lists.category

    def scene(self, stimulus: Row, layout: str | None = None, question: str = "general") -> Scene:
        prompts, layout = self.params.prompts, layout or self.layout
        noun = prompts.general_items if question == "general" else self.params.lists.fruits[stimulus["asked"]]
        before, after = (part.format(items=noun) for part in getattr(prompts, layout).split("{list}"))
        before = f"{prompts.instruction}\n{before}"
        message = before + stimulus["text"] + after
        prompt = self.model.chat.prompt(message, answer_prefix=self.answer_prefix)

        def tokens(start: int, end: int) -> Positions:
            return prompt.tokens(len(before) + start, len(before) + end)

        asks = message.index(self.method.question_starts, len(prompts.instruction))
        return Scene(
            stimulus | {"layout": layout},
            stimulus["text"],
            prompt,
            items=tuple(
                tokens(*span)[-1 if self.method.item_token == "last" else 0] for span in stimulus["item_spans"]
            ),
            separators=tuple(tokens(*span)[-1] for span in stimulus["separator_spans"]),
            context=tokens(0, len(stimulus["text"])),
            question=prompt.tokens(asks, message.index("?", asks) + 1),
        )

    @cached_property
    def placeholders(self) -> dict[str, Scene]:
        items = [self.params.prompts.placeholder]
        return {layout: self.scene({"items": items} | lists.write(items), layout) for layout in ("first", "last")}

    def receiver(self, source: Scene, positions: Positions) -> tuple[Scene, Positions]:
        target = self.placeholders[source.stimulus.get("layout", self.layout)]
        return target, target.items


class ImageLab(Lab):
    medium = "images"

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.layout, self.category = self.method.image_layout, self.params.images.category
        self._blanks: dict[tuple[int, str], Scene] = {}

    def scene(
        self, stimulus: Row, layout: str | None = None, question: str = "general", closing: str | None = None
    ) -> Scene:
        prompts, layout, png = self.params.prompts, layout or self.layout, stimulus["image"]["bytes"]
        noun = prompts.general_objects if question == "general" else self.params.images.shapes[stimulus["asked"]]
        asks = prompts.image.format(objects=noun)
        prompt = self.model.eyes.prompt(
            png,
            f"{asks} {closing or prompts.instruction}",
            system=prompts.image_task if layout == "first" else None,
            answer_prefix=self.answer_prefix,
        )
        half = stimulus["object_px"] // 2
        centres = [(x + half, y + half) for x, y in stimulus["corners"]] if stimulus["grid"] else []
        return Scene(
            stimulus | {"layout": layout},
            hashlib.sha256(png).hexdigest()[:12],
            prompt,
            items=tuple(self.model.eyes.token_at(prompt, *centre) for centre in centres),
            separators=(),
            context=tuple(prompt.image_tokens),
            question=prompt.tokens(0, asks.index("?") + 1),
        )

    def receiver(self, source: Scene, positions: Positions) -> tuple[Scene, Positions]:
        size, layout = key = source.stimulus["image_px"], source.stimulus["layout"]
        if key not in self._blanks:
            png = drawing.picture(size, background=self.method.blank)
            self._blanks[key] = self.scene(source.stimulus | {"image": {"bytes": png}, "corners": []}, layout)
        return self._blanks[key], positions

    def background(self, scene: Scene, around: int | None = None) -> Positions:
        """The grid's tokens that hold no object: all of them, or the ring around one object."""
        origin, pitch, side = (scene.stimulus[name] for name in ("origin", "object_px", "grid"))
        corners = list(product(range(origin, origin + side * pitch, pitch), repeat=2))
        if around is not None:
            left, top = scene.stimulus["corners"][around]
            corners = [(x, y) for x, y in corners if max(abs(x - left), abs(y - top)) <= pitch]
        return tuple(sorted({self.model.eyes.token_at(scene.prompt, *corner) for corner in corners} - set(scene.items)))
