"""Selections, workspaces, preflight, and driving DVC."""
