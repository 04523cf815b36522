"""The claims' rules on constructed cells. tests/test_calibrate.py runs them on models."""

import ast
import csv
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from jinja2 import meta
from tiny import PARAMS, cli

from artifact.base.near_ties import Reading
from artifact.base.paths import DATA, PACKAGE
from artifact.catalog.papers import CLAIMS, EXHIBITS
from artifact.papers.countscope.controls.present.search import halves
from artifact.papers.countscope.present.scores import P_COLUMNS
from artifact.report import wording
from artifact.store import expected
from artifact.store.cells_file import read_cells
from artifact.study.cells import Cell
from artifact.study.claims import Evidence, decide
from artifact.verify.claims import assess, in_authors_runs, over_models

BY_KEY = {(claim.paper, claim.number): claim for claim in CLAIMS}
ANSWERS = {f"f2:n{n}.answer": 8 if n >= 10 else n for n in range(5, 13)}
COUNTING = {f"f2:n{n}.answer": n for n in range(5, 13)}
WRITER = {"t3:wrong_answer": 8, "t5:wrong_digit": 8, "t8:writer.layer": 24, "t8:writer.label": "mlp"}
WRITER |= {"t5:ten_digit": 10} | dict.fromkeys(["t3:lock_in.layer", "t5:layer", "t6:layer", "f7:layer"], 24)
BY_LENGTH = {f"t5:n{n}.d0": 3 for n in (9, 10, 11, 12)}
ABLATED = {"text:failing_n": 10, "t7:n10.zero.delta": 2, "t6:n10.normal": 8, "t6:n10.ablated": 8}
PUSHES = {f"f7:{name}.mlp_contribution": -1 for name in ("comma", "newline", "pipe")}
PUSHES |= {f"text:{name}.accuracy": 100 for name in ("comma", "newline", "pipe")}

# Cells on which the paper's test of a routing claim holds, then changes of which each alone makes it fail.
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
    7: (WRITER | ABLATED, {"t7:n10.zero.delta": -0.125}),
    8: (WRITER | PUSHES | {"f7:space.mlp_contribution": 2}, {"f7:pipe.mlp_contribution": 1.8}),
    9: (WRITER | {f"t11:{digit}.answer": 10 for digit in "107"}, {"t11:7.answer": 8}),
    10: (
        COUNTING | {"t1:p2_space.answer": 10, "text:over_attended_layers": 5},
        {"t1:p2_space.answer": 9},
        {"text:over_attended_layers": 0},
    ),
    11: ({"robustness:writer.layer": 14, "robustness:writer.layer@fp32": 14}, {"robustness:writer.layer@fp32": 15}),
}


def finding(paper, number, values, model="qwen-7b"):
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
    result = assess(BY_KEY[paper, number], Evidence(paper, model, "bf16", cells, PARAMS))
    for decision in (result.papers, result.ours):  # Every case also checks that its decisions can be put into words.
        assert wording.evidence(decision).endswith(".")
    assert wording.key_evidence(result).endswith(".") and "_" not in wording.key_evidence(result)
    return result


def routing(number, change=None):
    return finding("routing", number, ANSWERS | CASES.get(number, [{}])[0] | (change or {})).papers_test


@pytest.mark.parametrize("number", CASES)
def test_a_routing_rule_holds_and_fails_at_the_papers_prompt(number):
    assert routing(number) == "holds"
    assert {routing(number, change) for change in CASES[number][1:]} == {"fails"}


@pytest.mark.parametrize("key", BY_KEY, ids=str)
def test_a_rule_knows_when_it_lacks_cells_and_names_real_exhibits(key):
    assert finding(*key, {}).papers_test == finding(*key, {}).status == "not-run"
    assert {*BY_KEY[key].exhibits, *BY_KEY[key].needs} <= EXHIBITS.keys()


def test_a_claim_about_some_models_is_refuted_only_by_the_papers_own_examples():
    assert (routing(1), routing(1, {"f2:n11.answer": 9}), routing(1, COUNTING)) == ("holds", *["not-applicable"] * 2)

    def overall(statuses):
        return over_models(CLAIMS[0], {model: decide(status, "") for model, status in statuses.items()}).status

    none = dict.fromkeys(["llama-1b", "llama-3b", "qwen-1.5b"], "not-applicable")
    assert (overall(none), overall(none | {"qwen-7b": "holds"})) == ("fails", "holds")
    assert overall(none | {"llama-1b": "not-run"}) == "inconclusive"


