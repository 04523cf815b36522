"""The command `artifact calibrate`. The package `artifact.calibration` explains the method."""

from collections import Counter
from json import dumps
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from artifact.base.errors import UsageError, require_known
from artifact.base.interrupts import scratch_folder
from artifact.base.paths import CLONE
from artifact.commands.options import ParamsFlag


def calibrate(
    only: Annotated[list[str] | None, Option(metavar="CASE...", help="Only these test cases.")] = None,
    params: ParamsFlag = None,
    workdir: Annotated[Path | None, Option(metavar="DIR", help="A new folder in which to keep the models.")] = None,
    json: Annotated[bool, Option("--json", help="Print every case with its evidence as JSON.")] = False,
    record: Annotated[bool, Option("--record", help="For maintainers: save the table for reports to quote.")] = False,
) -> None:
    """Check our tests of the papers' claims on known models.

    This builds small models whose weights are set by formula, so that we know how each one counts and which claims are
    true of it. It runs the test of each claim on them, and prints the verdict beside the truth. It exits with 1 if a
    verdict is wrong.
    """
    from artifact.base import files
    from artifact.base.csv_io import csv_text
    from artifact.calibration import runner
    from artifact.catalog import params_file
    from artifact.report import terminal
    from artifact.verify.calibration import RECORD, CalibrationTrial, tally

    names = [require_known("case", name, runner.CASES) for name in dict.fromkeys(only or runner.CASES)]
    if record and (only or params or not CLONE):
        raise UsageError("--record stores a whole calibration in a clone. Leave out --only and --params.")
    if workdir and workdir.exists() and (workdir.is_file() or any(workdir.iterdir())):
        raise UsageError(f"{workdir} is in use. Give --workdir a new folder.")
    if params:
        params_file.load(params)
    with scratch_folder() as scratch:
        trials = list(runner.run(names, params and params.resolve(), (workdir or scratch).resolve()))
    papers = list(dict.fromkeys(trial.paper for trial in trials))
    trials.sort(key=lambda trial: (papers.index(trial.paper), trial.claim))
    results = Counter(result for trial in trials for result in (trial.papers_result, trial.result))
    code = 1 if results["wrong"] else 0
    if record:
        files.write(RECORD, csv_text(CalibrationTrial._fields, trials))
    if json:
        cases = [trial._asdict() | {"result": trial.result, "papers_result": trial.papers_result} for trial in trials]
        print(dumps({"exit_code": code, "counts": results, "cases": cases}))
        raise Exit(code)
    terminal.table(["Case", "What it is"], ([name, runner.CASES[name][1].description] for name in names), ["Case"])
    rows = []
    for trial in trials:
        by_paper = trial.papers_truth, trial.papers_test, trial.papers_result
        with_controls = trial.truth, trial.status, trial.place, trial.result
        rows.append([f"{trial.paper} {trial.claim}", trial.case, trial.on, *by_paper, *with_controls])
    header = ["Claim", "Case", "On", "Exhibit", "Paper's test", "Result", "Truth", "Status", "Place", "Result"]
    terminal.table(header, rows)
    for trial in trials:
        for column, result in {"The paper's test": trial.papers_result, "The status": trial.result}.items():
            if result != "right":
                terminal.say(f"\n{column} of {trial.paper} {trial.claim} on {trial.case} is {result}. {trial.evidence}")
    terminal.say(f"\nThe paper's tests: {tally(trial.papers_result for trial in trials)}.")
    terminal.say(f"After our controls: {tally(trial.result for trial in trials)}.")
    terminal.say(f"Exit {code}: of {results.total()} verdicts, {tally(results.elements())}.")
    raise Exit(code)
