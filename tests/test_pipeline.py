"""Whole runs through DVC, in a copy of the project that has no .git and whose `small` profile is one tiny model."""

import csv
import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import mock_hub
import psutil
import pytest
import tiny
from dvc.utils.serialize import load_yaml
from ruamel.yaml import YAML

from artifact.base.paths import DATA
from artifact.base.yaml_io import yaml_text
from artifact.pipeline import dag, dvc_process
from artifact.pipeline.selection import Selection
from artifact.pipeline.workspace_setup import prepare
from artifact.store import storage
from artifact.store.measurements import Measurement

COPIED = [
    "artifact",
    "docs",
    "paper_tables/authors",
    "paper_tables/published",
    "paper_tables/comparisons",
    "requirements.lock",
    ".dvcignore",
    ".dvc/config",
]
TABLE_4 = ["reproduce", "--profile", "small", "--only", "routing-t4"]
MEASURE = "measure-routing-mechanism@small-tiny-bf16"


class Archive:
    def __init__(self, root):
        self.root = root
        self.env = {"PYTHONPATH": str(root), "PYTHONDONTWRITEBYTECODE": None, "CUDA_VISIBLE_DEVICES": "-1"}
        self.env["ARTIFACT_STORE"] = None  # It has its own.
        self.env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    def run(self, *arguments, env=None, **options):
        done = tiny.cli_process(*arguments, cwd=self.root, env=self.env | (env or {}), **options)
        done.stages = list(dict.fromkeys(re.findall(r"^Running (?:stage ')?([\w@.-]+)", done.stdout, re.MULTILINE)))
        return done

    def stale(self):
        return f"measure  {MEASURE}" in self.run(*TABLE_4, "--dry-run").stdout

    def note(self):
        return (self.root / "results/small/not-run/routing-mechanism-tiny-bf16.json").read_text()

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
        session = {"start_new_session": True, "preexec_fn": tiny.as_in_a_terminal}
        with subprocess.Popen(command, cwd=self.root, env=env, **session, **pipes) as process:
            assert any(MEASURE in line for line in process.stdout)
            while not list(self.root.glob("results/small/not-run/*")) or "cut short" not in self.note():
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
def fresh(slow, unmeasured, tmp_path):
    return Archive(shutil.copytree(unmeasured, tmp_path / "with a space"))


@pytest.fixture(scope="module")
def measured(unmeasured, tmp_path_factory):
    archive = Archive(shutil.copytree(unmeasured, tmp_path_factory.mktemp("measured") / "with a space"))
    archive.first = archive.run(*TABLE_4)
    return archive


def test_the_committed_dvc_yaml_is_what_the_registry_gives():
    assert (DATA / "dvc.yaml").read_text() == dag.text(Selection("small").workspace()), "Run `artifact pipeline`."
    assert (DATA / "dvc.yaml").stat().st_size <= 44_000 and (DATA / "dvc.lock").stat().st_size <= 128_000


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
    assert measured.run("repro", "routing-t5@small", module="dvc").stages == ["fingerprints@small", "routing-t5@small"]