@pytest.mark.parametrize(
    ("r2", "status"), [(0.69, "holds"), (0.68, "inconclusive"), (0.66, "inconclusive"), (0.65, "fails")]
)
def test_a_published_threshold_has_its_tolerance_and_rounding_cannot_cross_it(r2, status):
    assert routing(4, {"f3:repeated.L1.r2": r2}) == status


@pytest.mark.parametrize(
    ("number", "change", "status"),
    [
        (2, {"text:payload_tokens": 19}, "inconclusive"),
        (3, {"t2:p1.entropy": 1.8, "t2:p2.entropy": 1.8}, "inconclusive"),
        (5, {"t3:wrong_answer": None}, "not-applicable"),
        (5, {"t3:lock_in.layer": None, "t5:wrong_digit": None}, "untestable"),
        (5, {"t8:writer.layer": Reading(14, {24: 0.125})}, "inconclusive"),
        (5, {"t8:writer.layer": Reading(24, {14: 0.125})}, "inconclusive"),
        (5, {"t8:writer.layer": Reading(14, {24: 0.375})}, "fails"),
        (6, {"t5:ten_digit": 1} | {f"t5:n{n}.d0": 1 for n in (10, 11, 12)}, "untestable"),
        (6, {"t5:ten_digit": 1, "f2:n9.answer": 8, "t5:n9.d0": 9} | {f"t5:n{n}.d0": 1 for n in (10, 11, 12)}, "fails"),
        (6, {"t8:writer.label": "attention"}, "not-applicable"),
        (7, {"t6:layer": 23}, "untestable"),
        (7, {"t7:n10.zero.delta": -2, "t6:n10.ablated": 16}, "holds"),
        (8, {"f7:pipe.mlp_contribution": 1.8, "text:pipe.accuracy": 0}, "not-applicable"),
        (8, {"f7:layer": 23}, "untestable"),
        (8, {"f7:space.mlp_contribution": -0.125, "f7:comma.mlp_contribution": 0.44}, "untestable"),
        (9, {"t3:wrong_answer": 1, "t11:1.answer": 1}, "holds"),
        (9, {"t3:wrong_answer": 1} | {f"t11:{digit}.answer": int(digit) for digit in "107"}, "untestable"),
        (10, {f"f2:n{n}.answer": 10 for n in range(5, 13)}, "untestable"),
        (11, {"robustness:writer.layer@fp32": Reading(15, {14: 0.1})}, "inconclusive"),
    ],
)
def test_a_test_that_could_not_have_come_out_otherwise_settles_nothing(number, change, status):
    assert routing(number, change) == status


@pytest.mark.parametrize(
    ("answers", "words"),
    [
        ([1] * 8, "never grows (it is 1)"),
        ([10] * 8, "never grows (it is 10)"),
        ([9] * 5 + [2] * 3, "never grows (it is 9, then 2)"),
    ],
)
def test_nothing_is_said_about_overwriting_a_count_on_a_model_that_never_counts(answers, words):
    sweep = dict(zip(ANSWERS, answers, strict=True))
    for number in (4, 5, 6, 7, 8, 9, 11):
        result = finding("routing", number, written_by_mlp() | probed(0.95, 0.9, 0.1) | CASES[number][0] | sweep)
        assert result.papers_test == result.status == "untestable" and words in wording.evidence(result.ours)
    assert routing(1, sweep) == routing(3, sweep) == "holds"


def test_the_papers_own_checkpoints_all_count_though_one_is_correct_at_a_single_length():
    assert routing(5, dict(zip(ANSWERS, [3, 3, 8, 8, 8, 8, 8, 8], strict=True))) == "holds"
    on_claim_4 = [result.papers_test for result in in_authors_runs() if result.claim == BY_KEY["routing", 4]]
    assert on_claim_4 == ["holds"] * 5


