"""The cells, tables and figures of our controls on the countscope paper."""
