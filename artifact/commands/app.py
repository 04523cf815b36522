"""The commands under one name."""

from itertools import islice
from pathlib import Path
from typing import Any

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
    scan,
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
app.command()(scan.scan)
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


def spread(arguments: list[str]) -> list[str]:
    """Spell `--only a b` as `--only a --only b`, which is how typer takes several values.

    Where a command takes workspaces, a folder ends the values.
    """
    commands: Any = typer.main.get_command(app)
    if not (command := arguments and commands.commands.get(arguments[0])):
        return arguments
    options = {name: each for each in command.params if each.param_type_name == "option" for name in each.opts}
    takes_folders = any(each.param_type_name == "argument" for each in command.params)
    spelled, words, several = list[str](), iter(arguments), None
    for word in words:
        name, equals, _ = word.partition("=")
        if word == "--":
            return [*spelled, word, *words]
        if option := options.get(name):
            several = name if option.multiple else None
            spelled += [word, *islice(words, 0 if equals or option.is_flag else 1)]
        elif several and not word.startswith("-") and not (takes_folders and ("/" in word or Path(word).is_dir())):
            spelled += [several, word]
        else:
            several = None
            spelled.append(word)
    return spelled
