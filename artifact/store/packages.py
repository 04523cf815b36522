"""The packages whose versions can change a measurement."""

import re
from functools import cache
from importlib.metadata import PackageNotFoundError, version

from artifact.base.paths import DATA

LOCK = DATA / "requirements.lock"
COMPUTING = (
    *("torch", "torchvision", "transformers", "tokenizers", "safetensors", "accelerate", "peft", "jinja2"),
    *("datasets", "pyarrow", "pillow", "scikit-learn", "scipy", "numpy", "pandas"),
)


@cache
def installed() -> dict[str, str]:
    def of(name: str) -> str:
        try:
            return version(name)
        except PackageNotFoundError:
            return "absent"

    return {name: of(name) for name in COMPUTING}


def releases() -> dict[str, str]:
    """Return the installed versions without a suffix such as `+cu130`, which names only the device of a build."""
    return {name: number.partition("+")[0] for name, number in installed().items()}


def unlike_the_lock() -> list[str]:
    locked = dict(re.findall(r"(?m)^([\w.-]+)==([^\s+;]+)", LOCK.read_text("utf-8").lower()))
    return [
        f"{name} {number} (locked: {locked[name]})" for name, number in releases().items() if number != locked[name]
    ]
