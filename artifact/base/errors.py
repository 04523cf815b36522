"""Errors that a user can fix. The command line prints them without a traceback."""

import re
import sys
import traceback
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

# On a CPU, torch reports a failed allocation as a plain RuntimeError, which only its text identifies.
NO_MEMORY = "(?i)can(no|')t allocate memory|not enough memory|bad_alloc"
MAX_NAMES_LISTED = 12
TYPO_SIMILARITY = 0.65  # On difflib's scale from 0 to 1. "bfloat16" scores 0.67 against "bf16".


class UsageError(Exception):
    """Bad usage or input. The message names the cause and the fix."""

    exit_code = 2


class CannotRunError(UsageError):
    """The request is valid, but this machine or this checkpoint cannot run it."""

    exit_code = 3


class Caution(UserWarning):
    """A warning that a reader of the results must see. Manifests record it, and every summary repeats it."""


def one_line(error: Exception) -> str:
    """Return a library's error message as one short line, to be quoted inside a sentence."""
    return " ".join(str(error).split())[:300].rstrip(".")


def did_you_mean(name: str, valid: Iterable[str]) -> str:
    """Return the advice that follows the rejection of a name.

    It suggests a valid name if `name` looks like a typo for it, and lists all the valid names if they are few. If
    neither applies, it gives three examples.
    """
    names = {option.lower(): option for option in valid}
    close = get_close_matches(name.lower(), names, n=1, cutoff=TYPO_SIMILARITY)
    suggestion = f"Did you mean '{names[close[0]]}'?" if close else ""
    if 0 < len(names) <= MAX_NAMES_LISTED:
        return f"{suggestion} Choose from: {', '.join(names.values())}.".lstrip()
    if names and not close:
        return f"There are {len(names)} to choose from, such as {', '.join([*names.values()][:3])}."
    return suggestion


def require_known(kind: str, name: str, valid: Collection[str]) -> str:
    """Return `name` if it is valid, or raise a `UsageError` with advice. `kind` is a noun such as "model"."""
    if name not in valid:
        raise UsageError(f"There is no {kind} '{name}'. {did_you_mean(name, valid)}".strip())
    return name


@contextmanager
def exiting_cleanly() -> Iterator[None]:
    """Turn an exception into a message and an exit code. Only a bug in this code gets a traceback.

    A crash exits with 3 (incomplete). Python's own code for it is 1, which here means that a value differs.
    """
    try:
        yield
    except Exception as error:
        if isinstance(error, UsageError):
            message = f"Error: {error}"
        elif isinstance(error, OSError):
            message = f"Error: {error}. Fix that, and the same command resumes."
        elif isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and re.search(NO_MEMORY, str(error))):
            message = "Error: This machine ran out of memory. Free some, or use bf16 or shorter prompts."
        else:
            message = traceback.format_exc().rstrip()
        print(message, file=sys.stderr)
        sys.exit(error.exit_code if isinstance(error, UsageError) else CannotRunError.exit_code)
