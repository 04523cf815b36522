"""Helpers that every other package uses: errors, paths, safe file writes, parameter types and near ties.

Nothing here imports torch, so a command that runs no model starts quickly.
"""
