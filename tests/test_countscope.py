"""The countscope paper's definitions, against worked examples."""

import numpy as np
import pandas as pd
import pytest
import tiny
from scipy import stats
from sklearn.metrics.pairwise import cosine_similarity

from artifact.papers.countscope import lists, pairs
from artifact.papers.countscope.measure import counter, localise
from artifact.papers.countscope.measure.geometry import similarity
from artifact.papers.countscope.measure.setting import TextSetting
from artifact.papers.countscope.present.depth import first_lead
from artifact.study import means
from artifact.study.exhibit import Source


@pytest.fixture
def setting():
    return TextSetting(tiny.model("llama"), tiny.PARAMS.countscope, "", None)


def prompt(setting, n):
    return setting.prompt({"items": ["fig"] * n} | lists.write(["fig"] * n))


def test_ci_of_a_worked_example():
    """The expected answer rises from 0.1 to 0.7, and the original one falls from 0.8 to 0.1."""
    assert pairs.causal_influence(0.1, 0.8, 0.7, 0.1) == pytest.approx(0.65)
    assert [pairs.causal_influence(0, 1, *patched) for patched in [(1, 0), (0, 1), (0, 0)]] == [1, 0, 0.5]


def test_continued_counting_puts_the_last_two_of_five_first_in_four_and_expects_seven(setting):
    source, target = prompt(setting, 5), prompt(setting, 4)
    (swap,) = counter.transplant(setting, source, target, "both", 2, into=0).patches
    assert dict(zip(swap.positions, swap.source_positions, strict=True)) == {
        target.items[0]: source.items[3],
        target.separators[0]: source.separators[3],
        target.items[1]: source.items[4],
    }
    assert (pairs.continued(5, 4, 2), pairs.maximum(3, 8, 2), pairs.maximum(7, 4, 2)) == (7, 6, 7)


def test_countscope_patches_one_item_into_the_one_placeholder_at_every_layer(setting):
    source = prompt(setting, 6)
    run = setting.countscope(source, source.items[3:4])
    (swap,) = run.patches
    assert setting.model.chat.decode([run.prompt.ids[position] for position in swap.positions]) == "apple"
    assert (swap.source, swap.source_positions, swap.layers) == (source.clean, source.items[3:4], range(tiny.LAYERS))


def test_spans_of_unequal_length_align_at_the_end_and_the_surplus_is_zeroed(setting):
    swap, zero = localise.aligned(setting, (10, 11, 12, 13), prompt(setting, 1).clean, (20, 21))
    assert (swap.positions, swap.source_positions, zero.positions) == ((12, 13), (20, 21), (10, 11))


def mean_of(values, prompts):
    rows = pd.DataFrame({"prompt": prompts, "row": range(len(values))})
    return means.mean(("p",), "probability", values, rows, Source({}, tiny.PARAMS, ""))


def test_a_mean_has_its_count_deviation_and_about_scipys_bootstrap_interval():
    values = pd.Series(np.random.default_rng(1).beta(2, 5, 60))
    cell = mean_of(values, pd.Series(range(60)))
    interval = stats.bootstrap([values], np.mean, method="percentile", rng=0).confidence_interval
    assert (cell.value, cell.n, cell.sd) == pytest.approx((values.mean(), 60, values.std()), abs=1e-4)
    assert (cell.low, cell.high) == pytest.approx(interval, abs=0.005)


def test_repeating_a_prompt_does_not_narrow_an_interval():
    values, prompts = pd.Series([0.1, 0.5, 0.9]), pd.Series(list("abc"))
    once = mean_of(values, prompts)
    often = mean_of(values.repeat(20), prompts.repeat(20))
    assert (often.low, often.high) == pytest.approx((once.low, once.high))


def test_similarity_is_the_mean_cosine_over_pairs_of_different_types():
    states, types = np.random.default_rng(0).normal(size=(3, 4, 8)), np.array(["fig", "fig", "plum"])
    across = [cosine_similarity(states[a], states[b]) for a, b in [(0, 2), (1, 2), (2, 0), (2, 1)]]
    np.testing.assert_allclose(similarity(states, types), np.mean(across, axis=0))


def test_a_layer_at_which_a_number_nearly_leads_is_a_near_tie_of_the_emergence():
    p = pd.DataFrame({"p1": [0.6, 0.4, 0.1, 0.3, 0.0], "p2": [0.1, 0.36, 0.5, 0.33, 0.9]})
    last = first_lead(p[::-1], "p1", tie_window=0.25)
    assert last.value == 1 and last.ties == pytest.approx({3: np.log(0.33 / 0.3), 0: np.log(0.4 / 0.36)})
    assert first_lead(p[::-1], "p1", tie_window=0.05).ties == {}
    assert first_lead(p[:2], "p2", tie_window=0.25).value is None
