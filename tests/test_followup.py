"""The follow-up's methods on models whose mechanism is known, and its stages on the papers' architectures."""

import ast
import json
import re
from functools import cache

import paper_on_stand_ins
import planted_followup
import pretend_gpus
import pytest
import tiny

from artifact.base.errors import UsageError
from artifact.base.paths import DATA, PACKAGE
from artifact.catalog.papers import EXHIBITS, PAPERS
from artifact.papers.followup import stimuli
from artifact.pipeline.selection import Selection
from artifact.report.rendering import Rendering
from artifact.report.tracing import CellTrace
from artifact.store.results import Results, available_exhibits

pytestmark = pytest.mark.filterwarnings("ignore::artifact.base.errors.Caution")
OURS = [exhibit.id for exhibit in PAPERS["followup"].exhibits]


def few(values):
    for name in ("followup", "followup-paper"):
        values["profiles"][name]["followup"] |= planted_followup.CHANGES


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    root = tmp_path_factory.mktemp("planted")
    params = tiny.edited_params(root / "params.yaml", few)

    @cache
    def results(model, exhibit):
        if not (folder := root / model.replace(" ", "-")).exists():
            planted_followup.MODELS[model].write(tiny.PARAMS, folder)
        selection = Selection(
            "followup", models=[str(folder)], params=params, workdir=root / f"{folder.name}-{exhibit}"
        )
        return Results(tiny.measure_here(selection, [exhibit]))

    return results


def values(measured, model, name):
    return {cell.name: cell.value for cell in measured(model, name).cells(EXHIBITS[name])}


def test_the_circuit_is_the_planted_one_and_no_decoy(measured):
    cells = values(measured, "relay", "followup-circuit")
    for form in ("commas", "spaces"):
        assert {cells[f"{form}.leader{rank}.name"] for rank in (1, 2)} == {"L2.H1", "L4.H2"}
        assert cells[f"{form}.leader3.recovered"] == pytest.approx(0, abs=0.01) and cells[f"{form}.agreement"] > 0.99
        # Either head carries it all if the other is left to work. Alone, it takes both.
        assert cells[f"{form}_heads.size"] == 1 and cells[f"{form}.all.{form}_heads.patched"] > 0.99
        assert cells[f"{form}.all.{form}_heads.rest"] < 0.01 and cells[f"{form}.all.random.rest"] > 0.7
        assert cells[f"{form}.curve.alone.k1"] < 0.01 and cells[f"{form}.curve.alone.k2"] > 0.99
        reader = next(rank for rank in (1, 2) if cells[f"{form}.head{rank}.name"] == "L4.H2")
        assert cells[f"{form}.head{reader}.last_item"] > 0.99 and cells[f"{form}.head{reader}.position"] == -1


def test_a_model_that_does_not_count_gets_no_circuit(measured):
    assert values(measured, "never held", "followup-circuit") == {"commas.fit.gap": 0, "spaces.fit.gap": 0}


def test_a_count_that_is_held_is_found_used_only_where_it_is(measured):
    cells = values(measured, "unread", "followup-use")
    assert cells["commas.best.r2"] > 0.99 and cells["spaces.best.r2"] > 0.99
    verdicts = [cells[f"commas.{move}.verdict"] for move in ("probe", "shift", "length")]
    assert verdicts == ["used", "used", "little effect"]
    assert cells["commas.shift.L1.slope"] == pytest.approx(1, abs=0.05) and cells["commas.shift.L1.lost"] > 0.7
    assert cells["commas.random_shift.L1.slope"] < 0.5
    assert [cells[f"spaces.{move}.verdict"] for move in ("probe", "shift")] == ["little effect", "little effect"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "favoured"), [("overwritten", "overwrite"), ("unread", "geometry"), ("never held", "cannot tell")]
)
def test_each_account_is_favoured_where_it_is_true(measured, model, favoured):
    cells = values(measured, model, "followup-use")
    assert cells["spaces.favoured"] == cells["bare.favoured"] == favoured and cells["spaces.accuracy"] == 0
    assert cells["spaces.overwrite"] == ("holds" if model == "overwritten" else "inconclusive")
    assert cells["spaces.geometry"] == ("holds" if model == "unread" else "fails")
    assert (cells["spaces.probe.verdict"] == "not read") == (model == "never held")


def test_a_count_that_stops_early_is_no_fault_of_geometry_however_well_a_probe_scores(measured):
    cells = values(measured, "stops at 6", "followup-use")
    assert cells["spaces.best.r2"] > 0.8 and cells["spaces.lens.best.right"] == cells["spaces.mlp.best.right"] == 0
    assert (cells["spaces.overwrite"], cells["spaces.favoured"]) == ("inconclusive", "cannot tell")


