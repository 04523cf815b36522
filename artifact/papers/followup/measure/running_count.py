"""Reading the running count from a list's hidden states, with the model itself as the decoder.

A *mark* is a token that stands for one count: the first comma stands for 2, as does the second item of a list with
spaces. To read a mark, we copy its state at one layer's input onto every item of another list, the *host*, and let the
model answer. If the answer is the mark's count, then the state holds that count in a form that the later layers use.

The host always has spaces. So whenever a reading succeeds, it also shows that those layers work on a list with spaces.
"""

from collections.abc import Callable, Iterator, Sequence

from artifact.notebook.edits import Edited
from artifact.papers.followup.measure.task import FollowupTask, earliest_good_layer
from artifact.papers.followup.params import COUNTS
from artifact.patching.engine import Row
from artifact.patching.marked_prompts import Marked
from artifact.study.experiment import Tables

HOST_ITEMS = 7


def readings(
    task: FollowupTask,
    split: str,
    form: str,
    layers: Sequence[int],
    wording: str | None = None,
    edit: Callable[[Marked], Edited] | None = None,
) -> Iterator[Row]:
    """Read each mark of a long list in this format, at each of these layers. `edit` changes that list first."""
    for word in task.few_words(split):
        host = task.word_list(word, HOST_ITEMS, "spaces", wording)
        donor = task.word_list(word, COUNTS[-1], form, wording)
        under = edit(donor.prompt) if edit else None
        for layer in layers:
            for count, mark in zip(COUNTS, donor.marks, strict=True):
                run = task.model.at(host.prompt.items, "resid_pre", layer).swap(mark, under)
                yield task.scored(host, run, count) | {"format": form, "layer": layer}


def choose_layer(task: FollowupTask, form: str, edit: Callable[[Marked], Edited] | None = None) -> tuple[int, Tables]:
    """Return the layer at which to read a format's marks, chosen on the validation words, and the search's table."""
    tables = task.step(f"search_{form}", readings, "validation", form, task.depths, None, edit)
    return earliest_good_layer(tables[f"search_{form}"]), tables
