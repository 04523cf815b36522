"""Each claim's rule, on cells where it must hold and on cells where it must fail."""

from dataclasses import replace

import pytest
from tiny import PARAMS

from artifact.base.readings import Reading
from artifact.catalog.papers import CLAIMS
from artifact.study.cells import Cell
from artifact.study.evidence import Evidence
from artifact.verify.claims import Finding, assess, over_models

BY_KEY = {(claim.paper, claim.number): claim for claim in CLAIMS}
ANSWERS = {f"f2:n{n}.answer": 8 if n >= 10 else n for n in range(5, 13)}
WRITER = {"t3:wrong_answer": 8, "t5:wrong_digit": 8, "t8:writer.layer": 14, "t8:writer.depth": 87.5}
WRITER |= {"t3:lock_in.layer": 14, "t5:layer": 14, "t6:layer": 14, "f7:layer": 14}
BY_LENGTH = {f"t5:n{n}.d{i}": digit for n in (9, 10) for i, digit in enumerate((3, 3, 8))}
PUSHES = {f"f7:{name}.mlp_contribution": -1 for name in ("comma", "newline", "pipe")}
FIRES = {f"t11:{word}.prior_fires": "no" for word in "107"}
CONTEXT = {"s1:zero_context.drop": 0.7, "s1:swap_context.ci": 0.6, "s1:zero_question.drop": 0, "s1:swap_question.ci": 0}


def depth_curves(peak):
    return {f"f6:L{layer}.decoded{n}.p": float(layer == peak(n)) for n in range(1, 10) for layer in range(12)}


# Cells on which the claim holds, then changes of which each alone makes it fail.
CASES = {
    ("routing", 2): ({"text:payload_tokens": 10}, {"text:payload_tokens": 19}),
    ("routing", 3): (
        {"t2:p1.entropy": 2.2, "t2:p2.entropy": 2.18},
        {"t2:p1.entropy": 0.5, "t2:p2.entropy": 0.5},
        {"t2:p2.entropy": 1.5},
    ),
    ("routing", 4): (
        {"f3:repeated.L0.r2": -0.17, "f3:repeated.L1.r2": 0.8, "f3:repeated.L2.r2": 0.99, "t8:writer.r2": 0.99},
        {"f3:repeated.L1.r2": 0.4},
        {"t8:writer.r2": 0.8},
    ),
    ("routing", 5): (
        WRITER | {"t8:writer.label": "mlp"},
        {"t8:writer.label": "attention"},
        {"t8:writer.depth": 50.0},
        {"t8:writer.layer": None},
    ),
    ("routing", 6): (
        WRITER | BY_LENGTH,
        {"t5:n10.d0": 4},
    ),
    ("routing", 7): (
        WRITER
        | {"t6:layer": 14, "text:failing_n": 10, "t6:n10.normal": 8, "t6:n10.ablated": 8, "t7:n10.zero.delta": 2},
        {"t7:n10.zero.delta": -0.5},
    ),
    ("routing", 8): (
        WRITER | PUSHES | {"f7:space.mlp_contribution": 2},
        {"f7:pipe.mlp_contribution": 1},
        {"f7:space.mlp_contribution": -1},
    ),
    ("routing", 9): (FIRES | {"t11:apple.prior_fires": "yes"}, {"t11:7.prior_fires": "yes"}),
    ("routing", 10): (
        {"t1:p1_space.accuracy": 100, "t1:p2_space.accuracy": 0, "t1:p2_space.answer": 10}
        | {"text:over_attended_layers": 5},
        {"t1:p2_space.accuracy": 100},
        {"text:over_attended_layers": 0},
    ),
    ("routing", 11): (
        {"robustness:writer.layer": 14, "robustness:writer.layer@fp32": 14},
        {"robustness:writer.layer@fp32": 15},
    ),
    ("countscope", 1): (CONTEXT, {"s1:swap_context.ci": 0.1}, {"s1:zero_question.drop": 0.4}),
    ("countscope", 2): (
        {"s1:zero_final_item.drop": 0.6, "s1:zero_other_item.drop": 0.05},
        {"s1:zero_final_item.drop": 0.2},
        {"s1:zero_other_item.drop": 0.8},
    ),
    ("countscope", 3): (
        {"s2:background.grid3.p": 0.1, "s2:foreground.grid3.p": 0.6}
        | {"s2:background.grid10.p": 0.6, "s2:foreground.grid10.p": 0.4},
        {"s2:background.grid10.p": 0.2},
    ),
    ("countscope", 4): ({"f4:monotypic.own_position.p": 0.8}, {"f4:monotypic.own_position.p": 0.3}),
    ("countscope", 5): (
        {"t3:first.k2.ci": 0.8, "t3:last.k2.ci": 0.1},
        {"t3:first.k2.ci": 0.2},
        {"t3:last.k2.ci": 0.9},
    ),
    ("countscope", 6): ({"t4:first.smaller.k2.ci": 0.6, "t4:first.larger.k2.ci": 0.6}, {"t4:first.smaller.k2.ci": 0}),
    ("countscope", 7): (
        {"f5:grouped.type.p": 0.6, "f5:grouped.total.p": 0.1}
        | {"f5:interrupted.last_group.p": 0.5, "f5:interrupted.type.p": 0.2},
        {"f5:grouped.total.p": 0.8},
        {"f5:interrupted.last_group.p": 0.14, "f5:interrupted.type.p": 0.37},
    ),
    ("countscope", 8): (depth_curves(lambda n: n), depth_curves(lambda n: 10 - n), depth_curves(lambda n: 5)),
    ("countscope", 9): ({"t5:mean.ci": 0.7, "t20:mean.ci": 0.6}, {"t20:mean.ci": 0.1}, {"t5:mean.ci": 0.1}),
    ("countscope", 10): (
        {"text:separators.monotypic.drop": 0.7, "text:separators.unique.drop": 0.9},
        {"text:separators.unique.drop": 0.1},
    ),
    ("countscope", 11): ({"f3:n5.mean.p": 0.5, "f3:n8.mean.p": 0.1}, {"f3:n8.mean.p": 0.6}),
    ("countscope", 12): ({"s3:partitioned.accuracy": 40, "s3:cot.accuracy": 20}, {"s3:cot.accuracy": 45}),
}


