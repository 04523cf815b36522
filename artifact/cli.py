"""The entry point of the command line. The commands themselves are in `artifact.commands`."""

import sys

from artifact.base.process import set_up


def main() -> None:
    """Run the command that `sys.argv` names, and exit with its code."""
    set_up()  # This precedes the slow imports, so that Ctrl-C is handled from the start.
    from artifact.base.errors import exiting_cleanly
    from artifact.commands.app import app, spread

    with exiting_cleanly():
        app(spread(sys.argv[1:]), prog_name="artifact")
