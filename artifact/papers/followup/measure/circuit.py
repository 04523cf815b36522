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

from artifact.notebook.edits import Edited
from artifact.papers.followup.measure.task import Case, FollowupTask, Row, Run
from artifact.papers.followup.params import FORMATS
from artifact.patching.marked_prompts import Tokens
from artifact.patching.pairs import ALIKE
from artifact.study.experiment import Job, Tables

WATCHED = 8  # The leading heads whose attention is read.


class Part(NamedTuple):
    layer: int
    head: int | None  # None is the layer's MLP.


@dataclass(frozen=True)
class Pair:
    source: Case
    target: Case
    span: int

    def end_of(self, case: Case) -> Tokens:
        return case.prompt.tokens[-self.span :]


def pairs(bench: FollowupTask, split: str, form: str, wording: str | None = None) -> list[Pair]:
    """Return pairs of the split's words and counts. Every format and wording has the same ones."""
    counts = getattr(bench.own.counts, split)
    cases = {(case.word, case.n): case for case in bench.cases("plain", split, form, counts, wording)}
    span = min(len(case.prompt.items[-2].onward()) - 1 for case in cases.values())
    ordered = bench.rng("pairs", split).permutation([*permutations(counts, 2)]).tolist()
    drawn = zip(range(bench.own.pairs), cycle(getattr(bench.own.words, split)), cycle(ordered))
    return [Pair(cases[word, source], cases[word, target], span) for _, word, (source, target) in drawn]


def patched(bench: FollowupTask, into: Tokens, donor: Tokens, parts: Sequence[Part]) -> Edited:
    edited = Edited(into.prompt)
    for layer in sorted({part.layer for part in parts}):
        if heads := [part.head for part in parts if part.layer == layer and part.head is not None]:
            edited += bench.model.at(into, "head", layer, heads=sorted(heads)).swap(donor)
        if Part(layer, None) in parts:
            edited += bench.model.at(into, "mlp_out", layer).swap(donor)
    return edited


def run_of(bench: FollowupTask, pair: Pair, test: str, parts: Sequence[Part]) -> Edited:
    """`patched` gives the target these parts from the source.

    The other two tests run the source. `rest` holds these parts at the target's values, and `alone` all other heads.
    """
    source, target = pair.end_of(pair.source), pair.end_of(pair.target)
    if test == "patched":
        return patched(bench, target, source, parts)
    return patched(bench, source, target, parts if test == "rest" else sorted({*every_head(bench)} - {*parts}))


def every_head(bench: FollowupTask) -> list[Part]:
    return [Part(*place) for place in product(bench.model.layers, bench.model.heads)]


def effects(bench: FollowupTask, pair: Pair, runs: Sequence[Run]) -> tuple[np.ndarray, float]:
    """Return how far each run's score lies from the target's, and how far the source's does."""
    every = [pair.target.prompt, pair.source.prompt, *runs]
    target, source, *others = bench.model.logit_difference(every, str(pair.source.n), str(pair.target.n))
    return np.subtract(others, target), source - target


def gaps(bench: FollowupTask, form: str) -> Iterator[Row]:
    """How much more each source favours its own count than its target does. That is the effect to be explained."""
    for pair in pairs(bench, "fit", form):
        found = {"target_n": pair.target.n, "gap": effects(bench, pair, [])[1]}
        yield pair.source.labels | found | bench.record(source=pair.source.prompt, target=pair.target.prompt)


def ranking(bench: FollowupTask, form: str) -> Iterator[Row]:
    """Rank all by attribution, and put the leaders in the order of their real effects."""
    fitted, model = pairs(bench, "fit", form), bench.model
    rows = [(pair.source.prompt, pair.target.prompt, pair.source.n, pair.target.n) for pair in fitted]
    checked, keys = model.pairs(rows, last=fitted[0].span), ["site", "layer", "head"]
    # The largest estimates come first, so each part keeps the position at which it does most.
    by_position = model.attribute(checked, steps=bench.own.steps, by_position=True)
    ranked = by_position.groupby(keys, dropna=False).agg({"estimate": "sum", "position": "first"}).reset_index()
    ranked = ranked.sort_values("estimate", key=abs, ascending=False, kind="stable")
    confirmed = model.confirm(checked, ranked.drop(columns="position"), bench.own.leaders)
    ranked = ranked.merge(confirmed[[*keys, "recovered", "low", "high"]], on=keys, how="left")
    order = ranked["recovered"].fillna(ranked["estimate"]).sort_values(ascending=False, kind="stable").index
    for row in ranked.loc[order].to_dict("records"):
        shown = {"example": run_of(bench, fitted[0], "patched", [_part(row)])} if pd.notna(row["recovered"]) else {}
        yield {"format": form, **row, **bench.record(**shown)}


def _part(row: Any) -> Part:
    return Part(int(row["layer"]), None if pd.isna(row["head"]) else int(row["head"]))


