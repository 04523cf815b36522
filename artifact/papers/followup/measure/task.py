"""What the three experiments share: the model behind the notebook API, and the lists that it counts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from artifact.base.replies import first_integer
from artifact.models.prompts import SAMPLE
from artifact.notebook.edits import Edited
from artifact.notebook.model import NotebookModel
from artifact.papers.followup.params import DIGITS, Followup
from artifact.patching.engine import Row
from artifact.patching.marked_prompts import Marked, Tokens
from artifact.study.experiment import Job
from artifact.study.harness import Harness, engine_for
from artifact.study.seeding import stream

Runnable = Marked | Edited
DIGIT_TEXTS: list[Any] = [*map(str, DIGITS)]
REPLY_TOKENS = 4


@dataclass(frozen=True, eq=False)
class WordList:
    """One list. Its prompt has the roles `items` and, with commas, `separators`."""

    prompt: Marked
    n: int
    length: int
    word: str
    wording: str
    format: str

    @property
    def last(self) -> Tokens:
        """The prompt's last token."""
        return self.prompt.tokens[-1]

    @property
    def labels(self) -> Row:
        """The columns that identify this list in a row."""
        return {"n": self.n, "word": self.word, "wording": self.wording, "format": self.format}


class FollowupTask(Harness):
    """The follow-up's lists on one model."""

    def __init__(self, job: Job) -> None:
        super().__init__(engine_for(job), job.steps)
        self.job = job
        self.params: Followup = job.profile.followup
        self.model = NotebookModel(job.model, job.params, job.params.countscope.answer_prefix.get(job.key, ""), job.key)
        self.sample = self.model.prompt(SAMPLE)  # A digit gets the token that it has after this.

    def cases(
        self, kind: str, split: str, form: str, counts: Iterable[int] = DIGITS, wording: str | None = None
    ) -> list[WordList]:
        """Return the lists of a split's words, in a format or a setting. The wording is by default the fitted one."""
        if form == "bare":
            form, wording = "spaces", self.params.bare
        wanted = {"kind": kind, "split": split, "format": form, "wording": wording or self.params.fitted_wording}
        return [self._case(row) for row in self.job.stimuli if wanted.items() <= row.items() and row["n"] in counts]

    def _case(self, row: Row) -> WordList:
        roles: dict[str, Any] = {"items": [(end - 1, end) for end in row["ends"]]}
        if row["format"] == "commas" and row["length"] > 1:
            roles["separators"] = [(end, end + 1) for end in row["ends"][:-1]]
        prefix = "" if row["wording"] == self.params.bare else None
        prompt = self.model.prompt(row["message"], answer_prefix=prefix, **roles)
        return WordList(prompt, row["n"], row["length"], row["word"], row["wording"], row["format"])

    @cached_property
    def depths(self) -> list[int]:
        """The evenly spaced layers, counted from 1, at which states are probed and edited."""
        spaced = np.linspace(0, len(self.model.layers), self.params.depths + 1).round().astype(int)
        return sorted({*spaced.tolist()} - {0})

    def rng(self, *purpose: Any) -> np.random.Generator:
        """Return a seeded random number generator for this purpose."""
        return np.random.default_rng(stream(self.job.profile.seeds[0], *purpose).getrandbits(64))

    def states(self, tokens: Sequence[Tokens]) -> np.ndarray:
        """Return each layer's output at one token of each prompt, by prompt, layer and dimension."""
        return np.stack(self.model.at(tokens[0], "resid_post").values_at(tokens))[:, 0]

    def digit_logits(self, runs: Sequence[Runnable]) -> np.ndarray:
        """Return the logit of each digit, by run and digit."""
        logits = self.model.logit([run for run in runs for _ in DIGITS], DIGIT_TEXTS * len(runs))
        return logits.reshape(len(runs), -1)

    def answers(self, runs: Sequence[Runnable]) -> list[Row]:
        """Return each greedy reply, with its first integer. Without one, that is NaN."""
        replies = [written.reply.string for written in self.model.generate(runs, REPLY_TOKENS)]
        return [{"reply": reply, "answer": np.array(first_integer(reply), float).item()} for reply in replies]

    def record(self, intervention: str = "", /, **runs: Runnable) -> Row:
        """Record the notebook API's prompts and edits behind a row, and return the row's column `runs`."""
        edited = {name: run if isinstance(run, Edited) else Edited(run) for name, run in runs.items()}
        return super().record(intervention, **{name: run.run for name, run in edited.items()})


def centred_by_word(cases: Sequence[WordList], values: np.ndarray) -> np.ndarray:
    """Subtract each word's mean, because a word shifts every reading by the same amount whatever the count."""
    words = np.array([case.word for case in cases])
    return values - np.stack([values[words == word].mean(axis=0) for word in words])
