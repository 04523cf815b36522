"""One store for all runs: nothing is measured twice, lost, or passed off as another's work."""

import ast
import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest
import tiny

from artifact.base import files
from artifact.base.errors import UsageError
from artifact.base.paths import PACKAGE
from artifact.base.syntax_hash import syntax_hash
from artifact.catalog.papers import EXHIBITS
from artifact.pipeline.selection import Selection
from artifact.pipeline.workspace_setup import claim, prepare
from artifact.report import remarks
from artifact.report.paths import claim_for_report
from artifact.report.rendering import Rendering
from artifact.store import storage
from artifact.store.discovery import workspaces_in
from artifact.store.results import Results
from artifact.store.workspace import NotMeasured, Task
from artifact.study import runner
from artifact.verify.review import Review

GROUP = "lists-accuracy"


@pytest.fixture
def run(tmp_path, store, monkeypatch):
    """Measures a folder's model. Returns the stored tables' checksums, and whether the model ran."""
    calls, real = [], runner.run
    monkeypatch.setattr(runner, "run", lambda *arguments: calls.append(1) or real(*arguments))

    def measure(model, workdir="run", **flags):
        calls.clear()
        selection = Selection("smoke", models=[str(model)], dtype="fp32", workdir=tmp_path / workdir, **flags)
        workspace = tiny.measure_here(selection, [GROUP], store)
        (task,) = workspace.tasks([GROUP])
        return workspace.manifest(task)["files"], bool(calls)

    return measure


@pytest.fixture
def model(tmp_path):
    return tiny.save(tiny.planted({1: "5"}), tmp_path / "model")


def test_after_other_parameters_both_measurements_stay_and_going_back_measures_nothing(run, model, store):
    (first, _), (second, ran) = run(model), run(model, settings=["countscope.prompts.instruction=Just count."])
    assert ran and first != second and len(list(store.glob("measurements/*"))) == 2
    assert run(model) == run(model, "another folder") == (first, False)


def test_weights_are_known_by_their_content(run, model, tmp_path):
    weights, (first, _) = model / "model.safetensors", run(model)
    kept, facts = weights.read_bytes(), weights.stat()
    weights.write_bytes((tiny.save(tiny.planted({1: "7"}), tmp_path / "other") / weights.name).read_bytes())
    os.utime(weights, ns=(facts.st_atime_ns, facts.st_mtime_ns))
    second, ran = run(model)
    assert weights.stat().st_size == facts.st_size and ran and second != first
    weights.write_bytes(kept)
    (model / "trainer_state.json").write_text("{}")
    assert run(model) == run(model.rename(tmp_path / "moved")) == (first, False)


@pytest.mark.slow
def test_a_command_and_its_stages_hash_each_file_once(model, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import hashlib, pathlib\n"
        "real = hashlib.file_digest\n"
        "def noting(file, kind):\n"
        f"    print(file.name, file=open({str(tmp_path / 'hashed')!r}, 'a'), flush=True)\n"
        "    return real(file, kind)\n"
        "hashlib.file_digest = noting\n"
    )
    flags = ["--profile", "smoke", "--model", model, "--only", "countscope-t9", "--dtype", "fp32"]
    command = [sys.executable, "-m", "artifact", "reproduce", *map(str, flags), "--workdir"]
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(PACKAGE.parent)])}
    # Two runs at once, which share the store.
    both = [subprocess.Popen([*command, tmp_path / name], env=env, stdout=subprocess.DEVNULL) for name in "ab"]
    assert [process.wait() for process in both] == [0, 0]
    assert (tmp_path / "hashed").read_text().count("model.safetensors") == len(both)
    first, second = (
        {path.parts[-3]: path.read_text() for path in tmp_path.glob(f"{name}/results/*/*/*/manifest.json")}
        for name in "ab"
    )
    assert GROUP in first and first == second  # With the time at which each was started.


def test_selections_that_need_the_same_measurement_give_it_the_same_name(model):
    def names(*flags, **more):
        workspace = Selection(*flags, **more).workspace()
        return {task: workspace.fingerprint(task) for task in workspace.tasks()}

    whole = names("paper")
    assert len(set(whole.values())) == len(whole)
    for flags in [{"headline": True}, {"dtype": "fp32"}, {"models": ["qwen-7b", "internvl-8b"]}]:
        assert names("paper", **flags).items() <= whole.items()
    beside_own = names("small", models=["smol-1.7b", "smolvlm-256m", str(model)])
    assert {task: name for task, name in beside_own.items() if "smol" in task.model}.items() <= names("small").items()
    assert not {*names("paper", seeds=[1]).values()} & {*whole.values()}
    fewer = names("paper", settings=["profiles.paper.models.lists=[llama3-8b]"])
    assert [task for task in fewer if fewer[task] != whole[task]] == [
        Task("controls", "qwen-7b", d) for d in ("bf16", "fp32")
    ]


