"""The follow-up's cells and figures."""
