"""The experiments of the controls."""
