"""Workspaces, measurements with their manifests, cells files and expected values."""
