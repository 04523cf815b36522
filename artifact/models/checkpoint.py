"""Describing a user's own checkpoint as a `ModelSpec`, from its small files, before any weights are downloaded."""

import hashlib
import json
import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from artifact.base.errors import UsageError, require_known
from artifact.models import file_layout, hub
from artifact.models.families import FAMILIES
from artifact.models.file_layout import ADAPTER_CONFIG, CONFIG
from artifact.models.spec import ModelSpec, Repository

DATE = "02 Jul 2026"  # For chat templates that print today's date.
HUB_ID = re.compile(r"((?:\w[\w.-]*/)?\w[\w.-]*)(?:@(.+))?")
KEY_SIMILARITY = 0.75  # A bare name this close to a key of params.yaml is treated as a typo, and not as a Hub id.


def is_checkpoint_name(name: str, keys: Collection[str]) -> bool:
    """Return whether a name is a Hub id or a folder, and not one of these keys of params.yaml or a typo for one."""
    if name in keys:
        return False
    return bool({*"/@"} & {*name}) or Path(name).is_dir() or not get_close_matches(name, keys, cutoff=KEY_SIMILARITY)


def slug(text: str) -> str:
    """Return a short form of a text that is safe in a file name."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:40] or "model"


def describe(name: str, revision: str | None = None, tokenizer: str | None = None) -> ModelSpec:
    """Describe a folder, a Hub id or `ID@REVISION`. Any of them may hold a model, an adapter or both."""
    given, folder = _locate(name, revision, CONFIG, ADAPTER_CONFIG)
    adapter = given if _has(given, ADAPTER_CONFIG) else None
    settings = _adapter_settings(adapter, folder) if adapter else {}
    base, base_folder = given, folder
    if adapter and not ((folder / CONFIG).exists() and _has(given, *file_layout.WEIGHTS)):
        base, base_folder = _base_of(name, folder, settings)
    config = file_layout.read_json(base_folder / CONFIG)
    architecture = _architecture(name, config, settings)
    if not architecture["layers"]:
        raise UsageError(f"{base_folder / CONFIG} does not give num_hidden_layers. Add it.")
    size = _size(base_folder) if base.is_folder else hub.weights_size(base.repo, base.revision)
    text = config.get("text_config") or config
    # A config that names no precision dates from when every checkpoint was saved in fp32.
    stored_as = config.get("dtype") or config.get("torch_dtype") or text.get("dtype") or "float32"
    tokenizer_source = _tokenizer(name, tokenizer, given, base)
    label = Path(given.repo).name + ("" if given.is_folder else name.removeprefix(given.repo))  # With any @revision.
    return ModelSpec(
        name=label,
        repo=base.repo,
        revision=base.revision,
        billions=max(size, 1) / (4 if stored_as == "float32" else 2) / 1e9,
        date=DATE,
        random_weights=False,
        adapter=adapter,
        tokenizer=None if tokenizer_source == base else tokenizer_source,
        step=_step(folder, f"{label} {revision}"),
        **architecture,
    )


def named(name: str, known: Mapping[str, ModelSpec], revision: str | None, tokenizer: str | None) -> ModelSpec:
    """Download the model that a key of params.yaml, a Hub id or a folder names, and return its spec."""
    if is_checkpoint_name(name, known):
        spec = describe(name, revision, tokenizer)
    else:
        spec = known[require_known("model", name, known)]
        spec = describe(spec.repo, revision or spec.revision, tokenizer) if revision or tokenizer else spec
    hub.download(spec)
    require_as_described(spec)
    return spec


def require_as_described(spec: ModelSpec) -> None:
    """Raise a `UsageError` if a model's downloaded files contradict its entry in params.yaml."""
    folder = spec.folder()
    config = file_layout.read_json(folder / CONFIG)
    if (folder / ADAPTER_CONFIG).exists() and not spec.adapter:
        raise UsageError(f"{spec.repo} holds an adapter that params.yaml does not name. Give it to --model as it is.")
    settings = _adapter_settings(spec.adapter, spec.adapter.folder(file_layout.ADAPTER_WEIGHTS)) if spec.adapter else {}
    for name, value in _architecture(spec.repo, config, settings).items():
        if value is not None and getattr(spec, name) != value:
            raise UsageError(f"The config of {spec.repo} gives `{name}: {value}`. Correct its entry in params.yaml.")


