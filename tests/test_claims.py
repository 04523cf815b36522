"""The claims' rules on constructed cells. tests/test_calibrate.py runs them on models."""

import csv
from dataclasses import replace

import pytest
from tiny import PARAMS, cli

from artifact.base.paths import DATA
from artifact.base.readings import Reading
from artifact.catalog.papers import CLAIMS, EXHIBITS
from artifact.study.cells import Cell
from artifact.study.evidence import Evidence
from artifact.verify.claims import Finding, assess, over_models

BY_KEY = {(claim.paper, claim.number): claim for claim in CLAIMS}
ANSWERS = {f"f2:n{n}.answer": 8 if n >= 10 else n for n in range(5, 13)}
COUNTING = {f"f2:n{n}.answer": n for n in range(5, 13)}
WRITER = {"t3:wrong_answer": 8, "t5:wrong_digit": 8, "t8:writer.layer": 24, "t8:writer.label": "mlp"}
WRITER |= dict.fromkeys(["t3:lock_in.layer", "t5:layer", "t6:layer", "f7:layer"], 24)
BY_LENGTH = {f"t5:n{n}.d{i}": digit for n in (9, 10, 11) for i, digit in enumerate((3, 3, 8))}
PUSHES = {f"f7:{name}.mlp_contribution": -1 for name in ("comma", "newline", "pipe")}

# At the paper's own prompt: cells on which a routing claim holds, then changes of which each alone makes it fail.
CASES = {
    2: ({"text:payload_tokens": 10}, {"text:payload_tokens": 8}),
    3: ({"t2:p1.entropy": 2.2, "t2:p2.entropy": 2.18}, {"t2:p1.entropy": 0.5, "t2:p2.entropy": 0.5}),
    4: (
        {"f3:repeated.L0.r2": -0.17, "f3:repeated.L1.r2": 0.8, "f3:repeated.L2.r2": 0.99, "t8:writer.r2": 0.99},
        {"f3:repeated.L1.r2": 0.4},
        {"t8:writer.r2": 0.8},
    ),
    5: (WRITER, {"t8:writer.label": "attention"}, {"t8:writer.layer": 14}, {"t8:writer.layer": None}),
    6: (WRITER | BY_LENGTH, {"t5:n10.d0": 10, "t5:n11.d0": 11}, {"t5:n10.d0": 4, "t5:n11.d0": 5}),
    7: (WRITER | {"text:failing_n": 10, "t7:n10.zero.delta": 2}, {"t7:n10.zero.delta": -0.125}),
    8: (WRITER | PUSHES | {"f7:space.mlp_contribution": 2}, {"f7:pipe.mlp_contribution": 1.8}),
    9: (WRITER | {f"t11:{digit}.answer": 10 for digit in "107"}, {"t11:7.answer": 8}),
    10: (
        COUNTING | {"t1:p2_space.answer": 10, "text:over_attended_layers": 5},
        {"t1:p2_space.answer": 9},
        {"text:over_attended_layers": 0},
    ),
    11: ({"robustness:writer.layer": 14, "robustness:writer.layer@fp32": 14}, {"robustness:writer.layer@fp32": 15}),
}


def outcome(paper, number, values, model="qwen-7b"):
    """A value may be a `Reading`, or a mean with the ends of its interval."""
    cells = []
    for name, value in values.items():
        name, _, dtype = name.partition("@")
        exhibit, name = name.split(":")
        cell = Cell(name, value, "", exhibit=exhibit if "-" in exhibit else f"{paper}-{exhibit}", dtype=dtype or "bf16")
        if isinstance(value, Reading):
            cell = replace(cell, value=value.value, ties=value.ties)
        elif isinstance(value, tuple):
            cell = replace(cell, value=value[0], low=value[1], high=value[2], n=9)
        cells.append(cell)
    return assess(BY_KEY[paper, number], Evidence(paper, model, "bf16", cells, PARAMS))


