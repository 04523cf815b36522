"""`artifact sweep`."""

from typing import Annotated

from typer import Exit, Option

from artifact.base.errors import CannotRunError
from artifact.commands.options import DryRun, Flags, Force, Jobs, Slurm, naming_a_run, select

Vary = Annotated[
    list[str], Option(metavar="KEY=A,B...", help="The values to try, or `choices` for each open choice of protocol.")
]


@naming_a_run
def sweep(
    flags: Flags, vary: Vary, jobs: Jobs = None, slurm: Slurm = None, force: Force = False, dry_run: DryRun = False
) -> None:
    """Run a selection under each setting, and report which verdicts and cells depend on it."""
    from artifact.pipeline import driver, sweeps
    from artifact.pipeline.placement import Placement
    from artifact.report import comparison as reporting
    from artifact.report.terminal import say
    from artifact.verify.comparison import Comparison

    selection = select(**flags)
    placement, plan = Placement.of(jobs, slurm, selection), sweeps.plan(selection, vary)
    left_out = ", ".join(setting.partition("=")[0] for setting in plan.left_out)
    remarks = (
        [f"These choices were not varied, as they change nothing in this selection: {left_out}."] if left_out else []
    )
    if dry_run:
        for label, each in plan.runs.items():
            say(f"\n{label}")
            driver.dry_run(each, force)
        say(" ".join(["\nSettings share what they have in common, so the sweep takes less than the sum.", *remarks]))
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
    say(
        "Exit 3: a setting did not run whole."
        if incomplete
        else "Exit 0: every setting ran. None is judged or preferred."
    )
    raise Exit(CannotRunError.exit_code if incomplete else 0)