def _architecture(name: str, config: dict[str, Any], adapter_config: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of a `ModelSpec` that a config determines. An adapter may repeat some of the layers."""
    family = family_of(name, config)
    text = config.get("text_config") or config
    stacked = sum(end - start for start, end in adapter_config.get("layer_replication") or ())
    layers = stacked or text.get("num_hidden_layers") or text.get("n_layer")
    return {"family": family, "layers": layers, "parallel": FAMILIES[family].is_parallel(config)}


def key_of(spec: ModelSpec, answer_prefix: str) -> str:
    """Return a key for params.yaml that differs between checkpoints, revisions, adapters, tokenizers and prefixes."""
    others = [part.model_dump() for part in (spec.adapter, spec.tokenizer) if part]
    identity = hashlib.sha256(json.dumps([spec.repo, spec.revision, answer_prefix, *others]).encode()).hexdigest()
    return f"{slug(spec.name)}-{identity[:6]}"


def _locate(name: str, revision: str | None, *files: str) -> tuple[Repository, Path]:
    """Resolve a folder or a Hub id. Also return a local folder, with the first of these files that it has."""
    if (folder := Path(name).expanduser()).is_dir():
        if revision:
            raise UsageError("A folder has no revisions. Leave out --revision.")
        return Repository(repo=str(folder.resolve()), revision="folder"), folder.resolve()
    if not (named := HUB_ID.fullmatch(name)):
        raise UsageError(f"'{name}' is neither a folder nor a Hub id such as owner/name or owner/name@revision.")
    if named[2] and revision:
        raise UsageError(f"'{name}' names its revision. Leave out --revision.")
    if not (file := hub.first_file(named[1], named[2] or revision, *files)):
        raise UsageError(f"The Hub has no {files[0]} under the name {name}. Check the name.")
    return Repository(repo=named[1], revision=file.parent.name), file.parent


def _has(source: Repository, *names: str) -> bool:
    if source.is_folder:
        return any(Path(source.repo, name).exists() for name in names)
    return hub.has_file(source.repo, source.revision, *names)


def family_of(name: str, config: dict[str, Any]) -> str:
    """Return the family that a config names, or raise a `UsageError` if it is unsupported or quantised."""
    if (family := str(config.get("model_type"))) not in FAMILIES:
        supported = ", ".join(FAMILIES)
        raise UsageError(f"{name} has the architecture '{family}', which is not supported. These are: {supported}.")
    if any(section.get("quantization_config") for section in (config, config.get("text_config") or {})):
        raise UsageError(f"{name} is quantised. Use the checkpoint that it was made from.")
    return family


def _adapter_settings(adapter: Repository, folder: Path) -> dict[str, Any]:
    if adapter.is_folder:
        _size(folder, file_layout.ADAPTER_WEIGHTS)
    else:
        hub.first_file(adapter.repo, adapter.revision, ADAPTER_CONFIG)
    settings = file_layout.read_json(folder / ADAPTER_CONFIG)
    refuse_prompt_adapter(adapter.repo, settings)
    return settings


def refuse_prompt_adapter(name: str, settings: dict[str, Any]) -> None:
    """Raise a `UsageError` for an adapter that adds tokens to the prompt, or that acts only after certain tokens."""
    if settings.get("num_virtual_tokens") or settings.get("alora_invocation_tokens"):
        raise UsageError(f"{name} adapts the prompt, and not the weights alone. Use an adapter such as LoRA.")


def _base_of(name: str, folder: Path, settings: dict[str, Any]) -> tuple[Repository, Path]:
    """Locate an adapter's base model. A relative path may start from the adapter's folder or from its parent."""
    fix = f"Correct base_model_name_or_path in its {ADAPTER_CONFIG}."
    if not (base := settings.get("base_model_name_or_path")):
        raise UsageError(f"The adapter {name} names no base model. {fix}")
    local = next(filter(Path.is_dir, (Path(base).expanduser(), folder / base, folder.parent / base)), None)
    try:
        return _locate(str(local or base), None if local else settings.get("revision"), CONFIG)
    except UsageError as error:
        raise type(error)(f"The adapter {name} needs its base model: {error} {fix}") from None


def _size(folder: Path, names: tuple[str, ...] = file_layout.WEIGHTS) -> int:
    """Return the bytes of a folder's weights, after checking that all their files are really there."""
    if not (files := file_layout.weight_files(folder, names)):
        raise UsageError(f"{folder} has no {names[0]} or other weights. Save them there with `save_pretrained`.")
    for file in files:
        if not file.exists():
            raise UsageError(f"{folder} lacks the shard {file.name}. Copy it there, or save the model again.")
        file_layout.refuse_pointer(file)
    return sum(file.stat().st_size for file in files)


def _tokenizer(name: str, asked: str | None, *beside: Repository) -> Repository:
    """Return the repository that --tokenizer names, or else the first of `beside` that has a tokenizer."""
    candidates = [_locate(asked, None, "tokenizer_config.json", *file_layout.VOCABULARIES)[0]] if asked else beside
    if not (source := next((place for place in candidates if _has(place, *file_layout.VOCABULARIES)), None)):
        raise UsageError(f"{asked or name} has no tokenizer. Give --tokenizer a Hub id or folder with the model's.")
    if source.is_folder:
        file_layout.refuse_pointer(file_layout.vocabulary_files(Path(source.repo))[0])
    return source


def _step(folder: Path, label: str) -> int | None:
    """Return the training step that Trainer recorded, or that a name such as `step3000` or `checkpoint-500` gives."""
    if (state := folder / "trainer_state.json").exists():
        return file_layout.read_json(state).get("global_step")
    named = re.search(r"(?i)(?:step|checkpoint)[-_]?(\d+)", label)
    return int(named[1]) if named else None
