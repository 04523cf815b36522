"""Can the failure on lists with spaces be mended from inside?

Each remedy is fitted on some words and counts. On a new prompt it gets only the tokens, never the count.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from artifact.notebook.edits import Edited
from artifact.notebook.probes import Probe
from artifact.papers.followup.measure.task import DIGIT_TEXTS, Case, FollowupTask, Row
from artifact.papers.followup.params import DIGITS, FORMATS
from artifact.patching.marked_prompts import Tokens
from artifact.study.experiment import Job, Tables

CUTS = 3  # Of each ordinary text.


@dataclass(frozen=True)
class Remedy:
    layer: int
    edit: Callable[[Sequence[Tokens]], list[Edited]]  # Given each prompt's items.


def last_of(items: Tokens) -> Tokens:
    return items.prompt.tokens[-1]


def best(bench: FollowupTask, cases: list[Case], tried: list[Remedy]) -> Remedy:
    """Return the one that gives the right answers the most probability."""
    by_remedy = [remedy.edit([case.prompt.items for case in cases]) for remedy in tried]
    runs = [run for of_case in zip(*by_remedy, strict=True) for run in of_case]
    chances = bench.model.probability(runs, [str(case.n) for case in cases for _ in tried])
    return tried[chances.reshape(len(cases), -1).mean(axis=0).argmax()]


def without_writer(bench: FollowupTask, spaces: list[Case]) -> Remedy:
    """Zero one late MLP at the last token."""

    def edit(layer: int, lists: Sequence[Tokens]) -> list[Edited]:
        return [bench.model.at(last_of(items), "mlp_out", layer).zero() for items in lists]

    late = bench.model.layers[len(bench.model.layers) // 2 :]
    return best(bench, spaces, [Remedy(layer, partial(edit, layer)) for layer in late])


def toward_commas(bench: FollowupTask, spaces: list[Case], commas: list[Case], *, at_items: bool) -> Remedy:
    """Add the mean difference between the formats: at the last token, or at each item toward a comma's state."""

    def mean(cases: list[Case], role: str) -> np.ndarray:
        tokens = [case.prompt[role] if at_items else case.last for case in cases]
        return np.concatenate(bench.model.at(tokens[0], "resid_post").values_at(tokens)).mean(axis=0)

    def edit(layer: int, lists: Sequence[Tokens]) -> list[Edited]:
        places = (items if at_items else last_of(items) for items in lists)
        return [bench.model.at(tokens, "resid_post", layer).add(difference[layer - 1]) for tokens in places]

    difference = mean(commas, "separators") - mean(spaces, "items")
    return best(bench, spaces, [Remedy(layer, partial(edit, layer)) for layer in bench.depths])


def from_probe(bench: FollowupTask, cases: list[Case]) -> Remedy:
    """Round a probe's reading, and add that digit's output direction to the last state, at that state's own norm.

    The layer is the one whose probe does best on a word that it was not fitted on.
    """
    model, rows = bench.model, bench.model.output_rows(DIGIT_TEXTS, bench.sample)
    fit, check = ([case for case in cases if (case.word == cases[-1].word) == held] for held in (False, True))
    probes = model.fit_probes([case.last for case in fit], [case.n for case in fit], bench.depths, "resid_post")
    states, truth = bench.states([case.last for case in check]), [case.n for case in check]
    layer = min(probes, key=lambda layer: np.abs(probes[layer].reading(states[:, layer - 1]) - truth).mean())

    def edit(probe: Probe, lists: Sequence[Tokens]) -> list[Edited]:
        tokens = [*map(last_of, lists)]
        read = bench.states(tokens)
        digits = probe.reading(read[:, layer - 1]).round().clip(DIGITS[0], DIGITS[-1]).astype(int)
        toward = rows[digits - DIGITS[0]] - rows.mean(axis=0)
        toward *= (np.linalg.norm(read[:, -1], axis=1) / np.linalg.norm(toward, axis=1))[:, None]
        return [model.at(at, "resid_post", model.layers[-1]).add(own) for at, own in zip(tokens, toward, strict=True)]

    return Remedy(layer, partial(edit, probes[layer]))


def remedies(bench: FollowupTask) -> dict[str, Remedy]:
    """The probe of `plain` lists is a control. It may read only the prompt's length."""
    counts = bench.own.counts.fit
    spaces, commas = (bench.cases("plain", "fit", form, counts) for form in ("spaces", "commas"))
    return {
        "writer": without_writer(bench, spaces),
        "format": toward_commas(bench, spaces, commas, at_items=False),
        "items": toward_commas(bench, spaces, commas, at_items=True),
        "probe": from_probe(bench, bench.cases("mixed", "fit", "spaces", counts)),
        "length": from_probe(bench, spaces),
    }


def answering(bench: FollowupTask, form: str, wording: str, fitted: dict[str, Remedy]) -> Iterator[Row]:
    """Generate the answers to new words and counts, without a remedy and with each."""
    cases = bench.cases("plain", "test", form, bench.own.counts.test, wording)
    edited = [remedy.edit([case.prompt.items for case in cases]) for remedy in fitted.values()]
    runs = [run for of_case in zip([case.prompt for case in cases], *edited, strict=True) for run in of_case]
    for (case, name), run, answer in zip(product(cases, ["none", *fitted]), runs, bench.answers(runs), strict=True):
        labels = {"remedy": name, "layer": fitted[name].layer if name in fitted else None}
        yield case.labels | labels | answer | bench.record(run=run)


def ordinary_text(bench: FollowupTask, fitted: dict[str, Remedy]) -> Iterator[Row]:
    """No remedy knows a counting prompt from any other. Here, every token but the first stands for an item."""
    model = bench.model
    for text in bench.own.texts:
        tokens = model.text(text).tokens
        ends = sorted({max(2, len(tokens) * cut // (CUTS + 1)) for cut in range(1, CUTS + 1)})
        lists = [tokens[1:end].cut() for end in ends]
        clean = [items.prompt for items in lists]
        runs = [run for remedy in fitted.values() for run in remedy.edit(lists)]
        following = [written.reply.string for written in model.generate([*clean, *runs], 1)]
        for index, (run, divergence) in enumerate(zip(runs, model.kl(runs), strict=True)):
            after, before = following[len(clean) + index], following[index % len(clean)]
            labels = {"text": text, "remedy": [*fitted][index // len(clean)], "before": before, "reply": after}
            yield labels | {"kl": divergence} | bench.record(run=run)


def measure(job: Job) -> Tables:
    bench = FollowupTask(job)
    fitted = remedies(bench)
    tables = bench.step("texts", ordinary_text, fitted)
    for form, wording in product(FORMATS, bench.own.wordings):
        tables |= bench.step(f"answers_{form}_{wording}", answering, form, wording, fitted)
    return tables
