"""Finding the integer that a model gave as its answer in the text of its reply."""

import re

INTEGER = re.compile(r"\b[0-9]+\b")  # It matches in "10." but not in "3rd".


def first_integer(reply: str) -> int | None:
    """Return the first integer in a reply, or None if it has none."""
    return int(digits[0]) if (digits := INTEGER.findall(reply)) else None


def last_integer(reply: str) -> int | None:
    """Return the last integer in a reply, or None if it has none."""
    return int(digits[-1]) if (digits := INTEGER.findall(reply)) else None


def has_answered(reply: str) -> bool:
    """Return whether the reply's first integer is complete, so that no further token can change it.

    U+FFFD does not end a number, because it stands for a character of which only some bytes have been generated.
    """
    return re.search(r"\b[0-9]+[^\w\ufffd]", reply) is not None
