"""Repeated-Token Counting Reveals a Dissociation Between Representations and Outputs (arXiv 2605.09239)."""
