"""A measurement is never passed off as the work of other code, packages or devices."""

import json

import pandas as pd
import pytest
import tiny

from artifact.base import imports
from artifact.base.paths import PACKAGE
from artifact.patching.transcript import Transcript
from artifact.pipeline import driver, preflight
from artifact.pipeline.placement import SERIAL
from artifact.pipeline.selection import Selection
from artifact.store import fingerprints, packages, storage
from artifact.store.workspace import Task
from artifact.study.steps import Steps

TASK = Task("routing-mechanism", "smol-360m", "fp32")


@pytest.fixture
def fingerprint():
    def now():
        fingerprints.code.cache_clear()
        return Selection("small").workspace().fingerprint(TASK)

    yield now
    fingerprints.code.cache_clear()


def test_another_installed_version_gives_another_fingerprint_and_is_named_before_measuring(fingerprint, monkeypatch):
    before, versions, workspace = fingerprint(), packages.installed(), Selection("small").workspace()
    monkeypatch.setattr(
        packages, "installed", lambda: versions | {"torch": versions["torch"].partition("+")[0] + "+cpu"}
    )
    assert fingerprint() == before
    monkeypatch.setattr(packages, "installed", lambda: versions | {"transformers": "5.0.0"})
    assert fingerprint() != before
    assert "transformers 5.0.0 (locked: " in dict(preflight.diagnose(workspace, [], None, True).lines)["Packages"]


@pytest.mark.parametrize("file", ["papers/routing/measure/__init__.py", "__init__.py", "store/stimuli.py"])
def test_the_fingerprint_covers_code_that_runs_without_being_imported_by_name(fingerprint, monkeypatch, file):
    before, real = fingerprint(), fingerprints.syntax_hash
    monkeypatch.setattr(fingerprints, "syntax_hash", lambda path: "edited" if path == PACKAGE / file else real(path))
    assert fingerprint() != before


def test_relative_imports_are_followed(tmp_path, monkeypatch):
    sources = {"__init__": "", "top": "", "sub/__init__": "from .c import x", "sub/b": "", "sub/c": ""}
    for name, text in (sources | {"sub/a": "from . import b, x\nfrom ..top import y"}).items():
        (path := tmp_path / "toy" / f"{name}.py").parent.mkdir(exist_ok=True)
        path.write_text(text)
    monkeypatch.setattr(imports, "PACKAGE", tmp_path / "toy")
    assert imports.needed_modules("toy.sub.a") == ["toy.sub", "toy.sub.a", "toy.sub.b", "toy.sub.c", "toy.top"]


@pytest.mark.parametrize("damage", ["cut", "deleted"])
@pytest.mark.parametrize("file", ["unfinished/step/step.json", "unfinished/step/rows.parquet", "tables/name.parquet"])
def test_a_damaged_step_or_table_is_measured_again(tmp_path, file, damage):
    table, calls = pd.DataFrame({"p": [0.5]}), []

    def run():
        steps = Steps(Transcript(tiny.model("llama").chat), tmp_path / "unfinished", shared=tmp_path / "tables")
        step = steps.run("step", run, lambda: calls.append("step") or {"rows": table})
        return step["rows"].equals(table) and steps.once(lambda: "name", lambda: calls.append("once") or table).equals(
            table
        )

    assert run() and run() and len(calls) == 2
    path = tmp_path / file
    path.unlink() if damage == "deleted" else path.write_bytes(path.read_bytes()[:20])
    assert run() and run() and len(calls) == 3


@pytest.mark.slow
def test_force_takes_over_no_part_and_every_device_that_contributed_is_named(tmp_path, store, monkeypatch):
    model, params = tiny.save(tiny.planted({1: "5"}), tmp_path / "model"), tmp_path / "params.yaml"
    flags = {"only": ["countscope-t9"], "params": tiny.edited_params(params, lambda _: None), "dtype": "fp32"}
    selection = Selection("smoke", models=[str(model)], workdir=tmp_path / "run", **flags)
    with monkeypatch.context() as patch:  # A stage that was cut after its last step, on another machine.
        patch.setattr("artifact.models.devices.facts", lambda _: {"device": "Another GPU"})
        patch.setattr(storage, "save", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            tiny.measure_here(selection, ["lists-accuracy"], store)
    cut = {path: path.read_bytes() for path in store.glob("unfinished/*/*/*")}

    def manifest(force):
        driver.run(selection, force, False, SERIAL)
        return json.loads(next(tmp_path.glob("run/results/*/lists-accuracy/*/manifest.json")).read_text())

    assert manifest(force=False)["resumed_steps"] and "Another GPU; " in (tmp_path / "run/RESULTS.md").read_text()
    for path, content in cut.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    forced = manifest(force=True)
    assert (forced["resumed_steps"], forced["tables_from_the_store"]) == ([], 0) and "Another" not in forced["device"]
