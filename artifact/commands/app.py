"""The commands under one name."""

import typer

from artifact.commands import (
    calibrate,
    compare,
    doctor,
    explain,
    fetch,
    list_exhibits,
    pipeline,
    record,
    rehearse,
    report,
    reproduce,
    sweep,
    verify,
)

app = typer.Typer(
    help="Reruns two papers on how language models count, and checks every published value.",
    epilog="Exit codes: 0 all ran and agrees; 1 a value differs; 2 bad usage or input; 3 incomplete.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(reproduce.reproduce)
app.command()(sweep.sweep)
app.command()(compare.compare)
app.command()(fetch.fetch)
app.command()(rehearse.rehearse)
app.command()(verify.verify)
app.command()(report.report)
app.command()(explain.explain)
app.command("list")(list_exhibits.list_exhibits)
app.command()(calibrate.calibrate)
app.command()(doctor.doctor)
app.command()(record.record)
app.command()(pipeline.pipeline)

SEVERAL = ("--only", "--model", "--seed", "--set", "--vary", "--slurm")  # Each takes any number of values.


def spread(arguments: list[str]) -> list[str]:
    """`--only a b` as `--only a --only b`, which is how typer takes several values."""
    spelled: list[str] = []
    flag = ""
    for argument in arguments:
        if argument.startswith("-"):
            flag = argument.partition("=")[0]
        elif flag in SEVERAL and spelled[-1] != flag:
            spelled.append(flag)
        spelled.append(argument)
    return spelled
