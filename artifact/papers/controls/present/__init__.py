"""Cells, tables and figures of the controls."""
