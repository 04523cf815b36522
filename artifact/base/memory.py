"""How much memory this process may use."""

import math
from collections.abc import Iterator
from pathlib import Path

LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # By controller, in versions 2 and 1 of cgroups.


def container_limit(root: Path = Path("/")) -> float:
    """Return the bytes that Docker, Slurm or any other control group allows. The host's own figures do not show it."""
    return min((int(text) for text in _limits(root) if text.isdigit()), default=math.inf)


def _limits(root: Path) -> Iterator[str]:
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controller, group = line.split(":", 2)
        for folder in (Path(group), *Path(group).parents) if controller in LIMIT_FILES else ():
            file = root / "sys/fs/cgroup" / controller / folder.relative_to("/") / LIMIT_FILES[controller]
            if file.exists():
                yield file.read_text().strip()
