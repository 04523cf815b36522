"""The format of a stored measurement: a folder of Parquet tables, and a manifest that says how they were made.

The manifest has each table's checksum and the number of the format. Earlier formats are upgraded as they are read.
"""

import json
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from artifact.base import files
from artifact.study.experiment import Tables
from artifact.study.params import Params

FORMAT = 4


class DamagedError(Exception):
    """A measurement cannot be opened. The message names the file."""


def save(folder: Path, tables: Tables, manifest: dict[str, Any]) -> None:
    """Write a measurement. If the folder already has one, that stays until the new one is complete."""
    with files.atomic_folder(folder) as draft:
        for name, table in tables.items():
            table.to_parquet(draft / f"{name}.parquet", index=False)
        checksums = {path.name: files.checksum(path) for path in sorted(draft.iterdir())}
        (draft / "manifest.json").write_text(json.dumps({"format": FORMAT} | manifest | {"files": checksums}, indent=2))


@dataclass(frozen=True)
class Measurement:
    """A stored measurement whose files have been checked against its manifest."""

    folder: Path
    manifest: dict[str, Any]

    @property
    def is_recorded(self) -> bool:
        """Whether it is a copy that `artifact record` made, which never counts as the work of a user's run."""
        return bool(self.manifest.get("recorded"))

    def is_current(self, fingerprint: str) -> bool:
        """Return whether a run that needs the measurement with this fingerprint may use this one."""
        return self.manifest["fingerprint"] == fingerprint and not self.is_recorded

    @staticmethod
    def is_in(folder: Path) -> bool:
        """Return whether a folder holds a measurement, whether intact or damaged."""
        folder = files.last_complete_folder(folder)
        return any(folder.glob("*.parquet")) or (folder / "manifest.json").exists()

    @classmethod
    def open(cls, folder: Path) -> "Measurement | None":
        """Return the measurement in a folder, or None if there is none. Raise `DamagedError` if it is damaged."""
        if not cls.is_in(folder := files.last_complete_folder(folder)):
            return None
        try:
            manifest = json.loads((folder / "manifest.json").read_bytes())
            version, listed, _ = int(manifest["format"]), dict(manifest["files"]), manifest["fingerprint"]
        except (OSError, ValueError, KeyError, TypeError):
            raise _damaged(folder / "manifest.json") from None
        if version > FORMAT:
            raise DamagedError(f"{folder} has format {version}, from a later release. Upgrade to open it.")
        for name, mark in listed.items():
            path = folder / name
            # Format 1 stored sizes and not checksums, so a changed byte is noticed only if the file cannot be read.
            if not path.is_file() or mark != (path.stat().st_size if version == 1 else files.checksum(path)):
                raise _damaged(path)
            if version == 1:
                _read(path)
        return cls(folder, manifest)

    @classmethod
    def if_intact(cls, folder: Path) -> "Measurement | None":
        """Return the measurement in a folder, or None if it is absent or damaged."""
        with suppress(DamagedError):
            return cls.open(folder)
        return None

    def copy_to(self, folder: Path, **changes: Any) -> None:
        """Copy the measurement to another folder. `changes` replace entries of the copy's manifest."""
        with files.atomic_folder(folder) as draft:
            for name in self.manifest["files"]:
                shutil.copyfile(self.folder / name, draft / Path(name).name)
            (draft / "manifest.json").write_text(json.dumps(self.manifest | changes, indent=2))

    def tables(self, upgrades: Mapping[int, Callable[[Tables, Params], Tables]], params: Params) -> Tables:
        """Return the tables in the current format. An added column, `row`, identifies each row for tracing."""
        names = [Path(name).stem for name in self.manifest["files"] if not name.startswith("transcript_")]
        tables = {name: _read(self.folder / f"{name}.parquet") for name in names}
        for version in sorted(upgrades.keys() & range(self.manifest["format"], FORMAT)):
            tables = upgrades[version](tables, params)
        return {name: table.assign(row=[(name, i) for i in range(len(table))]) for name, table in tables.items()}

    def transcript(self, part: str) -> dict[str, dict[str, Any]]:
        """Return the stored `runs`, `prompts` or `images` by id. Format 1 has none."""
        name = f"transcript_{part}.parquet"
        return _read(self.folder / name).set_index("id").to_dict("index") if name in self.manifest["files"] else {}


def _damaged(path: Path) -> DamagedError:
    return DamagedError(f"{path} is missing or damaged. Restore it, or measure again.")


def _read(path: Path) -> pd.DataFrame:
    try:
        return pd.read_parquet(path)
    except (OSError, ValueError):
        raise _damaged(path) from None
