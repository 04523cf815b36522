"""Whole runs through DVC, in a copy of the project that has no .git and whose `small` profile is one tiny model."""

import csv
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

import mock_hub
import psutil
import pytest
import tiny
from dvc.dvcfile import load_file
from dvc.repo import Repo
from dvc.stage.exceptions import StageCmdFailedError
from dvc.utils.serialize import load_yaml, modify_yaml

from artifact.paths import DATA
from artifact.pipeline import dag, dvc_launcher, dvc_process, forking
from artifact.pipeline.selection import Selection

COPIED = ["artifact", "docs", "paper_tables/published", "requirements.lock", ".dvcignore", ".dvc/config"]
TABLE_4 = ["reproduce", "--profile", "small", "--only", "routing-t4"]
MEASURE = "measure-routing-mechanism@small-tiny-bf16"


class Archive:
    def __init__(self, root):
        self.root = root
        self.env = {"PYTHONPATH": str(root), "PYTHONDONTWRITEBYTECODE": None, "CUDA_VISIBLE_DEVICES": "-1"}
        self.env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    def run(self, *arguments, env=None, **options):
        done = tiny.cli(*arguments, cwd=self.root, env=self.env | (env or {}), **options)
        done.stages = re.findall(r"^Running (?:stage ')?([\w@.-]+)", done.stdout, re.MULTILINE)
        return done

    def stale(self):
        """What DVC would run for Table 4, and whether the measurement's fingerprint is out of date."""
        stages = self.run("repro", "--dry", "routing-t4@small", module="dvc").stages
        return stages, f"measure  {MEASURE}" in self.run(*TABLE_4, "--dry-run").stdout

    @contextmanager
    def edited(self, name, old, new):
        path, before = self.root / name, (self.root / name).read_text()
        assert old in before
        path.write_text(before.replace(old, new))
        try:
            yield
        finally:
            path.write_text(before)

    @contextmanager
    def measuring(self, *arguments):
        """A run that has reached its measuring stage. It heeds Ctrl-C even if the tests run in the background."""
        env = {name: value for name, value in (os.environ | self.env).items() if value is not None}
        command = [sys.executable, "-m", "artifact", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        own = {"start_new_session": True, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
        with subprocess.Popen(command, cwd=self.root, env=env, **own, **pipes) as process:
            assert any(MEASURE in line for line in process.stdout)
            family = psutil.Process(process.pid)
            while len(family.children(True)) < 2:  # DVC and the stage.
                time.sleep(0.05)
            yield process


@pytest.fixture(scope="module")
def unmeasured(tmp_path_factory):
    root = tmp_path_factory.mktemp("archive") / "with a space"
    for name in [*COPIED, "paper_tables/reference"]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if (DATA / name).is_dir() else shutil.copy)(DATA / name, root / name)
    (root / "paper_tables/reference/small.csv").write_text("exhibit,model,dtype,seed,cell,value\n")
    checkpoint = tiny.save(tiny.planted({1: "5", 5: "8"}), root.parent / "tiny")

    def edit(values):
        small = values["profiles"]["small"] = values["profiles"]["smoke"] | {"label": "Tiny"}
        small["models"] = {"routing": ["tiny"], "lists": ["tiny"], "images": ["smolvlm-256m"]}
        values["models"]["tiny"] = values["models"]["smol-360m"] | {"repo": str(checkpoint), "layers": 6}
        values["routing"]["models"]["tiny"] = values["routing"]["models"]["smol-360m"]
        values["countscope"]["answer_prefix"]["tiny"] = ""
        values["models"]["llama-1b"]["repo"] = "mock/gated"
        values["models"]["qwen-1.5b"] = values["models"]["tiny"]
        values["routing"]["models"]["qwen-1.5b"] |= {"intervened": 5, "table_5_layer": None}
        values["profiles"]["paper"] |= {"seeds": [42], "dtypes": ["bf16"]}

    tiny.edited_params(root / "params.yaml", edit)
    return root


@pytest.fixture
def fresh(unmeasured, tmp_path):
    return Archive(shutil.copytree(unmeasured, tmp_path / "with a space"))


@pytest.fixture(scope="module")
def measured(unmeasured, tmp_path_factory):
    archive = Archive(shutil.copytree(unmeasured, tmp_path_factory.mktemp("measured") / "with a space"))
    archive.first = archive.run(*TABLE_4)
    return archive


def test_the_committed_dvc_yaml_is_what_the_registry_gives():
    assert (DATA / "dvc.yaml").read_text() == dag.text(tiny.PARAMS, dag.TRACKED), "Run `artifact pipeline`."


@pytest.mark.parametrize("profile", ["small", "paper"])
def test_a_copy_that_has_measured_nothing_never_passes(fresh, profile):
    done = fresh.run("verify", "--profile", profile)
    assert done.returncode == 3 and "has not been measured here" in done.stdout


def test_one_table_runs_only_what_it_needs_and_a_second_run_nothing(measured):
    assert measured.first.returncode == 0, measured.first.output
    assert measured.first.stages == ["stimuli-routing@small", MEASURE, "routing-t4@small"]
    assert measured.first.stderr == ""
    assert "L5,5,5,8,mlp" in (measured.root / "paper_tables/small/routing-t4.csv").read_text()
    assert list((measured.root / "artifact/models/__pycache__").iterdir())
    again = measured.run(*TABLE_4)
    assert (again.returncode, again.stages) == (0, []) and "Reused 1 measurements" in again.stdout
    assert measured.run("repro", "routing-t5@small", module="dvc").stages == ["routing-t5@small"]


@pytest.mark.parametrize("hash_seed", "123")
def test_exhibits_of_several_measurements_are_made_by_dvc(hash_seed, tmp_path):
    spy = (
        "from artifact.pipeline import driver, dvc_process; from artifact.cli import main\n"
        "driver._get_ready = lambda *_: {}\n"
        "dvc_process.Dvc.repro = lambda _, targets, *a, **k: exit(print(targets))\n"
        "main()"
    )
    command = [sys.executable, "-c", spy, "reproduce", "--profile", "smoke", "--workdir", tmp_path]
    assert "['report@smoke']" in subprocess.check_output(
        command, env=os.environ | {"PYTHONHASHSEED": hash_seed}, text=True
    )


@pytest.mark.parametrize(
    ("name", "old", "new", "measures"),
    [
        ("params.yaml", "within: 0.03", "within: 0.04", False),
        ("artifact/exhibits/style.py", '"font.size": 8', '"font.size": 9', False),
        ("params.yaml", "Count the number of times", "Count the times", True),
        ("artifact/routing/measure/probe.py", "1 - squared", "1.0 - squared", True),
    ],
)
def test_only_prompts_and_measuring_code_rerun_a_model(measured, name, old, new, measures):
    with measured.edited(name, old, new):
        stages, outdated = measured.stale()
    assert outdated == measures
    assert bool({"stimuli-routing@small", MEASURE} & set(stages)) == measures
    assert ("routing-t4@small" in stages) or name != "artifact/exhibits/style.py"


def test_a_run_is_refused_beside_another_and_resumes_after_a_kill_and_a_full_disk(fresh):
    with fresh.measuring(*TABLE_4) as process:
        os.killpg(process.pid, signal.SIGSTOP)
        second = fresh.run(*TABLE_4)
        os.killpg(process.pid, signal.SIGKILL)
    assert second.returncode == 2 and "Another run is using" in second.stderr
    assert fresh.run("verify", *TABLE_4[1:]).returncode == 3
    with fresh.measuring(*TABLE_4) as process:
        os.killpg(process.pid, signal.SIGINT)
        assert "The same command resumes" in (rest := process.stdout.read()) and "Traceback" not in rest
    assert process.returncode == 130 and fresh.run("verify", *TABLE_4[1:]).returncode == 3
    full = fresh.run(*TABLE_4, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)))
    assert full.returncode == 3 and "File too large" in full.stderr
    resumed = fresh.run(*TABLE_4)
    assert (resumed.returncode, resumed.stages) == (0, [MEASURE, "routing-t4@small"])
    assert not list(fresh.root.rglob("*.part"))


