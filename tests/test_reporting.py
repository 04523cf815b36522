"""Stored results open for good, and each number leads back to its prompts."""

import csv
import json
import re
import shutil
from dataclasses import replace

import pandas as pd
import pytest
import tiny
from tiny import cli, cli_process, unpacked

from artifact.base import files
from artifact.base.paths import DATA
from artifact.catalog.papers import EXHIBITS, EXPERIMENTS, PAPERS
from artifact.pipeline.selection import Selection
from artifact.report import remarks
from artifact.report.rendering import Rendering
from artifact.report.run_files import rebuild
from artifact.report.tracing import CellTrace
from artifact.store import measurements
from artifact.store.discovery import workspaces_in
from artifact.store.results import Results
from artifact.store.workspace import Task
from artifact.study import runner
from artifact.study.steps import Steps
from artifact.verify.review import Review

HOSTILE = "<b>x</b>=1+1"


def cells_of(path):
    rows = csv.DictReader(path.read_text().splitlines())
    return {tuple(row[name] for name in ("exhibit", "model", "dtype", "seed", "cell")): row["value"] for row in rows}


def assert_same_results(then, now):
    """Figure 9's keys have gained the grid. Figures 4 and 7 have their cells, which are now renormalised otherwise.

    Figure 3's cells are now named `raw_p`, because they were not renormalised.
    """
    renamed = {"countscope-f9": (r"^(\w+)\.L", r"grid8.\1.from_L"), "countscope-f3": (r"\.p$", ".raw_p")}
    then = {
        (*key[:4], re.sub(*renamed[key[0]], key[4])) if key[0] in renamed else key: value for key, value in then.items()
    }
    assert len(then) > 3500 and then.keys() <= now.keys()
    assert {key[0] for key in then if then[key] != now[key]} <= {"countscope-f4", "countscope-f7"}


