"""The command line."""

import sys

from artifact.base.process import set_up


def main() -> None:
    set_up()  # Before any other import, so that Ctrl-C is answered from the start.
    from artifact.base.errors import exiting_cleanly
    from artifact.commands.app import app, spread

    with exiting_cleanly():
        app(spread(sys.argv[1:]), prog_name="artifact")
