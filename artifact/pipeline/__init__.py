"""Selections, the DVC graph, preflight, and running stages."""
