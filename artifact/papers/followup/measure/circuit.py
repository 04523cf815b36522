"""followup-circuit: which heads count a list with commas, and what goes wrong in one with spaces?

`heads.py` finds the heads, and this module tests them on new lists. `running_count.py` and `failure.py` then locate
the failure.
"""

from collections.abc import Iterator
from itertools import cycle, product

import numpy as np
import pandas as pd

from artifact.base.layers import layer_index
from artifact.papers.followup.measure import failure, heads, running_count
from artifact.papers.followup.measure.heads import ChosenHeads, ListPair, patched
from artifact.papers.followup.measure.task import FollowupTask
from artifact.papers.followup.params import COUNTS, FORMATS
from artifact.papers.followup.stimuli import PADDED_BY
from artifact.patching.engine import Row
from artifact.patching.runs import LogitDifference
from artifact.study.experiment import Job, Tables

WATCHED = 8  # The attention of at most so many heads is recorded.


def pairs_of_kind(task: FollowupTask, kind: str, wording: str) -> Iterator[ListPair]:
    """Yield test pairs. In `plain` ones the count is the length, and in `padded` and `mixed` ones it is not."""
    if kind == "plain":
        yield from heads.plain_pairs(task, "test", wording)
        return
    rng = task.rng("pairs", kind, wording)
    for (word, *counts), order in zip(heads.count_pairs(task, "test"), cycle((1, -1))):
        rows = task.stimuli(kind, word)
        if kind == "mixed":
            both = [rng.choice([row["items"] for row in rows if row["count"] == n]).tolist() for n in counts]
        else:
            padded = rows[rng.integers(len(rows))]
            both = [padded["items"], padded["count"] + PADDED_BY][::order]
        source, target = (task.word_list(word, items, "commas", wording) for items in both)
        if len(source.prompt.tokens) == len(target.prompt.tokens):  # A word of several tokens would spoil that.
            yield ListPair(source, target)


def judging(task: FollowupTask, kind: str, circuit: ChosenHeads) -> Iterator[Row]:
    """Patch the chosen heads, or random ones from the same layers, on new words, counts and wordings.

    Each row has the log odds of the source's count against the target's: for its run, and for the two unedited lists.
    `alone` runs the source with every other head held at the target's values, which tests if the heads are enough.
    """
    chosen, rng = circuit.heads, task.rng("random heads", kind)
    others = [head for head in product(task.model.layers, task.model.heads) if head not in chosen]
    for wording in (task.params.fitted_wording, *task.params.test_wordings):
        for index, pair in enumerate(pairs_of_kind(task, kind, wording)):
            source, target = pair.source, pair.target
            sets = [("chosen", chosen), *((role, some) for role, some in circuit._asdict().items() if some)]
            sets += [("random", heads.random_like(task, chosen, circuit, rng)) for _ in range(task.params.random)]
            runs = [
                (name, target, patched(task, pair.ending(target), pair.ending(source), some)) for name, some in sets
            ]
            runs.append(("alone", source, patched(task, pair.ending(source), pair.ending(target), others)))
            counts = [task.job.model.number(case.count, target.prompt.encoded.ending) for case in (source, target)]
            ends = {end: LogitDifference(getattr(pair, end).prompt.clean, *counts) for end in ("source", "target")}
            for name, case, run in runs:
                odds = {"set": name, "pair": f"{wording} {index}", "odds": LogitDifference(run.run, *counts), **ends}
                yield task.scored(case, run, source.count) | odds


def attention(task: FollowupTask, leaders: pd.DataFrame) -> Iterator[Row]:
    """Say where each head looks in a long list: a builder from the last mark, a reader from where it matters most."""
    for word, form in product(task.few_words("test"), FORMATS):
        case = task.word_list(word, COUNTS[-1], form)
        tokens, marks = case.prompt.tokens, case.marks
        weights = task.model.attention(marks[-1].onward())
        for head in leaders.itertuples():
            query = marks[-1] if head.role == "builder" else tokens[head.position]
            earlier = [position for position in marks.positions if position < query.positions[0]]
            target = np.full(len(tokens), "elsewhere", object)
            target[[*case.prompt.items.positions]] = "other_items"
            target[earlier], target[earlier[-1]] = "earlier_marks", "latest_mark"
            of_head = weights[query.positions[0] - marks.positions[-1], layer_index(head.layer), head.head]
            labels = case.labels | {"layer": head.layer, "head": head.head} | task.record(prompt=case.prompt)
            yield from (labels | {"to": to, "weight": w} for to, w in pd.Series(of_head).groupby(target).sum().items())


def measure(job: Job) -> Tables:
    """Find and test the heads, and then locate the failure, in the first wording and in the bare one."""
    task = FollowupTask(job)
    circuit = ChosenHeads.of(tables := heads.find(task))
    if "heads" in tables:
        tables |= task.step("attention", attention, tables["heads"].query("chosen").head(WATCHED))
        for kind in ("plain", "padded", "mixed"):
            tables |= task.step(f"judged_{kind}", judging, kind, circuit)
    layers = {}  # Each format is read at a layer that is chosen for it.
    for form in FORMATS:
        layers[form], search = running_count.choose_layer(task, form)
        tables |= search
    for setting, wording in {"first": task.params.fitted_wording, "bare": task.params.bare}.items():
        twins, answers = failure.failing_lists(task, setting, wording)
        tables |= answers
        for form, layer in layers.items():
            tables |= task.step(f"readings_{setting}_{form}", running_count.readings, "test", form, [layer], wording)
        swept = task.depths if setting == "first" else sorted({*layers.values()})
        tables |= task.step(f"transplants_{setting}", failure.transplants, twins, swept)
        tables |= task.step(f"head_patches_{setting}", failure.head_patches, twins, circuit)
        tables |= task.step(f"mlps_{setting}", failure.mlp_ablations, twins)
    return tables
