"""`artifact list`."""

from dataclasses import replace

from artifact.commands.options import Flags, naming_a_run, select


@naming_a_run
def list_exhibits(flags: Flags) -> None:
    """Every exhibit, with its DVC stage, models and expected time on this machine."""
    from artifact.catalog.papers import EXHIBITS
    from artifact.pipeline import machine, time_estimate
    from artifact.report import terminal
    from artifact.store.results import slots

    selection, rates, rows = select(**flags), machine.probed_rates(), []
    workspace = selection.workspace()
    chosen = replace(selection, all_controls=True).exhibits(workspace)
    for name in chosen:
        exhibit = EXHIBITS[name]
        models = dict.fromkeys(model for model, _ in slots(workspace, exhibit))
        time = time_estimate.duration(workspace, workspace.tasks(exhibit.reads), rates)
        rows.append(
            [exhibit.group, exhibit.number, exhibit.caption, f"{name}@{workspace.name}", " ".join(models), time]
        )
    terminal.table(["Paper", "Number", "Caption", "DVC stage", "Models", "Time"], rows, unbroken=["DVC stage"])
    terminal.say(
        "\n--only takes a stage's name up to the @. Exhibits share measurements, so their times do not add up."
    )
    terminal.say(f"Time for this selection: {time_estimate.describe(workspace, selection.tasks(workspace), rates)}.")
