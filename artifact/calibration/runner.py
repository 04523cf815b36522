"""Running the planted cases, and setting each verdict beside its truth."""

import io
import multiprocessing
import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path

from artifact.base import files
from artifact.base.errors import require_known
from artifact.base.interrupts import sigint_blocked
from artifact.base.paths import DATA
from artifact.base.process import end_with_parent
from artifact.base.progress import progress
from artifact.base.yaml_io import yaml_text
from artifact.catalog import params_file
from artifact.catalog.papers import PAPERS
from artifact.pipeline import stage
from artifact.pipeline.selection import Selection, with_needs
from artifact.pipeline.workspace_setup import prepare
from artifact.report import wording
from artifact.store import storage
from artifact.store.results import Results, tasks_behind
from artifact.study.cells import Cell
from artifact.study.claims import Claim, Evidence
from artifact.study.keys import as_key
from artifact.study.planted_cases import PlantedCase
from artifact.verify.calibration import Trial
from artifact.verify.claims import ClaimResult, assess
from artifact.verify.review import Review

CASES = {case.name: (paper, case) for paper in PAPERS.values() for case in paper.planted}
PROFILE = "small"
MOST_WORKERS = 8


def build(case: PlantedCase, folder: Path) -> Path:
    """Write a case's model as an ordinary checkpoint."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    mechanism = import_module(f"artifact.calibration.{case.mechanism}").Mechanism(**case.options)
    mechanism.write(params_file.load(DATA / "params.yaml"), folder)
    return folder


def _on_model(case: PlantedCase, claims: Sequence[Claim], params: Path | None, folder: Path) -> list[ClaimResult]:
    """Measure what `artifact reproduce --model` would for these claims, with its stages in this one process."""
    model = str(build(case, folder / "model"))
    values = params_file.load(params or DATA / "params.yaml").model_dump(mode="json")
    profile = values["profiles"][require_known("profile", PROFILE, values["profiles"])]
    profile["fp32_seeds"] = None  # One seed has too few images for an interval.
    files.write(folder / "params.yaml", yaml_text(values))
    selection = Selection(PROFILE, models=[model], dtype="fp32", params=folder / "params.yaml", workdir=folder / "run")
    workspace, exhibits = (
        selection.workspace(),
        list(dict.fromkeys(name for claim in claims for name in claim.exhibits)),
    )
    prepare(workspace, selection.command())
    tasks = tasks_behind(workspace, with_needs(workspace, exhibits))
    for kind in dict.fromkeys(map(workspace.stimuli_of, tasks)):
        stage.run(workspace, "stimuli", kind)
    for task in tasks:
        stage.run(workspace, "measure", *task)
    found = {each.claim: each for each in Review.of(Results(workspace), exhibits).claims}
    return [found[claim] for claim in claims]


def _on_cells(case: PlantedCase, claims: Sequence[Claim], params: Path | None) -> list[ClaimResult]:
    paper, cells = claims[0].paper, []
    for key, value in case.cells.items():
        name, _, dtype = key.partition("@")
        exhibit, _, name = name.partition(":")
        cells.append(
            Cell(
                as_key(name),
                value,
                "",
                exhibit=exhibit if "-" in exhibit else f"{paper}-{exhibit}",
                dtype=dtype or "bf16",
            )
        )
    values = params_file.load(params or DATA / "params.yaml")
    return [assess(claim, Evidence(paper, case.name, "bf16", cells, values)) for claim in claims]


def run_case(name: str, params: Path | None, root: Path) -> list[Trial]:
    paper, case = CASES[name]
    claims = [claim for claim in paper.claims if claim.number in case.truths]
    found = _on_model(case, claims, params, root / name) if case.mechanism else _on_cells(case, claims, params)
    return [
        Trial(
            paper.name,
            number := each.claim.number,
            name,
            "model" if case.mechanism else "cells",
            case.truths[number],
            each.status,
            wording.evidence_of_both_tests(each),
            case.papers_truth(number),
            each.papers_test,
            each.place,
        )
        for each in found
    ]


def run(names: Sequence[str], params: Path | None, root: Path) -> Iterator[Trial]:
    # The models are so small that a core each is best, and of no use to any other run.
    os.environ.update({"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "-1", storage.VARIABLE: str(root / "store")})
    workers = min(len(names), os.cpu_count() or 1, MOST_WORKERS)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _as_worker) as pool:
        with sigint_blocked():
            results = pool.map(partial(run_case, params=params, root=root), names)
        for trials in progress("cases", results, total=len(names)):
            yield from trials


def _as_worker() -> None:
    end_with_parent()
    sys.stderr = io.StringIO()  # The progress of single stages is of no interest, and a fault is raised in the parent.
