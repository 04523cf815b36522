"""Lets `python -m artifact` run the command line."""

from artifact.cli import main

main()
