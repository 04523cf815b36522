"""Faults that a user can mend. The command line prints them without a traceback."""

import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

NO_MEMORY = "(?i)can(no|')t allocate memory|not enough memory|bad_alloc"  # On a CPU, torch has no exception for it.


class UsageError(Exception):
    """Bad usage or input. The message names the cause and the fix."""

    exit_code = 2


class CannotRunError(UsageError):
    """The request is sound, but this machine or this checkpoint cannot serve it."""

    exit_code = 3


class Caution(UserWarning):
    """Something that a reader of the results must know. Manifests keep it, and every summary repeats it."""


def one_line(error: Exception) -> str:
    """Return what a library said, to go inside a sentence."""
    return " ".join(str(error).split())[:300].rstrip(".")


def did_you_mean(name: str, valid: Iterable[str]) -> str:
    nearest = get_close_matches(name.lower(), list(valid), n=1, cutoff=0)
    return f"Did you mean '{nearest[0]}'?" if nearest else ""


def require_known(kind: str, name: str, valid: Iterable[str]) -> str:
    valid = list(valid)
    if name not in valid:
        raise UsageError(f"There is no {kind} '{name}'. {did_you_mean(name, valid)}")
    return name


@contextmanager
def exiting_cleanly() -> Iterator[None]:
    """End the process with a message for all that is not a fault in this code."""
    try:
        yield
    except UsageError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        print(f"Error: {error}. Mend that, and the same command resumes.", file=sys.stderr)
        sys.exit(CannotRunError.exit_code)
    except Exception as error:  # Python would exit with 1, which here means that a value differs.
        if isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and re.search(NO_MEMORY, str(error))):
            print(
                "Error: This machine ran out of memory, so free some, or use bf16 or shorter prompts.", file=sys.stderr
            )
        else:
            traceback.print_exc()
        sys.exit(CannotRunError.exit_code)
