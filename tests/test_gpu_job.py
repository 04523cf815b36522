"""A reviewer's command, from the preflight to the report, on pretend GPUs and with models from the mock Hub."""

import csv
import json
import re
import shlex
from itertools import chain

import paper_on_stand_ins
import pretend_gpus
import pytest
import tiny

from artifact.base.errors import Caution
from artifact.papers.countscope.measure.prefix import PREFIXES
from artifact.papers.countscope.measure.setting import vet
from artifact.pipeline import stage
from artifact.pipeline.selection import Selection
from artifact.report.run_files import write_all
from artifact.store.results import Results
from artifact.verify.review import Review

# One of each architecture in the papers. The routing paper names layers, so only the vision models can be shallow.
SPECS = {key: tiny.PARAMS.models[key] for key in ("llama-1b", "qwen-1.5b")} | {
    key: tiny.PARAMS.models[key].model_copy(update={"layers": 4}) for key in ("qwen-vl-7b", "internvl-8b")
}
EXHIBITS = ["routing-f5", "countscope-t7"]


@pytest.fixture(scope="module")
def hub(slow, tmp_path_factory):
    with paper_on_stand_ins.serving(tmp_path_factory.mktemp("hub"), SPECS) as server:
        yield server


def reproduce(hub, folder, machine, *flags, command="reproduce"):
    """With an empty cache."""
    hub.requests.clear()
    env = hub.env | machine | {"HF_HOME": str(folder / "home"), "OMP_NUM_THREADS": "1"}
    return tiny.cli_process(command, *hub.flags, *flags, "--workdir", folder / "run", env=env)


def manifests(folder):
    return {path.parent.name: json.loads(path.read_text()) for path in folder.glob("run/results/*/*/*/manifest.json")}


def rows(folder, name):
    return list(csv.DictReader((folder / f"{name}.csv").read_text().splitlines()))


def weights_fetched(hub):
    return [path for method, path in hub.requests if method == "GET" and "safetensors" in path]


@pytest.mark.skipif(tiny.DEVICE == "cuda", reason="This process must measure on the CPU.")
@pytest.mark.parametrize(
    ("cards", "dtype", "jobs", "placed"),
    [
        ("48", "bf16", 1, {"llama-1b": ["0"], "internvl-8b": ["0"]}),
        ("22,24", "fp32", 2, {"qwen-1.5b": ["1"], "llama-1b": ["0"], "qwen-vl-7b": ["0", "1"]}),
    ],
)
def test_the_papers_architectures_give_the_cells_of_the_cpu(hub, tmp_path, cards, dtype, jobs, placed):
    models = list(placed)
    flags = ["--only", *EXHIBITS, "--model", *models, "--dtype", dtype, "--jobs", jobs]
    done = reproduce(hub, tmp_path, pretend_gpus.environment(cards) | {"SHELL": "/bin/false"}, *flags)
    assert done.returncode == 1, done.output  # Random weights differ from the published values.
    assert done.stdout.index("passes the self-check") < done.stdout.index("Downloading")
    assert len(weights_fetched(hub)) == len(models)
    made = {key: manifests(tmp_path)[f"{key}-{dtype}"] for key in models}
    assert {key: manifest["cards"] for key, manifest in made.items()} == placed
    assert all("Pretend GPU" in manifest["device"] and manifest["hub_kernels"] is False for manifest in made.values())

    here = Selection("paper", EXHIBITS, models=models, dtype=dtype, params=hub.local_params, workdir=tmp_path / "cpu")
    with tiny.one_thread():
        workspace = tiny.measure_here(here, {task.experiment for task in here.tasks(here.workspace())})
        for task in chain(*Review.of(Results(workspace), EXHIBITS).check_tasks.values()):
            stage.run(workspace, "measure", *task)
    write_all(Review.of(Results(workspace), EXHIBITS), workspace.results)
    assert tiny.stored_tables(tmp_path / "run") == tiny.stored_tables(workspace.root)
    for name in ("cells", "verdicts"):
        assert rows(tmp_path / "run/paper_tables/paper", name) == rows(workspace.results, name) != []
    assert {row["model"] for row in rows(workspace.results, "cells")} == {*models}
    assert (tmp_path / "run/results/paper/report.html").exists()


@pytest.mark.parametrize("command", ["reproduce", "doctor"])
def test_a_device_that_cannot_run_a_model_is_named_before_any_weights_are_fetched(hub, tmp_path, command):
    machine = pretend_gpus.environment("48", broken="scaled_dot_product_attention")
    done = reproduce(hub, tmp_path, machine, "--only", "routing-f3", "--model", "llama-1b", command=command)
    assert done.returncode == 3 and not weights_fetched(hub)
    assert "no kernel image is available" in done.stdout and "fetch them again" not in done.output


def test_where_cuda_cannot_start_the_cpu_runs(hub, tmp_path):
    flags = ["--only", "routing-f3", "--model", "llama-1b", "--dtype", "fp32"]
    done = reproduce(hub, tmp_path, pretend_gpus.environment("dead"), *flags, command="doctor")
    assert done.returncode == 0 and "CUDA cannot start, so the CPU will run" in done.stdout, done.output
    assert "passes the self-check" in done.stdout


def test_a_notebook_that_is_online_asks_the_hub_for_nothing_while_it_loads_and_measures(hub, tmp_path):
    (tmp_path / "notebook.py").write_text(
        "from artifact import api\n"
        f"counter = api.load({str(hub.folders['mock/qwen-1.5b'])!r})\n"
        "print(counter.model.device, len(counter.answer(counter.list_prompt(3))))"
    )
    hub.requests.clear()
    done = tiny.cli_process(module="notebook", cwd=tmp_path, env=hub.env | pretend_gpus.environment("48"))
    assert done.stdout.startswith("cuda:0") and hub.requests == []


@pytest.mark.slow
def test_a_reply_that_begins_with_no_digit_is_named_before_measuring(tmp_path):
    def wordy(params, folder):
        tiny.save(tiny.planted({1: "a"}), folder)

    spec = tiny.PARAMS.models["llama3-8b"].model_copy(update={"layers": 6})
    with paper_on_stand_ins.serving(tmp_path, {"llama3-8b": spec}, planted={"llama3-8b": wordy}) as hub:
        done = reproduce(hub, tmp_path, {}, "--only", "countscope-t9", "--model", "llama3-8b", "--dtype", "bf16")
    assert "of the probability falls on any number" in done.stdout.partition("Running measure")[0], done.output


def test_the_advice_on_an_answer_prefix_is_a_flag_that_paper_takes(smol):
    with pytest.warns(Caution) as caught:
        vet(smol, Selection("paper").workspace().params, "qwen-7b")
    flag, change = shlex.split(re.search("With (.*) it is", str(caught[0].message))[1])
    prefixes = Selection("paper", settings=[change]).workspace().params.countscope.answer_prefix
    assert flag == "--set" and prefixes["qwen-7b"] in PREFIXES[1:]
