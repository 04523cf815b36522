"""`artifact calibrate`, on a part of its cases, and its recorded table."""

import json

import pytest
from tiny import cli, cli_process, edited_params

from artifact.calibration.runner import CASES
from artifact.verify.calibration import CalibrationTrial, recorded

PART = ["stops-at-8", "linear-separators", "vision-to-five", "steps-help"]


def test_the_recorded_table_is_whole_and_meets_the_target():
    declared = {
        (paper.name, number, name, truth, case.papers_truth(number))
        for name, (paper, case) in CASES.items()
        for number, truth in case.truths.items()
    }
    assert {(trial.paper, trial.claim, trial.case, trial.truth, trial.papers_truth) for trial in recorded()} == declared
    results = [result for trial in recorded() for result in (trial.result, trial.papers_result)]
    assert "wrong" not in results and results.count("undecided") <= len(results) / 10


@pytest.mark.slow
def test_a_part_comes_out_as_it_was_recorded_without_a_download():
    done = cli_process("calibrate", "--json", "--only", *PART, env={"HF_HUB_OFFLINE": "1"})
    found = {(each["case"], each["claim"]): each for each in json.loads(done.stdout)["cases"]}
    assert done.returncode == 0
    assert {key: (each["papers_test"], each["status"], each["place"]) for key, each in found.items()} == {
        (trial.case, trial.claim): (trial.papers_test, trial.status, trial.place)
        for trial in recorded()
        if trial.case in PART
    }
    assert "the separators at layer 3" in found["linear-separators", 9]["evidence"]
    assert "not the paper's" in found["linear-separators", 9]["evidence"]


@pytest.mark.slow
def test_a_threshold_that_makes_a_verdict_wrong_exits_1(tmp_path):
    params = edited_params(
        tmp_path / "edited.yaml", lambda values: values["claims"].update(no_effect=-2, effect=-1, does_task=-1)
    )
    done = cli("calibrate", "--only", "random-lists", "--params", params)
    assert done.returncode == 1 and "status of countscope 10 on random-lists is wrong" in done.stdout


def test_holding_back_is_undecided_and_asserting_is_wrong():
    def result(truth, status, place="paper"):
        return CalibrationTrial("countscope", 2, "case", "model", truth, status, "", truth, status, place).result

    assert [result(truth, "holds", "elsewhere") for truth in ("elsewhere", "true")] == ["right", "wrong"]

    assert [result("untestable", status) for status in ("untestable", "inconclusive", "fails")] == [
        "right",
        "undecided",
        "wrong",
    ]
    assert [result("true", status) for status in ("holds", "untestable", "fails")] == ["right", "undecided", "wrong"]
