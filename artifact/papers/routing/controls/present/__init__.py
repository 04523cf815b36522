"""Their cells, tables and figures."""
