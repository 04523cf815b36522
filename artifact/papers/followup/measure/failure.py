"""Where does counting break in a list with spaces?

We take the lists that the model gets wrong with spaces and right with commas, and patch one into the other. The routing
paper's account is tested on the same lists. It says that the count is right until a late MLP overwrites it.
"""

from collections.abc import Iterator, Sequence
from itertools import compress, product

from artifact.papers.followup.measure.heads import ChosenHeads, patched, random_like
from artifact.papers.followup.measure.task import FollowupTask, WordList, is_right
from artifact.papers.followup.params import FORMATS
from artifact.patching.engine import Row
from artifact.study.experiment import Tables

Twins = Sequence[tuple[WordList, WordList]]  # Each is one list with spaces, and the same list with commas.


def unedited(task: FollowupTask, cases: Sequence[WordList]) -> Iterator[Row]:
    """Yield the model's own answers."""
    return map(task.scored, cases)


def failing_lists(task: FollowupTask, setting: str, wording: str) -> tuple[Twins, Tables]:
    """Return the test lists that are wrong with spaces and right with commas, and the table of all the answers."""
    lists = {form: task.lists(task.few_words("test"), form, [wording]) for form in FORMATS}
    tables = task.step(name := f"unedited_{setting}", unedited, lists["spaces"] + lists["commas"])
    with_spaces, with_commas = is_right(tables[name]).to_numpy().reshape(2, -1)
    return [*compress(zip(lists["spaces"], lists["commas"], strict=True), with_commas & ~with_spaces)], tables


def transplants(task: FollowupTask, twins: Twins, layers: Sequence[int]) -> Iterator[Row]:
    """Copy states from one format to the other, at one layer's input.

    `commas` gives each item the state of the comma before it. Its control, `items`, gives it the state of the same item
    in the list with commas. `reverse` goes the other way: each comma gets the state of the next item with spaces.
    """
    at = task.model.at
    for (spaces, commas), layer in product(twins, layers):
        moves = {
            "commas": (spaces, at(spaces.marks, "resid_pre", layer).swap(commas.marks)),
            "items": (spaces, at(spaces.marks, "resid_pre", layer).swap(commas.prompt.items[1:])),
            "reverse": (commas, at(commas.marks, "resid_pre", layer).swap(spaces.marks)),
        }
        yield from (task.scored(case, run) | {"move": move, "layer": layer} for move, (case, run) in moves.items())


def head_patches(task: FollowupTask, twins: Twins, circuit: ChosenHeads) -> Iterator[Row]:
    """Give the list with spaces the builders' or the readers' output from the list with commas, or random heads'."""
    rng = task.rng("head patches")
    for (spaces, commas), (role, heads) in product(twins, circuit._asdict().items()):
        into, donor = (case.marks if role == "builders" else case.after_list for case in (spaces, commas))
        controls = [(f"random_{role}", random_like(task, heads, circuit, rng)) for _ in range(task.params.random)]
        for name, some in [(role, heads), *controls] if heads else ():
            yield task.scored(spaces, patched(task, into, donor, some)) | {"set": name}


def mlp_ablations(task: FollowupTask, twins: Twins) -> Iterator[Row]:
    """Zero each MLP of the last third at the last token. The lists with commas, which were right, are the control."""
    layers = task.model.layers[2 * len(task.model.layers) // 3 :]
    for case, layer in product((case for twin in twins for case in twin), layers):
        yield task.scored(case, task.model.at(case.last, "mlp_out", layer).zero()) | {"layer": layer}
