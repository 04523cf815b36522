"""The packages whose versions can change a measurement."""

import re
from functools import cache
from importlib.metadata import distributions

from artifact.base.paths import DATA

LOCK = DATA / "requirements.lock"
COMPUTING = (
    *("torch", "torchvision", "transformers", "tokenizers", "safetensors", "accelerate", "peft", "jinja2"),
    *("datasets", "pyarrow", "pillow", "scikit-learn", "scipy", "numpy", "pandas"),
)


@cache
def installed() -> dict[str, str]:
    """Return the installed version of each package that takes part in computing a measurement."""

    return {name: next((package.version for package in distributions(name=name)), "absent") for name in COMPUTING}


def releases() -> dict[str, str]:
    """Return the installed versions without a suffix such as `+cu130`, which names only the device of a build."""
    return {name: number.partition("+")[0] for name, number in installed().items()}


def unlike_the_lock() -> list[str]:
    """Describe each package whose installed version differs from the one in requirements.lock."""
    locked = dict(re.findall(r"(?m)^([\w.-]+)==([^\s+;]+)", LOCK.read_text("utf-8").lower()))
    return [f"{name} {used} (locked: {locked[name]})" for name, used in releases().items() if used != locked[name]]
