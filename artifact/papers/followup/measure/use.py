"""Does the model use the count that a probe reads, and which account of its failure fits?

All is read and edited at the prompt's last token, in a layer's output.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import softmax

from artifact.notebook.edits import Edited
from artifact.notebook.probes import Probe
from artifact.papers.followup.measure.task import DIGIT_TEXTS, Case, FollowupTask, Row, less_their_words_mean
from artifact.papers.followup.params import DIGITS, SETTINGS
from artifact.study.experiment import Job, Tables

MOVE = 2  # Counts, up and down.
Probes = dict[int, Probe]


def fitted(bench: FollowupTask, cases: Sequence[Case], values: Sequence[int]) -> Probes:
    return bench.model.fit_probes([case.last for case in cases], values, bench.depths, "resid_post")


def unit(vector: np.ndarray) -> np.ndarray:
    return vector / (np.linalg.norm(vector) or 1)


def reading(bench: FollowupTask, setting: str, probes: Probes) -> Iterator[Row]:
    """Read the count in lists of one length, of new words. Also give the direction's cosine with the digits' rows."""
    cases, rng = bench.cases("mixed", "test", setting), bench.rng("cosines", setting)
    states = bench.states([case.last for case in cases])
    rows = np.stack([*map(unit, bench.model.output_rows(DIGIT_TEXTS, bench.sample))])
    for layer, probe in probes.items():
        errors = less_their_words_mean(cases, probe.reading(states[:, layer - 1]) - [case.n for case in cases])
        for case, error in zip(cases, errors, strict=True):
            directions = {"cosine": unit(probe.weights), "random_cosine": unit(rng.standard_normal(len(rows[0])))}
            cosines = {name: abs(rows @ each).max() for name, each in directions.items()}
            yield case.labels | {"layer": layer, "error": error} | cosines | bench.record(prompt=case.prompt)


def steering(bench: FollowupTask, setting: str, probes: Probes) -> Iterator[Row]:
    """Move a plain list's state by two counts each way, or take its count out, along each of several directions.

    `probe` is the shortest move that changes the probe's reading, and `shift` the move that the states themselves
    make with the count. `length` is theirs with the list's length. `whole` puts in the state of another count, which
    is the most that a move there could do. Each random direction has the norm of the move that it is named for.
    """
    padded, rng = bench.cases("padded", "fit", setting), bench.rng("directions", setting)
    lengths, plain = fitted(bench, padded, [case.length for case in padded]), bench.cases("plain", "test", setting)
    states = bench.states([case.last for case in plain])
    apart = less_their_words_mean(plain, states)
    for index, case in (
        (index, case) for index, case in enumerate(plain) if {case.n - MOVE, case.n + MOVE} <= {*DIGITS}
    ):
        moves: list[tuple[int, str, np.ndarray]] = []  # Each has three vectors: up, down and out.
        for layer, probe in probes.items():
            own, others = apart[index, layer - 1], states[[index + MOVE, index - MOVE], layer - 1]
            shortest = probe.weights / (probe.weights @ probe.weights or 1)
            steps = {"probe": shortest, "shift": probe.shift, "length": lengths[layer].shift}
            for name, step in steps.items():
                vectors = np.stack([MOVE * step, -MOVE * step, -(own @ unit(step)) * unit(step)])
                moves.append((layer, name, vectors))
                for _ in range(bench.own.random if name != "length" else 0):
                    moves.append(
                        (layer, f"random_{name}", np.outer(vectors @ unit(step), unit(rng.standard_normal(len(own)))))
                    )
            moves.append((layer, "whole", np.stack([*(others - states[index, layer - 1]), -own])))
        runs = [
            [bench.model.at(case.last, "resid_post", layer).add(each) for each in three] for layer, _, three in moves
        ]
        chances = softmax(bench.digit_logits([case.prompt, *(run for three in runs for run in three)]), axis=1)
        right, means = chances[:, DIGITS.index(case.n)], chances[1:].reshape(len(runs), 3, -1) @ DIGITS
        for (layer, name, _), (up, down, out), mean, left in zip(moves, runs, means, right[3::3], strict=True):
            values = {"slope": (mean[0] - mean[1]) / (2 * MOVE), "lost": right[0] - left}
            yield case.labels | {"layer": layer, "move": name} | values | bench.record(up=up, down=down, out=out)


def ablations(bench: FollowupTask, case: Case) -> dict[tuple[str, int], Edited]:
    """Zero what one late MLP writes, or it and all after it, or what one late attention layer writes."""
    late, at = bench.model.layers[len(bench.model.layers) // 2 :], bench.model.at
    return {
        **{("mlp", layer): at(case.last, "mlp_out", layer).zero() for layer in late},
        **{("mlps", layer): at(case.last, "mlp_out", range(layer, late.stop)).zero() for layer in late[:-1]},
        **{("attention", layer): at(case.last, "attn_out", layer).zero() for layer in late},
    }


def accounts(bench: FollowupTask, setting: str) -> Iterator[Row]:
    """If a late MLP overwrites the count, zeroing it mends the answer. If the count never lies along the digits'
    directions, no ablation does, and no lens shows it, even with the lens's constant preferences taken out.
    """
    for split in ("fit", "test"):
        cases = bench.cases("plain", split, setting, DIGITS[1:])
        answers, last = bench.answers([case.prompt for case in cases]), [case.last for case in cases]
        lens = less_their_words_mean(cases, bench.model.unembed(bench.states(last), DIGIT_TEXTS, bench.sample)[..., 1:])
        for case, answer, by_layer in zip(cases, answers, lens, strict=True):
            labels = case.labels | {"split": split} | answer
            for layer, top in zip(bench.model.layers, by_layer.argmax(axis=1), strict=True):
                yield (
                    labels | {"test": "lens", "layer": layer, "top": DIGITS[1 + top]} | bench.record(prompt=case.prompt)
                )
            if setting != "commas" and answer["answer"] != case.n:
                runs = ablations(bench, case)
                for ((test, layer), run), logits in zip(
                    runs.items(), bench.digit_logits([*runs.values()]), strict=True
                ):
                    yield (
                        labels | {"test": test, "layer": layer, "top": DIGITS[logits.argmax()]} | bench.record(run=run)
                    )


def measure(job: Job) -> Tables:
    bench, tables = FollowupTask(job), dict[str, pd.DataFrame]()
    for setting in SETTINGS:
        mixed = bench.cases("mixed", "fit", setting)
        probes = fitted(bench, mixed, [case.n for case in mixed])
        tables |= bench.step(f"reading_{setting}", reading, setting, probes)
        tables |= bench.step(f"steering_{setting}", steering, setting, probes)
        tables |= bench.step(f"accounts_{setting}", accounts, setting)
    return tables
