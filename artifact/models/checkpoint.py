"""A researcher's own checkpoint, described from its config.json before any weights are downloaded."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from artifact.base.errors import CannotRunError, UsageError
from artifact.models import hub
from artifact.models.families import FAMILIES
from artifact.models.spec import ModelSpec

DATE = "02 Jul 2026"


def names_checkpoint(name: str) -> bool:
    return "/" in name or Path(name).is_dir()


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:40] or "model"


def describe(name: str, revision: str | None = None) -> ModelSpec:
    folder = Path(name).expanduser()
    if local := folder.is_dir():
        if revision:
            raise UsageError("A folder has no revisions. Leave out --revision.")
        path = folder.resolve() / "config.json"
    elif not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        raise UsageError(f"'{name}' is neither a folder nor a Hub id of the form owner/name.")
    else:
        path = hub.config_file(name, revision)
    config = _read(path)
    if (family := config.get("model_type")) not in FAMILIES:
        raise UsageError(
            f"{name} has the architecture '{family}', which is not supported. These are: {', '.join(FAMILIES)}."
        )
    if "quantization_config" in config:
        raise UsageError(f"{name} is quantised. Use the checkpoint that it was made from.")
    if local:
        weights = sorted(path.parent.glob("*.safetensors"))
        if not weights:
            raise UsageError(f"{name} holds no .safetensors file. Save the model there with `save_pretrained`.")
        repo, revision, size = str(path.parent), _state(path.parent), sum(file.stat().st_size for file in weights)
    else:
        repo, revision = name, path.parent.name
        size = hub.weights_size(repo, revision)
    return ModelSpec(
        name=Path(repo).name,
        repo=repo,
        revision=revision,
        family=family,
        layers=config.get("text_config", config).get("num_hidden_layers") or _no_layers(path),
        billions=size / (4 if "float32" in (config.get("dtype"), config.get("torch_dtype")) else 2) / 1e9,
        date=DATE,
        random_weights=False,
    )


def key_of(spec: ModelSpec, answer_prefix: str) -> str:
    """Return a key for params.yaml that differs between checkpoints, revisions and prefixes."""
    identity = hashlib.sha256(json.dumps([spec.repo, spec.revision, answer_prefix]).encode()).hexdigest()
    return f"{slug(spec.name)}-{identity[:6]}"


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise UsageError(f"Cannot read {path}: {error}. Name a folder that `save_pretrained` wrote.") from None


def _no_layers(path: Path) -> int:
    raise CannotRunError(f"{path} does not give num_hidden_layers. Add it.")


def _state(folder: Path) -> str:
    """Stands for a revision, so that weights that are trained further are measured again."""
    stamps = [
        (file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in sorted(folder.iterdir()) if file.is_file()
    ]
    return f"folder-{hashlib.sha256(json.dumps(stamps).encode()).hexdigest()[:12]}"
