"""The routing paper's claims. docs/claims.md explains each test and its thresholds.

Each claim has two rules. The one in `papers_tests` asks whether the paper's own evidence was reproduced, and the one
in `our_tests` asks whether the claim stands after our controls. `criteria` has the logic that both use, and
`wording.yaml` has the sentences that report their decisions.

The *writer* is the sublayer that writes the wrong answer into the residual stream. The *lock-in* is the layer from
which the logit lens shows that answer all the way to the output.
"""

from typing import Any

from pydantic import PositiveInt

from artifact.base.schema import Section
from artifact.papers.routing.claims import criteria, our_tests, papers_tests
from artifact.papers.routing.claims.our_tests import COUNT, FAILURES
from artifact.papers.routing.params import FAILING_MODELS
from artifact.study.claims import Claim, Rule, unless

STATEMENTS = {
    1: "Some models give one wrong number for lists of a repeated word, over a range of lengths.",
    2: "Tokenisation does not explain the miscount of a repeated word.",
    3: "Attention over a list of one repeated word does not collapse onto a few positions.",
    4: "The right count can be read linearly at every layer, even where the wrong answer is written.",
    5: "An MLP at 85–93 % of the model's depth writes the wrong answer.",
    6: "The number that enters the MLP that writes the wrong answer is the same at every length.",
    7: "Zeroing the MLP that writes the wrong answer moves the output.",
    8: "If other delimiters than spaces fix the answer, they switch off the MLP that writes the wrong one.",
    9: "Lists of a repeated digit do not get the wrong answer that lists of a repeated word get.",
    10: "Models that count a repeated word miss one other word in the list, though they attend to it.",
    11: "The wrong answer is written in the same layer in both precisions and under all seeds.",
}
LENS = ("routing-t3", FAILURES)
WRITER = (*LENS, "routing-t8")
ABOUT_THE_WRITER = (5, 6, 7, 8)  # These need a model whose MLP runs after its attention.
ABOUT_OVERWRITING = (4, 5, 6, 7, 8, 9, 11)  # These describe how a count is overwritten, and need a model that counts.


class RoutingThresholds(Section):
    """The routing paper's entries under `claims` in params.yaml."""

    attractor_lengths: PositiveInt
    least_entropy: float
    entropy_change: float
    least_r2: float
    least_writer_r2: float
    writer_depth: tuple[float, float]
    over_attended_layers: PositiveInt
    collapsed_share: float = 0.5
    disengaged_share: float = 0.25
    most_prompts: float = 0.66
    spread_share: float = 0.5
    no_r2: float = 0.3
    few_writers: PositiveInt = 2
    many_writers: PositiveInt = 5


def _claim(number: int, exhibits: str, papers_test: Rule, our_test: Rule, *needs: str, **more: Any) -> Claim:
    """Declare a claim. Both of its tests need a model that does the task, which Figure 2 shows."""
    exhibit_ids = tuple(f"routing-{name}" for name in exhibits.split())
    if number in ABOUT_OVERWRITING:
        papers_test, our_test = map(unless(criteria.never_counts), (papers_test, our_test))
    guarded = unless(criteria.does_not_do_the_task)
    tests = guarded(papers_test), guarded(our_test)
    more |= {"needs": ("routing-f2", *needs), "sequential": number in ABOUT_THE_WRITER}
    return Claim("routing", number, STATEMENTS[number], ("routing",), exhibit_ids, *tests, **more)


CLAIMS = [
    _claim(1, "f2", criteria.attractor, criteria.attractor, some_models=FAILING_MODELS),
    _claim(2, "text", papers_tests.tokenisation, our_tests.tokenisation, FAILURES),
    _claim(3, "t2", papers_tests.attention, our_tests.attention, FAILURES),
    _claim(4, "f3 t8", papers_tests.decodable, our_tests.decodable, FAILURES, COUNT),
    _claim(5, "t3 t5 t8", papers_tests.writer, our_tests.writer, *LENS, COUNT),
    _claim(6, "t3 t5", papers_tests.constant_input, our_tests.constant_input, *WRITER),
    _claim(7, "t3 t6 t7 text", papers_tests.ablation, our_tests.ablation, *WRITER),
    _claim(8, "t3 f7", papers_tests.delimiter, our_tests.delimiter, *WRITER, "routing-text"),
    _claim(9, "t11", papers_tests.digits, our_tests.digits, *LENS),
    _claim(10, "t1 text", papers_tests.intruder, our_tests.intruder, FAILURES),
    _claim(11, "robustness", criteria.same_lock_in, criteria.same_lock_in),
]
