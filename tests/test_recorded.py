"""The recorded runs: the committed results follow from them, and they never pass for a run of the user's."""

import json
import re
import shutil
import subprocess
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from tiny import cli, cli_process

from artifact.base import files
from artifact.base.csv_io import rows_text
from artifact.base.paths import DATA
from artifact.base.schema import DTYPES
from artifact.pipeline.recording import reference_cells
from artifact.pipeline.selection import Selection
from artifact.report.paths import paper_page, results_page
from artifact.report.run_files import write_all
from artifact.store import storage
from artifact.store.discovery import workspaces_in
from artifact.store.expected import REFERENCE
from artifact.store.measurements import Measurement
from artifact.store.recorded import PROFILES, RECORDED
from artifact.store.results import Results
from artifact.store.workspace import Task, Workspace
from artifact.study.cells import COLUMNS
from artifact.verify.review import Review

REBUILD = "Run `artifact record --rebuild`."
MACHINE_PATH = re.compile(r"(?<![\w/.:<-])(/(home|Users|root|tmp|work|opt|var|mnt|usr|scratch|private)/|[A-Z]:\\\\)")
TASK = Task("routing-mechanism", "smol-360m", "fp32")
TABLE_4 = ["--only", "routing-t4"]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Stand in for a clone in which nothing has been measured, and check that no test changes the recordings."""
    assert all((RECORDED / name / "params.yaml").exists() for name in PROFILES), "Run `artifact record`."
    for module in ("commands.reviewing", "store.recorded"):
        monkeypatch.setattr(f"artifact.{module}.CLONE", tmp_path)
    before = files.checksums(RECORDED)
    yield tmp_path
    assert files.checksums(RECORDED) == before


def commit_of(task):
    (workspace,) = workspaces_in(RECORDED / "small")
    return Measurement.open(workspace.folder(task)).manifest["commit"]


def committed_versions(name):
    """Yield the clone's file, and then git's copy of it, since a run of `small` in the clone replaces its tables."""
    if (DATA / name).exists():
        yield (DATA / name).read_bytes()
    if (DATA / ".git").exists() and shutil.which("git"):
        shown = subprocess.run(["git", "show", f":{name.as_posix()}"], cwd=DATA, capture_output=True, check=False)
        if shown.returncode == 0:
            yield shown.stdout


def same_picture(first, second):
    """Another processor may compress a PNG differently, or round a few pixels at the edges of lines differently."""
    first, second = (np.asarray(Image.open(BytesIO(png)).convert("RGB"), dtype=int) for png in (first, second))
    return first.shape == second.shape and (abs(first - second) > 32).mean() < 1e-5


def test_the_recordings_hold_only_parameters_and_measurements_in_under_20_mb():
    paths = [path for path in RECORDED.rglob("*") if path.is_file()]
    allowed = r"(small|followup)/(params\.yaml|results/\1/[\w-]+/[\w.-]+/(manifest\.json|[\w-]+\.parquet))"
    assert [path for path in paths if not re.fullmatch(allowed, path.relative_to(RECORDED).as_posix())] == []
    assert sum(path.stat().st_size for path in paths) < 20_000_000


def test_the_recordings_name_no_path_of_a_machine():
    def text_of(path):
        if path.suffix != ".parquet":
            return path.read_text("utf-8")
        values = pd.read_parquet(path).to_numpy(dtype=object).ravel()
        return "\n".join(value for value in values if isinstance(value, str))

    assert MACHINE_PATH.search('"warnings": ["/home/ada/model.py:3: UserWarning"]')
    assert [path for path in RECORDED.rglob("*") if path.is_file() and MACHINE_PATH.search(text_of(path))] == []


@pytest.mark.parametrize(("profile", "dtype"), [*(("small", dtype) for dtype in DTYPES), ("followup", "fp32")])
def test_every_experiment_is_recorded_from_a_commit_without_edits(profile, dtype):
    (workspace,) = workspaces_in(RECORDED / profile, dtype=dtype)
    measurements = Results(workspace, stale_too=True).measurements
    assert list(workspace.params.profiles) == [profile] and list(measurements) == workspace.tasks()
    assert all(stored.is_recorded for stored in measurements.values())
    assert all(re.fullmatch("[0-9a-f]{40}", stored.manifest["commit"]) for stored in measurements.values())


@pytest.mark.slow
def test_the_reference_is_what_the_recorded_measurements_give():
    derived = rows_text(COLUMNS, (cell.row() for cell in reference_cells())).splitlines()
    committed = REFERENCE.read_text("utf-8").splitlines()
    assert len(derived) > 10_000 and sorted({*derived} ^ {*committed})[:10] == [], REBUILD


@pytest.mark.slow
def test_the_committed_tables_figures_and_pages_are_rebuilt_without_a_model(tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    out, env = tmp_path / "out", {"PYTHONPATH": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    done = cli_process("report", "recorded/small", "--workdir", out, env=env)
    assert done.returncode == 0 and commit_of(TASK) in done.stdout, done.output

    def outputs(root):
        folders = [root / kind / profile for kind in ("paper_tables", "figures") for profile in PROFILES]
        folders.append(root / "figures/authors")
        return {Path("RESULTS.md"), *(path.relative_to(root) for folder in folders for path in folder.iterdir())}

    def is_committed(name):
        same = same_picture if name.suffix == ".png" else bytes.__eq__
        return any(same(version, (out / name).read_bytes()) for version in committed_versions(name))

    assert outputs(out) == outputs(DATA), f"{REBUILD} Delete the files of exhibits that no longer exist."
    # Each PDF is saved from the same figure as its PNG.
    assert sorted(name for name in outputs(out) if name.suffix != ".pdf" and not is_committed(name)) == [], REBUILD


def test_after_a_change_of_code_a_report_passes_and_names_the_commit(home, monkeypatch):
    monkeypatch.setattr(Workspace, "fingerprint", lambda *_: "changed")
    done = cli("report", "recorded/small", *TABLE_4)
    out = home / "runs/report-recorded-small"
    assert done.returncode == 0, done.output
    for text in (done.stdout, (out / "results/small/report.html").read_text()):
        assert f"These are our recorded measurements, made by commit {commit_of(TASK)}" in text
    assert "stale" not in done.stdout and "again" not in done.stdout
    assert (out / "paper_tables/small/routing-t4.tex").exists()


def test_dtype_chooses_the_recorded_precision(home):
    done = cli("report", "recorded/small", "--dtype", "bf16", *TABLE_4)
    assert done.returncode == 0 and "differ from the shipped" not in done.stdout, done.output
    cells = pd.read_csv(home / "runs/report-recorded-small-bf16/paper_tables/small/cells.csv")
    assert {*cells.dtype} == {"bf16"}
    absent = cli("report", "recorded/followup", "--dtype", "bf16")
    assert absent.returncode == 3 and "Leave out --dtype" in absent.stderr


def test_a_recording_is_found_from_any_folder(home, monkeypatch):
    monkeypatch.chdir(home)
    assert [workspace.root for workspace in workspaces_in(Path("recorded/small"))] == [RECORDED / "small"]


@pytest.mark.parametrize(
    "command",
    [
        ["reproduce", "--profile", "small", *TABLE_4],
        ["reproduce", "--profile", "smoke", "--dry-run"],
        ["report", "recorded/small", *TABLE_4],
    ],
    ids=" ".join,
)
def test_no_command_takes_a_recording_as_the_folder_to_write_in(command):
    done = cli(*command, "--workdir", "recorded/small")
    assert done.returncode == 2 and "Give --workdir" in done.stderr


def test_a_recorded_measurement_is_never_reused_or_stored_even_if_its_fingerprint_is_current(tmp_path, store):
    workspace = Selection("small", workdir=tmp_path / "run").workspace()
    recording = Measurement.open(workspaces_in(RECORDED / "small")[0].folder(TASK))
    recording.copy_to(workspace.folder(TASK), fingerprint=workspace.fingerprint(TASK))
    assert not storage.has(workspace, TASK) and not storage.share(workspace, TASK)
    assert not list(store.rglob("*.parquet"))
    done = cli("verify", "--profile", "small", "--workdir", workspace.root, *TABLE_4)
    assert done.returncode == 3 and "does not count as your own run" in done.stdout
    recording.copy_to(workspace.folder(TASK), fingerprint=workspace.fingerprint(TASK), recorded=False)
    assert storage.share(workspace, TASK) and list(store.rglob("*.parquet"))  # So the mark alone kept it out.


@pytest.mark.parametrize("dtype", DTYPES)
def test_explain_traces_a_committed_cell_to_its_prompt_when_nothing_has_been_measured(dtype):
    done = cli("explain", "routing-t4", "L25.d2", "--model", "smol-360m", "--dtype", dtype)
    assert done.returncode == 0 and "read from our recorded run" in done.stdout
    assert f"smol-360m, {dtype}" in done.stdout and "apple apple apple" in done.stdout


def test_explain_saves_a_recorded_image_outside_the_recording(home):
    done = cli("explain", "countscope-s1", "zero_context.drop", "--model", "smolvlm-256m", "--rows", 1)
    assert Path(re.search(r"Image: (.+)", done.stdout)[1]).is_relative_to(home / "runs")


def test_explain_prefers_the_users_run_and_does_not_hide_that_it_is_damaged(home):
    own = shutil.copytree(RECORDED / "small", home / "runs/mine")
    for path in own.rglob("manifest.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"recorded": False}))
    command = ["explain", "routing-t4", "--model", TASK.model]
    assert f"From {own}" in (out := cli(*command).stdout) and "recorded" not in out.replace(str(home), "")
    (workspaces_in(own)[0].folder(TASK) / "lens.parquet").write_bytes(b"cut")
    done = cli(*command)
    assert done.returncode == 3 and "lens.parquet is missing or damaged" in done.stderr


def test_a_run_in_a_clone_leaves_the_committed_pages_and_the_cells_that_they_link_to(tmp_path):
    (tmp_path / "recorded/small").mkdir(parents=True)
    workspace = replace(Selection("small").workspace(), root=tmp_path)
    write_all(Review.of_file(workspace, REFERENCE, ["routing-t4"]), workspace.tables)
    written = {path.name for path in [*tmp_path.glob("*.md"), *workspace.tables.iterdir()]}
    assert written == {"cells.csv", "verdicts.csv", "claims.csv", "metrics.json"}
    for page in (results_page(workspace), paper_page(workspace, "routing")):
        assert page.parent == tmp_path / "results/small" and page.exists()
    committed = "".join(page.read_text() for page in (DATA / "paper_tables/small").glob("results-*.md"))
    assert "(recorded-cells.csv#L" in committed and "(cells.csv" not in committed