def status(key, values, model="qwen-7b", **sampled):
    paper, cells = key[0], []
    for name, value in values.items():
        name, _, dtype = name.partition("@")
        exhibit, name = name.split(":")
        value, ties = (value.value, value.ties) if isinstance(value, Reading) else (value, {})
        cells.append(Cell(name, value, "", ties, exhibit=f"{paper}-{exhibit}", dtype=dtype or "bf16", **sampled))
    return assess(BY_KEY[key], Evidence(paper, model, "bf16", cells, PARAMS))[0]


@pytest.mark.parametrize("key", CASES, ids=str)
def test_a_rule_holds_fails_and_knows_when_it_lacks_cells(key):
    holding, *changes = CASES[key]
    assert status(key, holding) == "holds"
    assert {status(key, holding | change) for change in changes} == {"fails"}
    assert status(key, {}) == "not-run"


@pytest.mark.parametrize(
    ("interval", "expected"),
    [((0.55, 0.7), "holds"), ((0.4, 0.7), "inconclusive"), ((None, None), "inconclusive")],
)
def test_an_interval_that_crosses_the_threshold_or_is_absent_settles_nothing(interval, expected):
    low, high = interval
    assert status(("countscope", 4), {"f4:monotypic.own_position.p": 0.6}, n=9, low=low, high=high) == expected


def test_claims_about_a_failure_do_not_apply_to_a_model_that_counts():
    assert status(("routing", 1), {f"f2:n{n}.answer": n for n in range(5, 13)}) == "not-applicable"
    assert status(("routing", 5), {"t3:wrong_answer": None}) == "not-applicable"


def test_every_claim_has_cases():
    assert BY_KEY.keys() - CASES.keys() == {("routing", 1)}


def test_a_claim_about_some_models_is_refuted_only_by_the_papers_own_examples():
    key = ("routing", 1)
    assert (status(key, ANSWERS), status(key, ANSWERS | {"f2:n11.answer": 9})) == ("holds", "not-applicable")

    def overall(statuses):
        return over_models(BY_KEY[key], [Finding(BY_KEY[key], *each, "") for each in statuses.items()]).status

    none = dict.fromkeys(["llama-1b", "llama-3b", "qwen-1.5b"], "not-applicable")
    assert (overall(none), overall(none | {"qwen-7b": "holds"})) == ("fails", "holds")
    assert overall(none | {"llama-1b": "not-run"}) == "inconclusive"


@pytest.mark.parametrize(
    ("r2", "expected"), [(0.69, "holds"), (0.68, "inconclusive"), (0.66, "inconclusive"), (0.65, "fails")]
)
def test_a_published_threshold_has_its_tolerance_and_rounding_cannot_cross_it(r2, expected):
    assert status(("routing", 4), CASES["routing", 4][0] | {"f3:repeated.L1.r2": r2}) == expected


@pytest.mark.parametrize(
    ("key", "change", "expected"),
    [
        (6, {"t5:n10.d0": Reading(4, {3: 0.125})}, "inconclusive"),
        (6, {"t5:n10.d0": Reading(3, {4: 0.125})}, "inconclusive"),
        (6, {"t5:n10.d0": Reading(4, {3: 0.375})}, "fails"),
        (6, {f"t5:n15.d{i}": 8 for i in range(3)}, "holds"),
        (6, {"t5:layer": 13}, "not-run"),
        (
            6,
            {"t5:layer": 13, "t5:n10.d0": 4} | {name.replace(":", ":lock_in."): d for name, d in BY_LENGTH.items()},
            "holds",
        ),
        (7, {"t6:layer": 13}, "inconclusive"),
        (8, {"f7:layer": 13}, "inconclusive"),
        (11, {"robustness:writer.layer@fp32": Reading(15, {14: 0.1})}, "inconclusive"),
    ],
)
def test_near_ties_idle_lengths_and_the_wrong_layer_refute_nothing(key, change, expected):
    assert status(("routing", key), CASES["routing", key][0] | change) == expected


def test_a_model_that_the_paper_calls_an_exception_refutes_nothing():
    holding, change, _ = CASES["routing", 8]
    assert [status(("routing", 8), holding | change, model) for model in ("llama-3b", "llama-1b")] == [
        "fails",
        "not-applicable",
    ]


@pytest.mark.parametrize("error", [ValueError, KeyError, TypeError])
def test_a_bug_in_a_rule_shows_as_one(error):
    def rule(_):
        raise error

    with pytest.raises(error):
        assess(replace(CLAIMS[0], rule=rule), Evidence("routing", "qwen-7b", "bf16", [], PARAMS))
