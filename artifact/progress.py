"""A bar with the time left. In a log, it prints every half minute."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(title: str | None, items: Iterable | None = None, *, total: int | None = None) -> Any:
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(
        items,
        desc=f"  {title}",
        total=total,
        disable=title is None,
        leave=False,
        mininterval=interval,
        maxinterval=max(interval, 10),
        delay=interval,
        smoothing=0,
        bar_format="{desc} {percentage:3.0f}%|{bar:20}| {remaining} left",
    )
