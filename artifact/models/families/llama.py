"""Llama 3 and SmolLM2."""

from artifact.models.families import Family

FAMILY = Family()
