"""`artifact list`."""

from artifact.commands.options import Params, Profile, select


def list_exhibits(profile: Profile = None, params: Params = None) -> None:
    """Every exhibit, with its DVC stage, models and expected time."""
    from artifact.catalog.papers import EXHIBITS
    from artifact.pipeline import timings
    from artifact.report import terminal
    from artifact.store.results import slots

    workspace, rows = select(profile, params=params).workspace(), []
    for name, exhibit in EXHIBITS.items():
        models = dict.fromkeys(model for model, _ in slots(workspace, exhibit))
        time = timings.duration(workspace, workspace.tasks(exhibit.reads)) or "not known"
        stage = f"{name}@{workspace.name}"
        rows.append([exhibit.paper, exhibit.number, exhibit.caption, stage, " ".join(models), time])
    terminal.table(["Paper", "Number", "Caption", "DVC stage", "Models", "Time"], rows, unbroken=["DVC stage"])
    terminal.say(
        "\n--only takes a stage's name up to the @. Exhibits share measurements, so their times do not add up."
    )
    terminal.say(f"Time for all: {timings.describe(workspace, workspace.tasks())}.")
