"""Finding the attention heads that count a list with commas.

Two lists of one word end in the same tokens whatever their counts: the last comma, the last item and all that follows.
Only attention can bring the count into those tokens. So we run one list, the target, and patch heads at those tokens
from the other, the source. The chosen heads are the fewest that move the answer most of the way to the source's count.

A head that matters most inside the list is a *builder* of the running count. One that matters after it is a *reader*.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, permutations
from typing import NamedTuple

import numpy as np
import pandas as pd

from artifact.notebook.edits import Edited
from artifact.notebook.model import AnswerText
from artifact.papers.followup.measure.task import FollowupTask, WordList
from artifact.patching.engine import Row
from artifact.patching.marked_prompts import Tokens
from artifact.patching.pairs import ALIKE
from artifact.study.experiment import Tables

Head = tuple[int, int]  # Its layer, counted from 1, and its index in that layer.


class ChosenHeads(NamedTuple):
    """The chosen heads."""

    builders: list[Head]
    readers: list[Head]

    @property
    def heads(self) -> list[Head]:
        """All of them."""
        return self.builders + self.readers

    @classmethod
    def of(cls, tables: Tables) -> "ChosenHeads":
        """Read the heads from the tables that `find` returned. There are none if the model does not count."""
        chosen = tables["heads"].query("chosen").itertuples() if "heads" in tables else ()
        roles = {(int(row.layer), int(row.head)): row.role for row in chosen}
        return cls(*([head for head in roles if roles[head] == role] for role in ("builder", "reader")))


@dataclass(frozen=True)
class ListPair:
    """Two lists with commas that have different counts of one word."""

    source: WordList
    target: WordList

    def ending(self, case: WordList) -> Tokens:
        """Return the tokens of one of the two lists from its last comma on."""
        return case.marks[-1].onward()


def count_pairs(task: FollowupTask, split: str) -> Iterator[tuple[str, int, int]]:
    """Yield a word, a source's count and a target's count for each pair of a split."""
    ordered = task.rng("pairs", split).permutation([*permutations(getattr(task.params.counts, split), 2)]).tolist()
    for _, word, (source, target) in zip(range(task.params.pairs), cycle(task.params.words_of(split)), cycle(ordered)):
        yield word, source, target


def plain_pairs(task: FollowupTask, split: str, wording: str | None = None) -> list[ListPair]:
    """Return pairs of lists that each repeat one word."""
    return [
        ListPair(*(task.word_list(word, count, "commas", wording) for count in counts))
        for word, *counts in count_pairs(task, split)
    ]


def patched(task: FollowupTask, into: Tokens, donor: Tokens, heads: Sequence[Head]) -> Edited:
    """Return the prompt with these heads' outputs at some tokens taken from the donor's tokens."""
    edited = Edited(into.prompt)
    for layer in sorted({layer for layer, _ in heads}):
        edited += task.model.at(into, "head", layer, heads=sorted(h for at, h in heads if at == layer)).swap(donor)
    return edited


def random_like(
    task: FollowupTask, heads: Sequence[Head], circuit: ChosenHeads, rng: np.random.Generator
) -> list[Head]:
    """Return as many other heads from the same layers, or all the others in a layer that has too few."""
    drawn = []
    for layer in sorted({layer for layer, _ in heads}):
        others = [h for h in rng.permutation(task.model.heads).tolist() if (layer, h) not in circuit.heads]
        drawn += [(layer, head) for head in others[: sum(at == layer for at, _ in heads)]]
    return drawn


def gaps(task: FollowupTask) -> Iterator[Row]:
    """Yield the effect to be explained: how much more each source favours its own count than its target does."""
    for pair in plain_pairs(task, "fit"):
        prompts = {"source": pair.source.prompt, "target": pair.target.prompt}
        source, target = task.model.logit_difference(prompts.values(), str(pair.source.count), str(pair.target.count))
        yield pair.source.labels | {"gap": source - target} | task.record(**prompts)


def _ranked(task: FollowupTask, pairs: Sequence[ListPair]) -> pd.DataFrame:
    """Rank all heads by attribution, and return the leaders in the order of their real patching effects."""
    model, keys = task.model, ["site", "layer", "head"]
    rows = [(pair.source.prompt, pair.target.prompt, pair.source.count, pair.target.count) for pair in pairs]
    checked = model.pairs(rows, last=min(len(pair.ending(pair.source)) for pair in pairs))
    # The largest estimates come first, so each head keeps the position at which it does most.
    by_position = model.attribute(checked, "head", steps=task.params.steps, by_position=True)
    summed = by_position.groupby(keys).agg({"estimate": "sum", "position": "first"}).reset_index()
    summed = summed.sort_values("estimate", ascending=False, kind="stable")
    confirmed = model.confirm(checked, summed.drop(columns="position"), task.params.leaders)
    leaders = summed.merge(confirmed[[*keys, "recovered"]], on=keys).drop(columns="site")
    return leaders.sort_values("recovered", ascending=False, kind="stable")


def ranking(task: FollowupTask) -> Iterator[Row]:
    """Yield the leading heads in order. They are `chosen` up to the first at which they together carry enough."""
    pairs, model = plain_pairs(task, "fit"), task.model
    leaders = _ranked(task, pairs).astype({"layer": int, "head": int, "position": int}).to_dict("records")
    sources: list[AnswerText] = [str(pair.source.count) for pair in pairs]
    targets: list[AnswerText] = [str(pair.target.count) for pair in pairs]

    def score(runs: list) -> float:
        return model.logit_difference(runs, sources, targets).sum()

    def patches(heads: Sequence[Row]) -> list[Edited]:
        places = [(row["layer"], row["head"]) for row in heads]
        return [patched(task, pair.ending(pair.target), pair.ending(pair.source), places) for pair in pairs]

    start, end = score([pair.target.prompt for pair in pairs]), score([pair.source.prompt for pair in pairs])
    enough = start + task.params.kept * (end - start)
    size = next((size for size in range(1, len(leaders)) if score(patches(leaders[:size])) >= enough), len(leaders))
    for index, row in enumerate(leaders):
        role = "reader" if row["position"] >= -len(pairs[0].source.after_list) else "builder"
        yield row | {"role": role, "chosen": index < size} | task.record(example=patches([row])[0])


def find(task: FollowupTask) -> Tables:
    """Return the tables `gaps` and `heads`. The second is absent if a list's count does not raise its own score."""
    tables = task.step("gaps", gaps)
    return tables | (task.step("heads", ranking) if tables["gaps"]["gap"].mean() > ALIKE else {})
