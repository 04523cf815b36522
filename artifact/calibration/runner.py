"""Runs the calibration cases, and pairs each verdict with the known truth.

Most cases are planted models, which go through the same stages as any other model. The rest are made-up values of
cells, which go straight to the claim's rule.
"""

import io
import multiprocessing
import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from artifact.base import files
from artifact.base.errors import require_known
from artifact.base.interrupts import sigint_blocked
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
from artifact.verify.calibration import CalibrationTrial
from artifact.verify.claims import ClaimResult, assess
from artifact.verify.review import Review

CASES = {case.name: (paper, case) for paper in PAPERS.values() for case in paper.planted}
PROFILE = "small"
MOST_WORKERS = 8


def build(case: PlantedCase, folder: Path) -> Path:
    """Write a case's model as an ordinary checkpoint, and return its folder."""
    import transformers

    from artifact.calibration.latent_counter import LatentCounter
    from artifact.calibration.repeated_words import RepeatedWordCounter

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    mechanisms: dict[str | None, type] = {"latent_counter": LatentCounter, "repeated_words": RepeatedWordCounter}
    mechanisms[case.mechanism](**case.options).write(params_file.load(params_file.SHIPPED), folder)
    return folder


def _on_model(case: PlantedCase, claims: Sequence[Claim], params: Path | None, folder: Path) -> list[ClaimResult]:
    """Build the model and test the claims as `artifact reproduce --model` would, but in this one process."""
    model = str(build(case, folder / "model"))
    values = params_file.with_changes(params).model_dump(mode="json")
    profile = values["profiles"][require_known("profile", PROFILE, values["profiles"])]
    profile["fp32_seeds"] = None  # Use every seed, because one has too few images for an interval.
    files.write(folder / "params.yaml", yaml_text(values))
    selection = Selection(PROFILE, models=[model], dtype="fp32", params=folder / "params.yaml", workdir=folder / "run")
    workspace = selection.workspace()
    exhibits = list(dict.fromkeys(name for claim in claims for name in claim.exhibits))
    prepare(workspace, selection.command())
    tasks = tasks_behind(workspace, with_needs(workspace, exhibits))
    for kind in dict.fromkeys(map(workspace.stimuli_of, tasks)):
        stage.run(workspace, "stimuli", kind)
    for task in tasks:
        stage.run(workspace, "measure", *task)
    results = {result.claim: result for result in Review.of(Results(workspace), exhibits).claims}
    return [results[claim] for claim in claims]


def _on_cells(case: PlantedCase, claims: Sequence[Claim], params: Path | None) -> list[ClaimResult]:
    """Test the claims on a case's made-up cells, whose keys have the form `exhibit:cell` or `exhibit:cell@fp32`."""
    paper, cells = claims[0].paper, []
    for key, value in case.cells.items():
        name, _, dtype = key.partition("@")
        exhibit, _, name = name.partition(":")
        exhibit = exhibit if "-" in exhibit else f"{paper}-{exhibit}"
        cells.append(Cell(as_key(name), value, "", exhibit=exhibit, dtype=dtype or "bf16"))
    values = params_file.with_changes(params)
    return [assess(claim, Evidence(paper, case.name, "bf16", cells, values)) for claim in claims]


def run_case(name: str, params: Path | None, root: Path) -> list[CalibrationTrial]:
    """Run one case, and return an outcome for each claim whose truth it knows."""
    paper, case = CASES[name]
    claims = [claim for claim in paper.claims if claim.number in case.truths]
    results = _on_model(case, claims, params, root / name) if case.mechanism else _on_cells(case, claims, params)
    return [
        CalibrationTrial(
            paper.name,
            number := result.claim.number,
            name,
            "model" if case.mechanism else "cells",
            case.truths[number],
            result.status,
            wording.evidence_of_both_tests(result),
            case.papers_truth(number),
            result.papers_test,
            result.place,
        )
        for result in results
    ]


def run(names: Sequence[str], params: Path | None, root: Path) -> Iterator[CalibrationTrial]:
    """Run the named cases in parallel, with their files under `root`."""
    # The models are so small that one core each is fastest. No other run can use their results, so they get their own
    # store.
    os.environ.update({"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "-1", storage.VARIABLE: str(root / "store")})
    workers = min(len(names), os.cpu_count() or 1, MOST_WORKERS)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _as_worker) as pool:
        with sigint_blocked():
            results = pool.map(partial(run_case, params=params, root=root), names)
        for trials in progress("cases", results, total=len(names)):
            yield from trials


def _as_worker() -> None:
    end_with_parent()
    sys.stderr = io.StringIO()  # Hide the stages' progress bars. An exception still reaches the parent.
