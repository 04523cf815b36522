"""The tests behind the countscope claims, at each role and window of layers, each with its matched null.

A row is one patched run, with the answer that the claim expects of it. The rows of one `group` differ only in the
donor's count, so each is the others' null.
"""

from collections.abc import Iterator
from itertools import pairwise, product

import numpy as np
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
SHIFTED_ITEM = 3
GROUPED_LISTS = 4  # For each series and arrangement.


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
    moves = {slot: donors[theirs][0] for ours, theirs in counts.items() if donors[theirs] for slot in slots[ours]}
    if not moves or not all(donors[theirs] for theirs in counts.values()):
        return None
    return Run(target.encoded, (setting.swap(tuple(moves), source.clean, tuple(moves.values()), layers),))


def trial(
    test: str, role: str, source: CountingPrompt, run: Run, expected: int, group: object = "", window: str = "all"
) -> Row:
    series = source.stimulus["seed"], source.stimulus["sample"]
    labels = {"test": test, "role": role, "window": window, "group": f"{series} {group}", "expected": expected}
    return source.labels | labels | {"prompt": f"{source.id} for {expected} {group}"} | distribution(run)


def checks(setting: Setting) -> Iterator[Row]:
    """Does the model count these prompts, and does patching the whole list or image carry the count over?"""
    for layout in LAYOUTS:
        for series in setting.series(layout):
            yield from (trial(f"task_{layout}", "none", series[n], series[n].clean, n) for n in COUNTS[1:])
            for source in (series[n] for n in range(3, 7)):
                whole = aligned(setting, series[7].context, source.clean, source.context)
                yield trial(f"whole_{layout}", "context", source, Run(series[7].encoded, whole), source.n)


def context_or_question(setting: Setting) -> Iterator[Row]:
    """Claim 1: swap the context or the question offline, with the question last."""
    for series, part, n in product(setting.series("last"), ("context", "question"), range(3, 7)):
        patches = aligned(setting, getattr(series[7], part), series[n].clean, getattr(series[n], part))
        yield trial("offline", part, series[n], Run(series[7].encoded, patches, offline=True), n)


def last_token(setting: Setting) -> Iterator[Row]:
    """Claim 2: give a list of four the last token of a longer one, with the question last."""
    for series, (window, layers) in product(
        setting.series("last"), ({"all": setting.all_layers} | windows(setting)).items()
    ):
        target = series[4]
        for source in (series[n] for n in (6, 7, 8)):
            runs = {role: moved(setting, source, target, role, {4: source.n}, layers) for role in roles(setting)}
            runs["question"] = Run(
                target.encoded, (setting.swap(target.question, source.clean, source.question, layers),)
            )
            yield from (trial("last", role, source, run, source.n, window=window) for role, run in runs.items() if run)


def own_position(setting: Setting) -> Iterator[Row]:
    """Claim 4: read each token with CountScope. A separator is also scored for the count of the item before it."""
    for series, role in product(setting.series(), roles(setting)):
        source = series[FEW[-1] if isinstance(setting, ImageSetting) else LONGEST]
        for count, tokens in carriers(source, role).items():
            if count > 1 and tokens:
                run = setting.countscope(source, tokens[:1])
                yield trial("position", role, source, run, count)
                if role == "separator":
                    yield trial("position", "separator_alone", source, run, count - 1)


def _spans(setting: Setting) -> tuple[str, ...]:
    return roles(setting) if isinstance(setting, ImageSetting) else ("both", *roles(setting))


def continued(setting: Setting) -> Iterator[Row]:
    """Claim 5: put the source's last two tokens of a role first in the target."""
    for layout in LAYOUTS:
        for series, role, (n, donors) in product(
            setting.series(layout), _spans(setting), {4: (4, 5, 6, 7), 5: (4, 5, 6)}.items()
        ):
            last_slot = PATCHED + 1 if role == "separator" else PATCHED
            for source in map(series.__getitem__, donors):
                if role == "both":
                    run: Run | None = transplant(setting, source, series[n], role, PATCHED, into=0)
                else:
                    run = moved(setting, source, series[n], role, {last_slot - k: source.n - k for k in range(PATCHED)})
                if run:
                    yield trial(f"continued_{layout}", role, source, run, source.n + n - last_slot, group=n)


