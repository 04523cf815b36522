"""The tests behind the countscope claims, at each role and window of layers, each with its matched null.

A row is one patched run, with the answer that the claim expects of it. The rows of one `group` differ only in the
donor's count, so each is the others' null.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from math import ceil
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from artifact.papers.countscope.measure.counter import transplant
from artifact.papers.countscope.measure.localise import aligned
from artifact.papers.countscope.measure.setting import (
    CountingPrompt,
    ImageSetting,
    Positions,
    Setting,
    TextSetting,
    distribution,
)
from artifact.papers.countscope.params import COUNTS, FEW, LAYOUTS, LONGEST, SHIFTS
from artifact.patching.engine import Row
from artifact.patching.runs import Add, Probability, Run, States
from artifact.study.experiment import Job, Tables
from artifact.study.seeding import stream

WINDOWS = 6  # They tile the model's depth.
DEPTHS = 12  # The most depths at which a count's emergence is looked for.
PATCHED = 2  # The k of the paper's strongest results.
GROUPED_LISTS = 4  # For each series and arrangement.
LEAST_SERIES = 3  # Over all seeds, so that one can find a place and two can judge it.

Trials = dict[int, Sequence[int]]  # For each target's count, the sources'.


class Design(NamedTuple):
    """The counts that each test uses. No donor and no expected answer is above `most`."""

    most: int
    whole: Trials
    last: Trials
    continued: Trials
    separators_lag: int  # By how many counts the first separators that are patched follow the first items.
    greatest: Trials
    replaced: int  # How many of the last tokens are patched for `greatest`.
    emerging: Sequence[int]
    shifted: int
    copied: Sequence[int]


TO_NINE = Design(
    most=9,
    whole={7: (3, 4, 5, 6)},
    last={4: (6, 7, 8)},
    continued={4: (4, 5, 6, 7), 5: (4, 5, 6)},
    separators_lag=1,
    greatest={7: (3, 4, 8, 9), 6: (3, 7, 8)},
    replaced=PATCHED,
    emerging=(2, 3, 5, 7, 9),
    shifted=3,
    copied=(5, 6, 7, 8),
)
TO_FIVE = Design(
    most=5,
    whole={5: (2, 3, 4)},
    last={2: (3, 4, 5)},
    continued={3: (3, 4)},
    separators_lag=0,
    greatest={5: (2, 3, 5), 3: (4, 5)},
    replaced=1,
    emerging=(2, 3, 4, 5),
    shifted=2,
    copied=(4, 5),
)


def roles(setting: Setting) -> tuple[str, str]:
    return "item", "background" if isinstance(setting, ImageSetting) else "separator"


def carriers(prompt: CountingPrompt, role: str) -> dict[int, Positions]:
    """Return the tokens of a role that could hold each count.

    A separator announces the item after it. The background of an object is all that lies before the next one.
    """
    if role == "item":
        return {count: (position,) for count, position in enumerate(prompt.items, start=1)}
    if role == "separator":
        return {count: (position,) for count, position in enumerate(prompt.separators, start=2)}
    ends = pairwise([*sorted(prompt.items), prompt.context[-1] + 1])
    return {count: tuple(range(start + 1, end)) for count, (start, end) in enumerate(ends, start=1)}


def windows(setting: Setting) -> dict[str, range]:
    edges = sorted(set(np.linspace(0, len(setting.all_layers), WINDOWS + 1).round().astype(int).tolist()))
    return {f"L{start}-{stop - 1}": range(start, stop) for start, stop in pairwise(edges)}


def moved(
    setting: Setting,
    source: CountingPrompt,
    target: CountingPrompt,
    role: str,
    counts: dict[int, int],
    layers: range | None = None,
) -> Run | None:
    """Return the target with its tokens of some counts patched from the source's of others, if both have them."""
    slots, donors = carriers(target, role), carriers(source, role)
    counts = {ours: theirs for ours, theirs in counts.items() if ours in slots}  # No separator announces the first.
    moves = {slot: donors[theirs][0] for ours, theirs in counts.items() if donors[theirs] for slot in slots[ours]}
    if not moves or not all(donors[theirs] for theirs in counts.values()):
        return None
    return Run(target.encoded, (setting.swap(tuple(moves), source.clean, tuple(moves.values()), layers),))


def trial(
    test: str, role: str, source: CountingPrompt, run: Run, expected: int, group: object = "", window: str = "all"
) -> Row:
    series = source.stimulus["seed"], source.stimulus["sample"]
    labels = {"test": test, "role": role, "window": window, "group": f"{series} {group}", "expected": expected}
    labels |= {"sample": source.stimulus["sample"], "prompt": f"{source.id} for {expected} {group}"}
    return source.labels | labels | distribution(run)


