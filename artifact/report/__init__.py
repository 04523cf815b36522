"""Turns a judged run into what its user reads: a terminal summary, tables, figures, Markdown and an HTML page.

Start with `run_files.py`, which writes a run's files, and `summary.py`, which prints its summary. `rendering.py` makes
one exhibit's table and figure, and `tracing.py` follows a cell back to its prompts.
"""
