"""Converts the countscope paper's tables from format 2, by adding the columns that they lack."""

from artifact.papers.countscope.params import COUNTS
from artifact.study.experiment import Tables
from artifact.study.params import Params


def image_patching(tables: Tables, params: Params) -> Tables:
    """Add the grid of the windows, which in format 2 were always on the largest grid.

    The table `rings` stays as it is. It has only the probability of the total, `p`, and not that of each number.
    """
    return tables | {"windows": tables["windows"].assign(grid=tables["regions"]["grid"].max())}


def search(tables: Tables, params: Params) -> Tables:
    """Split off the task checks. In format 2, counts always went up to nine, and each seed had one sample."""
    checks = tables["map_checks"]
    tasks = checks["test"].str.startswith("task")
    split = tables | {"map_task": checks[tasks], "map_checks": checks[~tasks].assign(most=COUNTS[-1])}
    return {name: table.assign(sample=0) for name, table in split.items()}
