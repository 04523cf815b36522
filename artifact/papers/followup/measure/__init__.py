"""The follow-up's experiments, written on the public API."""