def test_a_lock_that_was_cut_short_does_not_block_a_run(tmp_path):
    (tmp_path / "dvc.lock").write_text("schema: '2")
    with dvc_process.holding(tmp_path):
        assert not (tmp_path / "dvc.lock").exists()


def test_the_launcher_writes_the_lock_as_dvc_does(tmp_path):
    ours, theirs = str(tmp_path / "ours"), str(tmp_path / "theirs")
    modify = dvc_launcher.Lock().modify

    def put(name, value):
        for editing, path in ((modify, ours), (modify_yaml, theirs)):
            with editing(path) as lock:
                lock.setdefault("schema", "2.0")
                lock.setdefault("stages", {})[name] = {"cmd": "a long command " * 9, "params": {"word": value}}
        assert Path(ours).read_bytes() == Path(theirs).read_bytes()

    for name, value in [("a@small", "1e3"), ("b@small", ["no", "é\n"]), ("a@small", {"x": None})]:
        put(name, value)
    for path in (ours, theirs):  # Another process edits the file.
        Path(path).write_text(Path(path).read_text("utf-8").replace("b@small", "c@small"), "utf-8")
    put("d@small", 1.5)
    with modify(ours) as lock:
        lock["stages"] |= {name: {"params": [[7]] * 2} for name in ("e@small", "f@small")}
    assert "&" not in Path(ours).read_text("utf-8") and load_yaml(ours)["stages"]["f@small"] == {"params": [[7], [7]]}


