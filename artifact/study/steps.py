"""The steps of a measuring stage. Each is kept as it ends, so that a stage that is cut resumes at the next."""

import json
import time
import warnings
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from artifact.base import files
from artifact.patching.transcript import Transcript

Tables = dict[str, pd.DataFrame]


def joined(parts: Iterable[Tables]) -> Tables:
    """Return one table for each name, with the rows of all the parts."""
    pieces: dict[str, list[pd.DataFrame]] = {}
    for part in parts:
        for name, table in part.items():
            pieces.setdefault(name, []).append(table)
    return {name: pd.concat(tables, ignore_index=True) for name, tables in pieces.items()}


def described(caught: list[warnings.WarningMessage]) -> list[str]:
    return [f"{each.category.__name__}: {each.message}" for each in caught]


def _read_step(folder: Path) -> tuple[dict[str, Any], Tables] | None:
    """Return a finished step's record and tables, or None if any part of it is absent or damaged."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads((folder / "step.json").read_bytes())
        if all(files.checksum(folder / name) == checksum for name, checksum in record["files"].items()):
            return record | {"resumed": True}, {
                Path(name).stem: pd.read_parquet(folder / name) for name in record["files"]
            }
    return None


class Steps:
    """Without a `folder`, nothing is kept between processes.

    `only` names the steps of one job, where several share a stage. `shared` holds the tables that other runs have
    measured with this model and code.
    """

    def __init__(
        self,
        transcript: Transcript,
        folder: Path | None = None,
        only: Collection[str] = (),
        shared: Path | None = None,
        device: str = "",
    ) -> None:
        self.transcript, self.folder, self.only, self.shared = transcript, folder, only, shared
        self.device = device
        self.borrowed = 0  # Tables.
        self.records: list[dict[str, Any]] = []
        self._transcripts: list[Tables] = []

    def run(self, name: str, experiment: Callable, measure: Callable[[], Tables]) -> Tables:
        """Return the tables of an earlier attempt, or else of `measure`. `experiment` is credited with them."""
        if self.only and name not in self.only:
            return {}
        kept = self.folder / name if self.folder else None
        if kept and (earlier := _read_step(kept)):
            record, tables = earlier
        else:
            started = time.monotonic()
            with warnings.catch_warnings(record=True, action="default") as caught:
                tables = measure()
            record = {
                "name": name,
                "function": f"{experiment.__module__}:{experiment.__qualname__}",
                "tables": list(tables),
            }
            record |= {"seconds": time.monotonic() - started, "warnings": described(caught), "resumed": False}
            record["device"] = self.device
            tables |= self.transcript.take()
            if kept:
                with files.atomic_folder(kept) as folder:
                    for table_name, table in tables.items():
                        table.to_parquet(folder / f"{table_name}.parquet", index=False)
                    checksums = {path.name: files.checksum(path) for path in sorted(folder.iterdir())}
                    (folder / "step.json").write_text(json.dumps(record | {"files": checksums}))
        self.records.append(record)
        self._transcripts.append({key: table for key, table in tables.items() if key not in record["tables"]})
        return {key: tables[key] for key in record["tables"]}

    def once(self, identity: Callable[[], str], measure: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        """Return the table that another run made from the very same rows, or else measure it."""
        if not self.shared:
            return measure()
        path = self.shared / f"{identity()}.parquet"
        with suppress(OSError, ValueError):  # It is absent or damaged.
            table = pd.read_parquet(path)
            self.borrowed += 1
            return table
        table = measure()
        states = any(isinstance(value, np.ndarray) for value in table.head(1).to_numpy().flat)  # They are too large.
        if not states and path.stem == identity():  # It changes where packs had to be cut.
            files.write(path, table.to_parquet(index=False))
        return table

    def transcript_tables(self) -> Tables:
        parts = joined([*self._transcripts, self.transcript.take()])
        return {name: table.drop_duplicates("id") for name, table in parts.items()}
