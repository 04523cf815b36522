"""The routing paper's cells, tables and figures, from stored measurements."""