def test_no_rule_looks_at_a_models_name():
    """The recorded cells of a small model get the same verdicts under the name of one of the papers' checkpoints."""
    cells = read_cells(DATA / "paper_tables/small/cells.csv").values()
    for model, other in {"smol-1.7b": "llama-1b", "smol-360m": "qwen-1.5b", "smolvlm-256m": "qwen-vl-7b"}.items():
        params = PARAMS.model_copy(update={"models": PARAMS.models | {other: PARAMS.models[model]}})
        for claim in CLAIMS:
            mine = [cell for cell in cells if cell.model == model]
            one, two = (assess(claim, Evidence(claim.paper, key, "bf16", mine, params)) for key in (model, other))
            assert (one.papers, one.ours) == (two.papers, two.ours)


def test_the_countscope_papers_own_values_pass_its_tests():
    """It gives no clean probabilities, no drop for another item, and only the colours of Figure 6."""
    statuses = {}
    for model in ("qwen-7b", "qwen-vl-7b"):
        values = {f"{row.exhibit}:{row.cell}": row.value for row in expected.published() if row.model == model}
        scaled = [[values[f"countscope-f6:L{layer}.decoded{n}.scaled"] for layer in range(28)] for n in range(1, 10)]
        values |= {f"f6:decoded{n}.layer": int(np.argmax(np.array(row) >= 0.5)) for n, row in enumerate(scaled, 1)}
        diagonal = [value for name, value in values.items() if re.search(r"f4:monotypic.position(.).decoded\1", name)]
        values |= {"f4:monotypic.own_position.p": np.mean(diagonal), "s1:zero_other_item.drop": 0}
        values["t5:mean.ci"] = np.mean([values[f"countscope-t5:k{k}.ci"] for k in range(1, 5)])
        for claim in CLAIMS:
            if claim.paper == "countscope" and model in PARAMS.profiles["paper"].models.of(*claim.roles):
                statuses[claim.number, model] = finding("countscope", claim.number, values | COUNTS, model).papers_test
    # The paper has a CI of 0.43 with the task first, and 0.42 with it last.
    assert {key: status for key, status in statuses.items() if status != "holds"} == {(5, "qwen-vl-7b"): "inconclusive"}


def written_by_mlp(**changes):
    """Four failing prompts on which MLP 25 of 28 alone writes the wrong answer."""
    parts = {"layer": 25, "label": "mlp", "delta": 4, "share": 4, "writers": 1, "joint_delta": 4, "other_deltas": 0.2}
    parts |= {"corrupted_at": None, "share_when_right": 0, "right": 1} | changes
    cells = {f"control-failures:apple.n{n}.{part}": value for n in range(11, 15) for part, value in parts.items()}
    return ANSWERS | cells | {"control-failures:wrong_answer": 8}


def probed(counts, words, untrained, fillers="no"):
    scores = {"trained.counts": counts, "trained.words": words, "untrained.words": untrained}
    cells = {f"{name}.L{layer}.r2": r2 for name, r2 in scores.items() for layer in range(29)}
    cells |= {"first_count": 10, "last_count": 17, "counts_fillers": fillers}
    return {f"control-count:{name}": value for name, value in cells.items()}


@pytest.mark.parametrize(
    ("number", "cells", "status", "place"),
    [
        (4, written_by_mlp() | probed(0.95, 0.9, 0.1), "holds", "paper"),
        (4, written_by_mlp() | probed(0.95, 0.9, 0.1) | {"control-count:trained.words.L2.r2": 0}, "holds", "elsewhere"),
        (4, written_by_mlp() | probed(0.95, 0.9, 0.8), "inconclusive", ""),
        (4, written_by_mlp() | probed(0.95, 0, 0), "inconclusive", ""),
        (4, written_by_mlp() | probed(0, 0, 0), "fails", ""),
        (4, written_by_mlp() | probed(0, 0, 0, fillers="yes"), "untestable", ""),
        (5, written_by_mlp(), "holds", "paper"),
        (5, written_by_mlp(layer=10), "holds", "elsewhere"),
        (
            5,
            written_by_mlp() | {f"control-failures:apple.n{n}.label": "attention" for n in (11, 12)},
            "inconclusive",
            "",
        ),
        (5, written_by_mlp(share_when_right=-4) | probed(0.95, 0.9, 0.1), "holds", "paper"),
        (5, written_by_mlp(share_when_right=-4) | probed(0.95, 0, 0), "inconclusive", ""),
        (7, written_by_mlp(writers=3), "inconclusive", ""),
        (7, written_by_mlp(other_deltas=3), "inconclusive", ""),
        (7, written_by_mlp(joint_delta=0), "fails", ""),
    ],
)
def test_a_control_decides_only_what_it_can_tell_from_its_rivals(number, cells, status, place):
    result = finding("routing", number, cells)
    assert (result.status, result.place) == (status, place)