def in_order(ranked: pd.DataFrame, among: str) -> list[Part]:
    return [part for part in map(_part, ranked.to_dict("records")) if among == "parts" or part.head is not None]


def sizes(most: int) -> list[int]:
    return [*(2**power for power in range((most - 1).bit_length())), most]


def choice(bench: FollowupTask, form: str, ranked: pd.DataFrame) -> Iterator[Row]:
    """Find how many of the leaders keep the effect: by doubling, and then by bisection.

    A set of `parts` may hold MLPs, which can only pass on what heads have brought.
    """
    fitted = pairs(bench, "fit", form)
    for among in ("heads", "parts"):
        order = in_order(ranked, among)

        def keeps(some: Sequence[int], order: list[Part] = order) -> np.ndarray:
            runs = ((pair, [run_of(bench, pair, "patched", order[:size]) for size in some]) for pair in fitted)
            moved, whole = zip(*(effects(bench, *each) for each in runs), strict=True)
            return np.sum(moved, axis=0) / sum(whole) >= bench.own.kept

        tried = sizes(len(order))
        enough = next((size for size, kept in zip(tried, keeps(tried), strict=True) if kept), tried[-1])
        between = range(enough // 2 + 1, enough)
        size = between.start + bisect_left(between, True, key=lambda size: keeps([size])[0])
        example = run_of(bench, fitted[0], "patched", order[:size])
        yield {"format": form, "among": among, "size": size, "of": len(order), **bench.record(example=example)}


def judging(
    bench: FollowupTask, form: str, wording: str, orders: dict[str, list[Part]], size: dict[str, int]
) -> Iterator[Row]:
    """On new words and counts, try each set, and random ones. In its own format, also try the leaders at every size."""
    heads, rng = every_head(bench), bench.rng("sets", form, wording)
    for pair in pairs(bench, "test", form, wording):
        tried: list[tuple[str, str, list[Part]]] = []
        for name, order in orders.items():
            tried += [(name, test, order[: size[name]]) for test in ("patched", "rest")]
        if (own := f"{form}_heads") in orders:
            tried.append((own, "alone", orders[own][: size[own]]))
            if wording == bench.own.fitted_wording:
                tried += [
                    ("leaders", test, orders[own][:k]) for test in ("patched", "alone") for k in sizes(len(heads))
                ]
            for _ in range(bench.own.random):
                drawn = [heads[index] for index in rng.choice(len(heads), size[own], replace=False)]
                tried += [("random", test, drawn) for test in ("patched", "rest")]
        runs = [run_of(bench, pair, test, parts) for _, test, parts in tried]
        moved, gap = effects(bench, pair, runs)
        for (name, test, parts), run, value in zip(tried, runs, moved, strict=True):
            labels = pair.source.labels | {"target_n": pair.target.n, "set": name, "test": test, "size": len(parts)}
            yield labels | {"moved": value, "gap": gap} | bench.record(run=run)


def attention(bench: FollowupTask, form: str, ranked: pd.DataFrame) -> Iterator[Row]:
    """Say where the leading heads look, from the token at which each does most."""
    leaders = ranked[ranked["site"] == "head"].head(WATCHED)
    for case in (pair.source for pair in pairs(bench, "test", form)[: len(bench.own.words.test)]):
        prompt, length = case.prompt, len(case.prompt.tokens)
        weights = bench.model.attention(prompt.tokens[int(leaders["position"].min()) :])
        listed = np.array(prompt.items.positions)
        role = np.full(length, "items", object)
        role[: listed[0]], role[listed[-1] + 1 :], role[0], role[listed[-1]] = "before", "after", "first", "last_item"
        if form == "commas":
            role[[*prompt.separators.positions]], role[prompt.separators.positions[-1]] = "separators", "last_separator"
        for rank, head in enumerate(leaders.itertuples(), start=1):
            seen = pd.Series(weights[head.position, head.layer - 1, int(head.head)]).groupby(role).sum()
            asking = {"rank": rank, "token": prompt.tokens[head.position].string}
            for name, weight in seen.items():
                yield case.labels | asking | {"role": name, "weight": weight} | bench.record(prompt=prompt)


def measure(job: Job) -> Tables:
    bench, tables, orders, size = FollowupTask(job), dict[str, pd.DataFrame](), {}, {}
    for form in FORMATS:
        tables |= bench.step(f"gaps_{form}", gaps, form)
        if tables[f"gaps_{form}"]["gap"].mean() > ALIKE:
            tables |= bench.step(f"ranking_{form}", ranking, form)
            ranked = tables[f"ranking_{form}"]
            tables |= bench.step(f"choice_{form}", choice, form, ranked)
            tables |= bench.step(f"attention_{form}", attention, form, ranked)
            for row in tables[f"choice_{form}"].itertuples():
                orders[f"{form}_{row.among}"], size[f"{form}_{row.among}"] = in_order(ranked, row.among), row.size
    for form, wording in product(FORMATS, bench.own.wordings):
        tables |= bench.step(f"judged_{form}_{wording}", judging, form, wording, orders, size)
    return tables
