"""Three controls on the paper's probe, which might read the prompt's length and not a count.

In the paper's lists the count equals the length. `fixed_length` therefore probes lists that all have one length, with
other words in the remaining places, and `untrained` applies the paper's probe to a model with untrained weights.

`held_count` tests claim 4: does the model represent the count at the counts that it gets wrong? Its lists have one
length too. But even untrained weights average a prompt's embeddings, from which a probe can read what share of the
list one word takes. So a second probe is scored on words and fillers that it was not fitted to.
"""

from collections.abc import Callable, Iterator
from itertools import cycle, product

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from artifact.base.near_ties import propagate
from artifact.models.matmul import Fp32Activations
from artifact.papers.routing import rules
from artifact.papers.routing.controls.measure.task import ENOUGH_LENGTHS, ControlTask
from artifact.papers.routing.measure.probe import probe
from artifact.papers.routing.stimuli import Case
from artifact.study.experiment import Tables
from artifact.study.seeding import stream
from artifact.study.untrained import forget_training

COUNTS, LEAST_FILLERS, LEAST_WORDS = 8, 3, 2
ROUNDING = 1e-4  # The rounding error of fp32, as a share of a large feature.


def paper_counts(task: ControlTask) -> range:
    """Return the counts on which the paper fits its probe."""
    return range(task.method.probe_from, task.model_params.probe_repeated_to + 1)


def probed_states(task: ControlTask, cases: list[Case], title: str) -> np.ndarray:
    """Return the last token's hidden states, computed in fp32.

    Lists of one length give states so similar that standardising them would magnify the rounding errors of bf16.
    """
    with Fp32Activations():
        return task.hidden_states([task.prompt(case) for case in cases], title)


def repeated_states(task: ControlTask) -> np.ndarray:
    """Return the states on which the paper fits its probe."""
    return probed_states(task, [task.cases.p1(n) for n in paper_counts(task)], "repeated words")


def fixed_length(task: ControlTask, repeated: Callable[[], np.ndarray]) -> Tables:
    """Fit a probe on lists that intruders fill up to one length, and also apply the paper's probe to them."""
    length, alpha, rng = task.controls.list_length, task.method.ridge_alpha, stream(task.seed, "fixed length")
    counts = [*range(min(task.method.probe_from, length - 2), length + 1)] * task.samples.lists
    cases = [task.cases.intruded(tuple(sorted(rng.sample(range(length), length - n))), length) for n in counts]
    # The list without intruders is drawn several times, and a copy of the left-out list would give its count away.
    cases = list(dict.fromkeys(cases))
    counts = [case.count for case in cases]
    states, readings = probed_states(task, cases, "fixed length"), []
    labels = pd.DataFrame(map(task.labels, cases))
    for layer in range(states.shape[1]):
        papers_probe = make_pipeline(StandardScaler(), Ridge(alpha))
        papers_probe.fit(repeated()[:, layer].astype(float), paper_counts(task))
        reading = papers_probe.predict(states[:, layer].astype(float))
        readings.append(labels.assign(layer=layer, count=counts, reading=reading))
    scores = task.with_prompts(probe(states, counts, alpha), cases)
    return {"fixed_probe": scores, "fixed_readings": pd.concat(readings)}


def untrained(task: ControlTask, repeated: Callable[[], np.ndarray]) -> pd.DataFrame:
    """Score the paper's probe before and after the weights are reinitialised. The model is unusable afterwards."""
    weights = {"trained": repeated()}
    forget_training(task.model, task.seed)
    weights["untrained"] = repeated_states(task)
    counts, alpha = paper_counts(task), task.method.ridge_alpha
    scores = (probe(states, counts, alpha).assign(weights=name) for name, states in weights.items())
    return task.with_prompts(pd.concat(scores), [task.cases.p1(n) for n in counts])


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


def held_out_scores(task: ControlTask, cases: list[Case], weights: str) -> Iterator[pd.DataFrame]:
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


def held_count(task: ControlTask) -> Tables:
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
    trained = list(held_out_scores(task, cases, "trained"))
    forget_training(task.model, task.seed)
    held = pd.concat([*trained, *held_out_scores(task, cases, "untrained")])
    return {"held": task.with_prompts(held, cases), "mixed": pd.DataFrame(facts)}
