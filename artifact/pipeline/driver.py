"""`artifact reproduce`: preflight, DVC, the diff and the report."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from artifact.base.errors import CannotRunError, UsageError
from artifact.catalog import params_file
from artifact.catalog.papers import EXHIBITS, STIMULI
from artifact.models import checkpoint, hub
from artifact.pipeline import dvc_process, machine, preflight, timings, trial, vetting
from artifact.pipeline.dvc_process import stage_environment
from artifact.pipeline.measuring import OUTDATED
from artifact.pipeline.placement import SERIAL, Placement
from artifact.pipeline.selection import Selection, claim, prepare
from artifact.report import terminal
from artifact.report.files import write_all
from artifact.report.places import ReportFiles, report_files
from artifact.report.rendering import Rendering
from artifact.report.terminal import say
from artifact.store.results import OWN, Results, presentable, tasks_behind
from artifact.store.workspace import Absence, Task, Workspace
from artifact.verify.claims import needed_with
from artifact.verify.review import Review

DVC_STOPPED = "DVC stopped for the reason above. Mend that, and the same command resumes."


def with_needs(workspace: Workspace, exhibits: Sequence[str]) -> list[str]:
    """Return the exhibits, and those that the claims about them need."""
    wanted = {*exhibits, *needed_with(exhibits)}
    return [name for name in presentable(workspace) if name in wanted]


def needed_tasks(workspace: Workspace, asked: Sequence[str]) -> list[Task]:
    return (
        workspace.tasks() if asked == presentable(workspace) else tasks_behind(workspace, with_needs(workspace, asked))
    )


def _to_measure(workspace: Workspace, tasks: Sequence[Task], force: bool) -> list[Task]:
    return [task for task in tasks if force or not workspace.manifest(task)]


def diagnose(
    selection: Selection, workspace: Workspace, tasks: Sequence[Task], found: machine.Machine | None
) -> preflight.Diagnosis:
    diagnosis = preflight.diagnose(workspace, tasks, found, selection.dtype in ("fp32", "all"))
    diagnosis.lines += [(name, f"will be skipped. {reason}") for name, reason in workspace.refused.items()]
    terminal.facts(diagnosis.lines)
    return diagnosis


def _try_stand_ins(workspace: Workspace, diagnosis: preflight.Diagnosis, tasks: Sequence[Task]) -> None:
    """Rule out each architecture and precision whose stand-in does not load and pass the self-check here."""
    if not (tasks := [task for task in tasks if task not in diagnosis.ruled_out]):
        return
    faults = trial.faults(workspace, tasks)
    for task, fault in faults.items():
        diagnosis.rule_out([task], Absence(fault))
    passed = "A stand-in of each architecture loads on this machine, and passes the self-check."
    terminal.facts([("Trial", line) for line in dict.fromkeys(faults.values()) or [passed]])


def doctor(selection: Selection) -> int:
    workspace = selection.workspace()
    tasks = needed_tasks(workspace, selection.exhibits(workspace))
    diagnosis = diagnose(selection, workspace, tasks, machine.inspect())
    _try_stand_ins(workspace, diagnosis, tasks)
    blocked = workspace.refused or any(not absence.excused for absence in diagnosis.ruled_out.values())
    say("Some of this selection cannot run, for the reasons above." if blocked else "Ready.")
    return CannotRunError.exit_code if blocked else 0


def fetch(selection: Selection) -> int:
    """Download every model of the selection, whether or not this machine could run it."""
    workspace = selection.workspace()
    tasks = needed_tasks(workspace, selection.exhibits(workspace))
    diagnosis = preflight.diagnose(workspace, tasks, None, fp32_by_name=True)
    terminal.facts([line for line in diagnosis.lines if line[0] != "Time"])
    _download(workspace, diagnosis, tasks)
    missing = {**workspace.refused, **{task.model: absence.reason for task, absence in diagnosis.ruled_out.items()}}
    for name, reason in missing.items():
        say(f"{name} was not fetched. {reason}")
    if not missing:
        say("All that this selection needs is on disk. It runs without a network, and only reads the cache.")
    return CannotRunError.exit_code if missing else 0


def dry_run(selection: Selection, force: bool) -> None:
    workspace = selection.workspace()
    claim(workspace)
    asked = selection.exhibits(workspace)
    tasks = needed_tasks(workspace, asked)
    stale = _to_measure(workspace, tasks, force)
    terminal.facts([("measure" if task in stale else "reuse", workspace.stage(task)) for task in tasks])
    terminal.facts([("skip", f"{name}. {reason}") for name, reason in workspace.refused.items()])
    say(f"Then {len(with_needs(workspace, asked))} exhibits and the report, in {workspace.root}.")
    time = f"Time: {timings.describe(workspace, stale, machine.probed_rates())}. " if stale else ""
    say(f"{time}Nothing was run or written.")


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


class _Stages:
    """Says which stage runs, once each."""

    def __init__(self, to_measure: int) -> None:
        self.to_measure, self.computed = to_measure, list[str]()

    def announce(self, stage: str) -> None:
        if (name := stage.split()[0]) in self.computed and stage == name:  # DVC now records what a job has measured.
            return
        self.computed += [] if name in self.computed else [name]
        measuring = sum(each.startswith("measure-") for each in self.computed)
        counted = stage.startswith("measure-") and measuring <= self.to_measure
        say(f"Running {stage}" + (f" ({measuring} of {self.to_measure})" if counted else ""))


def run(selection: Selection, force: bool, strict: bool, placement: Placement, shared: Path | None = None) -> Outcome:
    """`shared` is a folder in which the runs of a sweep keep tables for each other."""
    workspace = selection.workspace()
    asked = selection.exhibits(workspace)
    exhibits, tasks = with_needs(workspace, asked), needed_tasks(workspace, asked)
    claim(workspace)
    with dvc_process.holding(workspace.root) as dvc:
        placement.require_free(workspace)
        prepare(workspace, selection.command())
        stale = _to_measure(workspace, tasks, force)
        earlier = {task: workspace.manifest(task) for task in stale}
        ruled_out = _get_ready(selection, workspace, stale, placement, shared) if stale else {}
        due = [task for task in stale if task not in ruled_out]
        stages = _Stages(len(due))
        environment = stage_environment(offline=bool(stale), reuse=not force, shared=shared)
        if due and not placement.is_serial:
            stimuli = [f"stimuli-{kind}@{workspace.name}" for kind in dict.fromkeys(map(workspace.stimuli_of, due))]
            if not dvc.repro(stimuli, stages.announce, environment, force=force):
                raise CannotRunError(DVC_STOPPED)
            ruled_out |= placement.measure(workspace, due, environment, stages.announce)
            environment = stage_environment(offline=True, shared=shared)  # DVC keeps what the jobs have measured.
        runnable = [task for task in tasks if task not in ruled_out]
        whole = asked == presentable(workspace)
        # DVC would run every measurement that an exhibit's stage depends on, and skip the exhibit if one failed.
        staged = {*runnable} == {task for name in exhibits for task in workspace.tasks(EXHIBITS[name].reads)}
        if staged:
            targets = [f"{name}@{workspace.name}" for name in (["report"] if whole else exhibits)]
        else:
            targets = [workspace.stage(task) for task in runnable]
        succeeded = not targets or dvc.repro(targets, stages.announce, environment, force=force)
        # Under --force, a measurement that was not renewed is the earlier one, and no result of this run.
        unrenewed = [task for task, manifest in earlier.items() if manifest and manifest == workspace.manifest(task)]
        results = Results(workspace, failed={task: _not_renewed(workspace, task) for task in unrenewed})
        measured = [task for task in tasks if not results.absence(task)]
        if not succeeded and measured == runnable:
            raise CannotRunError(DVC_STOPPED)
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
    kept = [workspace.stage(task) for task in measured if task not in stale]
    terminal.stages([stage for stage in stages.computed if stage not in kept], kept)
    return Outcome(review, report_files(workspace, folder))


def _not_renewed(workspace: Workspace, task: Task) -> Absence:
    failure = workspace.last_failure(task) or Absence("It was not measured again.")
    return failure._replace(reason=f"{failure.reason} The earlier measurement is kept, and `artifact report` opens it.")


def _download(workspace: Workspace, diagnosis: preflight.Diagnosis, tasks: Sequence[Task]) -> None:
    for key in dict.fromkeys(task.model for task in tasks if task not in diagnosis.ruled_out):
        spec = workspace.params.models[key]
        try:
            if key in diagnosis.to_download:
                say(f"Downloading {spec.name}")
                hub.download(spec)
            checkpoint.require_as_described(spec)
        except UsageError as error:
            diagnosis.rule_out([task for task in tasks if task.model == key], Absence(str(error)))


def _vet(workspace: Workspace, diagnosis: preflight.Diagnosis, tasks: Sequence[Task], shared: Path | None) -> None:
    """Try each of a researcher's own models once. If the only model is refused, that is all there is to say."""
    shipped = params_file.load(params_file.SHIPPED).models
    own = {
        task.model: task for task in reversed(tasks) if task not in diagnosis.ruled_out and task.model not in shipped
    }
    for key, task in reversed(own.items()):
        if shared and (shared / workspace.model_fingerprint(task)).exists():  # It has run in this sweep.
            continue
        try:
            cautions = vetting.vet(workspace, task)
        except CannotRunError as error:
            if len(workspace.profile.models.of()) == 1:
                raise
            cautions = [f"will be skipped. {error}"]
            diagnosis.rule_out([each for each in tasks if each.model == key], Absence(str(error)))
        terminal.facts([(key, line) for line in cautions])


