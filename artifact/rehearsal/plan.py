"""The changes to the parameters that turn a run of the `paper` profile into a rehearsal."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from artifact.base.errors import UsageError
from artifact.catalog.papers import PAPERS
from artifact.rehearsal.shapes import MAKERS_FILES, NARROW
from artifact.store.fingerprints import code, hashed
from artifact.store.workspace import Workspace

NARROW_BILLIONS = 0.01  # The size that a narrow stand-in is assumed to have, in billions of parameters.
NARROW_REPLY = 2  # The longest reply, in tokens. A model with random weights never ends a reply itself.
LABEL = "A rehearsal on random weights, not a result"


@dataclass(frozen=True)
class Rehearsal:
    """A rehearsal, with narrow models and the samples of `smoke`, or with `full_size` the real widths and samples."""

    full_size: bool = False

    def edit(self, values: dict[str, Any], profile: dict[str, Any], root: Path) -> None:
        """Edit the parameters and the profile in place, so that each model is a stand-in in a folder under `root`.

        A stand-in's revision is a hash of all that it is built from, so its measurements go stale when it changes.
        """
        sections = [values[name] for paper in PAPERS.values() for name in paper.sections]  # The tokenizer learns them.
        made_from = code("artifact.rehearsal.stand_ins"), sorted(set(re.findall("[A-Za-z]+", json.dumps(sections))))
        for key in {key for models in profile["models"].values() for key in models}:
            if key not in MAKERS_FILES:
                raise UsageError(
                    f"There is no stand-in for '{key}'. Rehearse with --model and some of: {', '.join(MAKERS_FILES)}."
                )
            spec = values["models"][key]
            spec |= {
                "name": f"Random {spec['name']}",
                "repo": str(root / "results" / "stand-ins" / key),
                "random_weights": True,
            }
            spec["revision"] = f"{'full-size' if self.full_size else 'narrow'}-{hashed(MAKERS_FILES[key], made_from)}"
            spec["billions"] = spec["billions"] if self.full_size else NARROW_BILLIONS
        profile |= {"label": LABEL, "expected": "nothing"}
        if self.full_size:
            return
        smoke = values["profiles"].get("smoke", profile)
        profile["token_budget"] = smoke["token_budget"]
        for paper in PAPERS.values():
            paper.shorten_replies(values, NARROW_REPLY)
            profile |= {name: smoke[name] for name in paper.samples if not paper.apart}
        if profile["seeds"] == values["profiles"]["paper"]["seeds"]:
            profile["seeds"] = smoke["seeds"]

    def write_models(self, workspace: Workspace) -> None:
        """Write the stand-in of each model. A full-size one has no weights, so it takes no disk space."""
        from artifact.rehearsal.stand_ins import write

        shape = None if self.full_size else NARROW
        for key in workspace.profile.models.of():
            spec = workspace.params.models[key]
            write(Path(spec.repo), workspace.params, spec, key, shape, with_weights=not self.full_size)
