"""One package for each paper. Each exports a `PAPER`, which declares its experiments, exhibits and claims."""
