"""A researcher's own checkpoints, made the models of a profile."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from artifact.base.errors import UsageError, require_known
from artifact.catalog.papers import APART, PAPERS, ROLES
from artifact.models import checkpoint, content_hashes
from artifact.models.families import FAMILIES
from artifact.models.spec import ModelSpec


@dataclass(frozen=True)
class OwnModels:
    names: Sequence[str]  # Keys of params.yaml, Hub ids and folders.
    revision: str | None
    tokenizer: str | None
    answer_prefix: str | None

    def adopt(self, values: dict[str, Any], profile: dict[str, Any]) -> dict[str, str]:
        """Edit the parameters in place, so that each model runs all that its kind can. Return why any is refused."""
        shipped, specs, refused = list(values["models"]), dict[str, ModelSpec](), {}
        if self.revision and len(self.names) > 1:
            raise UsageError("With several models, give each its own revision, as in ID@REVISION.")
        for name in self.names:
            if not checkpoint.names_checkpoint(name, shipped):
                specs[name] = ModelSpec.model_validate(values["models"][require_known("model", name, shipped)])
                continue
            try:
                spec = content_hashes.pinned(checkpoint.describe(name, self.revision, self.tokenizer))
            except UsageError as error:
                if len(self.names) == 1:
                    raise
                refused[name] = str(error)
            else:
                specs[checkpoint.key_of(spec, self.answer_prefix or "")] = spec
        if not specs:
            raise UsageError(" ".join(refused.values()))
        labels = [spec.name for spec in specs.values()]
        for key, spec in specs.items():
            name = spec.name if labels.count(spec.name) == 1 else f"{spec.name} ({key[-6:]})"
            values["models"][key] = spec.model_dump() | {"name": name}
            for paper in PAPERS.values():
                paper.adopt(values, key, spec, self.answer_prefix or "")
        vision = {key: bool(FAMILIES[spec.family].vision) for key, spec in specs.items()}
        asked = [name for name in APART if profile["models"].get(name)] or ROLES.keys() - APART
        profile["models"] = {
            name: [key for key in specs if name in asked and vision[key] == role.vision] for name, role in ROLES.items()
        }
        label = f"{labels[0]}, which neither paper studied" if len(self.names) == 1 else "Models of your choice"
        profile |= {"label": label, "expected": "nothing"}
        return refused
