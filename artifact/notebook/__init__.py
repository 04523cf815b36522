"""The part of the notebook API that works with any prompt: reading and editing activations, probes and scans.

Start with `model.py`, whose `NotebookModel` has the calls, and `edits.py`, which has what `NotebookModel.at` returns.
`training.py` adds the calls that evaluate and train an edit on many prompts.
This package knows neither paper, so that the papers' experiments can use it. `artifact.api` adds their prompts.
"""
