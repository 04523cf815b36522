"""The controls that no claim reads, which `small` runs only when they are asked for."""

import csv
from dataclasses import replace

import pytest
import tiny

from artifact.catalog.papers import CLAIMS, EXHIBITS, EXPERIMENTS
from artifact.pipeline.selection import Selection
from artifact.store.expected import REFERENCE
from artifact.store.fingerprints import code_of
from artifact.store.results import Results, available_exhibits, by_default
from artifact.verify.review import Review

NAMES = ("untrained", "length", "digits", "whole-number", "ablation", "prompts", "patching", "bridge")
FURTHER = [f"control-{name}" for name in NAMES]


def test_the_shared_stage_has_a_member_of_each_paper_and_changes_the_weights_last():
    shared = EXPERIMENTS["controls"]
    assert [entry.split(".")[2] for entry in shared.entries] == ["countscope", "followup", "routing"]
    assert [member.changes_weights for member in shared.members] == [False, False, True]
    assert code_of(replace(shared, members=shared.members[:-1])) != code_of(shared)


def test_a_default_run_has_every_exhibit_of_both_papers_and_all_that_a_claim_reads():
    workspace = Selection("small").workspace()
    usual = {*by_default(workspace)}
    assert {*available_exhibits(workspace)} - usual == {*FURTHER}
    assert {name for claim in CLAIMS for name in (*claim.exhibits, *claim.needs)} <= usual
    assert {name for name, exhibit in EXHIBITS.items() if not exhibit.ours} <= usual


@pytest.mark.parametrize(
    ("profile", "flags", "measured"),
    [
        ("small", {}, False),
        ("small", {"headline": True}, False),
        ("small", {"all_controls": True}, True),
        ("small", {"only": ["control-untrained"]}, True),
        ("paper", {}, True),
        ("smoke", {}, True),
    ],
)
def test_they_are_measured_when_asked_for_and_wherever_no_reference_has_them(profile, flags, measured, tmp_path):
    selection = Selection(profile, workdir=tmp_path, **flags)
    assert ("controls" in {task.experiment for task in selection.tasks(selection.workspace())}) == measured


def test_a_file_without_them_passes_and_says_so_but_not_with_one_spoilt_or_when_they_are_asked_for(tmp_path):
    def verify(rows, *flags):
        with (tmp_path / "cells.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        return tiny.cli("verify", "--cells", tmp_path / "cells.csv", *flags)

    recorded = csv.DictReader(REFERENCE.read_text().splitlines())
    rows = [row for row in recorded if row["dtype"] == "bf16" or row["exhibit"] == "routing-robustness"]
    usual = [row for row in rows if row["exhibit"] not in FURTHER]
    done = verify(usual)
    assert done.returncode == 0 and "--all-controls adds them" in " ".join(done.stdout.split())
    assert verify(usual, "--all-controls").returncode == 3
    assert verify([row | {"value": 777} if row["exhibit"] == "control-bridge" else row for row in rows]).returncode == 1


def test_once_measured_they_stay_in_a_workspaces_runs_even_if_damaged(tmp_path):
    model, folder = tiny.save(tiny.build("llama"), tmp_path / "tiny"), tmp_path / "run"

    def edit(values):
        values["profiles"]["small"] = values["profiles"]["smoke"] | {"expected": "reference"}
        values["models"]["smol-360m"] |= {"repo": str(model), "layers": tiny.LAYERS}

    params = tiny.edited_params(tmp_path / "params.yaml", edit)
    selection = Selection("small", models=["smol-360m"], params=params, workdir=folder)
    assert not {*FURTHER} & {*selection.exhibits(selection.workspace())}
    workspace = tiny.measure_here(selection, ["controls"])
    assert "control-untrained" in {*selection.exhibits(workspace)} & {*Review.of(Results(workspace)).selected}
    (task,) = workspace.tasks(["controls"])
    (workspace.folder(task) / "manifest.json").unlink()
    assert task in selection.tasks(workspace) and Review.of(Results(workspace)).unmeasured[task].damaged