def each_pair(setting: Setting, layout: str, trials: Trials) -> Iterator[tuple[CountingPrompt, CountingPrompt]]:
    for series, (target, sources) in product(setting.series(layout), trials.items()):
        yield from ((series[source], series[target]) for source in sources)


def task(setting: Setting) -> Iterator[Row]:
    """Does the model count these prompts?"""
    for layout in LAYOUTS:
        for series in setting.series(layout):
            yield from (trial(f"task_{layout}", "none", series[n], series[n].clean, n) for n in COUNTS[1:])


def countable(setting: Setting, clean: pd.DataFrame, enough: float) -> Design:
    """Choose the range from the clean prompts alone: up to nine if the model counts six to nine, and else five."""
    many = clean[(clean["test"] == f"task_{setting.layout}") & (clean["n"] > FEW[-1])]
    return TO_NINE if np.mean([row[f"p{row['n']}"] for _, row in many.iterrows()]) >= enough else TO_FIVE


def checks(setting: Setting, counts: Design) -> Iterator[Row]:
    """Does patching the whole list or image carry the count over?"""
    for layout in LAYOUTS:
        for source, target in each_pair(setting, layout, counts.whole):
            whole = Run(target.encoded, aligned(setting, target.context, source.clean, source.context))
            yield trial(f"whole_{layout}", "context", source, whole, source.n) | {"most": counts.most}


def context_or_question(setting: Setting, counts: Design) -> Iterator[Row]:
    """Claim 1: swap the context or the question offline, with the question last."""
    for (source, target), part in product(each_pair(setting, "last", counts.whole), ("context", "question")):
        patches = aligned(setting, getattr(target, part), source.clean, getattr(source, part))
        yield trial("offline", part, source, Run(target.encoded, patches, offline=True), source.n)


def last_token(setting: Setting, counts: Design) -> Iterator[Row]:
    """Claim 2: give a short list the last token of a longer one, with the question last."""
    places = {"all": setting.all_layers} | windows(setting)
    for (source, target), (window, layers) in product(each_pair(setting, "last", counts.last), places.items()):
        runs = {role: moved(setting, source, target, role, {target.n: source.n}, layers) for role in roles(setting)}
        runs["question"] = Run(target.encoded, (setting.swap(target.question, source.clean, source.question, layers),))
        yield from (trial("last", role, source, run, source.n, window=window) for role, run in runs.items() if run)


def own_position(setting: Setting, counts: Design) -> Iterator[Row]:
    """Claim 4: read each token with CountScope. A separator is also scored for the count of the item before it."""
    for series, role in product(setting.series(), roles(setting)):
        source = series[FEW[-1] if isinstance(setting, ImageSetting) else counts.most]
        for count, tokens in carriers(source, role).items():
            if count > 1 and tokens:
                run = setting.countscope(source, tokens[:1])
                yield trial("position", role, source, run, count)
                if role == "separator":
                    yield trial("position", "separator_alone", source, run, count - 1)


def _spans(setting: Setting) -> tuple[str, ...]:
    return roles(setting) if isinstance(setting, ImageSetting) else ("both", *roles(setting))


def continued(setting: Setting, counts: Design) -> Iterator[Row]:
    """Claim 5: put the source's last two tokens of a role first in the target."""
    for layout in LAYOUTS:
        for (source, target), role in product(each_pair(setting, layout, counts.continued), _spans(setting)):
            last_slot = PATCHED + (counts.separators_lag if role == "separator" else 0)
            if role == "both":
                run: Run | None = transplant(setting, source, target, role, PATCHED, into=0)
            else:
                run = moved(setting, source, target, role, {last_slot - k: source.n - k for k in range(PATCHED)})
            if run:
                yield trial(f"continued_{layout}", role, source, run, source.n + target.n - last_slot, group=target.n)


def greatest(setting: Setting, counts: Design) -> Iterator[Row]:
    """Claim 6: put them last instead. The smaller sources hold less than the tokens that remain."""
    for (source, target), role in product(each_pair(setting, "first", counts.greatest), _spans(setting)):
        n, replaced = target.n, counts.replaced
        if role == "both":
            run: Run | None = transplant(setting, source, target, role, replaced, into=n - replaced)
        else:
            run = moved(setting, source, target, role, {n - k: source.n - k for k in range(replaced)})
        if run:
            row = trial("greatest", role, source, run, max(source.n, n - replaced), group=n)
            yield row | {"subset": "equal" if source.n == n else "larger" if source.n > n else "smaller"}


def types(setting: Setting, counts: Design) -> Iterator[Row]:
    """Claim 7: read the last token of a list in groups, and score each count that it could hold."""
    scored = {"grouped": ("type_count", "n"), "interrupted": ("last_group", "type_count")}
    for source, role in product(setting.prompts("groups"), roles(setting)):
        tokens, arrangement = carriers(source, role)[source.n], source.stimulus["category"]
        for count in scored.get(arrangement, ()) if tokens else ():
            run = setting.countscope(source, tokens[:1])
            yield trial(f"{arrangement}_{count}", role, source, run, source.stimulus[count]) | {"group": ""}