def other_word(word, wrong, **changes):
    """The same four prompts for another word, which gets this wrong answer."""
    cells = {name.replace("apple", word): value for name, value in written_by_mlp(**changes).items()}
    return cells | {f"control-failures:{word}.wrong_answer": wrong}


def test_every_words_own_wrong_answer_has_a_vote_on_the_writer():
    by_attention = {"layer": 20, "label": "attention"}
    cells = written_by_mlp() | other_word("cat", 2, **by_attention) | other_word("table", 2, **by_attention)
    result = finding("routing", 5, cells)
    assert result.status == "fails" and wording.evidence(result.ours) == (
        "The wrong answer 8 is written by the MLP at layer 25 (89 % depth) on 4 of 4 prompts. "
        "The wrong answer 2 is written by attention at layer 20 (71 % depth) on 8 of 8 prompts."
    )
    assert "probed layer 24 " in wording.evidence(finding("routing", 4, cells | probed(0.95, 0.9, 0.1)).ours)
    unablated = dict.fromkeys(["delta", "share", "writers", "joint_delta", "other_deltas"])
    assert finding("routing", 7, written_by_mlp() | other_word("cat", 8, **unablated)).status == "holds"
    assert finding("routing", 7, written_by_mlp() | other_word("cat", 2, joint_delta=0)).status == "inconclusive"


def test_two_words_may_each_have_their_own_constant_input():
    cells = written_by_mlp(entering=3) | other_word("cat", 2, entering=5)
    cells |= {f"control-failures:{word}.n{n}.right": n for word in ("apple", "cat") for n in range(11, 15)}
    assert finding("routing", 6, cells).status == "holds"
    cells |= {f"control-failures:cat.n{n}.entering": n for n in range(11, 15)}
    assert finding("routing", 6, cells).status == "inconclusive"


def effects(test, **by_place):
    """Each place has its effect on the samples that search, and then on those that judge."""
    return {
        f"control-map:{test}.{place.replace('_', '.', 1).replace('_', '-')}.{score}": value
        for place, values in by_place.items()
        for score, value in zip(("search", "effect"), values, strict=True)
    }


COUNTS = {"control-map:counts_up_to": 9}
COUNTS |= {
    f"control-map:{name}": 0.9
    for layout in ("first", "last")
    for name in (f"task_{layout}.none.all.p", f"task_{layout}.few.all.p", f"whole_{layout}.context.all.effect")
}
IN_SEPARATORS = COUNTS | effects("last", item_all=(0, 0), separator_L4_7=(0.8, 0.7), question_all=(1, 1))


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        ({}, "holds", "the last of the separators at layers 4 to 7"),
        (effects("last", separator_L4_7=(0.8, 0)), "fails", "by 0.00 above the control"),
        (effects("last", item_all=(0.6, 0.6)), "holds", "These are the paper's tokens and layers"),
        (effects("last", separator_L4_7=(0.8, 0.2)), "inconclusive", ""),
        (effects("last", separator_L4_7=(0.8, (0.5, 0.2, 0.8))), "inconclusive", "0.50 (0.20 to 0.80)"),
        (effects("last", separator_L4_7=(0.8, (0.5, None, None))), "inconclusive", ""),
        ({"control-map:task_last.none.all.p": 0.2}, "untestable", "does not do the task"),
        ({"control-map:task_last.none.all.p": 0.2, "control-map:counts_up_to": 5}, "holds", "Only counts up to five"),
        ({"control-map:whole_last.context.all.effect": 0}, "untestable", "no part of one could"),
    ],
)
def test_a_place_is_found_on_some_samples_and_judged_on_the_others(change, status, words):
    result = finding("countscope", 2, IN_SEPARATORS | change)
    assert result.status == status and words in f"{wording.key_evidence(result)} {wording.evidence(result.ours)}"


