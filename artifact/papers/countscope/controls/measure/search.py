"""Our tests of the countscope paper's claims, at each role of token and each window of layers.

A model may keep its count elsewhere than the paper's models do, for example in the separators instead of the items. So
each test is run at every such place, with a matched null. A row is one patched run, with the answer that the claim
expects. The rows of one `group` differ only in the donor's count, so each serves as the null of the others.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from math import ceil
from typing import NamedTuple

import numpy as np
import pandas as pd

from artifact.papers.countscope.measure.counter import transplant
from artifact.papers.countscope.measure.latent import position_means, prompts_to_shift
from artifact.papers.countscope.measure.localise import aligned
from artifact.papers.countscope.measure.setting import CountingPrompt, ImageSetting, Positions, Setting, distribution
from artifact.papers.countscope.params import COUNTS, FEW, LAYOUTS, LONGEST, SHIFTS
from artifact.patching.engine import Row
from artifact.patching.runs import Add, Probability, Run
from artifact.study.experiment import Job, Tables
from artifact.study.seeding import stream

WINDOWS = 6  # The model's layers are divided into this many windows.
DEPTHS = 12  # The most depths at which a count's emergence is looked for.
PATCHED = 2  # The k of the paper's strongest results.
GROUPED_LISTS = 4  # How many lists in groups are read, for each series and each arrangement of the groups.
LEAST_SERIES = 3  # Over all seeds, so that one series can select a place and two can test it.

PromptPair = tuple[CountingPrompt, CountingPrompt]  # A source and a target.
Trials = dict[int, Sequence[int]]  # For each count of a target, the counts of its sources.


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
    """Return the two kinds of token that could hold the count."""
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
    """Return the windows of layers, by name."""
    edges = sorted(set(np.linspace(0, len(setting.all_layers), WINDOWS + 1).round().astype(int).tolist()))
    return {f"L{start}-{stop - 1}": range(start, stop) for start, stop in pairwise(edges)}


def moved(setting: Setting, pair: PromptPair, role: str, counts: dict[int, int], layers: range) -> Run | None:
    """Return the target with its tokens of a role patched from the source's, or None if either lacks those tokens.

    `counts` maps the count of each token of the target to the count of its donor in the source.
    """
    source, target = pair
    slots, donors = carriers(target, role), carriers(source, role)
    counts = {ours: theirs for ours, theirs in counts.items() if ours in slots}  # No separator announces the first.
    moves = {slot: donors[theirs][0] for ours, theirs in counts.items() if donors[theirs] for slot in slots[ours]}
    if not moves or not all(donors[theirs] for theirs in counts.values()):
        return None
    return Run(target.encoded, (setting.swap(tuple(moves), source.clean, tuple(moves.values()), layers),))


def trial(
    test: str, role: str, source: CountingPrompt, run: Run, expected: int, group: object = "", window: str = "all"
) -> Row:
    """Return the row of one patched run: its labels, the expected answer, and readouts of P(1) to P(9)."""
    series = source.stimulus["seed"], source.stimulus["sample"]
    labels = {"test": test, "role": role, "window": window, "group": f"{series} {group}", "expected": expected}
    labels |= {"sample": source.stimulus["sample"], "prompt": f"{source.id} for {expected} {group}"}
    return source.labels | labels | distribution(run)


def each_pair(setting: Setting, layout: str, trials: Trials) -> Iterator[PromptPair]:
    """Yield the source and the target of each trial, in every series."""
    for series, (target, sources) in product(setting.series(layout), trials.items()):
        yield from ((series[source], series[target]) for source in sources)


def task(setting: Setting) -> Iterator[Row]:
    """Check whether the model can count the clean prompts."""
    for layout in LAYOUTS:
        for series in setting.series(layout):
            yield from (trial(f"task_{layout}", "none", series[n], series[n].clean, n) for n in COUNTS[1:])


def countable(setting: Setting, clean: pd.DataFrame, enough: float) -> Design:
    """Choose the range from the clean prompts alone: up to nine if the model counts six to nine, and else five."""
    many = clean[(clean["test"] == f"task_{setting.layout}") & (clean["n"] > FEW[-1])]
    return TO_NINE if np.mean([row[f"p{row['n']}"] for _, row in many.iterrows()]) >= enough else TO_FIVE


def checks(setting: Setting, counts: Design) -> Iterator[Row]:
    """As a positive control, check that patching the whole list or image transfers its count."""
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
        runs = {role: moved(setting, (source, target), role, {target.n: source.n}, layers) for role in roles(setting)}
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


def _with_last_tokens(setting: Setting, pair: PromptPair, role: str, k: int, last_slot: int) -> Run | None:
    """Return the target with the source's last k tokens of a role patched in, ending at the count `last_slot`."""
    if role == "both":
        return transplant(setting, *pair, role, k, into=last_slot - k)
    return moved(setting, pair, role, {last_slot - back: pair[0].n - back for back in range(k)}, setting.all_layers)


def continued(setting: Setting, counts: Design) -> Iterator[Row]:
    """Claim 5: put the source's last two tokens of a role first in the target."""
    for layout in LAYOUTS:
        for (source, target), role in product(each_pair(setting, layout, counts.continued), _spans(setting)):
            last_slot = PATCHED + (counts.separators_lag if role == "separator" else 0)
            if run := _with_last_tokens(setting, (source, target), role, PATCHED, last_slot):
                yield trial(f"continued_{layout}", role, source, run, source.n + target.n - last_slot, group=target.n)


