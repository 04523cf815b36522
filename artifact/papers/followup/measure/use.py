"""followup-use: in what form does the model hold the count of a list with commas?

We average the states of each count over the fit words, at the last comma or at the last token. Then we put the mean of
one count into a list of a new word that has another count, and see whether the model answers with the mean's count.
Putting in only the part of the mean that lies in a subspace shows how many dimensions the model needs.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, permutations, product
from typing import Any

import numpy as np
import torch
from jaxtyping import Float

from artifact.base.layers import layer_index
from artifact.notebook.edits import Edited
from artifact.papers.followup.measure.probes import probing
from artifact.papers.followup.measure.task import FollowupTask, WordList, earliest_good_layer
from artifact.papers.followup.params import COUNTS, FORMATS
from artifact.patching.engine import Row
from artifact.patching.marked_prompts import Marked, Tokens
from artifact.patching.runs import Logit
from artifact.study.experiment import Job, Tables
from artifact.study.untrained import forget_training

Trial = tuple[WordList, int]  # A list, and the other count that it should be made to answer with.
Basis = Float[np.ndarray, "rank width"]
# The tokens that are edited. A count's state is read at the last of them.
PLACES: dict[str, Callable[[Marked], Tokens]] = {
    "commas": lambda prompt: prompt.separators,
    "last_token": lambda prompt: prompt.tokens[-1],
}
LAYERS_WITH_SUBSPACES = 2  # The chosen layer, and the next of the depths.
BATCH = 14


def trials(task: FollowupTask, split: str) -> list[Trial]:
    """Return a trial for each ordered pair of counts. The split's words take turns."""
    words = task.few_words(split) if split == "test" else task.params.words_of(split)
    drawn = sorted(zip(cycle(words), task.rng("trials", split).permutation([*permutations(COUNTS, 2)]).tolist()))
    return [(task.word_list(word, own, "commas"), wanted) for word, (own, wanted) in drawn]


@dataclass(frozen=True)
class CountMeans:
    """The mean state of each count at one place, at the input of every layer."""

    task: FollowupTask
    place: str
    means: Float[np.ndarray, "count layer width"]

    @classmethod
    def at(cls, task: FollowupTask, place: str) -> "CountMeans":
        """Average over the fit words."""
        states = states_at(task, place, task.lists(task.params.words_of("fit"), "commas"))
        return cls(task, place, states.reshape(-1, len(COUNTS), *states.shape[1:]).mean(axis=0))

    def put(self, prompt: Marked, count: int, layer: int, basis: Any = None) -> Edited:
        """Put a count's mean into a prompt, either whole or only within a subspace."""
        site = self.task.model.at(PLACES[self.place](prompt), "resid_pre", layer)
        return site.put(self.means[COUNTS.index(count), layer_index(layer)], within=basis)

    def components(self, layer: int) -> Basis:
        """Return the principal components of the means, each pointing toward the largest count."""
        centred = (means := self.means[:, layer_index(layer)].astype(float)) - means.mean(axis=0)
        directions = np.linalg.svd(centred, full_matrices=False).Vh[: len(COUNTS) - 1]
        return directions * np.where(directions @ centred[-1] < 0, -1, 1)[:, None]

    def probe_direction(self, layer: int) -> Basis:
        """Return the direction of a linear probe for the count, which has no length if all the states are alike."""
        cases = self.task.lists(self.task.params.words_of("fit"), "commas")
        tokens = [PLACES[self.place](case.prompt)[-1] for case in cases]
        weights = self.task.model.fit_probe(tokens, [case.count for case in cases], layer).weights
        return weights[None] / (np.linalg.norm(weights) or 1)

    def random_basis(self, layer: int, rank: int) -> Basis:
        """Return random directions of about unit length."""
        width = self.task.model.width
        return self.task.rng("subspace", self.place, layer).standard_normal((rank, width)) / np.sqrt(width)

    def learn(self, layer: int, rank: int) -> Basis:
        """Train a subspace so that the means set the answer, as in distributed alignment search.

        It starts from the principal components. The loss is the cross-entropy among the digits.
        """
        model, settings = self.task.model, self.task.params.subspaces
        start = np.concatenate([self.components(layer), self.random_basis(layer, 1)])[:rank]
        basis = torch.tensor(start * np.sqrt(model.width), dtype=torch.float32, requires_grad=True)
        wanted = {case.prompt: count for case, count in trials(self.task, "fit")}

        def loss(edits: list[Edited], counts: list[int]) -> torch.Tensor:
            logits = model.logit([run for run in edits for _ in COUNTS], [*map(str, COUNTS)] * len(edits))
            return torch.nn.functional.cross_entropy(logits.view(len(edits), -1), torch.tensor(counts) - COUNTS[0])

        def edit(prompt: Marked) -> Edited:
            return self.put(prompt, wanted[prompt], layer, basis)

        options: dict[str, Any] = {"steps": settings.steps, "learning_rate": settings.learning_rate, "decay": True}
        model.fit(edit, wanted, batch_size=BATCH, loss=loss, **options)
        return basis.detach().numpy()

    def row(self, trial: Trial, layer: int, basis: Basis | None = None) -> Row:
        """Score one trial: the greedy answer, and the logit of each digit."""
        case, wanted = trial
        edited, ending = self.put(case.prompt, wanted, layer, basis), case.prompt.encoded.ending
        logits = {f"logit{n}": Logit(edited.run, self.task.job.model.number(n, ending)[0]) for n in COUNTS}
        return self.task.scored(case, edited, wanted) | {"place": self.place, "layer": layer} | logits


