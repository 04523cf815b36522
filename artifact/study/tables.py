"""Formats a table as CSV, Markdown or LaTeX. Entries are escaped, so that a user's text is never read as markup."""

import re
from collections.abc import Sequence
from typing import Any

from artifact.base.csv_io import csv_text
from artifact.study.exhibit import Table

LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "−": "$-$",
    "–": "--",
    "²": "$^2$",
    "Δ": r"$\Delta$",
    "\n": " ",
}


def as_csv(table: Table) -> str:
    """Return a table as CSV."""
    return csv_text(table.header, ([*map(str, row)] for row in table.rows))


def escape_markdown(entry: Any) -> str:
    """Return an entry as one line that Markdown shows literally."""
    return re.sub(r"([\\|*`<\[&]|\b_|_\b)", r"\\\1", str(entry)).replace("\n", " ")


def markdown_rows(table: Table) -> str:
    """Return a table as Markdown, with no caption."""
    rows = [table.header, ["---"] * len(table.header), *table.rows]
    return "\n".join("| " + " | ".join(map(escape_markdown, row)) + " |" for row in rows)


def as_markdown(table: Table, caption: str, notes: Sequence[str]) -> str:
    """Return a table as Markdown, with its caption above and its notes below."""
    return "\n\n".join([escape_markdown(caption), markdown_rows(table), *map(escape_markdown, notes)]) + "\n"


def as_latex(table: Table, caption: str, notes: Sequence[str]) -> str:
    """Return a table as a LaTeX float that uses booktabs. The notes are part of its caption."""

    def escape(entry: Any) -> str:
        return "".join(LATEX.get(character, character) for character in str(entry))

    header, *body = (" & ".join(map(escape, row)) + r" \\" for row in [table.header, *table.rows])
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{escape(' '.join([caption, *notes]))}}}",
        rf"\begin{{tabular}}{{{'l' * len(table.header)}}}",
        *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
