"""Caches the work of `artifact scan` in the store.

A piece holds the scores of one pair of prompts under a set of patches. So after pairs are added to a file, only the new
pairs are measured.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from artifact.store import measurements, storage
from artifact.store.fingerprints import hashed
from artifact.store.measurements import Measurement


@dataclass
class Pieces:
    """The cache for one scan. It records which pieces were measured or reused, and on which devices."""

    made_by: str  # The fingerprint of the model, its precision and the code.
    device: str
    force: bool = False
    measured: set[str] = field(default_factory=set)
    reused: set[str] = field(default_factory=set)
    devices: set[str] = field(default_factory=set)

    def scores(self, asked: Sequence[Any], measure: Callable[[list[int]], np.ndarray]) -> np.ndarray:
        """Return a row of scores for each entry of `asked`. `measure` gets the indices of those that are not stored."""
        names = [hashed(self.made_by, entry) for entry in asked]
        scores = {name: self._stored(name) for name in names}
        if missing := [name for name, row in scores.items() if row is None]:
            for name, row in zip(missing, measure([*map(names.index, missing)]), strict=True):
                with _locked(name) as folder:
                    manifest = {"fingerprint": name, "device": self.device}
                    measurements.save(folder, {"scores": pd.DataFrame({"score": row})}, manifest)
                scores[name] = row
            self.measured.update(missing)
            self.devices.add(self.device)
        return np.array([scores[name] for name in names])

    def _stored(self, name: str) -> np.ndarray | None:
        with _locked(name) as folder:
            if (name in self.measured or not self.force) and (stored := Measurement.if_intact(folder)):
                self.reused |= {name} - self.measured
                self.devices.add(stored.manifest["device"])
                return pd.read_parquet(stored.folder / "scores.parquet")["score"].to_numpy()
        return None


@contextmanager
def _locked(name: str) -> Iterator[Path]:
    with storage.locked(f"scan-{name[:2]}"):  # A lock for each piece would leave as many files behind.
        yield storage.location() / "scans" / name
