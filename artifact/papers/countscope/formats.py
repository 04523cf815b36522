"""Converts the countscope paper's tables from format 2, by adding the columns that they lack."""

from artifact.papers.countscope.params import COUNTS
from artifact.study.experiment import Tables
from artifact.study.params import Params


def image_patching(tables: Tables, params: Params) -> Tables:
    """Add the grid of the windows, and a whole distribution for each ring.

    In format 2, windows were always on the largest grid. A ring stored only the probability of the total count, so the
    remaining probability is put on the count 1.
    """
    rings = tables["rings"]
    rings = rings.assign(**{f"p{n}": rings["p"].where(rings["n"] == n, 0) for n in COUNTS}).assign(p1=1 - rings["p"])
    return tables | {"rings": rings, "windows": tables["windows"].assign(grid=tables["regions"]["grid"].max())}


def search(tables: Tables, params: Params) -> Tables:
    """Split off the task checks. In format 2, counts always went up to nine, and each seed had one sample."""
    checks = tables["map_checks"]
    tasks = checks["test"].str.startswith("task")
    split = tables | {"map_task": checks[tasks], "map_checks": checks[~tasks].assign(most=COUNTS[-1])}
    return {name: table.assign(sample=0) for name, table in split.items()}