@pytest.mark.slow
def test_plain_dvc_tells_what_has_changed_and_measures_only_what_the_store_lacks(measured, tmp_path):
    archive = Archive(shutil.copytree(measured.root, tmp_path / "copy"))

    def changed():
        return set(json.loads(archive.run("status", "--json", "-d", "routing-t4@small", module="dvc").stdout))

    def started():
        assert archive.run("repro", "routing-t4@small", module="dvc").returncode == 0
        return json.loads((archive.root / "results/small/routing-mechanism/tiny-bf16/manifest.json").read_text())[
            "started"
        ]

    assert changed() == {"fingerprints@small"}  # It always looks at weights in a folder.
    first = started()
    with archive.edited("params.yaml", "ridge_alpha: 10", "ridge_alpha: 11"):
        archive.run("repro", "fingerprints@small", module="dvc")
        assert MEASURE in changed() and started() != first
    assert started() == first


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "old", "new", "measures"),
    [
        ("params.yaml", "within: 0.03", "within: 0.04", False),
        ("params.yaml", "Count the number of times", "Count the times", True),
        ("artifact/papers/routing/measure/probe.py", "1 - squared", "1.0 - squared", True),
        ("artifact/papers/routing/measure/behaviour.py", "Appendix C", "appendix C", False),
        ("artifact/papers/routing/claims/__init__.py", "Some models give", "Some models say", False),
        ("artifact/patching/unpacked.py", "# Otherwise it would reuse", "# Or it would reuse", False),
        ("artifact/models/model.py", "Shorten either.", "Shorten one.", False),
        ("artifact/models/families/qwen2.py", "Family(", "Family(mlp_out='mlp', ", False),
        ("artifact/models/families/llama.py", "Family()", "Family(mlp_out='mlp')", True),
    ],
)
def test_only_its_own_prompts_code_and_family_rerun_a_model(measured, name, old, new, measures):
    with measured.edited(name, old, new):
        assert measured.stale() == measures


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
    no_bytecode = {"PYTHONDONTWRITEBYTECODE": "1"}  # Python would keep a file of it that the limit has cut short.
    full = fresh.run(
        *TABLE_4, env=no_bytecode, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
    )
    assert full.returncode == 3 and re.search("File too large|disk I/O error", full.stderr)
    resumed = fresh.run(*TABLE_4)
    assert (resumed.returncode, resumed.stages) == (0, [MEASURE, "routing-t4@small"])
    assert not list(fresh.root.rglob("*.part"))


def test_a_report_on_part_of_a_clones_run_leaves_the_committed_cells_alone(measured, tmp_path):
    archive = Archive(shutil.copytree(measured.root, tmp_path / "clone"))
    committed = archive.root / "paper_tables/small/cells.csv"
    committed.write_text(before := "exhibit,model,dtype,seed,cell,value\nrouting-f2,tiny,bf16,42,n5.answer,5\n")
    assert archive.run("report", ".").returncode == 3
    assert committed.read_text() == before
    assert "routing-t4" in (archive.root / "results/small/cells.csv").read_text()


@pytest.mark.slow
def test_part_of_a_profile_changes_only_the_tables_that_were_asked_for(measured, tmp_path):
    archive = Archive(shutil.copytree(measured.root, tmp_path / "clone"))
    shutil.copytree(DATA / "paper_tables/small", tables := archive.root / "paper_tables/small", dirs_exist_ok=True)

    def changed():
        return {
            path.stem
            for path in tables.iterdir()
            if path.read_bytes() != (DATA / "paper_tables/small" / path.name).read_bytes()
        }

    with archive.edited("params.yaml", "routing: [tiny]", "routing: [tiny, qwen-3b]"):
        done = archive.run(*TABLE_4, env={"HF_HUB_OFFLINE": "1"})
        assert done.returncode == 3 and changed() == set()
        assert archive.run("report", ".", "--only", "routing-t4", "routing-t5").returncode == 3 and changed() == set()
    assert "L5,5,5,8,mlp" in (archive.root / "results/small/partial/routing-t4.csv").read_text()
    assert archive.run(*TABLE_4).returncode == 0 and changed() == {"routing-t4"}


def test_verify_names_the_flags_that_a_folder_was_run_with(tmp_path):
    ran = Selection("small", models=["smol-360m"], workdir=tmp_path)
    prepare(ran.workspace(), ran.command())
    flags = ["verify", "--profile", "small", "--workdir", tmp_path]
    other, same = tiny.cli(*flags), tiny.cli(*flags, "--model", "smol-360m")
    assert other.returncode == 3 and ran.command() in other.stdout
    assert ran.command() not in same.stdout


def test_a_lock_that_was_cut_short_does_not_block_a_run(tmp_path):
    prepare(Selection("smoke", workdir=tmp_path).workspace(), "")
    (tmp_path / "dvc.lock").write_text("schema: '2")
    with dvc_process.holding(tmp_path) as dvc:
        assert dvc.repro(["fingerprints@smoke"])