def _get_ready(
    selection: Selection, workspace: Workspace, stale: list[Task], placement: Placement, shared: Path | None
) -> dict[Task, Absence]:
    """Fetch what can run, and return what cannot."""
    here = placement.slurm is None  # A login node is no place to load a model, nor like the nodes that will.
    diagnosis = diagnose(selection, workspace, stale, machine.inspect() if here else None)
    if here and (diagnosis.to_download or machine.inspect().cards):  # Else the first stage shows a fault as soon.
        _try_stand_ins(workspace, diagnosis, stale)
    if selection.rehearsal:
        selection.rehearsal.write_models(workspace)
    _download(workspace, diagnosis, stale)
    if here and workspace.name == OWN:
        _vet(workspace, diagnosis, stale, shared)
    # A fingerprint notices a few changes that DVC does not, such as the order of a mapping.
    for kind in (kind for kind in STIMULI if not workspace.stimuli_are_current(kind)):
        (workspace.stimuli_folder(kind) / "fingerprint").unlink(missing_ok=True)
    for task in stale:
        workspace.record_absence(task, diagnosis.ruled_out.get(task))
        if task not in diagnosis.ruled_out and workspace.folder(task).exists() and not workspace.manifest(task):
            (workspace.folder(task) / OUTDATED).touch()
    return diagnosis.ruled_out
