"""The source and target counts on which each hypothesis is tested, the answer that it expects, and its score."""

from itertools import product
from typing import Any

from artifact.papers.countscope.params import COUNTS, PairParams

CountPair = tuple[int, int]  # The source's count and the target's.


def continued(source: int, target: int, k: int) -> int:
    """Return the expected answer if counting continues from the source's last item."""
    return source + target - k


def maximum(source: int, target: int, k: int) -> int:
    """Return the expected answer if the greatest count that any item holds wins."""
    return max(source, target - k)


def _pairs(params: PairParams, k: int) -> list[CountPair]:
    return [pair for pair in product(COUNTS, COUNTS) if min(pair) >= max(k, params.least_count)]


def continued_pairs(params: PairParams, k: int) -> list[CountPair]:
    """Return the pairs for continued counting with k patched items."""
    large_enough = (pair for pair in _pairs(params, k) if pair[0] >= params.least_continued_source)
    return [pair for pair in large_enough if continued(*pair, k) <= params.greatest_answer]


def maximum_pairs(params: PairParams, k: int) -> list[CountPair]:
    """Return the pairs for the maximum count with k patched items."""
    return [(ns, nt) for ns, nt in _pairs(params, k) if ns != nt or not params.skip_equal_counts]


def unequal_pairs(params: PairParams) -> list[CountPair]:
    """Return the pairs whose counts differ."""
    return [(source, target) for source, target in _pairs(params, 1) if source != target]


def causal_influence(clean_expected: Any, clean_original: Any, p_expected: Any, p_original: Any) -> Any:
    """Return the CI score: the mean of the probability that the expected answer gains and the original one loses."""
    return ((p_expected - clean_expected) + (clean_original - p_original)) / 2
