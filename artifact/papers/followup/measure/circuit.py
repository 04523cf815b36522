"""Which components count?

Two lists of one word differ in their counts, so their prompts end in the same tokens: the last separator, the last
item and all that follows. Only attention brings the count into those tokens, so patching every head there turns the
target's answer into the source's. We look for the fewest heads that do most of that.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, permutations, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from artifact.base.layers import layer_index
from artifact.notebook.edits import Edited
from artifact.papers.followup.measure.task import FollowupTask, Runnable, WordList
from artifact.papers.followup.params import FORMATS
from artifact.patching.engine import Row
from artifact.patching.marked_prompts import Tokens
from artifact.patching.pairs import ALIKE
from artifact.study.experiment import Job, Tables

WATCHED = 8  # How many of the highest-ranked heads have their attention recorded.


class HeadOrMlp(NamedTuple):
    """An attention head or an MLP. Layers count from 1."""

    layer: int
    head: int | None  # None is the layer's MLP.


@dataclass(frozen=True)
class ListPair:
    """Two lists of one word with different counts, whose prompts end in the same `span` tokens."""

    source: WordList
    target: WordList
    span: int

    def end_of(self, case: WordList) -> Tokens:
        """Return the tokens in which the two prompts agree, in one of them."""
        return case.prompt.tokens[-self.span :]


def pairs(task: FollowupTask, split: str, form: str, wording: str | None = None) -> list[ListPair]:
    """Return pairs of the split's words and counts. Every format and wording has the same ones."""
    counts = getattr(task.params.counts, split)
    cases = {(case.word, case.n): case for case in task.cases("plain", split, form, counts, wording)}
    span = min(len(case.prompt.items[-2].onward()) - 1 for case in cases.values())
    ordered = task.rng("pairs", split).permutation([*permutations(counts, 2)]).tolist()
    drawn = zip(range(task.params.pairs), cycle(getattr(task.params.words, split)), cycle(ordered))
    return [ListPair(cases[word, source], cases[word, target], span) for _, word, (source, target) in drawn]


def patched(task: FollowupTask, into: Tokens, donor: Tokens, parts: Sequence[HeadOrMlp]) -> Edited:
    """Return the prompt with these heads and MLPs patched from the donor."""
    edited = Edited(into.prompt)
    for layer in sorted({part.layer for part in parts}):
        if heads := [part.head for part in parts if part.layer == layer and part.head is not None]:
            edited += task.model.at(into, "head", layer, heads=sorted(heads)).swap(donor)
        if HeadOrMlp(layer, None) in parts:
            edited += task.model.at(into, "mlp_out", layer).swap(donor)
    return edited


def run_of(task: FollowupTask, pair: ListPair, test: str, parts: Sequence[HeadOrMlp]) -> Edited:
    """Return the run with which one of three tests judges a set of heads and MLPs.

    `patched` runs the target, with these parts patched from the source. The other two run the source: `rest` holds
    these parts at the target's values, and `alone` holds all the other heads at the target's values.
    """
    source, target = pair.end_of(pair.source), pair.end_of(pair.target)
    if test == "patched":
        return patched(task, target, source, parts)
    return patched(task, source, target, parts if test == "rest" else sorted({*every_head(task)} - {*parts}))


def every_head(task: FollowupTask) -> list[HeadOrMlp]:
    """Return all the model's attention heads."""
    return [HeadOrMlp(*place) for place in product(task.model.layers, task.model.heads)]


def effects(task: FollowupTask, pair: ListPair, runs: Sequence[Runnable]) -> tuple[np.ndarray, float]:
    """Return how far each run's score lies from the target's, and how far the source's does."""
    every = [pair.target.prompt, pair.source.prompt, *runs]
    target, source, *others = task.model.logit_difference(every, str(pair.source.n), str(pair.target.n))
    return np.subtract(others, target), source - target


def gaps(task: FollowupTask, form: str) -> Iterator[Row]:
    """Yield the effect to be explained: how much more each source favours its own count than its target does."""
    for pair in pairs(task, "fit", form):
        gap = {"target_n": pair.target.n, "gap": effects(task, pair, [])[1]}
        yield pair.source.labels | gap | task.record(source=pair.source.prompt, target=pair.target.prompt)


def ranking(task: FollowupTask, form: str) -> Iterator[Row]:
    """Rank all heads and MLPs by attribution, and then order the leaders by their real patching effects."""
    fitted, model = pairs(task, "fit", form), task.model
    rows = [(pair.source.prompt, pair.target.prompt, pair.source.n, pair.target.n) for pair in fitted]
    checked, keys = model.pairs(rows, last=fitted[0].span), ["site", "layer", "head"]
    # The largest estimates come first, so each part keeps the position at which it does most.
    by_position = model.attribute(checked, steps=task.params.steps, by_position=True)
    ranked = by_position.groupby(keys, dropna=False).agg({"estimate": "sum", "position": "first"}).reset_index()
    ranked = ranked.sort_values("estimate", key=abs, ascending=False, kind="stable")
    confirmed = model.confirm(checked, ranked.drop(columns="position"), task.params.leaders)
    ranked = ranked.merge(confirmed[[*keys, "recovered", "low", "high"]], on=keys, how="left")
    order = ranked["recovered"].fillna(ranked["estimate"]).sort_values(ascending=False, kind="stable").index
    for row in ranked.loc[order].to_dict("records"):
        shown = {"example": run_of(task, fitted[0], "patched", [_part(row)])} if pd.notna(row["recovered"]) else {}
        yield {"format": form, **row, **task.record(**shown)}


