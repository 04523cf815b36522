"""The cells, tables and figures of our follow-up experiments, computed from stored measurements."""
