"""`artifact sweep` and `artifact compare`."""

import csv
import json
import shutil
from dataclasses import replace

import pytest
import tiny

from artifact.base.errors import UsageError
from artifact.catalog import settings
from artifact.catalog.papers import PAPERS
from artifact.pipeline import sweeps
from artifact.pipeline.selection import Selection
from artifact.report import comparison as reporting
from artifact.store.discovery import workspaces_in
from artifact.store.results import Results
from artifact.study.keys import as_key
from artifact.verify.comparison import Comparison, names_a_layer
from artifact.verify.review import Review


def rows_of(folder):
    return list(csv.DictReader((folder / "compare.csv").read_text().splitlines()))


def test_a_sweep_measures_nothing_twice_and_stores_what_a_run_of_its_own_would(two_models, tmp_path):
    varied = ["countscope.method.pile_up=false,true", "statistics.resample=prompts,samples"]
    done = tiny.cli_process(
        "sweep", *two_models[:-1], "--workdir", tmp_path / "sweep", "--vary", *varied, env={"OMP_NUM_THREADS": "1"}
    )
    assert done.returncode == 0 and done.stdout.count("Ran 1 measuring") == done.stdout.count("Ran 0 measuring") == 2, (
        done.output
    )
    manifests = {
        path.parents[4]: json.loads(path.read_text()) for path in tmp_path.glob("sweep/*/results/*/*/*/manifest.json")
    }
    assert sorted(manifest["tables_from_the_store"] for manifest in manifests.values()) == [
        0,
        0,
        4,
        4,
    ]  # All but additivity.
    flags = {"models": [str(two_models[-2])], "params": two_models[3], "dtype": "fp32", "workdir": tmp_path / "alone"}
    with tiny.one_thread():
        alone = tiny.measure_here(
            Selection("smoke", settings=["countscope.method.pile_up=true"], **flags), ["lists-reading"]
        )
    assert [tiny.stored_tables(root) == tiny.stored_tables(alone.root) for root in manifests] == [
        bool(manifest["tables_from_the_store"]) for manifest in manifests.values()
    ]
    assert len({row["run"] for row in rows_of(tmp_path / "sweep")}) == 4


def test_every_open_choice_has_another_valid_value():
    usual = Selection("paper", settings=["tie_window=0.375"]).workspace().params
    for paper in PAPERS.values():
        varied = [
            choice.setting.replace("*", "{model}").replace("smolvlm-256m", "{model}") for choice in paper.alternatives
        ]
        assert [name for name in paper.choices if not any(choice.startswith(name) for choice in varied)] in (
            [],
            ["models.{model}.revision"],
        )
        for choice in paper.alternatives:
            assert Selection("paper", settings=[choice.setting]).workspace().params != usual, choice


def test_choices_are_varied_one_at_a_time_where_they_bear_and_never_judged(tmp_path):
    plan = sweeps.plan(Selection("small", models=["smol-1.7b"], only=["control-map"], workdir=tmp_path), ["choices"])
    assert next(iter(plan.runs)) == "as chosen" and "countscope.method.rescale=false" in plan.runs
    assert {"countscope.method.blank=black", "routing.method.ridge_alpha=1"} <= set(plan.left_out)
    assert {len(run.settings) for run in plan.runs.values()} == {1, 2}
    assert plan.runs["statistics.resample=samples"].workspace().profile.expected == "nothing"
    assert len({run.workdir for run in plan.runs.values()}) == len(plan.runs)


def test_values_split_at_commas_outside_brackets_and_quotes():
    assert settings.each_value("k=[1, 2],{a: [3, 4]},'x, y', It's ,") == [
        "k=[1, 2]",
        "k={a: [3, 4]}",
        "k='x, y'",
        "k=It's ",
        "k=",
    ]


def test_cells_that_name_a_layer_are_told_from_those_that_do_not():
    assert all(names_a_layer(as_key(name)) for name in ("L14.d2", "x.L3-9.p", "lock_in.layer", "probe.error_layers"))
    assert not any(names_a_layer(as_key(name)) for name in ("lock_in.depth", "layer.p", "List.n7", "player"))