def test_a_gated_model_costs_only_its_own_cells(fresh, tmp_path):
    flags = ["--profile", "paper", "--only", "routing-t1", "--model", "llama-1b", "qwen-1.5b", "--workdir", "out"]
    with mock_hub.serving(tmp_path / "home") as server:
        done = fresh.run("reproduce", *flags, env=server.env | {"HF_TOKEN": mock_hub.UNGRANTED})
    assert done.returncode == 3, done.output
    rows = list(csv.DictReader((fresh.root / "out/paper_tables/paper/verdicts.csv").read_text().splitlines()))
    by_model = {model: [r for r in rows if (r["exhibit"], r["model"]) == ("routing-t1", model)] for model in flags[5:7]}
    assert {(row["verdict"], "licence" in row["note"]) for row in by_model["llama-1b"]} == {("not-run", True)}
    assert by_model["qwen-1.5b"] and all(row["value"] for row in by_model["qwen-1.5b"])
    written = [path.read_bytes() for path in (fresh.root / "out").rglob("*") if path.is_file()]
    assert not any(b"secret" in content for content in [done.output.encode(), *written])


def test_image_stimuli_go_stale_with_their_models_family():
    small = Selection("small").workspace()
    models = small.params.models | {
        "smolvlm-256m": small.params.models["smolvlm-256m"].model_copy(update={"family": "internvl"})
    }
    edited = replace(small, params=small.params.model_copy(update={"models": models}))
    assert edited.stimuli_fingerprint("images") != small.stimuli_fingerprint("images")


def test_recording_refuses_changed_parameters_and_derives_the_reference_from_all_that_is_recorded(measured, tmp_path):
    archive = Archive(shutil.copytree(measured.root, tmp_path / "copy"))
    reference, params = archive.root / "paper_tables/reference/small.csv", archive.root / "params.yaml"
    assert "has no reference" in archive.run("record").stderr
    params.write_text(params.read_text().replace("expected: nothing", "expected: reference"))
    reference.write_text(reference.read_text() + "routing-t4,tiny,bf16,42,old,1\n")
    refused = archive.run("record", "--only", "routing-t4")
    assert refused.returncode == 2 and "routing.method.answer_tokens is 1 (shipped: 16)" in refused.stderr
    shutil.copy(params, reference.parent)
    assert archive.run("record").returncode == 3
    assert "old,1" in reference.read_text() and not (archive.root / "recorded").exists()

    # An earlier recording has the other precision, and a model that the profile does not have.
    recorded = archive.root / "recorded/small/results/small/routing-mechanism"
    earlier = Measurement.open(archive.root / "results/small/routing-mechanism/tiny-bf16")
    for name in ("tiny-fp32", "gone-bf16"):
        earlier.copy_to(recorded / name, recorded=True)
    done = archive.run("record", "--only", "routing-t4")
    assert done.returncode == 0 and "pages were left as they are" in done.stdout, done.output
    assert {folder.name for folder in recorded.iterdir()} == {"tiny-bf16", "tiny-fp32"}
    rows = csv.DictReader((derived := reference.read_text()).splitlines())
    digits = {row["dtype"]: row["value"] for row in rows if (row["exhibit"], row["cell"]) == ("routing-t4", "L5.d2")}
    assert digits == {"bf16": "8", "fp32": "8"} and "old,1" not in derived

    shutil.rmtree(archive.root / "results")
    reference.unlink()
    assert archive.run("record", "--rebuild").returncode == 0 and reference.read_text() == derived


