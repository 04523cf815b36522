"""`artifact reproduce`: plan a run, fetch its models, measure, check the values, and write the report."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from artifact.catalog.papers import EXHIBITS, STIMULI
from artifact.pipeline import dag, dvc_process, machine, preparation, time_estimate
from artifact.pipeline.dvc_process import Dvc
from artifact.pipeline.measure_stage import by_model
from artifact.pipeline.placement import SERIAL, Placement
from artifact.pipeline.selection import Selection, with_needs
from artifact.pipeline.subprocesses import start_python
from artifact.pipeline.workspace_setup import claim, prepare
from artifact.report import terminal
from artifact.report.paths import ReportFiles, folder_of_cells, report_files
from artifact.report.rendering import Rendering, outputs
from artifact.report.run_files import write_all
from artifact.report.summary import print_summary
from artifact.report.terminal import say
from artifact.store import storage
from artifact.store.results import Results, available_exhibits
from artifact.store.workspace import NotMeasured, Task, Workspace
from artifact.verify.review import Review, noting_faults

NOT_STARTED = NotMeasured("It was not measured, as the run ended first. The same command resumes it.")


class FinishedRun(NamedTuple):
    """A finished run: its comparison with the expected values, and the files that were written."""

    review: Review
    written: ReportFiles

    @property
    def exit_code(self) -> int:
        """The review's exit code, except that a complete run of a profile with no expected values exits with 0."""
        review = self.review
        return 0 if review.workspace.profile.expected == "nothing" and not review.incomplete else review.exit_code


def reproduce(selection: Selection, force: bool = False, strict: bool = False, placement: Placement = SERIAL) -> int:
    """Run a selection, print the summary, and return the exit code."""
    outcome = run(selection, force, strict, placement)
    print_summary(outcome.review, outcome.exit_code, outcome.written)
    return outcome.exit_code


def run(selection: Selection, force: bool, strict: bool, placement: Placement) -> FinishedRun:
    """Measure what the store lacks, or everything under `force`, and then compare the values and write the outputs."""
    workspace = selection.workspace()
    tasks = selection.tasks(workspace)
    due: list[Task] = []
    reused: list[Task] = []
    ran = 0
    claim(workspace)
    with dvc_process.holding(workspace.root) as dvc:
        placement.require_free(workspace)
        prepare(workspace, selection.command())
        dag.write_fingerprints(workspace)
        while True:  # First the selection, and then fp32 for any exhibit whose bf16 values differ.
            stored = [task for task in tasks if storage.share(workspace, task) and not force]
            missing = [task for task in tasks if task not in stored]
            runnable = _runnable(selection, workspace, missing, placement)
            _measure(workspace, dvc, runnable, stored, placement, force)
            due += missing
            reused += stored
            ran += len(runnable)
            review = _judge(workspace, due, selection.exhibits(workspace), strict)
            tasks = [task for task in dict.fromkeys(chain(*review.check_tasks.values())) if task not in due + reused]
            if not tasks:
                break
            exhibits = ", ".join(dict.fromkeys(exhibit for exhibit, _ in review.check_tasks))
            say(f"Some bf16 values differ in {exhibits}. Their fp32 values will show whether rounding explains that.")
        written = _write(review, dvc, force)
    terminal.stages(ran, [*map(workspace.stage, reused)])
    return FinishedRun(review, written)


def dry_run(selection: Selection, force: bool) -> None:
    """Print what a run would measure and reuse, and about how long it would take."""
    workspace = selection.workspace()
    claim(workspace)
    tasks = selection.tasks(workspace)
    due = [task for task in tasks if force or not storage.has(workspace, task)]
    terminal.facts([("measure" if task in due else "reuse", workspace.stage(task)) for task in tasks])
    terminal.facts([("skip", f"{name}. {reason}") for name, reason in workspace.refused.items()])
    exhibits = with_needs(workspace, selection.exhibits(workspace))
    say(f"Then {len(exhibits)} exhibits and the report, in {workspace.root}.")
    time = f"Time: {time_estimate.describe(workspace, due, machine.measured_gflops())}. " if due else ""
    say(f"{time}Nothing was run or written.")


