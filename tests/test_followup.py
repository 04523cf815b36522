"""The follow-up's methods on models whose mechanism is known, and its stages on the papers' architectures."""

import ast
import json
import re
from contextlib import ExitStack
from copy import deepcopy
from functools import cache, partial

import paper_on_stand_ins
import planted_followup
import pretend_gpus
import pytest
import tiny
import torch
from planted_followup import BUILDER, READER, WRITER
from safetensors.torch import load_file, save_file

from artifact import api
from artifact.base import files
from artifact.base.errors import CannotRunError, UsageError
from artifact.base.paths import DATA, PACKAGE
from artifact.catalog.papers import EXHIBITS, PAPERS
from artifact.papers.followup import stimuli
from artifact.papers.followup.measure import repair
from artifact.papers.followup.params import COUNTS
from artifact.pipeline.selection import Selection
from artifact.report.rendering import Rendering
from artifact.report.tracing import CellTrace
from artifact.store.cells_file import read_cells
from artifact.store.results import Results, available_exhibits
from artifact.verify.review import Review

pytestmark = pytest.mark.filterwarnings("ignore::artifact.base.errors.Caution")
OURS = [exhibit.id for exhibit in PAPERS["followup"].exhibits]


def few(values):
    for name in ("followup", "followup-paper"):
        values["profiles"][name]["followup"] |= deepcopy(planted_followup.CHANGES)
        values["profiles"][name]["seeds"] = [1, 2]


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
    cells = values(measured, "stops at 4", "followup-circuit")
    # Either head carries the whole effect if the other is left to work, so one is chosen, and it is not enough alone.
    assert cells["commas_heads.size"] == 1 and cells["head1.name"] in (BUILDER, READER)
    results = measured("stops at 4", "followup-circuit")
    ranked = results.source(results.workspace.tasks(["followup-circuit"])[0])["heads"]
    roles = {f"L{row.layer}.H{row.head}": row.role for row in ranked.itertuples() if abs(row.recovered) > 0.01}
    assert roles == {BUILDER: "builder", READER: "reader"}
    for kind in ("plain", "padded", "mixed"):
        assert cells[f"{kind}.chosen.share"] > 0.99 and cells[f"{kind}.chosen.accuracy"] == 100
        assert abs(cells[f"{kind}.random.share"]) < 0.01 and abs(cells[f"{kind}.alone.share"]) < 0.01


def test_a_model_that_does_not_count_gets_no_circuit_and_no_diagnosis(measured):
    cells = values(measured, "never counts", "followup-circuit")
    assert "commas_heads.size" not in cells and cells["first.diagnosis"] == "no failure"


def test_a_counter_that_stops_early_is_read_as_stopping_there(measured):
    cells = values(measured, "stops at 4", "followup-circuit")
    read = {form: [cells[f"first.{form}.read.n{n}.answer"] for n in COUNTS] for form in ("commas", "spaces")}
    assert read == {"commas": [*COUNTS], "spaces": [min(n, 4) for n in COUNTS]}
    assert cells["first.diagnosis"] == cells["bare.diagnosis"] == "running count"
    moved = {move: cells[f"first.transplant.{move}.L6.accuracy"] for move in ("commas", "items", "reverse")}
    assert moved == {"commas": 100, "items": 0, "reverse": 0} and cells["first.transplant.commas.L8.accuracy"] == 0


def test_an_overwritten_count_is_blamed_on_the_mlp_that_overwrites_it(measured):
    cells = values(measured, "overwritten", "followup-circuit")
    assert cells["first.diagnosis"] == cells["bare.diagnosis"] == "late MLP"
    assert [layer for layer in (6, 7, 8) if cells[f"first.mlp.spaces.L{layer}.accuracy"]] == [WRITER]
    assert cells[f"first.mlp.commas.L{WRITER}.changed"] == cells["first.transplant.commas.L6.accuracy"] == 0


@pytest.mark.slow
@pytest.mark.parametrize(("model", "dimensions"), [("curve", 2), ("line", 1)])
def test_the_dimensions_of_a_planted_count_are_found(measured, model, dimensions):
    cells = values(measured, model, "followup-use")
    assert cells["commas.whole.L2.accuracy"] == cells["commas.whole.L8.accuracy"] == 0
    assert cells["commas.whole.L6.accuracy"] == cells["last_token.whole.L8.accuracy"] == 100
    for at in ("commas.{}.L6", "last_token.{}.L8"):
        for subspace in ("learned", "components"):
            scores = {rank: cells[f"{at.format(subspace)}.rank{rank}.accuracy"] for rank in (1, 2)}
            assert scores[2] == 100 and (scores[1] == 100 if dimensions == 1 else scores[1] < 50)
        assert cells[f"{at.format('random')}.rank2.accuracy"] < 20
    assert cells["untrained.last_token.learned.L8.rank2.top_digit"] < 30
    assert (cells["last_token.plane.y_share"] > 0.2) == (model == "curve")
    assert cells["garcia.spaces.rounded.accuracy"] == cells["garcia.spaces.refitted.accuracy"] == 100


