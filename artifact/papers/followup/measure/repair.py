"""Can an intervention on the model's activations fix its failure on lists with spaces?

Each intervention is fitted on some words and counts. On a new prompt it gets only the tokens, never the count.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from artifact.base.layers import layer_index
from artifact.notebook.edits import Edited
from artifact.notebook.probes import Probe
from artifact.papers.followup.measure.task import DIGIT_TEXTS, FollowupTask, WordList
from artifact.papers.followup.params import DIGITS, FORMATS
from artifact.patching.engine import Row
from artifact.patching.marked_prompts import Tokens
from artifact.study.experiment import Job, Tables

CUTS = 3  # Each ordinary text is cut short at this many places, and the next token is compared there.


@dataclass(frozen=True)
class Intervention:
    """A fitted edit of a prompt's activations at one layer."""

    layer: int
    edit: Callable[[Sequence[Tokens]], list[Edited]]  # Given each prompt's items.


def last_of(items: Tokens) -> Tokens:
    """Return the last token of the prompt that these items are in."""
    return items.prompt.tokens[-1]


def best(task: FollowupTask, cases: list[WordList], tried: list[Intervention]) -> Intervention:
    """Return the intervention that gives the right answers the most probability."""
    by_intervention = [intervention.edit([case.prompt.items for case in cases]) for intervention in tried]
    runs = [run for of_case in zip(*by_intervention, strict=True) for run in of_case]
    chances = task.model.probability(runs, [str(case.n) for case in cases for _ in tried])
    return tried[chances.reshape(len(cases), -1).mean(axis=0).argmax()]


def without_writer(task: FollowupTask, spaces: list[WordList]) -> Intervention:
    """Zero one late MLP at the last token."""

    def edit(layer: int, lists: Sequence[Tokens]) -> list[Edited]:
        return [task.model.at(last_of(items), "mlp_out", layer).zero() for items in lists]

    late = task.model.layers[len(task.model.layers) // 2 :]
    return best(task, spaces, [Intervention(layer, partial(edit, layer)) for layer in late])


def toward_commas(
    task: FollowupTask, spaces: list[WordList], commas: list[WordList], *, at_items: bool
) -> Intervention:
    """Add the mean difference between the formats: at the last token, or at each item toward a comma's state."""

    def mean(cases: list[WordList], role: str) -> np.ndarray:
        tokens = [case.prompt[role] if at_items else case.last for case in cases]
        return np.concatenate(task.model.at(tokens[0], "resid_post").values_at(tokens)).mean(axis=0)

    def edit(layer: int, lists: Sequence[Tokens]) -> list[Edited]:
        places = (items if at_items else last_of(items) for items in lists)
        return [task.model.at(tokens, "resid_post", layer).add(difference[layer_index(layer)]) for tokens in places]

    difference = mean(commas, "separators") - mean(spaces, "items")
    return best(task, spaces, [Intervention(layer, partial(edit, layer)) for layer in task.depths])


def from_probe(task: FollowupTask, cases: list[WordList]) -> Intervention:
    """Round a probe's reading, and add that digit's output direction to the last state, at that state's own norm.

    The layer is the one whose probe does best on a word that it was not fitted on.
    """
    model, rows = task.model, task.model.output_rows(DIGIT_TEXTS, task.sample)
    fit, check = ([case for case in cases if (case.word == cases[-1].word) == held] for held in (False, True))
    probes = model.fit_probes([case.last for case in fit], [case.n for case in fit], task.depths, "resid_post")
    states, truth = task.states([case.last for case in check]), [case.n for case in check]
    layer = min(probes, key=lambda at: np.abs(probes[at].reading(states[:, layer_index(at)]) - truth).mean())

    def edit(probe: Probe, lists: Sequence[Tokens]) -> list[Edited]:
        tokens = [*map(last_of, lists)]
        read = task.states(tokens)
        digits = probe.reading(read[:, layer_index(layer)]).round().clip(DIGITS[0], DIGITS[-1]).astype(int)
        toward = rows[digits - DIGITS[0]] - rows.mean(axis=0)
        toward *= (np.linalg.norm(read[:, -1], axis=1) / np.linalg.norm(toward, axis=1))[:, None]
        return [model.at(at, "resid_post", model.layers[-1]).add(row) for at, row in zip(tokens, toward, strict=True)]

    return Intervention(layer, partial(edit, probes[layer]))


def interventions(task: FollowupTask) -> dict[str, Intervention]:
    """Fit every intervention. `length` is a control: a probe of plain lists may read only the prompt's length."""
    counts = task.params.counts.fit
    spaces, commas = (task.cases("plain", "fit", form, counts) for form in ("spaces", "commas"))
    return {
        "writer": without_writer(task, spaces),
        "format": toward_commas(task, spaces, commas, at_items=False),
        "items": toward_commas(task, spaces, commas, at_items=True),
        "probe": from_probe(task, task.cases("mixed", "fit", "spaces", counts)),
        "length": from_probe(task, spaces),
    }


def answering(task: FollowupTask, form: str, wording: str, fitted: dict[str, Intervention]) -> Iterator[Row]:
    """Generate the answers to new words and counts, without an intervention and with each."""
    cases = task.cases("plain", "test", form, task.params.counts.test, wording)
    edited = [intervention.edit([case.prompt.items for case in cases]) for intervention in fitted.values()]
    runs = [run for of_case in zip([case.prompt for case in cases], *edited, strict=True) for run in of_case]
    for (case, name), run, answer in zip(product(cases, ["none", *fitted]), runs, task.answers(runs), strict=True):
        labels = {"remedy": name, "layer": fitted[name].layer if name in fitted else None}
        yield case.labels | labels | answer | task.record(run=run)


def ordinary_text(task: FollowupTask, fitted: dict[str, Intervention]) -> Iterator[Row]:
    """Measure each intervention's side effects on ordinary text, as none can tell a counting prompt from any other.

    Every token but the first is treated as an item.
    """
    model = task.model
    for text in task.params.texts:
        tokens = model.text(text).tokens
        ends = sorted({max(2, len(tokens) * cut // (CUTS + 1)) for cut in range(1, CUTS + 1)})
        lists = [tokens[1:end].cut() for end in ends]
        clean = [items.prompt for items in lists]
        runs = [run for intervention in fitted.values() for run in intervention.edit(lists)]
        following = [written.reply.string for written in model.generate([*clean, *runs], 1)]
        for index, (run, divergence) in enumerate(zip(runs, model.kl(runs), strict=True)):
            after, before = following[len(clean) + index], following[index % len(clean)]
            labels = {"text": text, "remedy": [*fitted][index // len(clean)], "before": before, "reply": after}
            yield labels | {"kl": divergence} | task.record(run=run)


def measure(job: Job) -> Tables:
    """Fit the interventions, and test them on ordinary text and on new lists."""
    task = FollowupTask(job)
    fitted = interventions(task)
    tables = task.step("texts", ordinary_text, fitted)
    for form, wording in product(FORMATS, task.params.wordings):
        tables |= task.step(f"answers_{form}_{wording}", answering, form, wording, fitted)
    return tables
