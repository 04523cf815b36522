"""The edits that `followup-repair` trains, and the lists that it trains them on.

An edit is a function of a prompt. It is told which tokens are the list's items, but never the answer. The repair adds
the same vectors to every item but the first, so it cannot encode the count in any other way than the list itself does.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np
import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor

from artifact.notebook.edits import Edited
from artifact.papers.followup.measure.task import FollowupTask, WordList
from artifact.papers.followup.params import COUNTS
from artifact.patching.engine import identity
from artifact.patching.marked_prompts import Marked, Tokens
from artifact.patching.runs import Probability

TRAINED_COUNTS = range(COUNTS[0], COUNTS[-1] + 2)  # One more than is tested, so that 9 does not come to mean "many".
WITH_SPACES, WITH_COMMAS = len(TRAINED_COUNTS), 2  # The lists in a batch. Those with commas keep the edit harmless.
EPOCHS = 2
LORA_SITES = ("q", "v")


@dataclass(frozen=True)
class ItemVectors:
    """A vector for each of some layers, which is added to that layer's input at every item but the first."""

    task: FollowupTask
    by_layer: dict[int, Tensor]

    def __call__(self, prompt: Marked) -> Edited:
        """Return the repaired prompt."""
        return self.added_to(prompt.items[1:])

    def added_to(self, tokens: Tokens, *, reply: bool = False) -> Edited:
        """Add the vectors to these tokens, and with `reply` to all that follow the prompt."""
        at = self.task.model.at
        first, *others = (at(tokens, "resid_pre", layer, reply=reply).add(v) for layer, v in self.by_layer.items())
        return sum(others, first)

    def random_like(self, rng: np.random.Generator) -> "ItemVectors":
        """Return random vectors of the same norms, for the same layers."""
        drawn = torch.nn.functional.normalize(_normal(rng, len(self.by_layer), self.task.model.width))
        return ItemVectors(
            self.task, {layer: unit * v.norm() for unit, (layer, v) in zip(drawn, self.by_layer.items(), strict=True)}
        )


def _normal(rng: np.random.Generator, *shape: int) -> Tensor:
    return torch.tensor(rng.standard_normal(shape), dtype=torch.float32)


def training_lists(
    task: FollowupTask, seed: int, counts: Sequence[int] = TRAINED_COUNTS, wordings: Sequence[str] = ()
) -> list[WordList]:
    """Draw the lists of each batch in turn. The counts take turns, so every batch has nearly the same ones."""
    rng, params, in_turn = task.rng("training", seed=seed), task.params, cycle(counts)
    wordings = wordings or [params.fitted_wording, *params.repair.wordings]
    words, lists = params.words_of("fit"), []
    for _ in range(max(1, params.repair.steps // EPOCHS)):
        batch = [(count, "spaces") for count in islice(in_turn, WITH_SPACES)]
        batch += [(int(count), "commas") for count in rng.choice(counts, WITH_COMMAS)]
        lists += [task.word_list(str(rng.choice(words)), n, form, str(rng.choice(wordings))) for n, form in batch]
    return lists


def _trained(
    task: FollowupTask,
    name: str,
    start: Float[Tensor, "row width"],
    edit_with: Callable[[Tensor], Callable[[Marked], Edited]],
    lists: Sequence[WordList],
    learning_rate: float,
    purpose: tuple,
) -> tuple[Tensor, pd.DataFrame]:
    """Train an edit's values on the right answers, as a resumable step. Return them, and the table that stores them.

    Another run that has trained the same thing shares its values. `purpose` is all else that decides them.
    """
    steps = task.params.repair.steps

    def train() -> pd.DataFrame:
        values = start.clone().requires_grad_()
        answers = {case.prompt: case.count for case in lists}
        task.model.fit(
            lambda prompt: edit_with(values)(prompt),
            answers,
            steps=steps,
            learning_rate=learning_rate,
            decay=True,
            batch_size=WITH_SPACES + WITH_COMMAS,
            shuffle=False,
        )
        return pd.DataFrame({"value": values.detach().flatten().numpy()})

    def what_is_trained() -> str:
        examples = [{"example": Probability(case.prompt.clean, case.count)} for case in lists]
        return identity([*examples, {"purpose": (*purpose, steps, learning_rate, task.engine.settings)}])

    def training(task: FollowupTask) -> pd.DataFrame:
        return task.steps.once(what_is_trained, train)

    table = task.step(f"trained_{name}", training)[f"trained_{name}"]
    return torch.tensor(table["value"].to_numpy()).view(start.shape), table


def layers_for(task: FollowupTask, size: int) -> list[int]:
    """Return the layers of so many vectors, which are evenly spaced over the first part of the network."""
    spaced = np.linspace(0, task.params.repair.depth * len(task.model.layers), size + 2)[1:-1]
    return sorted({max(1, round(layer)) for layer in spaced.tolist()})


def train_vectors(
    task: FollowupTask, name: str, size: int, lists: Sequence[WordList]
) -> tuple[ItemVectors, pd.DataFrame]:
    """Train so many vectors from zero. Each is measured in units of how much the items' states vary in its layer."""
    layers, first_batch = layers_for(task, size), [case.prompt.items[1:] for case in lists[:WITH_SPACES]]
    states = np.concatenate(task.model.at(first_batch[0], "resid_pre", layers).values_at(first_batch))
    units = torch.tensor(np.sqrt(states.var(axis=0).mean(axis=-1, keepdims=True)))

    def edit_with(values: Tensor) -> ItemVectors:
        return ItemVectors(task, dict(zip(layers, values * units, strict=True)))

    start, rate = torch.zeros(len(layers), task.model.width), task.params.repair.learning_rate
    values, table = _trained(task, name, start, edit_with, lists, rate, ("vectors", *layers))
    return edit_with(values), table


def train_lora(
    task: FollowupTask, layer: int, lists: Sequence[WordList]
) -> tuple[Callable[[Marked], Edited], pd.DataFrame]:
    """Train a rank-1 update of one layer's query and value projections, the two that Garcia's LoRA adapts.

    Adding a rank-1 map of a projection's output is a rank-1 update of its weights. The update is switched on from the
    list's first item, so that the text before the list is computed only once.
    """
    model = task.model
    widths = [model.at(lists[0].last, site, layer).width for site in LORA_SITES]
    rng = task.rng("lora")
    start = torch.cat([torch.stack([_normal(rng, width), torch.zeros(width)]) for width in widths], dim=1)

    def edit_with(values: Tensor) -> Callable[[Marked], Edited]:
        def edit(prompt: Marked) -> Edited:
            edited = Edited(prompt)
            for site, (read, write) in zip(LORA_SITES, values.split(widths, dim=1), strict=True):
                place = model.at(prompt.items.onward(), site, layer, reply=True)
                edited += place.add_low_rank(read / len(read) ** 0.5, write)
            return edited

        return edit

    values, table = _trained(
        task, "lora", start, edit_with, lists, task.params.repair.lora_learning_rate, ("lora", layer)
    )
    return edit_with(values), table