@pytest.mark.slow
def test_a_counter_that_stops_early_is_repaired_through_its_own_reader(measured):
    cells = values(measured, "stops at 4", "followup-repair")
    assert cells["none.all.accuracy"] == cells["none.read.accuracy"] == 100 * 3 / len(COUNTS)
    fixed = ["repair.all", "seed1.all", "seed2.all", "few_counts.held_out_counts", "repair.mixed", "repair.read"]
    assert {name: cells[f"{name}.accuracy"] for name in fixed} == dict.fromkeys(fixed, 100)
    assert cells["random.all.accuracy"] < 50 and cells["repair.with_commas.change"] == 0
    assert cells["repair.reset.readers.accuracy"] == cells["none.all.accuracy"]
    assert cells["repair.reset.random_readers.accuracy"] == 100


@pytest.mark.slow
def test_training_cannot_make_a_model_count_that_has_no_reader(measured):
    cells = values(measured, "never counts", "followup-repair")
    assert max(cells[f"{method}.all.accuracy"] for method in ("repair", "lora")) <= 100 / len(COUNTS)


def with_plain_hooks(network, ids, positions, path):
    """Return the next token's logits under a repair's file, by the recipe in docs/followup.md."""

    def add(vector, module, arguments):
        states = arguments[0].clone()
        states[0, positions] += vector
        return (states, *arguments[1:])

    with ExitStack() as hooks, torch.no_grad():
        for name, vector in load_file(path).items():
            layer = network.model.layers[int(name.removeprefix("resid_pre.")) - 1]
            hooks.enter_context(layer.register_forward_pre_hook(partial(add, vector)))
        return network(torch.tensor([ids])).logits[0, -1]


@pytest.mark.slow
def test_the_saved_repair_works_in_plain_transformers_and_can_replace_a_trained_one(measured, tmp_path, monkeypatch):
    results = measured("stops at 4", "followup-repair")
    Rendering.of(results, EXHIBITS["followup-repair"]).write()
    (path,), ((key, spec),) = results.workspace.tables.glob("repair-*.safetensors"), own_models(results)
    model = api.load(spec.repo, dtype="fp32")
    prompt = model.prompt('Count "fig" in:' + " fig" * 8, items=" fig")
    logits = with_plain_hooks(model.network, prompt.encoded.ids, list(prompt.items.positions[1:]), path)
    assert model.tokenizer.decode(logits.argmax()) == "8" != model.generate(prompt, 1).reply.string
    assert model.logits(model.load_edit(path)(prompt)) == pytest.approx(logits.numpy(), abs=0.01)

    # A stored file of zeros repairs nothing, although the vectors that are trained beside it do.
    save_file({name: 0 * vector for name, vector in load_file(path).items()}, stored := tmp_path / path.name)
    monkeypatch.setattr(repair, "STORED", tmp_path)

    def with_stored(checksum):
        def change(values):
            few(values)
            values["profiles"]["followup"]["followup"]["repair"] |= {"stored": {key: checksum}}

        params = tiny.edited_params(tmp_path / "params.yaml", change)
        selection = Selection("followup", models=[spec.repo], params=params, workdir=tmp_path / checksum)
        return Results(tiny.measure_here(selection, ["followup-repair"])).cells(EXHIBITS["followup-repair"])

    with pytest.raises(CannotRunError, match="lacks the SHA-256"):
        with_stored("0" * 64)
    cells = {cell.name: cell.value for cell in with_stored(files.checksum(stored))}
    assert cells["repair.all.accuracy"] == cells["none.all.accuracy"] < cells["seed1.all.accuracy"]


def own_models(results):
    return [(key, results.params.models[key]) for key in results.workspace.profile.models.of()]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "name", "cell", "said"),
    [
        ("stops at 4", "followup-circuit", "plain.chosen.share", r"At head \d of layers [36] "),
        ("curve", "followup-use", "commas.whole.L6.accuracy", "At the input of layers 6 .* are zeroed"),
        ("stops at 4", "followup-repair", "repair.all.accuracy", "At the input of layers 4 .* get a vector .* added"),
    ],
)
def test_every_cell_leads_back_to_its_rows_and_their_edits(measured, model, name, cell, said):
    results = measured(model, name)
    cells = {derived.name: derived for derived in results.cells(EXHIBITS[name])}
    assert all(next(CellTrace(results, derived).rows(1)).values for derived in cells.values())
    assert re.search(said, next(CellTrace(results, cells[cell]).rows()).runs[0].changes[0])
    Rendering.of(results, EXHIBITS[name]).write()
    assert (results.workspace.figures / f"{name}.png").stat().st_size > 50_000


