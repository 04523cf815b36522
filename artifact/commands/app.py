"""The `artifact` command, with its subcommands in the order in which `--help` lists them."""

from itertools import islice
from pathlib import Path
from typing import Any

import typer

from artifact.commands.calibrate import calibrate
from artifact.commands.maintenance import pipeline, record
from artifact.commands.measuring import doctor, fetch, list_exhibits, rehearse, reproduce, sweep
from artifact.commands.reviewing import compare, explain, report, verify
from artifact.commands.scan import scan


def _introduction() -> None:
    """Reproduce two papers on how language models count, and check every published value.

    Start with `artifact doctor`, which checks this machine, and then run `artifact reproduce`. Every command has its
    own --help.

    An exhibit is a table or figure, and a cell is one value in it. A profile is a set of models and sample sizes that
    is named in params.yaml. A workspace is a folder that holds a run's results.
    """


app = typer.Typer(
    callback=_introduction,
    epilog="Exit codes: 0 everything ran and agrees; 1 a value differs; 2 bad usage or input; 3 the run is incomplete.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("list")(list_exhibits)
FOR_REVIEWERS = doctor, fetch, reproduce, verify, report, explain, rehearse
for function in (*FOR_REVIEWERS, sweep, compare, scan, calibrate, record, pipeline):
    app.command()(function)


def spread(arguments: list[str]) -> list[str]:
    """Rewrite `--only a b` as `--only a --only b`, which is how typer takes several values.

    If the command also takes workspaces as arguments, a word that names a folder ends the list of values.
    """
    commands: Any = typer.main.get_command(app)
    if not (command := arguments and commands.commands.get(arguments[0])):
        return arguments
    options = {name: param for param in command.params if param.param_type_name == "option" for name in param.opts}
    takes_folders = any(param.param_type_name == "argument" for param in command.params)
    spelled, words = list[str](), iter(arguments)
    several = None  # The flag whose values are being read, if it takes several.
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
