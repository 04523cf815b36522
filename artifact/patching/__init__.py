"""Activation patching. Experiments declare what to run with `runs.py`, and `engine.py` computes it."""
