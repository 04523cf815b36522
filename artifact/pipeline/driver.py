"""`artifact reproduce`: preflight, DVC, the diff and the report."""

from collections.abc import Sequence

from artifact.base.errors import CannotRunError, exiting_cleanly
from artifact.catalog.papers import EXHIBITS, STIMULI
from artifact.models import hub
from artifact.pipeline import dvc_process, machine, preflight, timings
from artifact.pipeline.measuring import OUTDATED
from artifact.pipeline.selection import Selection, claim, prepare
from artifact.report import terminal
from artifact.report.files import write_all
from artifact.report.places import report_files
from artifact.report.rendering import Rendering
from artifact.report.terminal import say
from artifact.store.results import Results, presentable, slots
from artifact.store.workspace import Absence, Task, Workspace
from artifact.verify.claims import needed_with
from artifact.verify.review import Review


def with_needs(workspace: Workspace, exhibits: Sequence[str]) -> list[str]:
    """Return the exhibits, and those that the claims about them need."""
    return [name for name in presentable(workspace) if name in {*exhibits, *needed_with(exhibits)}]


def needed_tasks(workspace: Workspace, exhibits: Sequence[str]) -> list[Task]:
    if exhibits == presentable(workspace):
        return workspace.tasks()
    needed = {
        task
        for name in with_needs(workspace, exhibits)
        for tasks in slots(workspace, EXHIBITS[name]).values()
        for task in tasks
    }
    return [task for task in workspace.tasks() if task in needed]


def _to_measure(workspace: Workspace, tasks: Sequence[Task], force: bool) -> list[Task]:
    return [task for task in tasks if force or not workspace.manifest(task)]


def diagnose(selection: Selection, workspace: Workspace, tasks: Sequence[Task]) -> preflight.Diagnosis:
    diagnosis = preflight.diagnose(workspace, tasks, machine.inspect(), selection.dtype in ("fp32", "all"))
    terminal.facts(diagnosis.lines)
    return diagnosis


def doctor(selection: Selection) -> int:
    workspace = selection.workspace()
    ruled_out = diagnose(selection, workspace, needed_tasks(workspace, selection.exhibits(workspace))).ruled_out
    blocked = any(not absence.excused for absence in ruled_out.values())
    say("Some of this selection cannot run, for the reasons above." if blocked else "Ready.")
    return CannotRunError.exit_code if blocked else 0


def dry_run(selection: Selection, force: bool) -> None:
    workspace = selection.workspace()
    claim(workspace)
    exhibits = with_needs(workspace, selection.exhibits(workspace))
    tasks = needed_tasks(workspace, exhibits)
    stale = _to_measure(workspace, tasks, force)
    terminal.facts([("measure" if task in stale else "reuse", workspace.stage(task)) for task in tasks])
    say(f"Then {len(exhibits)} exhibits and the report, in {workspace.root}.")
    say(f"Time: {timings.describe(workspace, stale)}. Nothing was run or written.")


@exiting_cleanly()  # Further out, typer would end on Ctrl-C without a word.
def reproduce(selection: Selection, force: bool = False, strict: bool = False) -> int:
    workspace = selection.workspace()
    asked = selection.exhibits(workspace)
    exhibits = with_needs(workspace, asked)
    claim(workspace)
    with dvc_process.holding(workspace.root) as dvc:
        prepare(workspace, selection.command())
        tasks = needed_tasks(workspace, exhibits)
        stale = _to_measure(workspace, tasks, force)
        earlier = {task: workspace.manifest(task) for task in stale}
        ruled_out = _get_ready(selection, workspace, stale) if stale else {}
        runnable = [task for task in tasks if task not in ruled_out]
        whole = asked == presentable(workspace)
        # DVC would run every measurement that an exhibit's stage depends on, and skip the exhibit if one failed.
        staged = {*runnable} == {task for name in exhibits for task in workspace.tasks(EXHIBITS[name].reads)}
        if staged:
            targets = [f"{name}@{workspace.name}" for name in (["report"] if whole else exhibits)]
        else:
            targets = [workspace.stage(task) for task in runnable]
        computed: list[str] = []

        def announce(stage: str) -> None:
            computed.append(stage)
            measuring = sum(name.startswith("measure-") for name in computed)
            count = f" ({measuring} of {len(stale) - len(ruled_out)})" if stage.startswith("measure-") else ""
            say(f"Running {stage}{count}")

        succeeded = not targets or dvc.repro(targets, announce, force=force, offline=bool(stale))
        # Under --force, a measurement that was not renewed is the earlier one, and no result of this run.
        unrenewed = [task for task, manifest in earlier.items() if manifest and manifest == workspace.manifest(task)]
        results = Results(workspace, failed={task: _not_renewed(workspace, task) for task in unrenewed})
        measured = [task for task in tasks if not results.absence(task)]
        if not succeeded and measured == runnable:
            raise CannotRunError("DVC stopped for the reason above. Mend that, and the same command resumes.")
        if measured and not (staged and succeeded) and not unrenewed:
            say("Making the exhibits from the measurements that there are")
            for name in exhibits:
                Rendering.of(results, EXHIBITS[name]).write()
        review = Review.of(results, asked, strict)
        # Part of a run must not replace the cells of a whole one.
        complete = whole and measured and not unrenewed
        folder = workspace.tables if complete or (workspace.params.code and not unrenewed) else workspace.results
        if strict or not (whole and staged and succeeded):
            write_all(review, folder)
    reused = [stage for stage in map(workspace.stage, measured) if stage not in computed]
    terminal.stages(computed, reused)
    code = review.exit_code
    if workspace.profile.expected == "nothing" and not review.incomplete:  # Then every exhibit only has to come out.
        code = 0
    terminal.summary(review, code, report_files(workspace, folder))
    return code


def _not_renewed(workspace: Workspace, task: Task) -> Absence:
    failure = workspace.last_failure(task) or Absence("It was not measured again.")
    return failure._replace(reason=f"{failure.reason} The earlier measurement is kept, and `artifact report` opens it.")


def _get_ready(selection: Selection, workspace: Workspace, stale: list[Task]) -> dict[Task, Absence]:
    """Fetch what can run, and return what cannot."""
    diagnosis = diagnose(selection, workspace, stale)
    for key in diagnosis.to_download:
        say(f"Downloading {workspace.params.models[key].repo}")
        try:
            hub.download(workspace.params.models[key])
        except CannotRunError as error:
            diagnosis.rule_out([task for task in stale if task.model == key], Absence(str(error)))
    if selection.rehearsal:
        selection.rehearsal.write_models(workspace)
    # A fingerprint notices a few changes that DVC does not, such as the order of a mapping.
    for kind in (kind for kind in STIMULI if not workspace.stimuli_are_current(kind)):
        (workspace.stimuli_folder(kind) / "fingerprint").unlink(missing_ok=True)
    for task in stale:
        workspace.record_absence(task, diagnosis.ruled_out.get(task))
        if task not in diagnosis.ruled_out and workspace.folder(task).exists() and not workspace.manifest(task):
            (workspace.folder(task) / OUTDATED).touch()
    return diagnosis.ruled_out
