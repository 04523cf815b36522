"""Does the model use the count that a probe reads, and which account of its failure fits?

Everything is read and edited at the prompt's last token, in a layer's output.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import softmax

from artifact.base.layers import layer_index
from artifact.notebook.edits import Edited
from artifact.notebook.probes import Probe
from artifact.papers.followup.measure.task import DIGIT_TEXTS, FollowupTask, WordList, centred_by_word
from artifact.papers.followup.params import DIGITS, SETTINGS
from artifact.patching.engine import Row
from artifact.study.experiment import Job, Tables

MOVE = 2  # By how many counts a state is steered, both up and down.
Probes = dict[int, Probe]


def fitted(task: FollowupTask, cases: Sequence[WordList], values: Sequence[int]) -> Probes:
    """Fit a probe for these values at each depth."""
    return task.model.fit_probes([case.last for case in cases], values, task.depths, "resid_post")


def unit(vector: np.ndarray) -> np.ndarray:
    """Return the vector scaled to length 1, unless it is zero."""
    return vector / (np.linalg.norm(vector) or 1)


def reading(task: FollowupTask, setting: str, probes: Probes) -> Iterator[Row]:
    """Read the count in lists of one length, of new words. Also give the direction's cosine with the digits' rows."""
    cases, rng = task.cases("mixed", "test", setting), task.rng("cosines", setting)
    states = task.states([case.last for case in cases])
    rows = np.stack([*map(unit, task.model.output_rows(DIGIT_TEXTS, task.sample))])
    for layer, probe in probes.items():
        errors = centred_by_word(cases, probe.reading(states[:, layer_index(layer)]) - [case.n for case in cases])
        for case, error in zip(cases, errors, strict=True):
            directions = {"cosine": unit(probe.weights), "random_cosine": unit(rng.standard_normal(len(rows[0])))}
            cosines = {name: abs(rows @ direction).max() for name, direction in directions.items()}
            yield case.labels | {"layer": layer, "error": error} | cosines | task.record(prompt=case.prompt)


def steering(task: FollowupTask, setting: str, probes: Probes) -> Iterator[Row]:
    """Move a plain list's state by two counts each way, or take its count out, along each of several directions.

    `probe` is the shortest move that changes the probe's reading, and `shift` the move that the states themselves
    make with the count. `length` is theirs with the list's length. `whole` puts in the state of another count, which
    is the most that a move there could do. Each random direction has the norm of the move that it is named for.
    """
    padded, rng = task.cases("padded", "fit", setting), task.rng("directions", setting)
    lengths, plain = fitted(task, padded, [case.length for case in padded]), task.cases("plain", "test", setting)
    states = task.states([case.last for case in plain])
    apart = centred_by_word(plain, states)
    movable = {index: case for index, case in enumerate(plain) if {case.n - MOVE, case.n + MOVE} <= {*DIGITS}}
    for index, case in movable.items():
        moves: list[tuple[int, str, np.ndarray]] = []  # Each has three vectors: up, down and out.
        for layer, probe in probes.items():
            centred, at_layer = apart[index, layer_index(layer)], states[:, layer_index(layer)]
            shortest = probe.weights / (probe.weights @ probe.weights or 1)
            steps = {"probe": shortest, "shift": probe.shift, "length": lengths[layer].shift}
            for name, step in steps.items():
                vectors = np.stack([MOVE * step, -MOVE * step, -(centred @ unit(step)) * unit(step)])
                moves.append((layer, name, vectors))
                for _ in range(task.params.random if name != "length" else 0):
                    direction = unit(rng.standard_normal(len(centred)))
                    moves.append((layer, f"random_{name}", np.outer(vectors @ unit(step), direction)))
            to_neighbours = at_layer[[index + MOVE, index - MOVE]] - at_layer[index]
            moves.append((layer, "whole", np.stack([*to_neighbours, -centred])))
        runs = [[*map(task.model.at(case.last, "resid_post", layer).add, three)] for layer, _, three in moves]
        chances = softmax(task.digit_logits([case.prompt, *(run for three in runs for run in three)]), axis=1)
        right, means = chances[:, DIGITS.index(case.n)], chances[1:].reshape(len(runs), 3, -1) @ DIGITS
        for (layer, name, _), (up, down, out), mean, left in zip(moves, runs, means, right[3::3], strict=True):
            values = {"slope": (mean[0] - mean[1]) / (2 * MOVE), "lost": right[0] - left}
            yield case.labels | {"layer": layer, "move": name} | values | task.record(up=up, down=down, out=out)


def ablations(task: FollowupTask, case: WordList) -> dict[tuple[str, int], Edited]:
    """Zero what one late MLP writes, or it and all after it, or what one late attention layer writes."""
    late, at = task.model.layers[len(task.model.layers) // 2 :], task.model.at
    return {
        **{("mlp", layer): at(case.last, "mlp_out", layer).zero() for layer in late},
        **{("mlps", layer): at(case.last, "mlp_out", range(layer, late.stop)).zero() for layer in late[:-1]},
        **{("attention", layer): at(case.last, "attn_out", layer).zero() for layer in late},
    }


def accounts(task: FollowupTask, setting: str) -> Iterator[Row]:
    """Test two accounts of the failure.

    If a late MLP overwrites the count, zeroing it fixes the answer. If the count never lies along the digits' output
    directions, no ablation does, and the lens does not show it even after its constant preferences are subtracted.
    """
    for split in ("fit", "test"):
        cases = task.cases("plain", split, setting, DIGITS[1:])
        answers, last = task.answers([case.prompt for case in cases]), [case.last for case in cases]
        lens = centred_by_word(cases, task.model.unembed(task.states(last), DIGIT_TEXTS, task.sample)[..., 1:])
        for case, answer, by_layer in zip(cases, answers, lens, strict=True):
            labels = case.labels | {"split": split} | answer
            for layer, top in zip(task.model.layers, by_layer.argmax(axis=1), strict=True):
                scores = {"test": "lens", "layer": layer, "top": DIGITS[1 + top]}
                yield labels | scores | task.record(prompt=case.prompt)
            if setting != "commas" and answer["answer"] != case.n:
                runs = ablations(task, case)
                tops = task.digit_logits([*runs.values()]).argmax(axis=1)
                for ((test, layer), run), top in zip(runs.items(), tops, strict=True):
                    yield labels | {"test": test, "layer": layer, "top": DIGITS[top]} | task.record(run=run)


def measure(job: Job) -> Tables:
    """Probe, steer and ablate in each setting."""
    task, tables = FollowupTask(job), dict[str, pd.DataFrame]()
    for setting in SETTINGS:
        mixed = task.cases("mixed", "fit", setting)
        probes = fitted(task, mixed, [case.n for case in mixed])
        tables |= task.step(f"reading_{setting}", reading, setting, probes)
        tables |= task.step(f"steering_{setting}", steering, setting, probes)
        tables |= task.step(f"accounts_{setting}", accounts, setting)
    return tables