def greatest(setting: Setting) -> Iterator[Row]:
    """Claim 6: put them last instead. The smaller sources hold less than the tokens that remain."""
    for series, role, (n, donors) in product(
        setting.series("first"), _spans(setting), {7: (3, 4, 8, 9), 6: (3, 7, 8)}.items()
    ):
        for source in map(series.__getitem__, donors):
            if role == "both":
                run: Run | None = transplant(setting, source, series[n], role, PATCHED, into=n - PATCHED)
            else:
                run = moved(setting, source, series[n], role, {n - k: source.n - k for k in range(PATCHED)})
            if run:
                row = trial("greatest", role, source, run, max(source.n, n - PATCHED), group=n)
                yield row | {"subset": "larger" if source.n > n else "smaller"}


def types(setting: Setting) -> Iterator[Row]:
    """Claim 7: read the last token of a list in groups, and score each count that it could hold."""
    scored = {"grouped": ("type_count", "n"), "interrupted": ("last_group", "type_count")}
    for source, role in product(setting.prompts("groups"), roles(setting)):
        tokens, arrangement = carriers(source, role)[source.n], source.stimulus["category"]
        for count in scored.get(arrangement, ()) if tokens else ():
            run = setting.countscope(source, tokens[:1])
            yield trial(f"{arrangement}_{count}", role, source, run, source.stimulus[count]) | {"group": ""}


def emergence(setting: Setting) -> Iterator[Row]:
    """Claim 8: read the last token of lists of several lengths, with only the layers up to L patched."""
    depth = len(setting.all_layers)
    stops = sorted({*np.linspace(1, depth, min(depth, DEPTHS)).round().astype(int).tolist()})
    for series, role, n in product(setting.series(), roles(setting), (2, 3, 5, 7, 9)):
        for stop in stops if (tokens := carriers(series[n], role)[n]) else ():
            run = setting.countscope(series[n], tokens[:1], layers=range(stop))
            yield trial("depth", role, series[n], run, n, window=f"L0-{stop - 1}")


def shifts(setting: Setting) -> Iterator[Row]:
    """Claim 9: add the mean difference between two positions to a token, and read it with CountScope."""
    places = {"paper": setting.method.additive_layers.layers(len(setting.all_layers))} | windows(setting)
    sources = {"own": [series[LONGEST] for series in setting.series()], "animals": setting.prompts("animals")}
    typed = {prompt.id: prompt for prompt in setting.prompts("types") if prompt.n == LONGEST}.values()
    counts = [SHIFTED_ITEM, *(SHIFTED_ITEM + k for k in SHIFTS)]
    wanted = {
        (role, count): [
            States(prompt.clean, tokens[0]) for prompt in typed if (tokens := carriers(prompt, role)[count])
        ]
        for role, count in product(roles(setting), counts)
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
        vectors = {
            j: means[role, j] - means[role, SHIFTED_ITEM]
            for j in counts[1:]
            if {(role, j), (role, SHIFTED_ITEM)} <= means.keys()
        }
        for source, (window, layers), j in product(sources[items], places.items(), vectors):
            if token := carriers(source, role)[SHIFTED_ITEM][:1]:
                shifted = Run(source.encoded, (Add(token, setting.layers(layers), vectors[j]),))
                yield trial(
                    f"shift_{items}", role, source, setting.countscope(source, token, run=shifted), j, window=window
                )


def separators(setting: Setting) -> Iterator[Row]:
    """Claim 10: give every separator the last one's states, which keeps the count, or as its null the first one's."""
    for series, n in product(setting.series(), range(5, 9)):
        prompt, marks = series[n], series[n].separators
        last, first = (
            Run(prompt.encoded, (setting.swap(marks, prompt.clean, (donor,) * len(marks)),))
            for donor in (marks[-1], marks[0])
        )
        yield trial("separators", "separator", prompt, last, n) | {"null": Probability(first, n)}


def regions(setting: ImageSetting) -> Iterator[Row]:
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
            tokens = (source.items[-1], *setting.background(source, around=source.n - 1))
            row = trial("ring", "item", source, setting.countscope(source, tokens, offline=True), source.n)
            yield row | {"subset": "few" if source.n in FEW else "many"}


def measure(job: Job) -> Tables:
    vision, series = bool(job.model.family.vision), job.profile.controls.series
    setting = (ImageSetting if vision else TextSetting).of(job)
    limits = {"series": series, "animals": series, "groups": GROUPED_LISTS * series}
    setting.stimuli = [row for row in setting.stimuli if row["sample"] < limits.get(row["set"], LONGEST)]
    experiments = [checks, context_or_question, last_token, own_position, continued, greatest, types, emergence, shifts]
    tables: Tables = {}
    for experiment in [*experiments, regions if vision else separators]:
        tables |= setting.step(f"map_{experiment.__name__}", experiment)
    return tables
