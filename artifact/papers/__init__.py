"""One folder for each paper. Each exports one `PAPER`."""
