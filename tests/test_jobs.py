"""Several models at once, and stages side by side."""

import json
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import tiny

from artifact.catalog.papers import EXPERIMENTS
from artifact.models.gpus import Gpu
from artifact.models.matmul import MAX_BYTES_HELD
from artifact.pipeline import jobs, measure_stage, time_estimate
from artifact.pipeline.machine import TYPICAL_GPU, Machine
from artifact.pipeline.selection import Selection
from artifact.store.workspace import Task


def test_jobs_store_what_a_serial_run_does_and_a_model_that_fails_costs_only_its_own_cells(two_models, tmp_path):
    broken = shutil.copytree(two_models[-1], tmp_path / "broken")
    (broken / "model.safetensors").write_bytes(b"cut")
    flags = [*two_models, broken, tmp_path / "absent", "--workdir", tmp_path / "run"]
    done = tiny.cli_process("reproduce", *flags, "--jobs", 2, env={"OMP_NUM_THREADS": "2"})
    assert done.returncode == 3 and "cannot be read" in done.stdout and "absent was not run" in done.stdout, done.output
    assert "Ran 2 measuring stages" in done.stdout and len(list(tmp_path.glob("run/results/own/jobs/*.out"))) == 2
    selection = Selection(
        "smoke", models=[*map(str, two_models[-2:])], params=two_models[3], dtype="fp32", workdir=tmp_path / "serial"
    )
    with tiny.one_thread():
        serial = tiny.measure_here(selection, ["lists-reading"])
    assert tiny.stored_tables(tmp_path / "run") == tiny.stored_tables(serial.root) != {}
    stages = [serial.stage(task) for task in serial.tasks(["lists-reading"])]
    path = {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    assert (
        "Running stage 'measure"
        not in tiny.cli_process("repro", *stages, module="dvc", cwd=tmp_path / "run", env=path).stdout
    )
    assert "absent was not run" in tiny.cli("report", tmp_path / "run", "--only", "countscope-f7").stdout


def test_keys_mix_with_folders_and_a_fixed_model_keeps_the_workspace(two_models, tmp_path):
    names = ["smol-360m", "smolvlm-256m", str(two_models[-1]), str(tmp_path / "later")]
    before = Selection("small", models=names, answer_prefix="It is ").workspace()
    roles, prefixes = before.profile.models, before.params.countscope.answer_prefix
    assert (roles.lists[0], roles.images, list(before.refused)) == ("smol-360m", ["smolvlm-256m"], names[-1:])
    assert [prefixes[key] for key in roles.lists] == [
        "The answer is ",
        "It is ",
    ] and before.profile.expected == "nothing"
    shutil.copytree(two_models[-2], tmp_path / "later")
    after = Selection("small", models=names, answer_prefix="It is ").workspace()
    assert (after.root, len(after.profile.models.lists), after.refused) == (before.root, 3, {})


def test_the_parts_of_a_stage_store_what_the_whole_does(rehearsed, tmp_path):
    workspace, task = (
        replace(rehearsed, root=shutil.copytree(rehearsed.root, tmp_path / "copy")),
        Task("images-patching", "qwen-vl-7b", "fp32"),
    )
    shutil.rmtree(workspace.folder(task))
    for part in (2, 0, 1):
        assert workspace.manifest(task) is None
        measure_stage.measure(workspace, task, part)
    manifest = workspace.manifest(task)
    assert manifest["files"] == rehearsed.manifest(task)["files"]
    assert sorted(manifest["resumed_steps"]) == sorted(
        name for names in EXPERIMENTS[task.experiment].parts for name in names
    )


@pytest.fixture
def started(monkeypatch):
    """Stands in for the processes, of which the oldest ends first. Holds each start, with the jobs then running."""
    starts, live = [], []

    def submit(_, stage):
        live.append(stage)
        starts.append((stage, list(live)))
        return SimpleNamespace(wait=lambda: None, paths=SimpleNamespace(stdout=None))

    monkeypatch.setattr(jobs.submitit.LocalExecutor, "submit", submit)
    monkeypatch.setattr(jobs, "wait", lambda running, **_: live.pop(0) and SimpleNamespace(not_done=[*running][1:]))
    return starts


def test_each_job_has_a_gpu_of_its_own_that_holds_it_and_the_longest_go_first(started, tmp_path):
    workspace, room = Selection("paper", workdir=tmp_path).workspace(), {"4": 23, "5": 36, "7": 23}
    machine = Machine([Gpu(n, label, "GPU", room[label]) for n, label in enumerate(room)], "580", 256, 12)
    logs = jobs.run_here(workspace, workspace.tasks(), 8, machine, again=False)
    left = set(workspace.tasks()) - {piece.task for piece in logs}
    assert {(task.model, task.dtype) for task in left} == {
        (key, "fp32") for key in ("llama3-8b", "qwen-vl-7b", "internvl-8b")
    }
    for stage, live in started:
        _, _, _, model, dtype, *_ = stage.arguments
        assert (
            jobs.needed_gb(workspace.params.models[model].billions, dtype)
            <= room[stage.environment["CUDA_VISIBLE_DEVICES"]]
        )
        assert len({job.environment["CUDA_VISIBLE_DEVICES"] for job in live}) == len(live)
    assert started[0][0].arguments[2:4] == ["images-patching", "internvl-8b"]
    assert max(len(live) for _, live in started) == 3 and started[0][0].environment["OMP_NUM_THREADS"] == "4"


def test_on_eight_gpus_only_the_patching_of_images_is_split_and_one_worker_splits_nothing():
    workspace = Selection("paper").workspace()

    def split(workers):
        pieces = jobs.pieces(workspace, workspace.tasks(), workers, TYPICAL_GPU)
        return {piece.task for piece in pieces if piece.part is not None}

    assert split(1) == set() and Task("images-patching", "internvl-8b", "fp32") in split(8)
    assert {task.experiment for task in split(8)} == {"images-patching"}


def test_jobs_on_a_cpu_together_stay_within_its_memory(started, tmp_path):
    workspace = Selection("small", workdir=tmp_path).workspace()
    logs = jobs.run_here(workspace, workspace.tasks(), 4, Machine([], None, 12, 8), again=False)
    needs = [
        [jobs.needed_gb(workspace.params.models[job.arguments[3]].billions, job.arguments[4]) for job in live]
        for _, live in started
    ]
    assert {piece.task for piece in logs} == set(workspace.tasks())
    assert max(map(sum, needs)) <= 12 and max(map(len, needs)) > 1
    assert all(len(live) == 1 for stage, live in started if stage.arguments[3] == "smol-1.7b")
    assert jobs.HELD_GB * 1e9 == MAX_BYTES_HELD


def test_an_estimate_follows_the_samples_and_the_machine():
    def seconds(gflops, *settings):
        workspace = Selection("small", settings=settings).workspace()
        return time_estimate.seconds(workspace, Task("lists-accuracy", "smol-1.7b", "bf16"), gflops)

    slow, fast = {"bf16": 100}, {"bf16": 400}
    assert seconds(slow) > 2 * seconds(fast)
    assert seconds(slow, "profiles.small.lists.accuracy=10000") > 100 * seconds(slow)


def test_the_declared_workload_is_near_what_the_stages_do(rehearsed):
    depths = {key: spec.layers for key, spec in rehearsed.params.models.items()}
    for task in (task for task in rehearsed.tasks() if depths[task.model] == tiny.PARAMS.models[task.model].layers):
        manifest = json.loads((rehearsed.folder(task) / "manifest.json").read_text())
        assert 0.25 < time_estimate.workload(rehearsed, task).tokens / manifest["tokens"] < 3, task


@pytest.mark.slow
def test_after_fetch_a_hub_model_needs_no_network(tmp_path):
    flags = ["--profile", "smoke", "--model", "gpt2", "smol-360m", "--workdir", tmp_path / "run"]
    assert tiny.cli("fetch", *flags).returncode == 0 and not (tmp_path / "run").exists()
    offline = tiny.cli_process("fetch", *flags, env={"HF_HUB_OFFLINE": "1"})
    assert offline.returncode == 0 and offline.stdout.count("on disk") == 3
    empty = tiny.cli_process("fetch", *flags, env={"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")})
    assert empty.returncode == 3 and empty.stdout.count("was not fetched") == 2