@pytest.mark.parametrize(
    ("model", "fixing", "idle"),
    [
        ("overwritten", ["commas", "writer", "format", "probe"], []),
        ("unread", ["commas", "format", "probe"], ["writer"]),
        ("never held", [], ["commas", "writer", "format", "items", "probe"]),
    ],
)
def test_a_misrouted_count_is_fixed_and_one_that_was_never_held_is_not(measured, model, fixing, idle):
    cells = values(measured, model, "followup-repair")
    assert cells["none.all.accuracy"] == 0
    assert {name: cells[f"{name}.verdict"] for name in fixing + idle} == dict.fromkeys(fixing, "mends") | dict.fromkeys(
        idle, "no gain"
    )
    if model == "overwritten":
        assert (cells["writer.layer"], cells["writer.still_right"], cells["writer.same_token"]) == (5, 100, 100)
    if model == "never held":  # A probe that reads the prompt's length is right in its own wording alone.
        assert cells["length.times.accuracy"] > 70 and cells["length.simple.accuracy"] == 0


@pytest.mark.parametrize(
    ("model", "name", "cell", "said"),
    [
        ("relay", "followup-circuit", "commas.all.commas_heads.patched", r"At head \d of layers [24] "),
        ("unread", "followup-use", "commas.probe.L2.slope", "At resid_post of layers 2 .* get a vector .* added"),
        ("overwritten", "followup-repair", "writer.all.accuracy", "At mlp_out of layers 5 .* are zeroed"),
    ],
)
def test_every_cell_leads_back_to_its_rows_and_their_edits(measured, model, name, cell, said):
    results = measured(model, name)
    cells = {derived.name: derived for derived in results.cells(EXHIBITS[name])}
    assert all(derived.rows for derived in cells.values())
    assert re.search(said, next(CellTrace(results, cells[cell]).rows()).runs[0].changes[0])
    Rendering.of(results, EXHIBITS[name]).write()
    assert (results.workspace.figures / f"{name}.png").stat().st_size > 50_000


def test_lists_of_one_length_differ_only_in_their_count_and_nothing_tested_is_fitted():
    rows = stimuli.rows(tiny.PARAMS, tiny.PARAMS.profiles["followup"])
    assert len({row["length"] for row in rows if row["kind"] == "mixed"}) == 1
    assert len({row["n"] for row in rows if row["kind"] == "padded"}) == 1
    assert all(sum(row["message"][:end].endswith(row["word"]) for end in row["ends"]) == row["n"] for row in rows)
    for setting in ("counts.test=[2,3,5]", "words.test={apple: apples, dog: dogs}"):
        with pytest.raises(UsageError, match="under both fit and test"):
            Selection("followup", settings=[f"profiles.followup.followup.{setting}"]).workspace()


def test_it_runs_in_its_own_profiles_alone(tmp_path):
    own_model = [str(tiny.save(tiny.model("llama"), tmp_path))]
    for profile, models in [("paper", []), ("small", []), ("smoke", []), ("small", own_model)]:
        assert not {*OURS} & {*available_exhibits(Selection(profile, models=models).workspace())}
    with pytest.raises(UsageError, match="Give --profile followup"):
        (asked := Selection("small", OURS)).exhibits(asked.workspace())
    for profile, models in [("followup", []), ("followup-paper", []), ("followup", own_model)]:
        workspace = Selection(profile, models=models).workspace()
        assert {task.experiment for task in workspace.tasks()} == {*available_exhibits(workspace)} == {*OURS}


def test_it_calls_only_what_the_api_documents():
    documented = {*re.findall(r"\w+", " ".join(re.findall(r"`[^`\n]+`", (DATA / "docs/api.md").read_text())))}
    used = {
        node.attr
        for path in (PACKAGE / "papers/followup/measure").glob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and re.fullmatch(r"((task|self)\.)?model|probe", ast.unparse(node.value))
    }
    assert len(used) > 15 and used <= documented


@pytest.mark.slow
def test_it_runs_on_a_gpu_on_the_papers_text_architectures(tmp_path):
    """One stand-in has random weights. The other counts, so that the search for a circuit runs too."""
    specs = {key: tiny.PARAMS.models[key].model_copy(update={"layers": 6}) for key in ("qwen-7b", "llama3-8b")}
    with paper_on_stand_ins.serving(tmp_path, specs, few, {"llama3-8b": planted_followup.Relay().write}) as hub:
        flags = ["--profile", "followup-paper", *hub.flags[2:], "--model", *specs, "--workdir", tmp_path / "run"]
        done = tiny.cli_process("reproduce", *flags, env=hub.env | pretend_gpus.environment("24,24"))
    assert done.returncode == 0, done.output
    manifests = [json.loads(path.read_text()) for path in tmp_path.glob("run/results/*/*/*/manifest.json")]
    assert len(manifests) == 6 and all(manifest["cards"] == ["0", "1"] for manifest in manifests)
    assert re.search(
        "llama3-8b,fp32,,commas.leader1.name,L[24]", next(tmp_path.glob("run/paper_tables/*/cells.csv")).read_text()
    )
