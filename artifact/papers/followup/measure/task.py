"""What the three experiments share: the model behind the API, its lists, and the record of each run."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from artifact.base.near_ties import first_integer
from artifact.models.prompts import SAMPLE
from artifact.notebook.edits import Edited
from artifact.notebook.model import NotebookModel
from artifact.papers.followup.params import DIGITS, Followup
from artifact.patching.marked_prompts import Marked, Tokens
from artifact.study.experiment import Job, Tables
from artifact.study.seeding import stream

Row = dict[str, Any]
Run = Marked | Edited
DIGIT_TEXTS: list[Any] = [*map(str, DIGITS)]
REPLY_TOKENS = 4


@dataclass(frozen=True, eq=False)
class Case:
    """One list. Its prompt has the roles `items` and, with commas, `separators`."""

    prompt: Marked
    n: int
    length: int
    word: str
    wording: str
    format: str

    @property
    def last(self) -> Tokens:
        return self.prompt.tokens[-1]

    @property
    def labels(self) -> Row:
        return {"n": self.n, "word": self.word, "wording": self.wording, "format": self.format}


class FollowupTask:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.own: Followup = job.profile.followup
        self.model = NotebookModel(job.model, job.params, job.params.countscope.answer_prefix.get(job.key, ""), job.key)
        self.sample = self.model.prompt(SAMPLE)  # A digit gets the token that it has after this.

    def cases(
        self, kind: str, split: str, form: str, counts: Iterable[int] = DIGITS, wording: str | None = None
    ) -> list[Case]:
        """Return the lists of a split's words, in a format or a setting. The wording is by default the fitted one."""
        if form == "bare":
            form, wording = "spaces", self.own.bare
        wanted = {"kind": kind, "split": split, "format": form, "wording": wording or self.own.fitted_wording}
        return [self._case(row) for row in self.job.stimuli if wanted.items() <= row.items() and row["n"] in counts]

    def _case(self, row: Row) -> Case:
        roles: dict[str, Any] = {"items": [(end - 1, end) for end in row["ends"]]}
        if row["format"] == "commas" and row["length"] > 1:
            roles["separators"] = [(end, end + 1) for end in row["ends"][:-1]]
        prompt = self.model.prompt(
            row["message"], answer_prefix="" if row["wording"] == self.own.bare else None, **roles
        )
        return Case(prompt, row["n"], row["length"], row["word"], row["wording"], row["format"])

    @cached_property
    def depths(self) -> list[int]:
        spaced = np.linspace(0, len(self.model.layers), self.own.depths + 1).round().astype(int)
        return sorted({*spaced.tolist()} - {0})

    def rng(self, *purpose: Any) -> np.random.Generator:
        return np.random.default_rng(stream(self.job.profile.seeds[0], *purpose).getrandbits(64))

    def states(self, tokens: Sequence[Tokens], site: str = "resid_post") -> np.ndarray:
        """Return one token's states for each prompt, by prompt, layer and dimension."""
        return np.stack(self.model.at(tokens[0], site).values_at(tokens))[:, 0]

    def digit_logits(self, runs: Sequence[Run]) -> np.ndarray:
        logits = self.model.logit([run for run in runs for _ in DIGITS], DIGIT_TEXTS * len(runs))
        return logits.reshape(len(runs), -1)

    def answers(self, runs: Sequence[Run]) -> list[Row]:
        """Return each greedy reply, with its first integer. Without one, that is NaN."""
        replies = [written.reply.string for written in self.model.generate(runs, REPLY_TOKENS)]
        return [{"reply": reply, "answer": np.array(first_integer(reply), float).item()} for reply in replies]

    def record(self, **runs: Run) -> Row:
        """Return the column by which `artifact explain` finds a row's prompts and edits."""
        return self.job.steps.transcript.columns({name: as_edited(run).run for name, run in runs.items()})

    def step(self, name: str, experiment: Callable[..., Iterable[Row]], *arguments: Any) -> Tables:
        """Keep an experiment's rows as a table of this name, unless there are none."""

        def measure() -> Tables:
            table = pd.DataFrame(experiment(self, *arguments))
            return {} if table.empty else {name: table}

        return self.job.steps.run(name, experiment, measure)


def as_edited(run: Run) -> Edited:
    return run if isinstance(run, Edited) else Edited(run)


def less_their_words_mean(cases: Sequence[Case], values: np.ndarray) -> np.ndarray:
    """A word moves every reading alike, whatever the count."""
    words = np.array([case.word for case in cases])
    return values - np.stack([values[words == word].mean(axis=0) for word in words])
