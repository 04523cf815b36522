"""Which source and target counts each hypothesis is tested on, and what it expects. The CI score judges it."""

from itertools import product
from typing import Any

from artifact.papers.countscope.params import COUNTS, PairParams

Pair = tuple[int, int]  # The source's count and the target's.


def continued(source: int, target: int, k: int) -> int:
    """Counting goes on from the source's last item."""
    return source + target - k


def maximum(source: int, target: int, k: int) -> int:
    """The greatest count that any item holds wins."""
    return max(source, target - k)


def _pairs(params: PairParams, k: int) -> list[Pair]:
    return [
        (source, target)
        for source, target in product(COUNTS, COUNTS)
        if min(source, target) >= max(k, params.least_count)
    ]


def continued_pairs(params: PairParams, k: int) -> list[Pair]:
    return [
        (source, target)
        for source, target in _pairs(params, k)
        if source >= params.least_continued_source and continued(source, target, k) <= params.greatest_answer
    ]


def maximum_pairs(params: PairParams, k: int) -> list[Pair]:
    return [
        (source, target) for source, target in _pairs(params, k) if source != target or not params.skip_equal_counts
    ]


def unequal_pairs(params: PairParams) -> list[Pair]:
    return [(source, target) for source, target in _pairs(params, 1) if source != target]


def causal_influence(clean_expected: Any, clean_original: Any, p_expected: Any, p_original: Any) -> Any:
    """CI: half of what the expected answer gains, plus half of what the original one loses."""
    return ((p_expected - clean_expected) + (clean_original - p_original)) / 2