def test_a_bf16_run_measures_fp32_for_just_the_exhibits_that_differ_and_still_catches_a_fault(fresh):
    params, reference = fresh.root / "params.yaml", fresh.root / "paper_tables/reference/small.csv"
    params.write_text(params.read_text().replace("expected: nothing", "expected: reference"))
    shutil.copy(params, reference.parent)
    only, in_fp32 = ["--only", "routing-t1", "routing-t4"], MEASURE.replace("bf16", "fp32")
    fresh.run("reproduce", "--profile", "small", "--dtype", "all", *only)
    assert fresh.run("record", "--dtype", "all", *only).returncode == 0
    shutil.rmtree(*fresh.root.glob("runs/*"))
    for stored in fresh.root.glob("store/measurements/*/manifest.json"):
        if json.loads(stored.read_text())["decoder_dtype"] == "float32":
            shutil.rmtree(stored.parent)

    def run(*dtypes):
        """Run in bf16, against a reference that has another digit in these precisions."""
        spoilt = rf"(routing-t4,tiny,(?:{'|'.join(dtypes)}),42,L5\.d2),8"
        with fresh.edited(reference, text := reference.read_text(), re.sub(spoilt, r"\1,3", text)):
            done = fresh.run("reproduce", "--profile", "small", *only)
            assert fresh.run("verify", "--profile", "small", *only).returncode == done.returncode
            assert fresh.run("verify", "--cells", "results/small/cells.csv", *only).returncode == done.returncode
        return done

    rounded = run("bf16")
    assert rounded.returncode == 0 and "8 in bf16 and 8 in fp32" in rounded.stdout, rounded.output
    assert [stage for stage in rounded.stages if stage.endswith("fp32")] == [in_fp32]
    assert run("bf16", "fp32").returncode == 1


@pytest.mark.slow
def test_a_clone_has_stages_for_the_other_precision_which_no_exhibit_depends_on(measured, tmp_path):
    archive, in_fp32 = Archive(shutil.copytree(measured.root, tmp_path / "copy")), MEASURE.replace("bf16", "fp32")
    assert in_fp32 not in archive.run("repro", "routing-t4@small", module="dvc").stages
    done = archive.run("repro", in_fp32, module="dvc")
    assert done.returncode == 0 and (archive.root / "results/small/routing-mechanism/tiny-fp32/manifest.json").exists()
    assert in_fp32 not in archive.run("repro", in_fp32, module="dvc").stages


def test_under_headline_a_difference_from_the_paper_that_fp32_shares_exits_1(fresh):
    done = fresh.run("reproduce", "--profile", "paper", "--headline", "--only", "routing-t1", "--model", "qwen-1.5b")
    assert done.returncode == 1 and "measure-routing-behaviour@paper-qwen-1.5b-fp32" in done.stages, done.output
    assert "no fp32 measurement" not in done.stdout


def test_params_yaml_has_no_anchor_through_which_dvc_would_change_a_second_value():
    events = YAML(typ="safe", pure=True).parse(DATA / "params.yaml")
    assert [event.anchor for event in events if getattr(event, "anchor", None)] == []


def test_an_experiment_in_a_temporary_copy_uses_the_clones_store(tmp_path, monkeypatch):
    monkeypatch.delenv("ARTIFACT_STORE")
    monkeypatch.setattr(storage, "CLONE", tmp_path / ".dvc/tmp/exps/standalone/tmp123")
    assert storage.location() == tmp_path / "store"


def test_plain_dvc_stops_where_dvc_yaml_no_longer_fits_and_leaves_the_table(measured, tmp_path):
    archive = Archive(shutil.copytree(measured.root, tmp_path / "copy"))
    table = (path := archive.root / "paper_tables/small/routing-t4.csv").read_text()
    values = load_yaml(params := archive.root / "params.yaml")
    values["profiles"]["small"]["dtypes"] = ["bf16", "fp32"]
    params.write_text(yaml_text(values))
    done = archive.run("repro", "routing-t4@small", module="dvc")
    assert done.returncode and "run `artifact pipeline`" in done.output and path.read_text() == table


def test_plain_dvc_on_a_cpu_downloads_no_model_of_paper(fresh, tmp_path):
    fresh.run("pipeline")
    (fresh.root / ".dvc/config.local").write_text("[core]\n    no_scm = true\n")
    with mock_hub.serving(tmp_path / "home") as server:
        done = fresh.run("repro", "measure-routing-behaviour@paper-llama-1b-bf16", module="dvc", env=server.env)
    assert done.returncode and "dvc repro report@small" in done.output and not server.requests


def test_a_new_family_makes_nothing_stale(measured):
    row = measured.root / "artifact/models/families/granite.py"
    row.write_text("from artifact.models.families import Family\nFAMILY = Family()\n")
    try:
        assert not measured.stale()
    finally:
        row.unlink()


