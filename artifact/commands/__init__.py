"""The subcommands of `artifact`. `app.py` lists them, and `options.py` has the flags that they share.

A command's docstring is its `--help` text. Each command imports what it needs only when it runs, so that `--help`
answers at once, without loading torch or pandas.
"""
