"""Verdicts on cells and on claims. Nothing here imports torch."""
