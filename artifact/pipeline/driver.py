"""`artifact reproduce`: plan, fetch, measure, judge and write."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from artifact.catalog.papers import EXHIBITS, STIMULI
from artifact.pipeline import dag, dvc_process, jobs, machine, preparation, time_estimate
from artifact.pipeline.dvc_process import Dvc
from artifact.pipeline.placement import SERIAL, Placement
from artifact.pipeline.selection import Selection, with_needs
from artifact.pipeline.workspace_setup import claim, prepare
from artifact.report import terminal
from artifact.report.paths import ReportFiles, folder_of_cells, report_files
from artifact.report.rendering import Rendering, outputs
from artifact.report.run_files import write_all
from artifact.report.terminal import say
from artifact.store import storage
from artifact.store.results import Results, available_exhibits
from artifact.store.workspace import NotMeasured, Task, Workspace
from artifact.verify.review import Review, noting_faults

NOT_STARTED = NotMeasured("It was not measured, as the run ended first. The same command resumes it.")


class Outcome(NamedTuple):
    review: Review
    written: ReportFiles

    @property
    def exit_code(self) -> int:
        """Where nothing is expected, every exhibit only has to come out."""
        review = self.review
        return 0 if review.workspace.profile.expected == "nothing" and not review.incomplete else review.exit_code


def reproduce(selection: Selection, force: bool = False, strict: bool = False, placement: Placement = SERIAL) -> int:
    outcome = run(selection, force, strict, placement)
    terminal.summary(outcome.review, outcome.exit_code, outcome.written)
    return outcome.exit_code


def run(selection: Selection, force: bool, strict: bool, placement: Placement) -> Outcome:
    workspace = selection.workspace()
    tasks = selection.tasks(workspace)
    due, ran, reused = list[Task](), list[Task](), list[Task]()
    claim(workspace)
    with dvc_process.holding(workspace.root) as dvc:
        placement.require_free(workspace)
        prepare(workspace, selection.command())
        dag.write_fingerprints(workspace)
        while True:  # First the selection, and then fp32 for any exhibit whose bf16 values differ.
            stored = [task for task in tasks if storage.share(workspace, task) and not force]
            missing = [task for task in tasks if task not in stored]
            runnable = _fetch(selection, workspace, missing, placement)
            _measure(workspace, dvc, runnable, stored, placement, force)
            due, ran, reused = due + missing, ran + runnable, reused + stored
            review = _judge(workspace, due, selection.exhibits(workspace), strict)
            tasks = [task for task in dict.fromkeys(chain(*review.check_tasks.values())) if task not in due + reused]
            if not tasks:
                break
            exhibits = ", ".join(dict.fromkeys(exhibit for exhibit, _ in review.check_tasks))
            say(f"Some bf16 values differ in {exhibits}. Their fp32 values will show whether rounding explains that.")
        written = _write(review, dvc, force)
    terminal.stages(len(ran), [*map(workspace.stage, reused)])
    return Outcome(review, written)


def dry_run(selection: Selection, force: bool) -> None:
    workspace = selection.workspace()
    claim(workspace)
    tasks = selection.tasks(workspace)
    due = [task for task in tasks if force or not storage.has(workspace, task)]
    terminal.facts([("measure" if task in due else "reuse", workspace.stage(task)) for task in tasks])
    terminal.facts([("skip", f"{name}. {reason}") for name, reason in workspace.refused.items()])
    exhibits = with_needs(workspace, selection.exhibits(workspace))
    say(f"Then {len(exhibits)} exhibits and the report, in {workspace.root}.")
    time = f"Time: {time_estimate.describe(workspace, due, machine.probed_rates())}. " if due else ""
    say(f"{time}Nothing was run or written.")


def _fetch(selection: Selection, workspace: Workspace, due: Sequence[Task], placement: Placement) -> list[Task]:
    """Return what can run. Until it has, each stage has a note of why it is missing."""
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
    for task in due if force else ():
        storage.forget_parts(workspace, task)
    left = placement.measure(workspace, due, force)
    # DVC's own stage would take a forced measurement from the store, and there is none for a check in fp32.
    if force or not {*left} <= {*workspace.tasks()}:
        for task in left:
            jobs.Stage.of(workspace, jobs.Piece(task), again=force).run()
    elif left and not dvc.repro([*map(workspace.stage, left)]) and NOT_STARTED in map(workspace.last_failure, left):
        dvc.explain([next(workspace.stage(task) for task in left if workspace.last_failure(task) == NOT_STARTED)])


def _judge(workspace: Workspace, due: Sequence[Task], asked: Sequence[str], strict: bool) -> Review:
    """Under --force, a measurement that was not renewed is the earlier one, and no result of this run."""
    kept = "The earlier measurement is kept, and `artifact report` opens it."
    notes = {task: workspace.last_failure(task) for task in due if workspace.manifest(task)}
    failed = {task: NotMeasured(f"{note.reason} {kept}", note.excused) for task, note in notes.items() if note}
    return Review.of(Results(workspace, failed=failed), asked, strict)


def _write(review: Review, dvc: Dvc, force: bool) -> ReportFiles:
    """Make in this one process what DVC finds out of date, and have it record all that is now current."""
    workspace, results = review.workspace, review.results
    folder = folder_of_cells(review, any_selection=workspace.is_for_one_selection)
    assert results
    measured, asked = [*results.measurements], list(review.selected)
    stimuli = [f"stimuli-{kind}" for kind in STIMULI if workspace.stimuli_are_current(kind)]
    current = [*(f"{name}@{workspace.name}" for name in ("fingerprints", *stimuli)), *map(workspace.stage, measured)]
    with dvc.stages() as (stages, done):
        done += [stages[name] for name in current if name in stages and stages[name].changed()]
        for name in with_needs(workspace, asked) if measured else ():
            with noting_faults(name, review.undrawn):
                rendering, stage = Rendering.of(results, EXHIBITS[name]), stages[f"{name}@{workspace.name}"]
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
