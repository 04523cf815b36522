"""The comparisons and preconditions that the paper's tests and ours have in common."""

from collections.abc import Mapping

import scipy

from artifact.models.families import FAMILIES
from artifact.papers.countscope.params import FEW
from artifact.study.claims import Evidence, Outcome, Precondition, Status

MAP = "control-map"
OPPOSITE: dict[Status, Status] = {"holds": "fails", "fails": "holds", "inconclusive": "inconclusive"}


def is_vision(cells: Evidence) -> bool:
    return bool(FAMILIES[cells.params.models[cells.model].family].vision)


def layout_of(cells: Evidence, layout: str | None) -> str:
    method = cells.params.countscope.method
    return layout or (method.image_layout if is_vision(cells) else method.text_layout)


def counts_only_few(cells: Evidence) -> bool:
    return cells.number(f"{MAP}:counts_up_to") == FEW[-1]


def counts(layout: str | None = None, *, few: bool = False) -> Precondition:
    """The model must do the task, on the range that it can count."""

    def unmet(cells: Evidence) -> str | None:
        chosen, to_five = layout_of(cells, layout), few or counts_only_few(cells)
        p = cells.number(f"{MAP}:task_{chosen}.{'few' if to_five else 'none'}.all.p", "probability")
        if p < cells.limits.does_task:
            return (
                f"The model does not do the task: on counts of two to {'five' if to_five else 'nine'} with the "
                f"question {chosen}, it gives the right one a probability of {p:.2f}, and "
                f"{cells.limits.does_task:g} is needed."
            )
        return None

    return unmet


def size(cells: Evidence, cell: str) -> Status:
    """Return `holds` if there clearly is an effect, and `fails` if there clearly is none."""
    low, high = cells.interval(cell)
    if low > cells.limits.effect:
        return "holds"
    return "fails" if high < cells.limits.no_effect else "inconclusive"


def exceeds(cells: Evidence, greater: str, lesser: str, margin: float, kind: str = "probability") -> Status:
    """Return `holds` if one mean is clearly the greater, and `fails` if it clearly is not greater by `margin`."""
    (low, high), (other_low, other_high) = cells.interval(greater, kind), cells.interval(lesser, kind)
    if low > other_high and cells.number(greater) - cells.number(lesser) > margin:
        return "holds"
    return "fails" if high - other_low < margin else "inconclusive"


def against(cells: Evidence, one: str, other: str, words: str) -> str:
    """The words have `{}` where each number goes."""
    return words.format(f"{cells.number(one):z.2f}", f"{cells.number(other):z.2f}")


def in_order(cells: Evidence, layers: Mapping[int, int]) -> Outcome:
    """Judge whether the layers at which counts appear rise with those counts."""
    # Rounded, since a correlation of a few ranks can equal the threshold.
    correlation = (
        round(scipy.stats.spearmanr([*layers], [*layers.values()]).statistic, 9) if len({*layers.values()}) > 1 else 0
    )
    listed = ", ".join(f"{n} at layer {layer}" for n, layer in layers.items())
    sentence = (
        f"The counts appear with the layers up to these patched: {listed}. The rank correlation is {correlation:z.2f}."
    )
    status: Status = "holds" if correlation >= cells.limits.depth_correlation else "inconclusive"
    return Outcome("fails" if correlation <= 0 else status, sentence, f"rank correlation {correlation:z.2f}")


def cutting(cells: Evidence) -> Outcome:
    cut, steps, margin = "s3:partitioned.accuracy", "s3:cot.accuracy", 100 * cells.limits.no_effect
    sentence = (
        f"It counts {cells.quote(cut, 'accuracy')} % of crowded images right when they are cut into bands, and "
        f"{cells.quote(steps, 'accuracy')} % with a chain of thought."
    )
    both = cells.number(cut), cells.number(steps)
    figure = "{:.0f} % with bands, {:.0f} % with steps".format(*both)
    if max(both) < margin or min(both) > 100 - margin:
        return Outcome("untestable", f"{sentence} Both are at the floor, or both at the ceiling.", figure)
    return Outcome(exceeds(cells, cut, steps, 0, "accuracy"), sentence, figure)
