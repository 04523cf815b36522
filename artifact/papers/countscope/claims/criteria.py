"""The comparisons and preconditions that the paper's tests and ours have in common."""

from collections.abc import Mapping

import scipy

from artifact.papers.countscope.params import FEW
from artifact.study.claims import Decision, Estimate, Evidence, Status, decide, holds_if

MAP = "control-map"
TASK_TESTS = {"first": "task_first", "last": "task_last"}  # By the place of the question.


def is_vision(cells: Evidence) -> bool:
    """Return whether the model counts objects in images, rather than items in lists."""
    return bool(cells.params.models[cells.model].vision)


def default_layout(cells: Evidence) -> str:
    """Return whether the question comes `first` or `last` in the experiments that do not vary that."""
    method = cells.params.countscope.method
    return method.image_layout if is_vision(cells) else method.text_layout


def counts_only_to_five(cells: Evidence) -> bool:
    """Return whether the controls were limited to counts up to five, because the model fails on larger ones."""
    return cells.number(MAP, "counts_up_to") == FEW[-1]


def cannot_count(cells: Evidence, layout: str | None = None, few: bool = False) -> Decision | None:
    """Rule out a model that does not do the task on its range of counts, or with `few` on counts up to five."""
    layout = layout or default_layout(cells)
    few = few or counts_only_to_five(cells)
    p = cells.number(MAP, TASK_TESTS[layout], "few" if few else "none", "all", "p", kind="probability")
    if p < cells.limits.does_task:
        return decide("untestable", "cannot_count", few=few, layout=layout, p=p, least=cells.limits.does_task)
    return None


def large(cells: Evidence, score: Estimate) -> Status:
    """Return `holds` if a score's whole interval is large, and `fails` if all of it is negligible."""
    return holds_if(score.low > cells.limits.effect, fails_if=score.high < cells.limits.no_effect)


def negligible(cells: Evidence, score: Estimate) -> Status:
    """Return the opposite of `large`. Only a large score refutes a claim that it is negligible."""
    status = large(cells, score)
    return holds_if(status == "fails", fails_if=status == "holds")


def exceeds(greater: Estimate, lesser: Estimate, margin: float) -> Status:
    """Return `holds` if the first mean is clearly greater by `margin`, and `fails` if it clearly is not."""
    clearly_greater = greater.low > lesser.high and greater.value - lesser.value > margin
    return holds_if(clearly_greater, fails_if=greater.high - lesser.low < margin)


def in_order(cells: Evidence, layers: Mapping[int, int]) -> Decision:
    """Claim 8: larger counts appear in deeper layers. `layers` gives the layer at which each count appears."""
    correlation = 0
    if len(set(layers.values())) > 1:
        # It is rounded because the correlation of a few ranks can be exactly the threshold.
        correlation = round(scipy.stats.spearmanr(list(layers), list(layers.values())).statistic, 9)
    status = "fails" if correlation <= 0 else holds_if(correlation >= cells.limits.depth_correlation, fails_if=False)
    return decide(status, "count_depths", layers=layers, correlation=correlation)


def bands_help(cells: Evidence) -> Decision:
    """Claim 12: accuracy is higher on an image that is cut into bands than with a chain of thought."""
    bands, steps = (cells.estimate("s3", method, "accuracy", kind="accuracy") for method in ("partitioned", "cot"))
    decision = decide(exceeds(bands, steps, 0), "crowded_images", bands=bands, steps=steps)
    margin = 100 * cells.limits.no_effect
    if max(bands.value, steps.value) < margin or min(bands.value, steps.value) > 100 - margin:
        return decision.overruled("untestable", "floor_or_ceiling")
    return decision