def routing(number, change=None, model="qwen-7b"):
    return outcome("routing", number, ANSWERS | CASES.get(number, [{}])[0] | (change or {}), model)[0]


@pytest.mark.parametrize("number", CASES)
def test_a_routing_rule_holds_and_fails_at_the_papers_prompt(number):
    assert routing(number) == "holds"
    assert {routing(number, change) for change in CASES[number][1:]} == {"fails"}


@pytest.mark.parametrize("key", BY_KEY, ids=str)
def test_a_rule_knows_when_it_lacks_cells_and_names_real_exhibits(key):
    assert outcome(*key, {})[0] == "not-run"
    assert {*BY_KEY[key].exhibits, *BY_KEY[key].needs} <= EXHIBITS.keys()


def test_a_claim_about_some_models_is_refuted_only_by_the_papers_own_examples():
    assert (routing(1), routing(1, {"f2:n11.answer": 9}), routing(1, COUNTING)) == ("holds", *["not-applicable"] * 2)

    def overall(statuses):
        return over_models(CLAIMS[0], [Finding(CLAIMS[0], *each, "") for each in statuses.items()]).status

    none = dict.fromkeys(["llama-1b", "llama-3b", "qwen-1.5b"], "not-applicable")
    assert (overall(none), overall(none | {"qwen-7b": "holds"})) == ("fails", "holds")
    assert overall(none | {"llama-1b": "not-run"}) == "inconclusive"


@pytest.mark.parametrize(
    ("r2", "expected"), [(0.69, "holds"), (0.68, "inconclusive"), (0.66, "inconclusive"), (0.65, "fails")]
)
def test_a_published_threshold_has_its_tolerance_and_rounding_cannot_cross_it(r2, expected):
    assert routing(4, {"f3:repeated.L1.r2": r2}) == expected


@pytest.mark.parametrize(
    ("number", "change", "expected"),
    [
        (2, {"text:payload_tokens": 19}, "inconclusive"),
        (3, {"t2:p1.entropy": 1.8, "t2:p2.entropy": 1.8}, "inconclusive"),
        (5, {"t3:wrong_answer": None}, "not-applicable"),
        (5, {"t3:lock_in.layer": None, "t5:wrong_digit": None}, "untestable"),
        (5, {"t8:writer.layer": Reading(14, {24: 0.125})}, "inconclusive"),
        (5, {"t8:writer.layer": Reading(24, {14: 0.125})}, "inconclusive"),
        (5, {"t8:writer.layer": Reading(14, {24: 0.375})}, "fails"),
        (6, {f"t5:n{n}.d{i}": 8 for n in (12, 15) for i in range(3)}, "holds"),
        (6, {"t5:layer": 23}, "not-run"),
        (
            6,
            {"t5:layer": 23, "t5:n10.d0": 4, "t5:n11.d0": 5}
            | {name.replace(":", ":lock_in."): d for name, d in BY_LENGTH.items()},
            "holds",
        ),
        (7, {"t6:layer": 23}, "untestable"),
        (8, {"f7:layer": 23}, "untestable"),
        (8, {"f7:space.mlp_contribution": -0.125, "f7:comma.mlp_contribution": 0.44}, "untestable"),
        (9, {"t3:wrong_answer": 1, "t11:1.answer": 1}, "holds"),
        (9, {"t3:wrong_answer": 1} | {f"t11:{digit}.answer": int(digit) for digit in "107"}, "untestable"),
        (10, {f"f2:n{n}.answer": 10 for n in range(5, 13)}, "untestable"),
        (11, {"robustness:writer.layer@fp32": Reading(15, {14: 0.1})}, "inconclusive"),
    ],
)
def test_a_test_that_could_not_have_come_out_otherwise_settles_nothing(number, change, expected):
    assert routing(number, change) == expected


def test_a_model_that_the_paper_calls_an_exception_refutes_nothing():
    assert [routing(8, CASES[8][1], model) for model in ("llama-3b", "qwen-1.5b")] == ["fails", "not-applicable"]


