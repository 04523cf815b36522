"""Progress bars that show the time left. When the output goes to a log, a line is printed every half minute."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


class _Logged(tqdm):
    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if msg is None:  # tqdm passes a message only to erase the bar, which is impossible in a log.
            print(self, file=sys.stderr)
        return False


def progress(title: str | None, items: Iterable | None = None, *, total: int | None = None) -> Any:
    """Return a tqdm bar over `items`, or one of `total` steps to update by hand. Without a title it is hidden."""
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
