"""How much memory this process may use."""

import math
from pathlib import Path

# The file that holds the limit, by controller name. The name is empty in version 2 of cgroups.
LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


def container_limit(root: Path = Path("/")) -> float:
    """Return the bytes that Docker, Slurm or any other control group allows, or infinity if there is no limit.

    psutil does not show this limit, since it reports the host's memory. A group is also bound by its parents' limits.
    """
    if not (membership := root / "proc/self/cgroup").exists():
        return math.inf
    files = []
    for line in membership.read_text().splitlines():
        _, controller, group = line.split(":", 2)
        if name := LIMIT_FILES.get(controller):
            for folder in (Path(group), *Path(group).parents):
                files.append(root / "sys/fs/cgroup" / controller / folder.relative_to("/") / name)
    limits = [file.read_text().strip() for file in files if file.exists()]
    return min((int(limit) for limit in limits if limit.isdigit()), default=math.inf)