def states_at(task: FollowupTask, place: str, cases: Sequence[WordList]) -> Float[np.ndarray, "list layer width"]:
    """Return each layer's input at the last token of a place."""
    tokens = [PLACES[place](case.prompt)[-1] for case in cases]
    return np.stack(task.model.at(tokens[0], "resid_pre").values_at(tokens))[:, 0]


def whole_means(task: FollowupTask, means: CountMeans, split: str, layers: Sequence[int]) -> Iterator[Row]:
    """Put in the whole mean state, at each of these layers."""
    chosen = trials(task, split)[:: 1 if split == "test" else 2]  # Half of the trials are enough to choose a layer.
    return (means.row(trial, layer) for trial, layer in product(chosen, layers))


def subspaces(task: FollowupTask, means: CountMeans, layer: int, ranks: Sequence[int]) -> Iterator[Row]:
    """Put in the mean within its principal components, a learned subspace, a random one or the probe's direction."""
    bases = [("components", means.components(layer)[:rank]) for rank in ranks]
    bases += [("learned", means.learn(layer, rank)) for rank in ranks]
    bases += [("random", means.random_basis(layer, rank)) for rank in ranks[-1:]]
    bases += [("probe", direction) for direction in [means.probe_direction(layer)] if direction.any()]
    for trial, (name, basis) in product(trials(task, "test"), bases):
        yield means.row(trial, layer, basis) | {"subspace": name, "rank": len(basis)}


def geometry(task: FollowupTask, means: CountMeans, layer: int) -> Iterator[Row]:
    """Project the test words' states on the means' first two principal components, and the probe's direction too."""
    components, of_layer = means.components(layer), means.means[:, layer_index(layer)]
    variance = ((of_layer - of_layer.mean(axis=0)) @ components.T).var(axis=0)
    shares = dict(zip(("x_share", "y_share"), variance / (variance.sum() or 1), strict=False))
    probe = dict(zip(("probe_x", "probe_y"), components @ means.probe_direction(layer)[0], strict=False))
    cases = task.lists(task.few_words("test"), "commas")
    centred = states_at(task, means.place, cases)[:, layer_index(layer)] - of_layer.mean(axis=0)
    for case, (x, y) in zip(cases, centred @ components[:2].T, strict=True):
        yield case.labels | {"place": means.place, "x": x, "y": y} | shares | probe | task.record(prompt=case.prompt)


def measure(job: Job) -> Tables:
    """Set the count at both places, and then repeat the strongest edits and the probes with untrained weights."""
    task, tables, chosen = FollowupTask(job), Tables(), {}
    ranks = sorted(task.params.subspaces.ranks)
    for place in PLACES:
        means = CountMeans.at(task, place)
        tables |= task.step(f"search_{place}", whole_means, means, "validation", task.depths)
        chosen[place] = earliest_good_layer(tables[f"search_{place}"])
        tables |= task.step(f"whole_{place}", whole_means, means, "test", task.depths)
        tables |= task.step(f"geometry_{place}", geometry, means, chosen[place])
        for layer in task.depths[task.depths.index(chosen[place]) :][:LAYERS_WITH_SUBSPACES]:
            tables |= task.step(f"subspaces_{place}_{layer}", subspaces, means, layer, ranks)
    for form in FORMATS:
        tables |= task.step(f"probing_{form}", probing, form)

    forget_training(job.model, job.profile.seeds[0])
    task.steps.shared = None  # Tables that other runs share were measured with the trained weights.
    for place, layer in chosen.items():
        tables |= task.step(f"untrained_subspaces_{place}", subspaces, CountMeans.at(task, place), layer, ranks[-1:])
    return tables | task.step("untrained_probing_spaces", probing, "spaces")
