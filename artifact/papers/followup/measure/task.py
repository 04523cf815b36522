"""What the three experiments share: the model behind the notebook API, and the lists that it counts.

Words come in three splits. Edits are fitted on the `fit` words, layers and sizes are chosen on the `validation` words,
and the `test` words are only scored.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from artifact.notebook.edits import Edited, as_edited
from artifact.notebook.training import TrainableModel
from artifact.papers.followup.params import COUNTS, FORMATS, Followup
from artifact.patching.engine import Row
from artifact.patching.marked_prompts import Marked, Tokens
from artifact.patching.runs import Answer, Probability
from artifact.study.experiment import Job
from artifact.study.harness import Harness, engine_for
from artifact.study.seeding import stream

Runnable = Marked | Edited
REPLY_TOKENS = 4
FEW_WORDS = 8  # Experiments that run many edits of each list take only this many of the test words.
NEARLY_BEST = 0.9


@dataclass(frozen=True, eq=False)
class WordList:
    """One list in one wording. Its prompt has the role `items`, and with commas also `separators`."""

    prompt: Marked
    count: int  # How often the word occurs, which is the right answer.
    word: str
    wording: str
    format: str

    @property
    def last(self) -> Tokens:
        """The prompt's last token."""
        return self.prompt.tokens[-1]

    @property
    def marks(self) -> Tokens:
        """One token for each count from 2 on: the commas, or with spaces every item but the first."""
        return self.prompt.separators if self.format == "commas" else self.prompt.items[1:]

    @property
    def after_list(self) -> Tokens:
        """The tokens that follow the last item."""
        return self.prompt.items[-1].onward()[1:]

    @property
    def labels(self) -> Row:
        """The columns that identify this list in a row. `n` is its number of items."""
        return {"n": len(self.prompt.items), "word": self.word, "wording": self.wording, "format": self.format}


class FollowupTask(Harness):
    """The follow-up's lists on one model."""

    def __init__(self, job: Job) -> None:
        super().__init__(engine_for(job), job.steps)
        self.job = job
        self.params: Followup = job.profile.followup
        prefix = job.params.countscope.answer_prefix.get(job.key, "")
        self.model = TrainableModel(job.model, job.params, prefix, job.key)

    def message(self, template: str, word: str) -> tuple[str, str]:
        """Return the text of a wording before the list and after it."""
        plural = (self.params.words.fit | self.params.words.test)[word]
        before, after = (part.format(word=word, words=plural) for part in template.split("{list}"))
        return before, after

    def word_list(self, word: str, items: int | Sequence[str], form: str, wording: str | None = None) -> WordList:
        """Return a list of these items, or of so many copies of the word. The default wording is the first."""
        wording, joiner = wording or self.params.fitted_wording, FORMATS[form]
        listed = [word] * items if isinstance(items, int) else list(items)
        before, after = self.message(self.params.templates[wording], word)
        ends = [len(before + joiner.join(listed[: index + 1])) for index in range(len(listed))]
        roles: dict[str, Any] = {"items": [(end - 1, end) for end in ends]}
        if form == "commas":
            roles["separators"] = [(end, end + 1) for end in ends[:-1]]
        prefix = "" if wording == self.params.bare else None
        prompt = self.model.prompt(before + joiner.join(listed) + after, answer_prefix=prefix, **roles)
        return WordList(prompt, sum(item.split()[-1] == word for item in listed), word, wording, form)

    def lists(
        self, words: Iterable[str], form: str, wordings: Sequence[str] = (), counts: Iterable[int] = COUNTS
    ) -> list[WordList]:
        """Return each word's list at every count. The words take the wordings in turn."""
        worded = zip(words, cycle(wordings or [self.params.fitted_wording]))
        return [self.word_list(word, count, form, wording) for word, wording in worded for count in counts]

    def stimuli(self, kind: str, word: str) -> list[Row]:
        """Return a test word's `mixed` or `padded` lists, each with its `count` and its `items`."""
        return [row for row in self.job.stimuli if (row["kind"], row["word"]) == (kind, word)]

    def few_words(self, split: str) -> list[str]:
        """Return the first few words of a split."""
        return self.params.words_of(split)[:FEW_WORDS]

    @cached_property
    def depths(self) -> list[int]:
        """The evenly spaced layers, counted from 1, whose inputs are read and edited."""
        spaced = np.linspace(0, len(self.model.layers), self.params.depths + 1).round().astype(int)
        return sorted({*spaced.tolist()} - {0, 1})  # The first layer's input is the embedding, which has no count.

    def rng(self, *purpose: Any, seed: int | None = None) -> np.random.Generator:
        """Return a random number generator for this purpose. The default seed is the profile's first."""
        return np.random.default_rng(
            stream(self.job.profile.seeds[0] if seed is None else seed, *purpose).getrandbits(64)
        )

    def scored(self, case: WordList, run: Runnable | None = None, count: int | None = None) -> Row:
        """Return the row that scores a run of a list: its greedy answer, and the probability of the wanted `count`."""
        declared, wanted = as_edited(run or case.prompt).run, count or case.count
        readouts = {"answer": Answer(declared, REPLY_TOKENS), "p": Probability(declared, wanted)}
        return case.labels | {"count": wanted} | readouts

    def record(self, intervention: str = "", /, **runs: Runnable) -> Row:
        """Record the notebook API's prompts and edits behind a row, and return the row's column `runs`."""
        return super().record(intervention, **{name: as_edited(run).run for name, run in runs.items()})


def is_right(rows: pd.DataFrame) -> pd.Series:
    """Return, for each measured row of `FollowupTask.scored`, whether its answer is the wanted count."""
    return rows["value"] == rows["count"].astype(str)


def earliest_good_layer(rows: pd.DataFrame) -> int:
    """Return the first layer whose accuracy is nearly the best. Later layers may hold merely the answer."""
    accuracy = is_right(rows).groupby(rows["layer"]).mean()
    return int(accuracy.index[accuracy >= NEARLY_BEST * accuracy.max()][0])
