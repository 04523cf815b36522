"""Results that say where in a layer they were read."""

from typing import Any

import numpy as np
import pandas as pd

from artifact.base.sites import SITES


class Residuals(np.ndarray):
    """An array of states, with the `site` at which they were read."""

    site: str

    def __new__(cls, states: np.ndarray, site: str) -> "Residuals":
        made = states.view(cls)
        made.site = site
        return made

    def __array_finalize__(self, origin: Any) -> None:
        self.site = getattr(origin, "site", "")

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """What is computed from the states is a plain array."""
        return array[()] if return_scalar else np.asarray(array)

    def __repr__(self) -> str:
        return f"{np.asarray(self)!r} at {self.site}, {SITES[self.site]}" if self.site else repr(np.asarray(self))


def at_site(table: pd.DataFrame, site: str | dict[str, str], remark: str) -> pd.DataFrame:
    """Name a table's site, or each column's, in its `attrs` and above its index."""
    table.attrs["site"] = site
    return table.rename_axis(columns=f"{site}, {SITES[site]}: {remark}" if isinstance(site, str) else remark)
