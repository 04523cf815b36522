"""Caches the work of `artifact scan` in the store.

A piece holds the scores of one pair of prompts under a set of patches. So after pairs are added to a file, only the new
pairs are measured.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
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

    def scores(self, asked: Any, measure: Callable[[], np.ndarray]) -> np.ndarray:
        """Return the cached scores of the piece that `asked` describes, or else call `measure` and cache them."""
        name = hashed(self.made_by, asked)
        folder = storage.location() / "scans" / name
        with storage.locked(f"scan-{name[:2]}"):  # A lock for each piece would leave as many files behind.
            if (name in self.measured or not self.force) and (stored := Measurement.if_intact(folder)):
                self.reused |= {name} - self.measured
                self.devices.add(stored.manifest["device"])
                return pd.read_parquet(stored.folder / "scores.parquet")["score"].to_numpy()
            scores = measure()
            manifest = {"fingerprint": name, "device": self.device}
            measurements.save(folder, {"scores": pd.DataFrame({"score": scores})}, manifest)
        self.measured.add(name)
        self.devices.add(self.device)
        return scores
