"""Claim 4: does the model represent the count at the counts that it gets wrong?

In the paper's lists the count equals the length, so a probe may read only the prompt's length. Here all lists have one
length, and a filler word takes the remaining places. Even untrained weights average a prompt's embeddings, from which
a probe can read what share of the list one word takes. So a second probe is scored on words and fillers that it was
not fitted to.
"""

from collections.abc import Iterator
from itertools import cycle, product

import numpy as np
import pandas as pd

from artifact.base.near_ties import propagate
from artifact.papers.routing import rules
from artifact.papers.routing.controls.measure.probes import forget_training, probed_states
from artifact.papers.routing.controls.measure.task import ENOUGH_LENGTHS, ControlTask
from artifact.papers.routing.measure.probe import probe
from artifact.papers.routing.stimuli import Case
from artifact.study.experiment import Tables
from artifact.study.seeding import stream

COUNTS, LEAST_FILLERS, LEAST_WORDS = 8, 3, 2
ROUNDING = 1e-4  # The rounding error of fp32, as a share of a large feature.


def failing_counts(task: ControlTask) -> range:
    """Return the counts from the first at which the model settles on a wrong answer, or else around the paper's n."""
    _, lengths = rules.settled(task.sweep)
    first = lengths[0] if len(lengths) >= ENOUGH_LENGTHS else max(1, task.cases.params.n - COUNTS // 2 + 1)
    return range(first, first + COUNTS)


def mixed_lists(task: ControlTask) -> list[Case]:
    """Return lists of one length, for each word and each failing count, with the fillers at random places."""
    counts, words, stimuli = failing_counts(task), task.words(max(task.samples.words, LEAST_WORDS)), task.cases.params
    fillers = [word for word in stimuli.unique_words if word not in words] or stimuli.intruders
    length, rng = counts[-1] + LEAST_FILLERS, stream(task.seed, "mixed lists")
    drawn = product(zip(words, cycle(fillers)), counts, range(task.samples.mixed))
    return [
        Case(length, word, intruder=filler, at=tuple(sorted(rng.sample(range(length), length - count))))
        for (word, filler), count, _ in drawn
    ]


def scores(task: ControlTask, cases: list[Case], weights: str) -> Iterator[pd.DataFrame]:
    """Yield the scores of two probes.

    The first is fitted on the paper's word, and leaves out one count at a time. The second is fitted on all words,
    with each word's mean state subtracted, and leaves out one word at a time.
    """
    states, alpha = probed_states(task, cases, f"{weights} weights"), task.method.ridge_alpha
    counts, words = np.array([case.count for case in cases]), np.array([case.word for case in cases])
    # Zero the constant features. The probe standardises them, and could then read a count from their rounding errors.
    states *= states.std(axis=0) > ROUNDING * np.quantile(np.abs(states), 0.9, axis=(0, 2))[:, None]
    first = words == words[0]
    yield probe(states[first], [*counts[first]], alpha, [*counts[first]]).assign(weights=weights, left_out="counts")
    for word in set(words):
        states[words == word] -= states[words == word].mean(axis=0)
    yield probe(states, [*counts], alpha, [*words]).assign(weights=weights, left_out="words")


def probes(task: ControlTask) -> Tables:
    """Probe the lists with the trained weights and then with untrained ones, which overwrite the model's.

    It first checks whether the model counts the fillers too, as such a model has the same count for all these lists.
    """
    cases = mixed_lists(task)
    asked = [task.cases.intruded((1, 2), n, cases[0].intruder) for n in task.counted[-2:] if n > 3]
    answers = [task.short_answer(case).equals(case.n) for case in asked] if len(asked) > 1 else []
    fillers = propagate(lambda *counted: "yes" if counted and all(counted) else "no", *answers)
    counts = {"first_count": cases[0].count, "last_count": cases[-1].count}
    facts = [task.row(cases[0], name, "exact", count) for name, count in counts.items()]
    facts.append(task.row((asked or cases)[0], "counts_fillers", "exact", fillers))
    trained = list(scores(task, cases, "trained"))
    forget_training(task.model, task.seed)
    held = pd.concat([*trained, *scores(task, cases, "untrained")])
    return {"held": task.with_prompts(held, cases), "mixed": pd.DataFrame(facts)}
