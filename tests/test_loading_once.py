"""`reproduce` measures all the stages of one model and precision in one process, on one loaded model."""

import gc
import math
import os
import re
import shutil
import sys
import warnings
import weakref
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pretend_gpus
import pytest
import tiny
import torch

from artifact.base.errors import Caution
from artifact.pipeline import stage
from artifact.pipeline.measure_stage import by_model
from artifact.pipeline.selection import Selection
from artifact.pipeline.workspace_setup import prepare
from artifact.study import runner, untrained

# Facts of a manifest that must not depend on what ran earlier in the process.
FACTS = ("files", "fingerprint", "attention", "warnings", "passes", "tokens", "prompts", "decoder_dtype", "device")
# Python runs this as each process starts. The second stage's process is killed, and the third stage raises.
FAULTS = """
import os, signal, sys

class Faults:
    def find_spec(self, name, path=None, target=None):
        if name == "artifact.papers.routing.measure.mechanism":
            os.kill(os.getpid(), signal.SIGKILL)
        if name == "artifact.papers.countscope.measure.accuracy" and "lists-accuracy" in " ".join(sys.argv):
            raise MemoryError

if "artifact.pipeline.stage" in sys.orig_argv:
    sys.meta_path.insert(0, Faults())
"""


@pytest.fixture(scope="module")
def selection(tmp_path_factory):
    """A tiny model in fp32. Its weights are saved in bf16, so that a CPU loads it compact."""
    folder, model = tmp_path_factory.mktemp("tiny"), tiny.planted({1: "5", 5: "8"})
    model.network.bfloat16()
    params = tiny.edited_params(folder / "params.yaml", lambda _: None)
    return Selection("smoke", models=[str(tiny.save(model, folder / "model"))], params=params, dtype="fp32")


@pytest.fixture
def loads(monkeypatch):
    """Holds a weak reference to each loaded network. The load warns, and needs the earlier networks to be gone."""
    networks, load = [], runner.load

    def counted(*arguments, **options):
        assert not any(network() for network in networks)
        warnings.warn("It is tiny.", Caution, stacklevel=1)
        model = load(*arguments, **options)
        networks.append(weakref.ref(model.network))
        return model

    monkeypatch.setattr(runner, "load", counted)
    return networks


def reproduce(selection, workdir, *exhibits, env=None):
    flags = ["--profile", "smoke", "--params", selection.params, "--dtype", "fp32", "--model", *selection.models]
    done = tiny.cli_process("reproduce", *flags, "--only", *exhibits, "--workdir", workdir, env=env)
    done.measured = re.findall(r"^Running measure-([\w-]+)@", done.stdout, re.MULTILINE)
    return done, replace(selection, workdir=workdir).workspace()


def manifests(workspace):
    return {task.experiment: manifest for task in workspace.tasks() if (manifest := workspace.manifest(task))}


def facts(workspace):
    return {name: [manifest[fact] for fact in FACTS] for name, manifest in manifests(workspace).items()}


def in_turn(selection, workdir, *experiments):
    workspace = replace(selection, workdir=workdir).workspace()
    prepare(workspace, selection.command())
    tasks = workspace.tasks(experiments)
    for kind in set(map(workspace.stimuli_of, tasks)):
        stage.run(workspace, "stimuli", kind)
    stage.run_in_turn(workspace, "remeasure", ",".join(task.experiment for task in tasks), tasks[0].model, "fp32")
    return workspace


def test_paper_starts_16_processes():
    assert len(by_model(Selection("paper").workspace().tasks())) == 16


def test_reproduce_loads_once_and_stores_what_plain_dvc_does(selection, tmp_path):
    done, workspace = reproduce(selection, tmp_path / "run", "routing-t1", "countscope-t9")
    assert done.returncode == 0, done.output
    assert done.measured == ["routing-behaviour", "lists-accuracy"]
    assert [manifest["loaded_the_model"] for manifest in manifests(workspace).values()] == [True, False]

    stages = [*map(workspace.stage, workspace.tasks(done.measured))]
    env = {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    env["ARTIFACT_STORE"] = str(tmp_path / "another store")
    assert tiny.cli_process("status", "--quiet", *stages, module="dvc", cwd=workspace.root, env=env).returncode == 0
    shared = facts(workspace)
    shutil.rmtree(workspace.results / "lists-accuracy")
    assert (
        tiny.cli_process("repro", "--single-item", stages[1], module="dvc", cwd=workspace.root, env=env).returncode == 0
    )
    assert all(manifest["loaded_the_model"] for manifest in manifests(workspace).values())
    assert facts(workspace) == shared


def test_a_stage_that_is_killed_or_raises_costs_no_other(selection, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(FAULTS)
    env = {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    exhibits = ["routing-t1", "routing-t4", "countscope-t9", "countscope-t20"]
    done, workspace = reproduce(selection, tmp_path / "run", *exhibits, env=env)
    assert done.returncode == 3, done.output
    assert done.measured == ["routing-behaviour", "routing-mechanism", "lists-accuracy", "lists-reading"]
    assert [*manifests(workspace)] == ["routing-behaviour", "lists-reading"]
    killed, raised = map(workspace.last_failure, workspace.tasks(done.measured[1:3]))
    assert "cut short" in killed.reason and "MemoryError" in raised.reason


@pytest.mark.parametrize("machine", ["as it is", "pretend GPUs", "no room for a copy"])
def test_no_stage_depends_on_those_before_it(selection, tmp_path, loads, monkeypatch, machine):
    experiments = ["controls-failures", "routing-behaviour"]  # The first overwrites the weights.
    if machine == "as it is":
        experiments = ["routing-mechanism", "lists-reading", "lists-accuracy", *experiments]
    if machine == "no room for a copy":
        monkeypatch.setattr(untrained, "ROOM_FOR_A_COPY", math.inf)
    with pretend_gpus.pretending("48") if machine == "pretend GPUs" and tiny.DEVICE == "cpu" else nullcontext():
        shared = in_turn(selection, tmp_path / "shared", *experiments)
        assert len(loads) == 1 + (machine == "no room for a copy")
        for experiment in experiments:
            gc.collect()
            alone = in_turn(selection, tmp_path / "alone", experiment)
    assert facts(shared) == facts(alone)
    assert all("Caution: It is tiny." in manifest["warnings"] for manifest in manifests(shared).values())


@pytest.mark.skipif(tiny.DEVICE == "cuda", reason="Only a CPU keeps a model compact, and the peak is of main memory.")
def test_peak_memory_does_not_reach_the_next_stage(selection, tmp_path, loads, monkeypatch):
    compact = []

    def measure(job):
        compact.append(job.model.compact)
        if len(compact) == 1:
            torch.ones(10**8)  # 0.4 GB.
        return {}

    monkeypatch.setattr(runner, "resolve_name", lambda _: measure)
    runner.release_memory()
    workspace = in_turn(selection, tmp_path, "routing-behaviour", "routing-mechanism", "lists-accuracy")
    assert compact == [True, True, True] and len(loads) == 1
    first, second, _ = (manifest["peak_memory_gb"] for manifest in manifests(workspace).values())
    assert second < first
