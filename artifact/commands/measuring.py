"""The commands that run the papers' experiments, `reproduce`, `rehearse` and `sweep`, and those that plan a run."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from artifact.base.errors import CannotRunError
from artifact.commands.options import Flags, StrictFlag, naming_a_run, select

if TYPE_CHECKING:
    from artifact.pipeline.selection import Selection

JobsFlag = Annotated[
    int | None, Option(min=1, metavar="N", help="Run N experiments at once, each on a GPU or on a share of the cores.")
]
SlurmFlag = Annotated[
    list[str] | None, Option(metavar="KEY=VALUE...", help="Run as a Slurm job array, with these sbatch options.")
]
ForceFlag = Annotated[bool, Option("--force", help="Measure everything again, even if its results are stored.")]
DryRunFlag = Annotated[bool, Option("--dry-run", help="Print what would be measured, and stop.")]


@naming_a_run
def reproduce(
    flags: Flags,
    jobs: JobsFlag = None,
    slurm: SlurmFlag = None,
    force: ForceFlag = False,
    dry_run: DryRunFlag = False,
    strict: StrictFlag = False,
) -> None:
    """Run the experiments and check their results.

    This makes every table and figure, compares each value with the expected one, and writes a report. Finished
    measurements are stored, so an interrupted run resumes when you repeat the command.

    The profile paper uses the papers' own models and needs a GPU. The profile small repeats the experiments on small
    models that a CPU can run, and smoke is a quick test of the installation.
    """
    _run(select(**flags), jobs, slurm, force, dry_run, strict)


@partial(naming_a_run, without=("profile", "all_controls", "revision", "tokenizer", "answer_prefix"))
def rehearse(
    flags: Flags,
    full_size: Annotated[bool, Option("--full-size", help="Use the real model and sample sizes. Needs a GPU.")] = False,
    jobs: JobsFlag = None,
    slurm: SlurmFlag = None,
    force: ForceFlag = False,
    dry_run: DryRunFlag = False,
) -> None:
    """Try the papers' experiments on models with random weights.

    The models have the architectures of the papers' checkpoints, but are narrow and need no download. Use this to find
    problems before you pay for a GPU. The numbers that it produces mean nothing.
    """
    from artifact.rehearsal.plan import Rehearsal

    selection = select("paper", why="a rehearsal on random weights", rehearsal=Rehearsal(full_size), **flags)
    _run(selection, jobs, slurm, force, dry_run, strict=False)


def _run(selection: "Selection", jobs: JobsFlag, slurm: SlurmFlag, force: bool, dry_run: bool, strict: bool) -> None:
    from artifact.pipeline import driver
    from artifact.pipeline.placement import Placement

    placement = Placement.of(jobs, slurm, selection)
    if dry_run:
        driver.dry_run(selection, force)
    else:
        raise Exit(driver.reproduce(selection, force, strict, placement))


@naming_a_run
def sweep(
    flags: Flags,
    vary: Annotated[list[str], Option(metavar="KEY=A,B...", help="A parameter and the values to try, or `choices`.")],
    jobs: JobsFlag = None,
    slurm: SlurmFlag = None,
    force: ForceFlag = False,
    dry_run: DryRunFlag = False,
) -> None:
    """Repeat a run with different parameter values.

    The report shows which values and which verdicts on the papers' claims depend on them. `--vary choices` tries, one
    at a time, the alternative for each detail of method that a paper leaves open.
    """
    from artifact.pipeline import driver, sweeps
    from artifact.pipeline.placement import Placement
    from artifact.report import comparison as reporting
    from artifact.report.terminal import say
    from artifact.verify.comparison import Comparison

    selection = select(**flags)
    placement = Placement.of(jobs, slurm, selection)
    plan = sweeps.plan(selection, vary)
    remarks = []
    if left_out := ", ".join(setting.partition("=")[0] for setting in plan.left_out):
        remarks.append(f"These choices were not varied, as they change nothing in this selection: {left_out}.")
    if dry_run:
        for label, variant in plan.runs.items():
            say(f"\n{label}")
            driver.dry_run(variant, force)
        say(" ".join(["\nThe settings share measurements, so the sweep takes less than the sum.", *remarks]))
        return
    reporting.require_free(plan.root)
    reviews = dict(sweeps.run(plan, force, placement))
    incomplete = [label for label, review in reviews.items() if review.incomplete]
    for label in incomplete:
        reasons = dict.fromkeys(absence.reason for absence in reviews[label].unmeasured.values())
        remarks.append(" ".join([f"The run with {label} is incomplete.", *reasons]))
    comparison = Comparison.of(reviews, remarks)
    reporting.write(comparison, plan.root, "What depends on the open choices" if sweeps.CHOICES in vary else "A sweep")
    reporting.summary(comparison, plan.root)
    if incomplete:
        say("Exit 3: the run with one or more of the settings is incomplete.")
        raise Exit(CannotRunError.exit_code)
    say("Exit 0: every setting ran. None is judged or preferred.")


@naming_a_run
def doctor(flags: Flags) -> None:
    """Check that this machine can do a run.

    This checks the device, driver, memory, disk space and access to each model, and estimates the time. Give it the
    flags that you will give `reproduce`.
    """
    from artifact.pipeline import preparation

    raise Exit(preparation.doctor(select(**flags)))


@naming_a_run
def fetch(flags: Flags) -> None:
    """Download the models that a run needs.

    Afterwards, `reproduce` with the same flags works without a network.
    """
    from artifact.pipeline import preparation

    raise Exit(preparation.fetch(select(**flags)))


@naming_a_run
def list_exhibits(flags: Flags) -> None:
    """List the tables and figures that can be reproduced.

    Each is shown with its DVC stage, its models and a rough time on this machine.
    """
    from artifact.catalog.papers import EXHIBITS
    from artifact.pipeline import machine, time_estimate
    from artifact.report import terminal
    from artifact.store.results import slots

    selection = select(**flags)
    workspace = selection.workspace()
    gflops = machine.measured_gflops()
    rows = []
    for name in replace(selection, all_controls=True).exhibits(workspace):
        exhibit = EXHIBITS[name]
        models = " ".join(dict.fromkeys(model for model, _ in slots(workspace, exhibit)))
        time = time_estimate.duration(workspace, workspace.tasks(exhibit.reads), gflops)
        rows.append([exhibit.group, exhibit.number, exhibit.caption, f"{name}@{workspace.name}", models, time])
    terminal.table(["Paper", "Number", "Caption", "DVC stage", "Models", "Time"], rows, unbroken=["DVC stage"])
    terminal.say(
        "\n--only takes a stage's name up to the @. Exhibits share measurements, so their times do not add up."
    )
    terminal.say(f"Time for this selection: {time_estimate.describe(workspace, selection.tasks(workspace), gflops)}.")