def test_an_edit_to_the_drawing_redraws_and_measures_nothing(measured, tmp_path):
    archive = Archive(shutil.copytree(measured.root, tmp_path / "copy"))
    with archive.edited("artifact/papers/routing/present/writer.py", "lens ranks first on", "lens puts first on"):
        assert archive.run(*TABLE_4).stages == ["routing-t4@small"]
    assert "lens puts first on" in (archive.root / "paper_tables/small/routing-t4.md").read_text()


def test_a_third_paper_is_one_folder_one_entry_in_the_list_and_its_parameters(fresh):
    """Its experiment also prints, and starts a child process."""
    shutil.copytree(Path(__file__).with_name("toy_paper"), fresh.root / "artifact/papers/toy")
    listed, params = fresh.root / "artifact/catalog/papers.py", fresh.root / "params.yaml"
    listed.write_text(
        listed.read_text()
        .replace(", routing\n", ", routing, toy\n")
        .replace("followup.PAPER", "followup.PAPER, toy.PAPER")
    )
    values = load_yaml(params) | {"toy": {"questions": ["Pick a number."]}}
    values["profiles"]["small"]["expected"] = "published"
    params.write_text(yaml_text(values))
    done = fresh.run("reproduce", "--profile", "small", "--only", "toy-t1")
    assert done.returncode == 0, done.output
    assert done.stages == ["stimuli-questions@small", "measure-toy@small-tiny-bf16", "toy-t1@small"]
    assert "A child process counted 1 question." in done.stdout and "SIG_DFL" in done.stdout
    assert re.search(r"toy 1 +It always says 8. +tiny +holds +holds +paper", done.stdout) and re.search(
        r"toy-t1 +bf16 +1 ", done.stdout
    )
    assert "papers/toy/measure.py" in (fresh.root / "results/small/report.html").read_text()


@pytest.mark.slow
def test_no_forced_rerun_that_fails_loses_the_earlier_measurement_or_passes_it_off(measured, tmp_path):
    archive, arguments = Archive(shutil.copytree(measured.root, tmp_path / "copy")), [*TABLE_4, "--force"]
    folder = archive.root / "results/small/routing-mechanism/tiny-bf16"
    (stored,) = archive.root.glob("store/measurements/*")
    earlier = {path.name: path.read_bytes() for path in folder.iterdir()}

    def check(code):
        assert code != 0
        assert {path.name: path.read_bytes() for path in folder.iterdir()} == earlier
        assert {path.name: path.read_bytes() for path in stored.iterdir()} == earlier

    for number, whole_group in [(signal.SIGINT, True), (signal.SIGTERM, False), (signal.SIGKILL, False)]:
        with archive.measuring(*arguments) as process:
            family = psutil.Process(process.pid).children(recursive=True)
            (os.killpg if whole_group else os.kill)(process.pid, number)
            assert "Traceback" not in process.stdout.read()
        assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(family, timeout=2)[1])
        check(process.returncode)
        assert process.returncode in (128 + number, -signal.SIGKILL)
    full = archive.run(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)))
    check(full.returncode)
    with archive.edited("artifact/patching/self_check.py", "if not holds:", "if holds:"):
        failed = archive.run(*arguments)
    check(failed.returncode)
    assert "Exit 0" not in failed.stdout
    report = archive.run("report", ".", "--only", "routing-t4").stdout
    assert "is the earlier measurement of" in report
    assert "L5,5,5,8,mlp" in (archive.root / "paper_tables/small/routing-t4.csv").read_text()
    assert archive.run(*arguments).returncode == 0
    assert (
        (folder / "manifest.json").read_bytes() == (stored / "manifest.json").read_bytes() != earlier["manifest.json"]
    )


def test_a_lost_lock_reruns_no_model(measured, tmp_path):
    archive = Archive(shutil.copytree(measured.root, tmp_path / "copy"))
    manifest = archive.root / "results/small/routing-mechanism/tiny-bf16/manifest.json"
    earlier = manifest.read_bytes()
    (archive.root / "dvc.lock").write_text("schema: '2.0'\nstages:\n  cut:\n")
    assert archive.run(*TABLE_4).returncode == 0 and manifest.read_bytes() == earlier