def test_lists_of_one_length_differ_only_in_their_count_and_nothing_tested_is_fitted():
    followup = tiny.PARAMS.profiles["followup"].followup
    rows = stimuli.rows(tiny.PARAMS, tiny.PARAMS.profiles["followup"])
    assert {len(row["items"]) for row in rows if row["kind"] == "mixed"} == {10}
    for row in rows:
        words = ", ".join(row["items"]).replace(",", " ,").split()
        assert words.count(row["word"]) == row["count"] and words[-2:] == [",", row["word"]]
        assert row["kind"] == "mixed" or len(words) == 2 * (row["count"] + stimuli.PADDED_BY) - 1
    splits = [followup.words_of(split) for split in ("fit", "validation", "test")]
    assert len({*splits[0], *splits[1], *splits[2]}) == sum(map(len, splits)) and len(splits[2]) >= 20
    reused = f"repair.wordings={{again: {json.dumps(followup.wordings['copies'])}}}"
    faults = {"counts.test=[2,3,5]": "under both", "words.test={cat: cats, dog: dogs}": "under both", reused: "same"}
    for setting, cause in faults.items():
        with pytest.raises(UsageError, match=cause):
            Selection("followup", settings=[f"profiles.followup.followup.{setting}"]).workspace()


def test_only_cells_that_need_no_training_set_the_exit_code():
    workspace = Selection("followup").workspace()
    review = Review.of_file(workspace, DATA / "paper_tables/followup/cells.csv")
    verdicts = {verdict.expected.cell: verdict for verdict in review.verdicts}
    assert verdicts["repair.all.accuracy"].decisive and verdicts["repair.all.accuracy"].tolerance == 0.002
    assert not any(verdict.decisive for name, verdict in verdicts.items() if re.search("seed|lora|learned", name))
    seeds = [verdicts[f"seed{seed}.all.accuracy"] for seed in workspace.profile.seeds]
    spread = max(verdict.cell.value for verdict in seeds) - min(verdict.cell.value for verdict in seeds)
    assert {verdict.tolerance for verdict in seeds} == {max(spread, workspace.params.tolerances.accuracy.within)}


def test_the_stored_repair_is_the_one_that_is_published():
    (key, checksum), *_ = tiny.PARAMS.profiles["followup"].followup.repair.stored.items()
    for folder in ("reference", "followup"):
        assert files.checksum(DATA / "paper_tables" / folder / f"repair-{key}.safetensors") == checksum


@pytest.mark.slow
def test_a_follow_up_of_format_3_opens_with_the_means_that_it_had(tmp_path):
    tiny.unpacked("format-3-followup", tmp_path)
    then = {cell.id: cell.value for cell in read_cells(tmp_path / "paper_tables/followup/cells.csv").values()}
    assert "read as they were stored" in tiny.cli("report", tmp_path).stdout
    now = {cell.id: cell.value for cell in read_cells(tmp_path / "paper_tables/followup/cells.csv").values()}
    both = then.keys() & now.keys()
    assert len(both) > 700 and {key: now[key] for key in both} == pytest.approx({k: then[k] for k in both}, abs=2e-4)
    assert all((tmp_path / f"figures/followup/{name}.png").exists() for name in OURS)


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
    assert len(used) > 10 and used <= documented


@pytest.mark.slow
def test_it_runs_on_a_gpu_on_the_papers_text_architectures(tmp_path):
    """One stand-in has random weights. The other counts, so that the search for a circuit runs too."""
    specs = {key: tiny.PARAMS.models[key].model_copy(update={"layers": 8}) for key in ("qwen-7b", "llama3-8b")}
    with paper_on_stand_ins.serving(
        tmp_path, specs, few, {"llama3-8b": planted_followup.MODELS["stops at 4"].write}
    ) as hub:
        flags = ["--profile", "followup-paper", *hub.flags[2:], "--model", *specs, "--workdir", tmp_path / "run"]
        done = tiny.cli_process("reproduce", *flags, env=hub.env | pretend_gpus.environment("24,24"))
    assert done.returncode == 0, done.output
    manifests = [json.loads(path.read_text()) for path in tmp_path.glob("run/results/*/*/*/manifest.json")]
    assert len(manifests) == 6 and all(manifest["cards"] == ["0", "1"] for manifest in manifests)
    assert re.search(
        "llama3-8b,fp32,,head1.name,L[36]", next(tmp_path.glob("run/paper_tables/*/cells.csv")).read_text()
    )