def test_on_another_model_one_prompt_does_not_decide_a_claim_about_the_writer():
    assert routing(5, model="smol-1.7b") == "not-run"
    writers = {
        f"control-failures:apple.n{n}.{part}": value
        for n in range(11, 15)
        for part, value in (("layer", 21), ("label", "mlp"))
    }
    settled = writers | {"control-failures:wrong_answer": 8}
    assert routing(5, settled | {"t8:writer.label": "attention"}, "smol-1.7b") == "holds"
    assert (
        routing(5, settled | {f"control-failures:apple.n{n}.layer": 5 for n in (11, 12)}, "smol-1.7b") == "inconclusive"
    )


def effects(test, **by_place):
    """Each place has its effect under the first seed, then under the others."""
    return {
        f"control-map:{test}.{place.replace('_', '.', 1).replace('_', '-')}.{score}": value
        for place, values in by_place.items()
        for score, value in zip(("search", "effect"), values, strict=True)
    }


COUNTS = {"control-map:seeds": 3}
COUNTS |= {
    f"control-map:{name}": 0.9
    for layout in ("first", "last")
    for name in (f"task_{layout}.none.all.p", f"whole_{layout}.context.all.effect")
}
IN_SEPARATORS = COUNTS | effects("last", item_all=(0, 0), separator_L4_7=(0.8, 0.7), question_all=(1, 1))


@pytest.mark.parametrize(
    ("model", "change", "status", "words"),
    [
        ("smol-1.7b", {}, "holds", "the separators at layers 4 to 7"),
        ("smol-1.7b", {}, "holds", "not the paper's"),
        ("qwen-7b", {}, "fails", "The search found 0.80 in the separators"),
        ("smol-1.7b", effects("last", separator_L4_7=(0.8, 0)), "fails", "by 0.00 over its null"),
        ("smol-1.7b", effects("last", item_all=(0.6, 0.6)), "holds", "That is the paper's place"),
        ("smol-1.7b", effects("last", separator_L4_7=(0.8, 0.2)), "inconclusive", ""),
        ("smol-1.7b", effects("last", separator_L4_7=(0.8, (0.5, 0.2, 0.8))), "inconclusive", "0.50 (0.20 to 0.80)"),
        ("smol-1.7b", effects("last", separator_L4_7=(0.8, (0.5, None, None))), "inconclusive", ""),
        ("smol-1.7b", {"control-map:task_last.none.all.p": 0.2}, "untestable", "does not do the task"),
        ("smol-1.7b", {"control-map:whole_last.context.all.effect": 0}, "untestable", "Patching does not work"),
    ],
)
def test_a_place_is_found_on_one_seed_and_judged_on_the_others(model, change, status, words):
    found, evidence = outcome("countscope", 2, IN_SEPARATORS | change, model)
    assert found == status and words in evidence


def test_only_with_a_claims_exhibits_also_runs_what_it_needs(tmp_path):
    def stages(exhibit):
        return cli(
            "reproduce", "--profile", "smoke", "--only", exhibit, "--dry-run", "--workdir", tmp_path / "new"
        ).stdout

    assert "measure-controls-map@smoke-smol-360m" in stages("countscope-t5") and "controls" not in stages("routing-t4")


def test_evidence_is_in_sentences_and_names_its_cells():
    rows = list(csv.DictReader((DATA / "paper_tables/small/claims.csv").read_text().splitlines()))
    assert [row for row in rows if "_" in row["evidence"] or not row["evidence"].endswith(".")] == []
    assert all(row["cells"] for row in rows if row["model"] != "all")


@pytest.mark.parametrize("error", [ValueError, KeyError, TypeError])
def test_a_bug_in_a_rule_shows_as_one(error):
    def rule(_):
        raise error

    with pytest.raises(error):
        assess(replace(CLAIMS[0], rule=rule, preconditions=()), Evidence("routing", "qwen-7b", "bf16", [], PARAMS))
