"""The cells, tables and figures of our controls on the routing paper, computed from stored measurements."""
