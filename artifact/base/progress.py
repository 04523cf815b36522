"""A bar with the time left. In a log, it prints a line every half minute."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


class _Logged(tqdm):
    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if msg is None:  # Any other call wipes the bar, which a log cannot do.
            print(self, file=sys.stderr)
        return False


def progress(title: str | None, items: Iterable | None = None, *, total: int | None = None) -> Any:
    bar, interval = (tqdm, 0.2) if sys.stderr.isatty() else (_Logged, 30)
    return bar(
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
