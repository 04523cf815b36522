"""Where measurements are kept, and whether they are current.

Start with `workspace.py`, which lays out one run's folder. `measurements.py` has the format of one measurement,
`storage.py` shares measurements between runs, and `results.py` derives cells from them. `expected.py` reads the values
that those cells are compared with, and `recorded.py` keeps the measurements of our recorded runs.
"""
