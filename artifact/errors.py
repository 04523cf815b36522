"""Faults that a user can mend. The command line prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class UsageError(Exception):
    """Bad usage or input. The message names the cause and the fix."""

    exit_code = 2


class CannotRunError(UsageError):
    """The request is sound, but this machine or this checkpoint cannot serve it."""

    exit_code = 3


def did_you_mean(name: str, valid: Iterable[str]) -> str:
    nearest = get_close_matches(name, list(valid), n=1, cutoff=0)
    return f"Did you mean '{nearest[0]}'?" if nearest else ""


def require_known(kind: str, name: str, valid: Iterable[str]) -> str:
    valid = list(valid)
    if name not in valid:
        raise UsageError(f"There is no {kind} '{name}'. {did_you_mean(name, valid)}")
    return name