def test_no_comment_or_docstring_in_any_file_changes_its_hash(tmp_path):
    for number, file in enumerate(PACKAGE.rglob("*.py")):
        (edited := tmp_path / f"{number}.py").write_text(
            f'"""New."""\n# New.\n{ast.unparse(ast.parse(file.read_bytes()))}'
        )
        assert syntax_hash(edited) == syntax_hash(file), file


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("raise Fault('one')", "raise Fault('other')", True),
        ("raise Fault('one')", "raise Other('one')", False),
        ("progress('one', rows)", "progress('other', rows)", True),
        ("progress('one', rows)", "progress('one', rows[1:])", False),
        ("if x: raise Fault", "if y: raise Fault", False),
        ("x = 1", "x = 1.0", False),
        ("x = 'a '", "x = 'a'", False),
        ("x[1:]", "x[:1]", False),
        ("if x:\n a()\n b()", "if x:\n a()\nb()", False),
    ],
)
def test_only_what_code_does_changes_its_hash(one, other, same, tmp_path):
    (tmp_path / "one.py").write_text(one)
    (tmp_path / "other.py").write_text(other)
    assert (syntax_hash(tmp_path / "one.py") == syntax_hash(tmp_path / "other.py")) == same


@pytest.mark.parametrize("fixture", ["format-1", "format-2"])
def test_an_earlier_releases_measurements_enter_the_store_and_never_pass_as_todays(fixture, tmp_path, store):
    (workspace,) = workspaces_in(tiny.unpacked(fixture, tmp_path / "run"))
    review = Review.of(Results(workspace, stale_too=True), ["routing-f3"])
    assert review.cells and not review.failures and not review.incomplete
    assert review.exit_code == 3 and "stale" in remarks.meaning(review, 3)
    held = Results(workspace, stale_too=True).measurements
    assert not any(storage.share(workspace, task) for task in held)
    kept = [json.loads(path.read_text()) for path in store.glob("measurements/*/manifest.json")]
    assert sorted(map(str, kept)) == sorted(str(measurement.manifest) for measurement in held.values())


def test_a_damaged_copy_is_restored_from_the_store(run, model, tmp_path):
    first, _ = run(model)
    next(tmp_path.glob(f"run/results/own/{GROUP}/*/*.parquet")).write_bytes(b"cut")
    assert run(model) == (first, False)


@pytest.mark.parametrize("name", ["RESULTS.md", ".dvc/config", "dvc.yaml", "figures/mine.png"])
def test_a_folder_with_a_file_of_the_users_is_refused_before_any_work(name, tmp_path):
    files.write(tmp_path / name, "mine")
    with pytest.raises(UsageError, match="was not written by a run"):
        claim(Selection("smoke", workdir=tmp_path).workspace())


def test_the_users_later_changes_to_a_workspace_stay_too(tmp_path):
    prepare(workspace := Selection("smoke", workdir=tmp_path / "run").workspace(), "")
    files.write(config := workspace.root / ".dvc/config", "[core]\n    remote = mine\n")
    claim(workspace)
    prepare(workspace, "")
    assert "mine" in config.read_text()
    for folder, refuse in [
        (workspace.root, lambda: claim(workspace)),
        (tmp_path / "out", lambda: claim_for_report(replace(workspace, elsewhere=tmp_path / "out"), from_file=False)),
    ]:
        files.write(folder / "RESULTS.md", "mine")
        with pytest.raises(UsageError, match=r"RESULTS\.md was not written by a run"):
            refuse()


def test_a_partial_exhibit_replaces_another_but_never_a_whole_one(rehearsed, tmp_path):
    workspace, name = replace(rehearsed, elsewhere=tmp_path), "routing-t1"

    def without(*models):
        gone = {task: NotMeasured("Gated.") for task in workspace.tasks(EXHIBITS[name].reads) if task.model in models}
        Rendering.of(Results(workspace, failed=gone), EXHIBITS[name]).write()
        return (workspace.tables / f"{name}.csv").read_text()

    aside = tmp_path / f"results/rehearsal/partial/{name}.csv"
    assert "Qwen2.5-3B" not in without("llama-1b", "qwen-3b") and "Qwen2.5-3B" in without("llama-1b")
    assert "Llama-3.2-1B" in (whole := without()) and not aside.exists()
    assert without("llama-1b") == whole and "Llama-3.2-1B" not in aside.read_text()