def greatest(setting: Setting, counts: Design) -> Iterator[Row]:
    """Claim 6: put the source's last tokens last in the target. A smaller source holds less than the other tokens."""
    for (source, target), role in product(each_pair(setting, "first", counts.greatest), _spans(setting)):
        n, replaced = target.n, counts.replaced
        if run := _with_last_tokens(setting, (source, target), role, replaced, n):
            row = trial("greatest", role, source, run, max(source.n, n - replaced), group=n)
            yield row | {"subset": "equal" if source.n == n else "larger" if source.n > n else "smaller"}


def types(setting: Setting, counts: Design) -> Iterator[Row]:
    """Claim 7: read the last token of a list in groups, and score each count that it could hold."""
    scored = {"grouped": ("type_count", "n"), "interrupted": ("last_group", "type_count")}
    for source, role in product(setting.prompts("groups"), roles(setting)):
        tokens, arrangement = carriers(source, role)[source.n], source.stimulus["category"]
        if tokens and arrangement in scored:
            run = setting.countscope(source, tokens[:1])
            for count in scored[arrangement]:
                yield trial(f"{arrangement}_{count}", role, source, run, source.stimulus[count]) | {"group": ""}


def emergence(setting: Setting, counts: Design) -> Iterator[Row]:
    """Claim 8: read the last token of lists of several lengths, with only the layers up to L patched."""
    for series, role, n in product(setting.series(), roles(setting), counts.emerging):
        if tokens := carriers(series[n], role)[n]:
            for layer in setting.depths(DEPTHS):
                run = setting.countscope(series[n], tokens[:1], layers=range(layer + 1))
                yield trial("depth", role, series[n], run, n, window=f"L0-{layer}")


def shifts(setting: Setting, counts: Design) -> Iterator[Row]:
    """Claim 9: add the mean difference between two positions to a token, and read it with CountScope."""
    places = {"paper": setting.method.additive_layers.layers(len(setting.all_layers))} | windows(setting)
    sources, start = prompts_to_shift(setting), counts.shifted
    ends = [start + k for k in SHIFTS if start + k <= counts.most]

    def first_carriers(prompt: CountingPrompt) -> dict[tuple[str, int], int]:
        keys = product(roles(setting), [start, *ends])
        return {(role, count): tokens[0] for role, count in keys if (tokens := carriers(prompt, role)[count])}

    means = position_means(setting, first_carriers, sort=True)
    for items, role in product(sources, roles(setting)):
        vectors = {j: means[role, j] - means[role, start] for j in ends if {(role, j), (role, start)} <= means.keys()}
        for source, (window, layers), j in product(sources[items], places.items(), vectors):
            if token := carriers(source, role)[start][:1]:
                patched = setting.layers(layers)
                shifted = Run(source.encoded, (Add(token, patched, vectors[j][list(patched)]),))
                reading = setting.countscope(source, token, run=shifted)
                yield trial(f"shift_{items}", role, source, reading, j, window=window)


def separators(setting: Setting, counts: Design) -> Iterator[Row]:
    """Claim 10: give every separator the last one's states, which keeps the count, or as its null the first one's."""
    for series, n in product(setting.series(), counts.copied):
        prompt, marks = series[n], series[n].separators
        swaps = (setting.swap(marks, prompt.clean, (donor,) * len(marks)) for donor in (marks[-1], marks[0]))
        last, first = (Run(prompt.encoded, (swap,)) for swap in swaps)
        yield trial("separators", "separator", prompt, last, n) | {"null": Probability(first, n)}


def regions(setting: ImageSetting, counts: Design) -> Iterator[Row]:
    """Claims 3 and 11, offline: read the objects, as many background tokens, and the last object with its ring."""
    for series in setting.series():
        for source in (series[n] for n in FEW[1:]):
            background = setting.background(source)
            drawn = stream(source.stimulus["seed"], "background", source.n).sample(background, source.n)
            places = {"item": source.items, "background": background[-source.n :], "scattered": tuple(sorted(drawn))}
            for role, tokens in places.items():
                yield trial("region", role, source, setting.countscope(source, tokens, offline=True), source.n)
        for source in (series[n] for n in (3, 4, 5, 7, 8, 9)):
            run = setting.countscope(source, setting.item(source, -1), offline=True)
            yield trial("ring", "item", source, run, source.n) | {"subset": "few" if source.n in FEW else "many"}


def measure(job: Job) -> Tables:
    """Run every test. All seeds are used in either precision, so that both judge a claim on the same prompts."""
    seeds = job.profile.seeds
    setting = Setting.of(job, seeds)
    series = max(job.profile.controls.series, ceil(LEAST_SERIES / len(seeds)))
    limits = {"series": series, "animals": series, "groups": GROUPED_LISTS * series}
    setting.stimuli = [row for row in setting.stimuli if row["sample"] < limits.get(row["set"], LONGEST)]
    tables = setting.step("map_task", task)
    counts = countable(setting, tables["map_task"], job.params.claims.does_task)
    experiments = [checks, context_or_question, last_token, own_position, continued, greatest, types, emergence, shifts]
    for experiment in [*experiments, regions if job.model.family.vision else separators]:
        tables |= setting.step(f"map_{experiment.__name__}", experiment, counts)
    return tables