def emergence(setting: Setting, counts: Design) -> Iterator[Row]:
    """Claim 8: read the last token of lists of several lengths, with only the layers up to L patched."""
    for series, role, n in product(setting.series(), roles(setting), counts.emerging):
        for layer in setting.depths(DEPTHS) if (tokens := carriers(series[n], role)[n]) else ():
            run = setting.countscope(series[n], tokens[:1], layers=range(layer + 1))
            yield trial("depth", role, series[n], run, n, window=f"L0-{layer}")


def shifts(setting: Setting, counts: Design) -> Iterator[Row]:
    """Claim 9: add the mean difference between two positions to a token, and read it with CountScope."""
    places = {"paper": setting.method.additive_layers.layers(len(setting.all_layers))} | windows(setting)
    sources = {"own": [series[LONGEST] for series in setting.series()], "animals": setting.prompts("animals")}
    typed = {prompt.id: prompt for prompt in setting.prompts("types") if prompt.n == LONGEST}.values()
    start = counts.shifted
    ends = [start + k for k in SHIFTS if start + k <= counts.most]
    wanted = {
        (role, count): [
            States(prompt.clean, tokens[0]) for prompt in typed if (tokens := carriers(prompt, role)[count])
        ]
        for role, count in product(roles(setting), [start, *ends])
    }
    by_prompt = sorted(
        (readout for each in wanted.values() for readout in each),
        key=lambda readout: (readout.run.prompt.ids, readout.run.prompt.image or b""),
    )
    states = setting.engine.read(by_prompt, "position means")
    means = {
        key: torch.from_numpy(np.mean([states[readout] for readout in each], axis=0))
        for key, each in wanted.items()
        if each
    }
    for items, role in product(sources, roles(setting)):
        vectors = {j: means[role, j] - means[role, start] for j in ends if {(role, j), (role, start)} <= means.keys()}
        for source, (window, layers), j in product(sources[items], places.items(), vectors):
            if token := carriers(source, role)[start][:1]:
                patched = setting.layers(layers)
                shifted = Run(source.encoded, (Add(token, patched, vectors[j][list(patched)]),))
                yield trial(
                    f"shift_{items}", role, source, setting.countscope(source, token, run=shifted), j, window=window
                )


def separators(setting: Setting, counts: Design) -> Iterator[Row]:
    """Claim 10: give every separator the last one's states, which keeps the count, or as its null the first one's."""
    for series, n in product(setting.series(), counts.copied):
        prompt, marks = series[n], series[n].separators
        last, first = (
            Run(prompt.encoded, (setting.swap(marks, prompt.clean, (donor,) * len(marks)),))
            for donor in (marks[-1], marks[0])
        )
        yield trial("separators", "separator", prompt, last, n) | {"null": Probability(first, n)}


def regions(setting: ImageSetting, counts: Design) -> Iterator[Row]:
    """Claims 3 and 11, offline: read the objects, as many background tokens, and the last object with its ring."""
    for series in setting.series():
        for source in (series[n] for n in FEW[1:]):
            background, rng = (
                setting.background(source),
                stream(source.stimulus["seed"], "background", source.n),
            )
            places = {
                "item": source.items,
                "background": background[-source.n :],
                "scattered": tuple(sorted(rng.sample(background, source.n))),
            }
            for role, tokens in places.items():
                yield trial("region", role, source, setting.countscope(source, tokens, offline=True), source.n)
        for source in (series[n] for n in (3, 4, 5, 7, 8, 9)):
            row = trial(
                "ring", "item", source, setting.countscope(source, setting.item(source, -1), offline=True), source.n
            )
            yield row | {"subset": "few" if source.n in FEW else "many"}


def measure(job: Job) -> Tables:
    """Every seed draws samples in either precision, so that both judge a claim on the same prompts."""
    vision, seeds = bool(job.model.family.vision), job.profile.seeds
    setting = (ImageSetting if vision else TextSetting).of(job, seeds)
    series = max(job.profile.controls.series, ceil(LEAST_SERIES / len(seeds)))
    limits = {"series": series, "animals": series, "groups": GROUPED_LISTS * series}
    setting.stimuli = [row for row in setting.stimuli if row["sample"] < limits.get(row["set"], LONGEST)]
    tables = setting.step("map_task", task)
    counts = countable(setting, tables["map_task"], job.params.claims.does_task)
    experiments = [checks, context_or_question, last_token, own_position, continued, greatest, types, emergence, shifts]
    for experiment in [*experiments, regions if vision else separators]:
        tables |= setting.step(f"map_{experiment.__name__}", experiment, counts)
    return tables
