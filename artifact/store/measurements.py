"""A stored measurement: its tables as Parquet, and a manifest of how it was made."""

import json
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from artifact.base import files
from artifact.study.params import Params

FORMAT = 3
Tables = dict[str, pd.DataFrame]


class DamagedError(Exception):
    """A measurement cannot be opened. The message names the file."""


def save(folder: Path, tables: Tables, manifest: dict[str, Any]) -> None:
    """Write a measurement. One that is there already stays until this one is whole."""
    with files.atomic_folder(folder) as draft:
        for name, table in tables.items():
            table.to_parquet(draft / f"{name}.parquet", index=False)
        checksums = {path.name: files.checksum(path) for path in sorted(draft.iterdir())}
        (draft / "manifest.json").write_text(json.dumps({"format": FORMAT} | manifest | {"files": checksums}, indent=2))


def copy(measurement: "Measurement", folder: Path, **changes: Any) -> None:
    with files.atomic_folder(folder) as draft:
        for name in measurement.manifest["files"]:
            shutil.copyfile(measurement.folder / name, draft / Path(name).name)
        (draft / "manifest.json").write_text(json.dumps(measurement.manifest | changes, indent=2))


@dataclass(frozen=True)
class Measurement:
    folder: Path
    manifest: dict[str, Any]

    @staticmethod
    def is_in(folder: Path) -> bool:
        """Return whether a folder holds a measurement, be it whole or damaged."""
        folder = files.last_complete_folder(folder)
        return any(folder.glob("*.parquet")) or (folder / "manifest.json").exists()

    @classmethod
    def open(cls, folder: Path) -> "Measurement | None":
        """Return the measurement in a folder, of whichever release, or None if there is none."""
        if not cls.is_in(folder := files.last_complete_folder(folder)):
            return None
        try:
            manifest = json.loads((folder / "manifest.json").read_bytes())
            version, listed, _ = int(manifest["format"]), dict(manifest["files"]), manifest["fingerprint"]
        except (OSError, ValueError, KeyError, TypeError):
            raise DamagedError(
                f"{folder / 'manifest.json'} is missing or damaged. Restore it, or measure again."
            ) from None
        if version > FORMAT:
            raise DamagedError(f"{folder} has format {version}, from a later release. Upgrade to open it.")
        for name, mark in listed.items():
            path = folder / name
            # Format 1 kept sizes, so there a changed byte shows only if the file no longer reads.
            if not path.is_file() or mark != (path.stat().st_size if version == 1 else files.checksum(path)):
                raise DamagedError(f"{path} is missing or damaged. Restore it, or measure again.")
            if version == 1:
                _read(path)
        return cls(folder, manifest)

    def tables(self, upgrades: Mapping[int, Callable[[Tables, Params], Tables]], params: Params) -> Tables:
        """Return the results in today's format, each row named in the column `row`."""
        names = [Path(name).stem for name in self.manifest["files"] if not name.startswith("transcript_")]
        tables = {name: _read(self.folder / f"{name}.parquet") for name in names}
        for version in (each for each in range(self.manifest["format"], FORMAT) if each in upgrades):
            tables = upgrades[version](tables, params)
        return {name: table.assign(row=[(name, i) for i in range(len(table))]) for name, table in tables.items()}

    def transcript(self, part: str) -> dict[str, dict[str, Any]]:
        """Return the stored `runs`, `prompts` or `images` by id. Format 1 has none."""
        name = f"transcript_{part}.parquet"
        return _read(self.folder / name).set_index("id").to_dict("index") if name in self.manifest["files"] else {}


def _read(path: Path) -> pd.DataFrame:
    try:
        return pd.read_parquet(path)
    except (OSError, ValueError):
        raise DamagedError(f"{path} is damaged. Restore it, or measure again.") from None