def _runnable(selection: Selection, workspace: Workspace, due: Sequence[Task], placement: Placement) -> list[Task]:
    """Fetch the models, and return the tasks that can run. Each task gets a note of why it has not run yet."""
    ruled_out = preparation.get_ready(selection, workspace, due, here=placement.slurm is None) if due else {}
    for task in due:
        workspace.record_absence(task, ruled_out.get(task, NOT_STARTED))
    return [task for task in due if task not in ruled_out]


def _measure(
    workspace: Workspace, dvc: Dvc, due: Sequence[Task], reused: Sequence[Task], placement: Placement, force: bool
) -> None:
    kinds = dict.fromkeys(map(workspace.stimuli_of, [*due, *reused]))
    stimuli = [f"stimuli-{kind}@{workspace.name}" for kind in kinds if force or not workspace.stimuli_are_current(kind)]
    if stimuli and not dvc.repro(stimuli):
        dvc.explain(stimuli)
    if force:
        for task in due:
            storage.forget_parts(workspace, task)
    for tasks in by_model(placement.measure(workspace, due, force)):
        _measure_in_turn(workspace, tasks, force)


def _measure_in_turn(workspace: Workspace, tasks: Sequence[Task], force: bool) -> None:
    """Measure these tasks of one model and precision in one process, which loads the model once.

    If a stage fails or is killed, a new process takes the stages that have not started. The first stage is never tried
    again, so this ends even if no process gets as far as starting one. `_write` has DVC record the measurements.
    """
    while tasks:
        first, *later = tasks
        experiments = ",".join(task.experiment for task in tasks)
        arguments = "remeasure" if force else "measure", workspace.name, experiments, first.model, first.dtype
        start_python("artifact.pipeline.stage", *arguments, cwd=workspace.root).wait()
        tasks = [task for task in later if workspace.last_failure(task) == NOT_STARTED]


def _judge(workspace: Workspace, due: Sequence[Task], asked: Sequence[str], strict: bool) -> Review:
    """Review the results. If --force failed to renew a measurement, the earlier one is not counted as a result."""
    kept = "The earlier measurement is kept, and `artifact report` opens it."
    notes = {task: workspace.last_failure(task) for task in due if workspace.manifest(task)}
    failed = {task: NotMeasured(f"{note.reason} {kept}", note.excused) for task, note in notes.items() if note}
    return Review.of(Results(workspace, failed=failed), asked, strict)


def _write(review: Review, dvc: Dvc, force: bool) -> ReportFiles:
    """Draw the outdated exhibits and the report in this one process, and have DVC record them as up to date."""
    workspace, results = review.workspace, review.results
    folder = folder_of_cells(review, any_selection=workspace.is_for_one_selection)
    assert results
    measured = list(results.measurements)
    asked = list(review.selected)
    stimuli = [f"stimuli-{kind}" for kind in STIMULI if workspace.stimuli_are_current(kind)]
    current = [*(f"{name}@{workspace.name}" for name in ("fingerprints", *stimuli)), *map(workspace.stage, measured)]
    with dvc.stages() as (stages, done):
        done += [stages[name] for name in current if name in stages and stages[name].changed()]
        to_draw = with_needs(workspace, asked) if measured else []
        for name in to_draw:
            with noting_faults(name, review.undrawn):
                rendering = Rendering.of(results, EXHIBITS[name])
                stage = stages[f"{name}@{workspace.name}"]
                wanted = name in asked or not outputs(workspace, rendering.exhibit)[0].exists()
                if wanted and (force or rendering.is_partial or stage.changed()):
                    say(f"Running {stage.name}")
                    rendering.write()
                    done += [] if rendering.is_partial else [stage]
        stage = stages[f"report@{workspace.name}"]
        # DVC's stage depends on every exhibit, even on those that a run makes only on request.
        as_dvc_would = measured == workspace.tasks() and asked == available_exhibits(workspace) and not review.strict
        if force or review.undrawn or not as_dvc_would or stage.changed():
            write_all(review, folder)
            done += [stage] if as_dvc_would and not review.undrawn else []
    return report_files(workspace, folder)
