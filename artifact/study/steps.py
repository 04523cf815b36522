"""The steps of a measuring stage. Each is saved when it ends, so an interrupted stage resumes at the next one."""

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

StepTables = dict[str, pd.DataFrame]


def joined(parts: Iterable[StepTables]) -> StepTables:
    """Concatenate the tables that have the same name."""
    pieces: dict[str, list[pd.DataFrame]] = {}
    for part in parts:
        for name, table in part.items():
            pieces.setdefault(name, []).append(table)
    return {name: pd.concat(tables, ignore_index=True) for name, tables in pieces.items()}


def described(caught: list[warnings.WarningMessage]) -> list[str]:
    """Return each caught warning as one line of text."""
    return [f"{warning.category.__name__}: {warning.message}" for warning in caught]


def _read_step(folder: Path) -> tuple[dict[str, Any], StepTables] | None:
    """Return a finished step's record and tables, or None if any of its files is missing or damaged."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads((folder / "step.json").read_bytes())
        if all(files.checksum(folder / name) == checksum for name, checksum in record["files"].items()):
            tables = {Path(name).stem: pd.read_parquet(folder / name) for name in record["files"]}
            return record | {"resumed": True}, tables
    return None


def _write_step(destination: Path, record: dict[str, Any], tables: StepTables) -> None:
    with files.atomic_folder(destination) as folder:
        for name, table in tables.items():
            table.to_parquet(folder / f"{name}.parquet", index=False)
        checksums = {path.name: files.checksum(path) for path in sorted(folder.iterdir())}
        (folder / "step.json").write_text(json.dumps(record | {"files": checksums}))


class Steps:
    """Runs the steps of one stage, and saves each in `folder`. Without a folder, nothing is saved.

    Where several jobs share a stage, `only` names the steps of this job. `shared` is the folder of tables that other
    runs have measured with the same model and code.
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
        self.borrowed = 0  # The number of tables that were taken from `shared`.
        self.records: list[dict[str, Any]] = []
        self._transcripts: list[StepTables] = []

    def run(self, name: str, experiment: Callable, measure: Callable[[], StepTables]) -> StepTables:
        """Return the tables that an earlier attempt saved for this step, or else call `measure` and save its tables.

        The manifest names `experiment` as the function that measured them.
        """
        if self.only and name not in self.only:
            return {}
        if self.folder and (earlier := _read_step(self.folder / name)):
            record, tables = earlier
        else:
            started = time.monotonic()
            with warnings.catch_warnings(record=True, action="default") as caught:
                tables = measure()
            function = f"{experiment.__module__}:{experiment.__qualname__}"
            record = {"name": name, "function": function, "tables": list(tables), "seconds": time.monotonic() - started}
            record |= {"warnings": described(caught), "resumed": False, "device": self.device}
            tables |= self.transcript.take()
            if self.folder:
                _write_step(self.folder / name, record, tables)
        self.records.append(record)
        self._transcripts.append({key: table for key, table in tables.items() if key not in record["tables"]})
        return {key: tables[key] for key in record["tables"]}

    def once(self, identity: Callable[[], str], measure: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        """Return the table that another run computed from identical rows, or else measure it and share it.

        `identity` returns a hash of the rows and of the engine's settings.
        """
        if not self.shared:
            return measure()
        path = self.shared / f"{identity()}.parquet"
        with suppress(OSError, ValueError):  # The file is missing or damaged.
            table = pd.read_parquet(path)
            self.borrowed += 1
            return table
        table = measure()
        # Hidden states are too large to share. The identity changes if the engine had to lower its token budget.
        has_states = any(isinstance(value, np.ndarray) for value in table.head(1).to_numpy().flat)
        if not has_states and path.stem == identity():
            files.write(path, table.to_parquet(index=False))
        return table

    def transcript_tables(self) -> StepTables:
        """Return the prompts, images and runs that all the steps recorded, without duplicates."""
        parts = joined([*self._transcripts, self.transcript.take()])
        return {name: table.drop_duplicates("id") for name, table in parts.items()}
