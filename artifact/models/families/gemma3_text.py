"""Gemma 3 without vision, whose layers have the same modules as Gemma 2's."""

from artifact.models.families import gemma2

FAMILY = gemma2.FAMILY