@pytest.fixture
def no_torch(tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    return {"PYTHONPATH": str(tmp_path), "HF_HUB_OFFLINE": "1"}


@pytest.mark.slow
def test_a_workspace_of_format_1_opens_whole_without_torch_and_says_what_it_lacks(tmp_path, no_torch):
    root = unpacked("format-1", tmp_path / "moved here")
    then = cells_of(root / "paper_tables/small/cells.csv")
    done = cli_process("report", root, env=no_torch)
    assert (
        done.returncode == 3
        and "Measured by commit 98b988c" in done.stdout
        and "read as they were stored" in done.stdout
    )
    assert_same_results(then, cells_of(root / "paper_tables/small/cells.csv"))
    assert (root / "figures/small/countscope-f8.png").exists() and (root / "paper_tables/small/routing-t4.tex").exists()
    assert "stored no prompts" in (root / "results/small/report.html").read_text()
    explained = cli_process(
        "explain", "routing-t4", "L25.d2", "--model", "smol-360m", "--workdir", root, env=no_torch
    ).stdout
    assert "stored no prompts" in explained and "layer = 25, state = d2, value = 1" in explained
    assert cli("verify", "--profile", "small", "--workdir", root).returncode == 3


def test_an_upgrade_invents_no_probability_that_was_not_stored(tmp_path):
    (workspace,) = workspaces_in(unpacked("format-1", tmp_path / "run"))
    results, (task,) = Results(workspace, stale_too=True), workspace.tasks(["images-patching"])
    stored = pd.read_parquet(workspace.folder(task) / "rings.parquet")
    assert results.source(task)["rings"].drop(columns="row").equals(stored)
    review = Review.of(results, ["countscope-f3"])
    assert {cell.key[-1] for cell in review.cells} == {"raw_p"}
    assert {verdict.status for verdict in review.verdicts} == {"not-run"}


def test_a_search_of_format_2_gives_the_same_cells(rehearsed, tmp_path):
    """That format had the clean prompts in `map_checks`, and neither `most` nor `sample`."""
    task, exhibit = Task("controls-map", "qwen-7b", "fp32"), EXHIBITS["control-map"]
    source = Results(rehearsed).source(task)
    then = {
        name: table.drop(columns=["row", "sample", "most"], errors="ignore") for name, table in source.tables.items()
    }
    then["map_checks"] = pd.concat([then.pop("map_task"), then["map_checks"]])
    measurements.save(tmp_path / "old", then, rehearsed.manifest(task) | {"format": 2})
    tables = measurements.Measurement.open(tmp_path / "old").tables(
        EXPERIMENTS[task.experiment].upgrades, source.params
    )
    now, opened = (
        {c.name: c.value for c in exhibit.reads[task.experiment](version)}
        for version in (source, replace(source, tables=tables))
    )
    assert opened == now | {"counts_up_to": 9}


@pytest.mark.parametrize("name", ["lens.parquet", "manifest.json"])
def test_a_file_with_one_changed_byte_is_named(rehearsed, tmp_path, name):
    task = Task("routing-mechanism", "llama-1b", "fp32")
    copy = replace(rehearsed, root=tmp_path)
    path = shutil.copytree(rehearsed.folder(task), copy.folder(task)) / name
    content = bytearray(path.read_bytes())
    content[0 if name.endswith("json") else len(content) // 2] ^= 1
    path.write_bytes(content)
    assert f"{path} is missing or damaged" in Results(copy, stale_too=True).absence(task).reason


def test_a_kill_between_the_two_renames_leaves_the_earlier_folder_to_be_found(tmp_path, monkeypatch):
    folder, rename = tmp_path / "measurement", type(tmp_path).rename
    with files.atomic_folder(folder) as draft:
        (draft / "file").write_text("earlier")
    monkeypatch.setattr(type(tmp_path), "rename", lambda path, to: 1 / 0 if to == folder else rename(path, to))
    with pytest.raises(ZeroDivisionError), files.atomic_folder(folder) as draft:
        (draft / "file").write_text("later")
    assert (files.last_complete_folder(folder) / "file").read_text() == "earlier"


@pytest.mark.parametrize(
    ("group", "cut_at"),
    [("routing-mechanism", "lens-123"), ("lists-reading", "additivity"), ("controls", "untrained-42")],
)
def test_a_stage_that_is_cut_resumes_at_that_step_and_stores_the_same_tables(group, cut_at, tmp_path, monkeypatch):
    def edit(values):
        values["profiles"]["smoke"] |= {"seeds": [42, 123], "routing": {"every_seed": True, "reasoning_tokens": 1}}

    model, params = tiny.save(tiny.model("llama"), tmp_path / "model"), tiny.edited_params(tmp_path / "p.yaml", edit)
    whole, cut = (
        Selection("smoke", models=[str(model)], dtype="fp32", params=params, workdir=tmp_path / name) for name in "ab"
    )
    expected, measured, run = tiny.measure_here(whole, [group]), [], Steps.run

    def spy(steps, name, experiment, measure):
        def noted():
            measured.append(name)
            if measured.count(cut_at) == 1 and name == cut_at:
                raise KeyboardInterrupt
            return measure()

        return run(steps, name, experiment, noted)

    monkeypatch.setattr(runner.Steps, "run", spy)
    with pytest.raises(KeyboardInterrupt):
        tiny.measure_here(cut, [group])
    (task,) = expected.tasks([group])
    assert "cut short" in cut.workspace().open(task).reason
    resumed = tiny.measure_here(cut, [group])
    assert (
        len(measured) == len(set(measured)) + 1
        and resumed.manifest(task)["resumed_steps"] == measured[: measured.index(cut_at)]
    )
    assert resumed.manifest(task)["files"].keys() == expected.manifest(task)["files"].keys()
    for name in expected.manifest(task)["files"]:
        pd.testing.assert_frame_equal(
            *(pd.read_parquet(workspace.folder(task) / name) for workspace in (resumed, expected))
        )
    assert not list(tmp_path.glob("b-store/unfinished/*"))


def test_every_cell_leads_to_rows_and_every_row_to_a_prompt(rehearsed):
    results = Results(rehearsed)
    cells = [cell for cell in Review.of(results).cells if cell.model in ("qwen-1.5b", "qwen-7b", "qwen-vl-7b")]
    assert [cell.id for cell in cells if not (cell.rows and cell.function)] == []
    for cell in {(cell.exhibit, cell.experiment, min(cell.rows)[0]): cell for cell in cells}.values():
        trace = CellTrace(results, cell)
        assert next(trace.rows(1)).runs or cell.exhibit == "countscope-f8", cell.id
        assert [topic for topic, _ in trace.functions()][-2:] == ["Measured by", "Derived by"]


def test_a_patched_cell_shows_the_tokens_that_were_moved_and_is_the_mean_of_its_rows(rehearsed):
    results = Results(rehearsed)
    (cell,) = (
        c for c in results.cells(EXHIBITS["countscope-t14"]) if (c.model, c.name) == ("qwen-7b", "k2.both.p_expected")
    )
    (row,) = CellTrace(results, cell).rows()
    clean, patched = row.runs
    fruit = row.values["prompt"].split(",")[0]
    assert float(row.values["p_expected"]) == pytest.approx(cell.value, abs=1e-4)
    assert not any(marked for _, marked in clean.pieces)
    assert [text for text, marked in patched.pieces if marked] == [f"{fruit}, {fruit}"]
    assert [text.strip() for text, marked in patched.donors[0].pieces if marked] == [f"{fruit}, {fruit}"]
    assert patched.donors[0].pieces[-1][0].startswith("<|im_end|>")
    assert ("countscope.method.separators", '"between"') in CellTrace(results, cell).choices()
    assert not any("pile_up" in name or ".images." in name for name, _ in CellTrace(results, cell).choices())


def test_a_cell_that_differs_names_its_choices_and_its_interval(rehearsed, tmp_path, no_torch):
    root = shutil.copytree(rehearsed.root, tmp_path / "copy")
    (root / "params.yaml").write_text(
        (root / "params.yaml").read_text().replace("expected: nothing", "expected: published")
    )
    out = cli_process(
        "explain",
        "countscope-s1",
        "zero_context.drop",
        "--model",
        "qwen-vl-7b",
        "--workdir",
        root,
        "--rows",
        1,
        env=no_torch,
    ).stdout
    for wanted in (
        "0.65, in Summary table 1 of the countscope paper",
        "differs",
        "does not cover",
        "localise_offline = true",
    ):
        assert wanted in out
    assert "[[(image: 100 of 100 tokens)]]" in out and "are zeroed" in out and "zeroing in artifact/papers" in out
    assert (root / re.search(r"Image: (.+)", out)[1]).read_bytes().startswith(b"\x89PNG")
    assert "zero_question.drop" in cli("explain", "countscope-s1", "--workdir", root).stdout
    wrong = cli("explain", "countscope-s1", "zero_contxt.drop", "--workdir", root)
    assert wrong.returncode == 2 and "Did you mean 'zero_context.drop'" in wrong.stderr


def test_every_choice_in_the_docs_says_which_tables_it_bears_on(rehearsed):
    declared = {name: tables for paper in PAPERS.values() for name, tables in paper.choices.items()}
    stored = {path.stem for path in rehearsed.results.rglob("*.parquet")}
    assert {table for tables in declared.values() for table in tables} <= stored
    rows = [line.split(" | ")[0] for line in (DATA / "docs/choices.md").read_text().splitlines() if line[:3] == "| `"]
    listed = {
        re.sub(r"models\.[\w.-]+\.(\w+)$", r"models.{model}.\1", name)
        for row in rows
        for name in re.findall(r"`([\w.-]+)`", row)
    }
    assert [name for name in listed if not any(choice.startswith(name) for choice in declared)] == []


def test_report_reads_a_measurement_under_the_parameters_that_it_was_made_with(rehearsed, tmp_path):
    root = shutil.copytree(rehearsed.root, tmp_path / "copy")
    (root / "params.yaml").write_text((root / "params.yaml").read_text().replace("word: apple", "word: fig"))
    (workspace,) = workspaces_in(root)
    assert Review.of(Results(workspace), ["routing-t11"]).cells == []
    review = Review.of(Results(workspace, stale_too=True), ["routing-t11"])
    assert review.cells == Review.of(Results(rehearsed), ["routing-t11"]).cells
    assert any("earlier values of routing.stimuli" in line for line in remarks.provenance(review))


def test_no_parameter_of_an_earlier_release_is_named_as_changed_while_it_has_its_value(tmp_path):
    (workspace,) = workspaces_in(unpacked("format-2", tmp_path))
    results = Results(workspace, stale_too=True)
    assert results.stale and not any(map(results.changed_since, results.stale))


def test_hostile_text_in_a_prompt_and_a_reply_stays_text(tmp_path):
    def edit(values):
        values["routing"]["stimuli"]["repeated"] += f" {HOSTILE}"

    model = tiny.planted({1: "5"})
    model.chat.tokenizer.add_tokens([HOSTILE])
    model.network.resize_token_embeddings(len(model.chat.tokenizer), mean_resizing=False)
    model.network.lm_head.weight.data[-1] = 2 * model.network.lm_head.weight.data[model.number(5)[0]]
    flags = {
        "models": [str(tiny.save(model, tmp_path / "model"))],
        "params": tiny.edited_params(tmp_path / "p.yaml", edit),
    }
    workspace = tiny.measure_here(
        Selection("smoke", dtype="fp32", workdir=tmp_path / "run", **flags), ["routing-behaviour"]
    )
    html = rebuild(Review.of(Results(workspace), ["routing-t1"])).page.read_text()
    assert "<b>" not in html and '<pre class="prompt">&lt;b&gt;x&lt;/b&gt;=1+1</pre>' in html
    assert "nothing else. &lt;b&gt;x&lt;/b&gt;=1+1" in html


def test_a_page_is_made_from_anyones_cells_however_few(tmp_path, no_torch):
    done = cli_process(
        "report",
        "--cells",
        DATA / "paper_tables/authors/routing-may-2026.csv",
        "--workdir",
        tmp_path / "out",
        env=no_torch,
    )
    assert done.returncode == 3
    html = (tmp_path / "out/results/paper/report.html").read_text()
    assert "come from a file" in html and "It is true of llama-1b, llama-3b, qwen-1.5b." in html
    assert "Llama-3.2-3B,0 % (14)" in (tmp_path / "out/paper_tables/paper/routing-t1.csv").read_text()
    refused = cli("report", "--cells", DATA / "paper_tables/small/cells.csv", "--workdir", DATA)
    assert refused.returncode == 2 and "results of its own" in refused.stderr


def test_small_shows_the_papers_values_as_other_models_and_says_at_which_n(tmp_path):
    (workspace,) = workspaces_in(unpacked("format-1", tmp_path))
    results = Results(workspace, stale_too=True)
    first, third, depth = (Rendering.of(results, EXHIBITS[f"routing-{name}"]) for name in ("t1", "t3", "f3"))
    assert (first.scope, third.scope) == ("Measured on prompts with 10 items.", "Measured on prompts with 7 items.")
    assert (
        third.beside.header[1] == "Paper: Llama-3.2-1B"
        and ["wrong_answer", "8", "14", "8", "none", "none", "1", "1"] in third.beside.rows
    )
    assert depth.view.panels[0].expected_from == "published, on another model (Llama-3.2-1B)"
    scope = Rendering.of(results, EXHIBITS["countscope-t21"]).scope
    assert scope == "Measured on prompts with 3 to 9 items, with 6 samples for each value."


def test_a_summary_covers_only_what_was_asked_for():
    flags = ["verify", "--cells", DATA / "paper_tables/small/cells.csv", "--only", "routing-t4"]
    out = cli(*flags).stdout
    assert "countscope" not in out and out.endswith("Exit 0: all that was asked for ran and agrees.\n")
    assert {row["exhibit"] for row in json.loads(cli(*flags, "--json").stdout)["verdicts"]} == {"routing-t4"}


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["ascii", "latin-1"])
def test_output_survives_a_terminal_that_is_not_utf_8(encoding, tmp_path):
    env = {"PYTHONIOENCODING": encoding, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert cli_process("list", env=env, encoding=encoding).returncode == 0
    flags = ["--cells", DATA / "paper_tables/small/cells.csv", "--only", "routing-t8", "--workdir", tmp_path]
    assert cli_process("report", *flags, env=env, encoding=encoding).returncode == 0
