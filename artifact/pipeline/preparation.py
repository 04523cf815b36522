"""What happens before measuring: checking the machine, trying stand-ins, downloading, and vetting untried models."""

from collections.abc import Sequence

from artifact.base.errors import CannotRunError, UsageError
from artifact.catalog import params_file
from artifact.catalog.papers import PAPERS
from artifact.models import checkpoint, hub
from artifact.pipeline import machine, preflight, trial
from artifact.pipeline.preflight import Diagnosis
from artifact.pipeline.selection import Selection
from artifact.report import terminal
from artifact.report.terminal import say
from artifact.store.expected import deciding_dtype
from artifact.store.workspace import NotMeasured, Task, Workspace
from artifact.study.params import OWN


def doctor(selection: Selection) -> int:
    """Print whether a selection can run on this machine, and return the exit code."""
    workspace = selection.workspace()
    tasks = selection.tasks(workspace)
    diagnosis = _diagnose(selection, workspace, tasks, here=True)
    _try_stand_ins(workspace, diagnosis, tasks)
    blocked = workspace.refused or any(not absence.excused for absence in diagnosis.ruled_out.values())
    say("Some of this selection cannot run, for the reasons above." if blocked else "Ready.")
    return CannotRunError.exit_code if blocked else 0


def fetch(selection: Selection) -> int:
    """Download every model of the selection, whether or not this machine could run it."""
    workspace = selection.workspace()
    tasks = selection.tasks(workspace)
    diagnosis = preflight.diagnose(workspace, tasks, None, needs_fp32=True)
    terminal.facts([line for line in diagnosis.lines if line[0] != "Time"])
    _download(workspace, diagnosis, tasks)
    missing = {**workspace.refused, **{task.model: absence.reason for task, absence in diagnosis.ruled_out.items()}}
    for name, reason in missing.items():
        say(f"{name} was not fetched. {reason}")
    if not missing:
        say("All that this selection needs is on disk. It runs without a network, and only reads the cache.")
    return CannotRunError.exit_code if missing else 0


def get_ready(selection: Selection, workspace: Workspace, due: Sequence[Task], here: bool) -> dict[Task, NotMeasured]:
    """Download what can run, and return the tasks that cannot. Devices are checked only if the stages run `here`."""
    diagnosis = _diagnose(selection, workspace, due, here)
    # On a CPU with nothing to download, the first stage would reveal a fault as quickly as a stand-in.
    if here and (diagnosis.to_download or machine.inspect().cards):
        _try_stand_ins(workspace, diagnosis, due)
    if selection.rehearsal:
        selection.rehearsal.write_models(workspace)
    _download(workspace, diagnosis, due)
    if here:
        _vet(workspace, diagnosis, due)
    return diagnosis.ruled_out


def require_worth_downloading(workspace: Workspace, task: Task) -> None:
    """Refuse to download a model that cannot or should not run on this machine.

    This is for stages that DVC starts directly, where nothing has checked the machine. A bare `dvc repro` begins with
    the largest models.
    """
    if workspace.profile.expected == "published" and not machine.inspect().cards:
        raise CannotRunError(
            f"The profile {workspace.name} is meant for a GPU, and there is none. Run `dvc repro report@small`, or "
            f"to use the CPU all the same, first run `artifact fetch --profile {workspace.name}`."
        )
    if absence := preflight.diagnose(workspace, [task], machine.inspect(), needs_fp32=True).ruled_out.get(task):
        raise CannotRunError(f"{task} cannot run. {absence.reason}")


def _diagnose(selection: Selection, workspace: Workspace, tasks: Sequence[Task], here: bool) -> Diagnosis:
    profile = workspace.profile
    needs_fp32 = selection.dtype == "all" or deciding_dtype(profile, profile.dtypes) == "fp32"
    diagnosis = preflight.diagnose(workspace, tasks, machine.inspect() if here else None, needs_fp32)
    diagnosis.lines += [(name, f"will be skipped. {reason}") for name, reason in workspace.refused.items()]
    terminal.facts(diagnosis.lines)
    return diagnosis


def _try_stand_ins(workspace: Workspace, diagnosis: Diagnosis, tasks: Sequence[Task]) -> None:
    """Rule out each architecture and precision whose stand-in does not load and pass the self-check here."""
    if not (tasks := [task for task in tasks if task not in diagnosis.ruled_out]):
        return
    faults = trial.faults(workspace, tasks)
    for task, fault in faults.items():
        diagnosis.rule_out([task], NotMeasured(fault))
    passed = "A stand-in of each architecture loads on this machine, and passes the self-check."
    for line in dict.fromkeys(faults.values()) or [passed]:
        say(line)


def _download(workspace: Workspace, diagnosis: Diagnosis, tasks: Sequence[Task]) -> None:
    for key in dict.fromkeys(task.model for task in tasks if task not in diagnosis.ruled_out):
        spec = workspace.params.models[key]
        try:
            if key in diagnosis.to_download:
                say(f"Downloading {spec.name}")
                hub.download(spec)
            checkpoint.require_as_described(spec)
        except UsageError as error:
            diagnosis.rule_out([task for task in tasks if task.model == key], NotMeasured(str(error)))


def _vet(workspace: Workspace, diagnosis: Diagnosis, tasks: Sequence[Task]) -> None:
    """Load each model that we have not run ourselves, so that cautions about it show before its long stages.

    A model that is refused is skipped. If it is the only one, the run ends with that error.
    """
    shipped = params_file.load(params_file.SHIPPED).models if workspace.name == OWN else {}
    checked = [experiment.name for paper in PAPERS.values() if paper.vet for experiment in paper.experiments]

    def is_untried(task: Task) -> bool:
        if workspace.name == OWN:
            return task.model not in shipped
        return workspace.profile.expected == "published" and task in workspace.tasks(checked)

    untried = [task for task in tasks if task not in diagnosis.ruled_out and is_untried(task)]
    for key in dict.fromkeys(task.model for task in untried):
        try:
            cautions = trial.vet(workspace, next(task for task in untried if task.model == key))
        except CannotRunError as error:
            if len(workspace.profile.models.of()) == 1:
                raise
            cautions = [f"will be skipped. {error}"]
            diagnosis.rule_out([task for task in tasks if task.model == key], NotMeasured(str(error)))
        terminal.facts([(key, line) for line in cautions])