@pytest.mark.parametrize(
    ("paper", "number", "cells", "verdict"),
    [
        ("countscope", 2, IN_SEPARATORS, "does not hold as stated: the last of the commas holds the total"),
        ("countscope", 2, IN_SEPARATORS | effects("last", item_L4_7=(0.9, 0.9)), "holds"),
        ("routing", 7, written_by_mlp(layer=7), "holds"),
        (
            "routing",
            5,
            written_by_mlp(layer=7),
            "does not hold as stated: the MLP that writes the wrong answer is at layer 7, at 25 % depth",
        ),
    ],
)
def test_a_claim_found_elsewhere_holds_as_stated_only_if_its_words_allow_that_place(paper, number, cells, verdict):
    result = finding(paper, number, cells)
    assert (result.status, result.place, wording.verdict(result)) == ("holds", "elsewhere", verdict)


def test_without_samples_to_search_only_the_papers_place_is_judged_and_nothing_fails():
    unsearched = {name: value for name, value in IN_SEPARATORS.items() if not name.endswith(".search")}
    unjudged = {name: value for name, value in IN_SEPARATORS.items() if not name.endswith("L4-7.effect")}
    assert {finding("countscope", 2, cells).status for cells in (unsearched, unjudged)} == {"inconclusive"}
    assert finding("countscope", 2, unsearched | {"control-map:last.item.all.effect": 0.9}).place == "paper"


@pytest.mark.parametrize(
    ("series", "finding", "judging"),
    [
        ([(42, 0, "fig"), (123, 0, "pear"), (456, 0, "plum")], {"fig"}, {"pear", "plum"}),
        ([(42, 0, "fig"), (123, 0, "fig"), (456, 0, "plum")], {"fig"}, {"plum"}),
        ([(42, 0, "fig"), (42, 1, "pear")], {"fig"}, {"pear"}),
        ([(42, 0, "fig")], set(), {"fig"}),
    ],
)
def test_no_prompt_both_finds_a_place_and_judges_it(series, finding, judging):
    rows = pd.DataFrame(
        {"seed": seed, "sample": sample, "fruit": fruit, "prompt": f"{fruit} {n}", "expected": n, "group": seed}
        for seed, sample, fruit in series
        for n in (6, 7)
    ).assign(test="last", role="item", window="all", **dict.fromkeys(P_COLUMNS, 0.1))
    assert [set(half["fruit"]) for half in halves(rows)] == [finding, judging]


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


def reasons_in(paths):
    """Yield the name and the figures' names of each reason that the code in these files can give."""
    makers = {"decide", "adding", "overruled", "found_elsewhere", "restated", "NotRunError"}
    for node in (node for path in paths for node in ast.walk(ast.parse(path.read_text()))):
        if isinstance(node, ast.Call) and ast.unparse(node.func).split(".")[-1] in makers:
            figures = {keyword.arg for keyword in node.keywords}
            if figures != {None}:  # The makers themselves pass on `**figures`.
                yield ast.literal_eval(node.args[-1]), figures


@pytest.mark.parametrize("paper", sorted({claim.paper for claim in CLAIMS}))
def test_every_reason_has_a_wording_that_uses_just_its_figures(paper):
    paths = [PACKAGE / "study/claims.py", PACKAGE / "verify/claims.py", *PACKAGE.glob(f"papers/{paper}/claims/*.py")]
    reasons, jinja = list(reasons_in(paths)), wording.templates_of(paper)
    sources = jinja.loader.mapping
    assert {f"{name}/{part}" for name, _ in reasons for part in ("sentence", "key")} == set(sources)
    for name, figures in reasons:
        templates = jinja.parse(sources[f"{name}/sentence"] + sources[f"{name}/key"])
        assert meta.find_undeclared_variables(templates) == figures, name


@pytest.mark.parametrize("error", [ValueError, KeyError, TypeError])
def test_a_bug_in_a_rule_shows_as_one(error):
    def rule(_):
        raise error

    with pytest.raises(error):
        assess(replace(CLAIMS[0], rule=rule), Evidence("routing", "qwen-7b", "bf16", [], PARAMS))
