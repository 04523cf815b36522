"""The countscope measurements of format 2, with the columns that they lack."""

from artifact.papers.countscope.params import COUNTS
from artifact.study.experiment import Tables
from artifact.study.params import Params


def image_patching(tables: Tables, params: Params) -> Tables:
    """Windows were on the largest grid. A ring stored only P(total), so all that remains is put on 1."""
    rings = tables["rings"]
    rings = rings.assign(**{f"p{n}": rings["p"].where(rings["n"] == n, 0) for n in COUNTS}).assign(p1=1 - rings["p"])
    return tables | {"rings": rings, "windows": tables["windows"].assign(grid=tables["regions"]["grid"].max())}


def search(tables: Tables, params: Params) -> Tables:
    """Every model was given counts up to nine, and samples were told apart by their seed alone."""
    checks = tables["map_checks"]
    tasks = checks["test"].str.startswith("task")
    split = tables | {"map_task": checks[tasks], "map_checks": checks[~tasks].assign(most=COUNTS[-1])}
    return {name: table.assign(sample=0) for name, table in split.items()}