def test_a_bad_setting_stops_a_sweep_before_any_run(tmp_path):
    with pytest.raises(UsageError, match="ridge_alpha"):
        sweeps.plan(Selection("smoke", workdir=tmp_path), ["routing.method.ridge_alpha=1,-1"])
    assert not list(tmp_path.iterdir())


def test_compare_finds_the_planted_difference_without_torch(two_models, tmp_path):
    for index, model in enumerate(two_models[-2:]):
        named = shutil.copytree(model, tmp_path / f"<b>{model.name}")
        flags = {"models": [str(named)], "params": two_models[3], "dtype": "fp32", "workdir": tmp_path / str(index)}
        tiny.measure_here(Selection("smoke", settings=["routing.models.*.failing_n=7"], **flags), ["routing-mechanism"])
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    done = tiny.cli_process(
        "compare", tmp_path / "0", tmp_path / "1", "--workdir", tmp_path / "out", env={"PYTHONPATH": str(tmp_path)}
    )
    assert done.returncode == 0, done.output
    second = {(row["exhibit"], row["cell"]): row for row in rows_of(tmp_path / "out") if row["run"] == "<b>step500"}
    lock_in = second["routing-t3", "lock_in.layer"]
    assert (lock_in["baseline_value"], lock_in["value"], lock_in["moved"]) == ("3", "5", "yes")
    assert [second["routing-t4", f"L{layer}.d2"]["moved"] for layer in range(1, 7)] == [
        "no",
        "no",
        "yes",
        "yes",
        "no",
        "no",
    ]
    page = (tmp_path / "out/compare.html").read_text()
    assert "<b>" not in page and "against training step" in page and "against size" not in page
    assert tiny.cli("compare", tmp_path / "0").returncode == 3 and tiny.cli("compare", tmp_path).returncode == 2


def test_a_verdict_that_depends_on_a_setting_is_named(tmp_path):
    (workspace,) = workspaces_in(tiny.unpacked("format-2", tmp_path / "run"))
    strict = workspace.params.model_copy(
        update={"claims": workspace.params.claims.model_copy(update={"spread_share": 2, "collapsed_share": 2})}
    )
    reviews = {
        label: Review.of(Results(replace(workspace, params=params), stale_too=True))
        for label, params in {"usual": workspace.params, "strict": strict}.items()
    }
    table = reporting.dependence_table(Comparison.of(reviews))
    changed = {row[0].split(".")[0]: row[2:] for row in table.rows if "no other setting" not in row[3]}
    assert list(changed) == ["routing 3"] and changed["routing 3"][0] == "holds"
    assert changed["routing 3"][1].startswith("fails with") and changed["routing 3"][1].endswith("strict”")


def test_a_change_within_tolerance_is_told_from_no_change_and_from_one_beyond_it(tmp_path):
    (workspace,) = workspaces_in(tiny.unpacked("format-2", tmp_path / "run"))
    first = Review.of(Results(workspace, stale_too=True), ["routing-f3"])
    victim = next(cell for cell in first.cells if cell.kind == "r2" and cell.dtype == first.deciding_dtype)
    reviews = {
        str(shift): replace(first, cells=[replace(c, value=c.value - shift) if c is victim else c for c in first.cells])
        for shift in (0, 1e-12, 0.01, 0.1)
    }
    table = reporting.runs_table(Comparison.of(reviews, models=[victim.model]))
    assert [row[-2:] for row in table.rows] == [["", ""], ["0", "0"], ["1", "0"], ["1", "1"]]


def test_a_model_that_ran_once_is_not_said_to_be_robust_to_the_settings(tmp_path):
    (workspace,) = workspaces_in(tiny.unpacked("format-2", tmp_path / "run"))
    review = Review.of(Results(workspace, stale_too=True))
    once = Comparison.of({"first": review})
    repeated = once.runs[0]
    twice = Comparison([*once.runs, replace(repeated, label="again")])
    assert len(once.runs) > 1 and reporting.dependence_table(once).rows == []
    rows = reporting.dependence_table(twice).rows
    assert {row[1] for row in rows} == {repeated.spec.name} and "not-run" not in {row[2] for row in rows}
    assert reporting.claims_table(twice) in reporting.brief_tables(twice)
