"""The routing paper's claims, each with the paper's test and with ours. docs/claims.md gives the grounds."""

from typing import Any

from pydantic import PositiveInt

from artifact.base.schema import Section
from artifact.papers.routing.claims import controlled, papers_tests, shared
from artifact.papers.routing.params import FAILING_MODELS
from artifact.study.claims import Claim, Rule, given

LENS = ("routing-t3", controlled.FAILURES)


class Thresholds(Section):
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


def _claim(
    number: int, text: str, exhibits: str, papers_test: Rule, rule: Rule, needs: tuple[str, ...] = (), **more: Any
) -> Claim:
    named = tuple(f"routing-{name}" for name in exhibits.split())
    tests = given(papers_test, shared.gives_numbers), given(rule, shared.gives_numbers)
    return Claim("routing", number, text, ("routing",), named, *tests, ("routing-f2", *needs), **more)


CLAIMS = [
    _claim(
        1,
        "Some models give one wrong number for lists of a repeated word, over a range of lengths.",
        "f2",
        shared.attractor,
        shared.attractor,
        some_models=FAILING_MODELS,
    ),
    _claim(
        2,
        "Tokenisation does not explain the miscount of a repeated word.",
        "text",
        papers_tests.tokenisation,
        controlled.tokenisation,
        (controlled.FAILURES,),
    ),
    _claim(
        3,
        "Attention over a list of one repeated word does not collapse onto a few positions.",
        "t2",
        papers_tests.attention,
        controlled.attention,
        (controlled.FAILURES,),
    ),
    _claim(
        4,
        "The right count can be read linearly at every layer, even where the wrong answer is written.",
        "f3 t8",
        papers_tests.decodable,
        controlled.decodable,
        (controlled.FAILURES, controlled.COUNT),
    ),
    _claim(
        5,
        "An MLP at 85–93 % of the model's depth writes the wrong answer.",
        "t3 t5 t8",
        papers_tests.writer,
        controlled.writer,
        (*LENS, controlled.COUNT),
        sequential=True,
    ),
    _claim(
        6,
        "The number that enters the MLP that writes the wrong answer is the same at every length.",
        "t3 t5",
        papers_tests.input_is_blind,
        controlled.input_is_blind,
        (*LENS, "routing-t8"),
        sequential=True,
    ),
    _claim(
        7,
        "Zeroing the MLP that writes the wrong answer moves the output.",
        "t3 t6 t7 text",
        papers_tests.ablation,
        controlled.ablation,
        (*LENS, "routing-t8"),
        sequential=True,
    ),
    _claim(
        8,
        "If other delimiters than spaces mend the answer, they switch off the MLP that writes the wrong one.",
        "t3 f7",
        papers_tests.delimiter,
        controlled.delimiter,
        (*LENS, "routing-t8", "routing-text"),
        sequential=True,
    ),
    _claim(
        9,
        "Lists of a repeated digit do not get the wrong answer that lists of a repeated word get.",
        "t11",
        papers_tests.digits,
        controlled.digits,
        LENS,
    ),
    _claim(
        10,
        "Models that count a repeated word miss one other word in the list, though they attend to it.",
        "t1 text",
        papers_tests.intruder,
        controlled.intruder,
        (controlled.FAILURES,),
    ),
    _claim(
        11,
        "The wrong answer is written in the same layer in both precisions and under all seeds.",
        "robustness",
        shared.robust,
        shared.robust,
    ),
]