def _part(row: Any) -> HeadOrMlp:
    return HeadOrMlp(int(row["layer"]), None if pd.isna(row["head"]) else int(row["head"]))


def in_order(ranked: pd.DataFrame, among: str) -> list[HeadOrMlp]:
    """Return the ranked "heads", or all the ranked "parts"."""
    return [part for part in map(_part, ranked.to_dict("records")) if among == "parts" or part.head is not None]


def sizes(most: int) -> list[int]:
    """Return the powers of two below `most`, and `most` itself."""
    return [*(2**power for power in range((most - 1).bit_length())), most]


def choice(task: FollowupTask, form: str, ranked: pd.DataFrame) -> Iterator[Row]:
    """Find how many of the leaders keep the effect: by doubling, and then by bisection.

    A set of `parts` may hold MLPs, which can only pass on what heads have brought.
    """
    fitted = pairs(task, "fit", form)
    for among in ("heads", "parts"):
        order = in_order(ranked, among)

        def keeps(some: Sequence[int], order: list[HeadOrMlp] = order) -> np.ndarray:
            runs = ((pair, [run_of(task, pair, "patched", order[:size]) for size in some]) for pair in fitted)
            moved, whole = zip(*(effects(task, pair, edits) for pair, edits in runs), strict=True)
            return np.sum(moved, axis=0) / sum(whole) >= task.params.kept

        tried = sizes(len(order))
        enough = next((size for size, kept in zip(tried, keeps(tried), strict=True) if kept), tried[-1])
        between = range(enough // 2 + 1, enough)
        size = between.start + bisect_left(between, True, key=lambda size: keeps([size])[0])
        example = run_of(task, fitted[0], "patched", order[:size])
        yield {"format": form, "among": among, "size": size, "of": len(order), **task.record(example=example)}


def judging(
    task: FollowupTask, form: str, wording: str, orders: dict[str, list[HeadOrMlp]], size: dict[str, int]
) -> Iterator[Row]:
    """On new words and counts, try each set, and random ones. In its own format, also try the leaders at every size."""
    heads, rng = every_head(task), task.rng("sets", form, wording)
    for pair in pairs(task, "test", form, wording):
        tried: list[tuple[str, str, list[HeadOrMlp]]] = []
        for name, order in orders.items():
            tried += [(name, test, order[: size[name]]) for test in ("patched", "rest")]
        if (name := f"{form}_heads") in orders:
            tried.append((name, "alone", orders[name][: size[name]]))
            if wording == task.params.fitted_wording:
                curve = product(("patched", "alone"), sizes(len(heads)))
                tried += [("leaders", test, orders[name][:k]) for test, k in curve]
            for _ in range(task.params.random):
                drawn = [heads[index] for index in rng.choice(len(heads), size[name], replace=False)]
                tried += [("random", test, drawn) for test in ("patched", "rest")]
        runs = [run_of(task, pair, test, parts) for _, test, parts in tried]
        moved, gap = effects(task, pair, runs)
        for (name, test, parts), run, value in zip(tried, runs, moved, strict=True):
            labels = pair.source.labels | {"target_n": pair.target.n, "set": name, "test": test, "size": len(parts)}
            yield labels | {"moved": value, "gap": gap} | task.record(run=run)


def attention(task: FollowupTask, form: str, ranked: pd.DataFrame) -> Iterator[Row]:
    """Say where the leading heads look, from the token at which each does most."""
    leaders = ranked[ranked["site"] == "head"].head(WATCHED)
    for case in (pair.source for pair in pairs(task, "test", form)[: len(task.params.words.test)]):
        prompt, length = case.prompt, len(case.prompt.tokens)
        weights = task.model.attention(prompt.tokens[int(leaders["position"].min()) :])
        listed = np.array(prompt.items.positions)
        role = np.full(length, "items", object)
        role[: listed[0]], role[listed[-1] + 1 :], role[0], role[listed[-1]] = "before", "after", "first", "last_item"
        if form == "commas":
            role[[*prompt.separators.positions]], role[prompt.separators.positions[-1]] = "separators", "last_separator"
        for rank, head in enumerate(leaders.itertuples(), start=1):
            seen = pd.Series(weights[head.position, layer_index(head.layer), int(head.head)]).groupby(role).sum()
            asking = {"rank": rank, "token": prompt.tokens[head.position].string}
            for name, weight in seen.items():
                yield case.labels | asking | {"role": name, "weight": weight} | task.record(prompt=prompt)


def measure(job: Job) -> Tables:
    """Find a circuit for each format, and test it on new words, counts and wordings."""
    task, tables, orders, size = FollowupTask(job), dict[str, pd.DataFrame](), {}, {}
    for form in FORMATS:
        tables |= task.step(f"gaps_{form}", gaps, form)
        if tables[f"gaps_{form}"]["gap"].mean() > ALIKE:
            tables |= task.step(f"ranking_{form}", ranking, form)
            ranked = tables[f"ranking_{form}"]
            tables |= task.step(f"choice_{form}", choice, form, ranked)
            tables |= task.step(f"attention_{form}", attention, form, ranked)
            for row in tables[f"choice_{form}"].itertuples():
                orders[f"{form}_{row.among}"], size[f"{form}_{row.among}"] = in_order(ranked, row.among), row.size
    for form, wording in product(FORMATS, task.params.wordings):
        tables |= task.step(f"judged_{form}_{wording}", judging, form, wording, orders, size)
    return tables
