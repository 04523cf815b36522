"""A record of everything that a model was shown, from which `artifact explain` traces a number back to its inputs.

Each row of a measurement names its runs in the column `runs`, as `label=id` pairs. The transcript is three more tables,
which hold the runs with their patches, the prompts and the images. An id is a hash of the content, so a prompt that
many runs share is stored once.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import pandas as pd

from artifact.base.sites import RESID_PRE
from artifact.models.prompts import Chat, Prompt
from artifact.patching.runs import Add, Along, FromSource, Patch, Readout, Run, Swap
from artifact.patching.tensor_patches import AttentionBias


def _id(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


class Transcript:
    """Collects runs, prompts and images while an experiment is measured."""

    def __init__(self, chat: Chat) -> None:
        self._tokenizer = chat.tokenizer
        self._token = cache(lambda token: chat.tokenizer.decode([token]))
        self._ids: dict[tuple[Run, str] | Prompt, str] = {}
        self._rows: dict[str, dict[str, dict[str, Any]]] = {"runs": {}, "prompts": {}, "images": {}}

    def columns(self, runs: Mapping[str, Run | Prompt], intervention: str = "") -> dict[str, str]:
        """Record these runs, and return a row's `runs` entry. `intervention` describes any edit that is not a patch."""
        labels: dict[str, str] = {}
        for label, run in runs.items():
            labels.setdefault(self._run(run if isinstance(run, Run) else Run(run), intervention), label)
        return {"runs": " ".join(f"{label}={run}" for run, label in labels.items())}

    def of_row(self, row: Mapping[str, Any]) -> dict[str, str]:
        """Record the runs of a row's readouts, and return its `runs` entry."""
        return self.columns({name: value.run for name, value in row.items() if isinstance(value, Readout)})

    def of_prompts(self, prompts: Iterable[Prompt]) -> dict[str, str]:
        """Record prompts that are run without patches, and return a row's `runs` entry."""
        return self.columns({f"prompt{number}": prompt for number, prompt in enumerate(prompts, start=1)})

    def take(self) -> dict[str, pd.DataFrame]:
        """Return what has been recorded as tables, and start again empty."""
        tables = {f"transcript_{name}": pd.DataFrame(rows.values()) for name, rows in self._rows.items() if rows}
        self._ids, self._rows = {}, {name: {} for name in self._rows}
        return tables

    def _run(self, run: Run, intervention: str) -> str:
        if (name := self._ids.get((run, intervention))) is None:
            patches = json.dumps([self._patch(patch) for patch in run.patches if patch.positions])
            row = {
                "prompt": self._prompt(run.prompt),
                "patches": patches,
                "offline": run.offline,
                "intervention": intervention,
            }
            name = self._ids[run, intervention] = _id(json.dumps(row).encode())
            self._rows["runs"][name] = {"id": name} | row
        return name

    def _patch(self, patch: Patch) -> dict[str, Any]:
        described: dict[str, Any] = {
            "kind": type(patch).__name__.lower(),
            "positions": patch.positions,
            "at_layers": list(patch.layers),
        }
        if patch.site != RESID_PRE:
            described |= {"site": patch.site, "units": patch.units}
        if patch.reply:
            described["reply"] = True
        if isinstance(patch, FromSource):
            described |= {"source": self._run(patch.source, ""), "source_positions": patch.source_positions}
        if isinstance(patch, Swap):
            return described | {"rescale": patch.rescale}
        if isinstance(patch, AttentionBias):
            described["keys"] = patch.keys
        if patch.tensors:
            described["vectors"] = _id(b"".join(tensor.numpy(force=True).tobytes() for tensor in patch.tensors))
        if isinstance(patch, Add):
            norms = [round(float(patch.at(layer).norm()), 4) for layer in patch.layers]
            return described | {"norms": norms, "pile_up": patch.pile_up}
        return described | ({"value": float(patch.value)} if isinstance(patch, Along) else {})

    def _prompt(self, prompt: Prompt) -> str:
        if (name := self._ids.get(prompt)) is None:
            image = _id(prompt.image) if prompt.image else ""
            name = self._ids[prompt] = _id(json.dumps([prompt.ids, image]).encode())
            self._rows["prompts"][name] = {
                "id": name,
                "text": self._tokenizer.decode(list(prompt.ids)),
                "tokens": [*map(self._token, prompt.ids)],
                "image": image,
                "image_tokens": [prompt.image_tokens.start, prompt.image_tokens.stop],
            }
            if image:
                self._rows["images"][image] = {"id": image, "png": prompt.image}
        return name
