"""Judges a run: its cells against the expected values, and the papers' claims. Nothing here imports torch.

`verdicts.py` judges one cell, `judged_cells.py` all the cells of a run, and `review.py` adds the claims and the exit
code. `comparison.py` compares runs with each other.
"""
