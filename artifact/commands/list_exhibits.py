"""`artifact list`."""

from dataclasses import replace

from artifact.commands.options import Flags, naming_a_run, select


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
