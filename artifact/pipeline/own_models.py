"""Making a researcher's own checkpoints the models of a profile, for `--model HUB_ID_OR_FOLDER`."""

from artifact.base.errors import UsageError, require_known
from artifact.catalog.papers import APART, PAPERS, ROLES
from artifact.models import checkpoint, content_hashes
from artifact.models.families import FAMILIES
from artifact.models.spec import ModelSpec
from artifact.study.paper import RawParams


def adopt(
    values: RawParams, profile: RawParams, names: list[str], revision: str | None, tokenizer: str | None, prefix: str
) -> dict[str, str]:
    """Edit the parameters in place, so that each named model runs every experiment for its kind, text or vision.

    `names` are keys of params.yaml, Hub ids and folders, and `prefix` is their answer prefix. Return the models that
    are refused, each with the reason.
    """
    shipped = list(values["models"])
    specs: dict[str, ModelSpec] = {}
    refused = {}
    if revision and len(names) > 1:
        raise UsageError("With several models, give each its own revision, as in ID@REVISION.")
    for name in names:
        if not checkpoint.is_checkpoint_name(name, shipped):
            specs[name] = ModelSpec.model_validate(values["models"][require_known("model", name, shipped)])
            continue
        try:
            spec = content_hashes.pinned(checkpoint.describe(name, revision, tokenizer))
        except UsageError as error:
            if len(names) == 1:
                raise
            refused[name] = str(error)
        else:
            specs[checkpoint.key_of(spec, prefix)] = spec
    if not specs:
        raise UsageError(" ".join(refused.values()))
    labels = [spec.name for spec in specs.values()]
    for key, spec in specs.items():
        name = spec.name if labels.count(spec.name) == 1 else f"{spec.name} ({key[-6:]})"
        values["models"][key] = spec.model_dump() | {"name": name}
        for paper in PAPERS.values():
            paper.adopt(values, key, spec, prefix)
    vision = {key: bool(FAMILIES[spec.family].vision) for key, spec in specs.items()}
    asked = [name for name in APART if profile["models"].get(name)] or ROLES.keys() - APART
    profile["models"] = {
        name: [key for key in specs if name in asked and vision[key] == role.vision] for name, role in ROLES.items()
    }
    label = f"{labels[0]}, which neither paper studied" if len(names) == 1 else "Models of your choice"
    profile |= {"label": label, "expected": "nothing"}
    return refused