def test_the_launcher_loads_the_pipeline_once_for_all_targets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("dvc.yaml").write_text("stages: {t: {foreach: [a, b, c], do: {cmd: 'echo ${item}'}}}")
    loads = []
    monkeypatch.setattr(dvc_launcher, "load_file", lambda *args: loads.append(args) or load_file(*args))
    with Repo.init(no_scm=True) as repo:
        stages = dvc_launcher._collect_from_one_load(repo, ["t@c", "t@a"])
    assert [stage.cmd for stage in stages] == ["echo c", "echo a"]
    assert len(loads) == 1


@pytest.mark.parametrize(
    ("driver", "kind", "forked"), [(None, "measure", True), ("580.1", "measure", False), ("580.1", "exhibit", True)]
)
def test_only_a_stage_that_may_use_a_gpu_is_not_forked(driver, kind, forked, monkeypatch):
    in_shell, command = [], f"{dag.RUN} {kind} small"
    monkeypatch.setattr(forking, "driver_version", lambda: driver)
    monkeypatch.setattr(forking, "run_in_shell", lambda _, command: in_shell.append(command))
    monkeypatch.setattr(forking, "_stage", lambda argv: os._exit(7 * (argv[1:] == [kind, "small"])))
    with pytest.raises(StageCmdFailedError, match="exited with 7") if forked else nullcontext():
        forking.run("sh", command)
    assert in_shell == [command] * (not forked)


def test_a_gated_model_costs_only_its_own_cells(fresh, tmp_path):
    flags = ["--profile", "paper", "--only", "routing-t2", "--model", "llama-1b", "qwen-1.5b", "--workdir", "out"]
    with mock_hub.serving(tmp_path / "home") as server:
        done = fresh.run("reproduce", *flags, env=server.env | {"HF_TOKEN": mock_hub.UNGRANTED})
    assert done.returncode == 3, done.output
    rows = list(csv.DictReader((fresh.root / "out/paper_tables/paper/verdicts.csv").read_text().splitlines()))
    own = {model: [r for r in rows if (r["exhibit"], r["model"]) == ("routing-t2", model)] for model in flags[5:7]}
    assert {(row["verdict"], "licence" in row["note"]) for row in own["llama-1b"]} == {("not-run", True)}
    assert own["qwen-1.5b"] and all(row["value"] for row in own["qwen-1.5b"])
    written = [path.read_bytes() for path in (fresh.root / "out").rglob("*") if path.is_file()]
    assert not any(b"secret" in content for content in [done.output.encode(), *written])


def test_image_stimuli_go_stale_with_their_models_family():
    small = Selection("small").workspace()
    models = small.params.models | {
        "smolvlm-256m": small.params.models["smolvlm-256m"].model_copy(update={"family": "internvl"})
    }
    edited = replace(small, params=small.params.model_copy(update={"models": models}))
    assert edited.stimuli_fingerprint("images") != small.stimuli_fingerprint("images")
    assert "models.smolvlm-256m.family" in load_yaml(DATA / "dvc.yaml")["stages"]["stimuli-images"]["do"]["params"]


def test_recording_some_exhibits_leaves_the_others_as_they_were(measured):
    reference = measured.root / "paper_tables/reference/small.csv"
    with measured.edited(
        reference, "value\n", "value\nrouting-t1,tiny,bf16,42,type,C\nrouting-t4,tiny,bf16,42,old,1\n"
    ):
        assert measured.run("record").returncode == 3
        assert measured.run("record", "--only", "routing-t4").returncode == 0
        rows = {
            (row["exhibit"], row["cell"]): row["value"] for row in csv.DictReader(reference.read_text().splitlines())
        }
    assert (rows["routing-t1", "type"], rows["routing-t4", "L5.d2"]) == ("C", "8") and ("routing-t4", "old") not in rows
