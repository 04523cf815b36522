"""What the claims about the writer read of a model's failures.

On the paper's checkpoints that is the paper's own prompt. On any other model it is the wrong answer that the model
settles on, over several lengths and words.
"""

from typing import NamedTuple

from artifact.base.readings import show
from artifact.papers.routing.params import FAILING_MODELS, NAMED_FORMATS
from artifact.study.evidence import Evidence, NotRunError, Outcome

CHECKPOINTS = (*FAILING_MODELS, "qwen-3b", "qwen-7b")
CONTROL = "control-failures"
NO_WRITER: Outcome = ("not-applicable", "There is no writer: no wrong answer locks in.")
LEAST_PROMPTS = 3


class Writer(NamedTuple):
    layer: int | None
    label: str | None


class AtThePapersPrompt:
    def __init__(self, cells: Evidence) -> None:
        self.cells = cells

    @property
    def wrong(self) -> int | None:
        return self.cells.optional("t3:wrong_answer")

    def no_failure(self) -> Outcome | None:
        if self.wrong is None:
            return "not-applicable", "It gives no wrong number."
        return None

    def no_lens(self) -> Outcome | None:
        if self.cells.optional("t3:lock_in.layer") is None and self.cells.optional("t5:wrong_digit") is None:
            return (
                "untestable",
                "The wrong and the right number begin with the same token, so the paper's lens cannot tell them apart.",
            )
        return None

    def no_mlp(self, exhibit: str) -> Outcome | None:
        """Return why an exhibit says nothing of the writer, or None if it was made there."""
        if (lock_in := self.cells.optional("t3:lock_in.layer")) is None:
            return NO_WRITER
        if exhibit != "t5" and (layer := self.cells.optional(f"{exhibit}:layer")) != lock_in:
            return (
                "untestable",
                f"The layer intervened on is {show(layer)}, but the wrong answer locks in at layer {lock_in}.",
            )
        return None

    def writers(self) -> list[Writer]:
        return [Writer(self.cells.optional("t8:writer.layer"), self.cells["t8:writer.label"])]

    def entering(self) -> list[tuple[int, int, int]]:
        """Return the length, what stands for it and the top digit entering the writer, wherever that writes."""
        cells, wrong, lock_in = self.cells, self.cells.optional("t5:wrong_digit"), self.cells["t3:lock_in.layer"]
        prefix = "t5:" if cells.optional("t5:layer") == lock_in else "t5:lock_in."
        if not cells.matching(f"{prefix}*.d2"):
            raise NotRunError(
                f"It needs routing-t5 at the lock-in, layer {lock_in}, and has it at layer {show(cells['t5:layer'])}."
            )
        digits = {n: [cells.optional(f"{prefix}n{n}.d{i}") for i in range(3)] for n in cells.names(f"{prefix}n#.d2")}
        return [(n, n, d0) for n, (d0, d1, d2) in digits.items() if d2 == wrong and not d0 == d1 == wrong]

    def deltas(self) -> list[float]:
        return [self.cells.number(f"t7:n{self.cells.number('text:failing_n')}.zero.delta", "logit")]

    def pushes(self) -> list[dict[str, float]]:
        return [{name: self.cells.number(f"f7:{name}.mlp_contribution", "logit") for name in NAMED_FORMATS}]

    def digit_answers(self, digit: str) -> list[int | None]:
        return [self.cells.optional(f"t11:{digit}.answer")]

    def intruder_answers(self) -> dict[int, int | None]:
        return {self.cells.params.routing.stimuli.n: self.cells.optional("t1:p2_space.answer")}

    def over_attended(self) -> int:
        return self.cells.number("text:over_attended_layers")


class OverPrompts:
    def __init__(self, cells: Evidence) -> None:
        self.cells = cells

    @property
    def wrong(self) -> int | None:
        return self.cells.optional(f"{CONTROL}:wrong_answer")

    def _having(self, part: str) -> list[str]:
        return [f"{CONTROL}:{word}.{n}" for word, n in self.cells.matching(f"{CONTROL}:*.*.{part}")]

    def _by_mlp(self, part: str) -> list[str]:
        return [name for name in self._having(part) if self.cells[f"{name}.label"] == "mlp"]

    def no_failure(self) -> Outcome | None:
        answers = {n: self.cells.optional(name) for n, name in self.cells.names("f2:n#.answer").items()}
        if self.wrong is None or list(answers.values()).count(self.wrong) < self.cells.limits.attractor_lengths:
            return "not-applicable", "It does not settle on a wrong number."
        return None

    def no_lens(self) -> Outcome | None:
        if len(self.writers()) < LEAST_PROMPTS:
            return (
                "untestable",
                f"On fewer than {LEAST_PROMPTS} prompts can the lens tell the wrong answer from the right one.",
            )
        return None

    def no_mlp(self, exhibit: str) -> Outcome | None:
        if 2 * len(self._by_mlp("label")) <= len(self.writers()) or not self._by_mlp("delta"):
            return "not-applicable", "On most failing prompts, it is no MLP that writes the wrong answer."
        return None

    def writers(self) -> list[Writer]:
        return [
            Writer(self.cells.optional(f"{name}.layer"), self.cells[f"{name}.label"]) for name in self._having("label")
        ]

    def entering(self) -> list[tuple[int, int, int]]:
        """Return the length, what stands for it and the top number entering the writer, for the paper's word."""
        return [
            (int(name.rpartition(".n")[2]), self.cells.number(f"{name}.right"), self.cells.number(f"{name}.entering"))
            for name in self._by_mlp("delta")
        ]

    def deltas(self) -> list[float]:
        """Return how far zeroing the writer moves the output beyond what zeroing other MLPs does."""
        return [
            self.cells.number(f"{name}.delta", "logit") - max(0, self.cells.number(f"{name}.other_deltas", "logit"))
            for name in self._by_mlp("delta")
        ]

    def pushes(self) -> list[dict[str, float]]:
        return [
            {style: self.cells.number(f"{name}.{style}_push", "logit") for style in NAMED_FORMATS}
            for name in self._by_mlp("delta")
        ]

    def digit_answers(self, digit: str) -> list[int | None]:
        return [self.cells.optional(name) for name in self.cells.names(f"{CONTROL}:{digit}.n#.answer").values()]

    def intruder_answers(self) -> dict[int, int | None]:
        names = self.cells.names(f"{CONTROL}:intruder#")
        return {n: self.cells.optional(name) for n, name in names.items() if self.cells[name] != "untried"}

    def over_attended(self) -> int:
        return self.cells.number(f"{CONTROL}:over_attended_layers")


def failures_of(cells: Evidence) -> AtThePapersPrompt | OverPrompts:
    return AtThePapersPrompt(cells) if cells.model in CHECKPOINTS else OverPrompts(cells)
