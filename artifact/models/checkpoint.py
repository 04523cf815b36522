"""A researcher's own checkpoint, described from its small files before any weights are downloaded."""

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
from artifact.models.spec import CheckpointPart, ModelSpec, Repository

DATE = "02 Jul 2026"
HUB_ID = re.compile(r"((?:\w[\w.-]*/)?\w[\w.-]*)(?:@(.+))?")
LIKE_A_KEY = 0.75  # A bare name this close to a key is taken for a slip, and not for a Hub id.


def names_checkpoint(name: str, keys: Collection[str]) -> bool:
    if name in keys:
        return False
    return bool({*"/@"} & {*name}) or Path(name).is_dir() or not get_close_matches(name, keys, cutoff=LIKE_A_KEY)


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:40] or "model"


def describe(name: str, revision: str | None = None, tokenizer: str | None = None) -> ModelSpec:
    """Describe a folder, a Hub id or `ID@REVISION`. Any of them may hold a model, an adapter or both."""
    given, folder = _locate(name, revision, CONFIG, ADAPTER_CONFIG)
    adapter = given if _has(given, ADAPTER_CONFIG) else None
    base, base_folder, settings = given, folder, {}
    if adapter:
        settings = _adapter_settings(adapter, folder)
        if not ((folder / CONFIG).exists() and _has_own_weights(given, folder)):
            base, base_folder = _base_of(name, folder, settings)
    config = file_layout.read_json(base_folder / CONFIG)
    family = family_of(name, config)
    text = config.get("text_config") or config
    if not (layers := _layers(config, settings)):
        raise UsageError(f"{base_folder / CONFIG} does not give num_hidden_layers. Add it.")
    size = _size(base_folder) if base.is_folder else hub.weights_size(base.repo, base.revision)
    # A config that names no precision dates from when every checkpoint was saved in fp32.
    stored_as = config.get("dtype") or config.get("torch_dtype") or text.get("dtype") or "float32"
    reader = _tokenizer(name, tokenizer, given, base)
    label = Path(given.repo).name + ("" if given.is_folder else name.removeprefix(given.repo))  # With any @revision.
    return ModelSpec(
        name=label,
        repo=base.repo,
        revision=base.revision,
        family=family,
        layers=layers,
        billions=max(size, 1) / (4 if stored_as == "float32" else 2) / 1e9,
        date=DATE,
        random_weights=False,
        adapter=adapter,
        tokenizer=None if reader == base else reader,
        parallel=FAMILIES[family].is_parallel(config),
        step=_step(folder, f"{label} {revision}"),
    )


def named(name: str, known: Mapping[str, ModelSpec], revision: str | None, tokenizer: str | None) -> ModelSpec:
    """Return the checkpoint that a key of params.yaml, a Hub id or a folder names, once it is on the disk."""
    if names_checkpoint(name, known):
        spec = describe(name, revision, tokenizer)
    else:
        spec = known[require_known("model", name, known)]
        spec = describe(spec.repo, revision or spec.revision, tokenizer) if revision or tokenizer else spec
    hub.download(spec)
    require_as_described(spec)
    return spec


def require_as_described(spec: ModelSpec) -> None:
    """Refuse an entry of params.yaml that its files, which are on disk by now, contradict."""
    folder = CheckpointPart(spec, file_layout.WEIGHTS).folder()
    config = file_layout.read_json(folder / CONFIG)
    if (folder / ADAPTER_CONFIG).exists() and not spec.adapter:
        raise UsageError(f"{spec.repo} holds an adapter that params.yaml does not name. Give it to --model as it is.")
    family = family_of(spec.repo, config)
    settings = (
        _adapter_settings(spec.adapter, CheckpointPart(spec.adapter, file_layout.ADAPTER_WEIGHTS).folder())
        if spec.adapter
        else {}
    )
    found = {"family": family, "layers": _layers(config, settings), "parallel": FAMILIES[family].is_parallel(config)}
    for name, value in found.items():
        if value is not None and getattr(spec, name) != value:
            raise UsageError(f"By its config, {spec.repo} has `{name}: {value}`. Say so in its entry of params.yaml.")


def _layers(config: dict[str, Any], adapter: dict[str, Any]) -> int | None:
    if stacked := adapter.get("layer_replication"):
        return sum(end - start for start, end in stacked)
    text = config.get("text_config") or config
    return text.get("num_hidden_layers") or text.get("n_layer")


def key_of(spec: ModelSpec, answer_prefix: str) -> str:
    """Return a key for params.yaml that differs between checkpoints, revisions, adapters, tokenizers and prefixes."""
    others = [each.model_dump() for each in (spec.adapter, spec.tokenizer) if each]
    identity = hashlib.sha256(json.dumps([spec.repo, spec.revision, answer_prefix, *others]).encode()).hexdigest()
    return f"{slug(spec.name)}-{identity[:6]}"


def _locate(name: str, revision: str | None, *marks: str) -> tuple[Repository, Path]:
    """Return what a name stands for, and a folder that holds the first of these files that it has."""
    if (folder := Path(name).expanduser()).is_dir():
        if revision:
            raise UsageError("A folder has no revisions. Leave out --revision.")
        return Repository(repo=str(folder.resolve()), revision="folder"), folder.resolve()
    if not (named := HUB_ID.fullmatch(name)):
        raise UsageError(f"'{name}' is neither a folder nor a Hub id such as owner/name or owner/name@revision.")
    if named[2] and revision:
        raise UsageError(f"'{name}' names its revision. Leave out --revision.")
    if not (file := hub.first_file(named[1], named[2] or revision, *marks)):
        raise UsageError(f"The Hub has no {marks[0]} under the name {name}. Check the name.")
    return Repository(repo=named[1], revision=file.parent.name), file.parent


def _has(source: Repository, *names: str) -> bool:
    if source.is_folder:
        return any(Path(source.repo, name).exists() for name in names)
    return hub.has_file(source.repo, source.revision, *names)


def _has_own_weights(source: Repository, folder: Path) -> bool:
    return bool(file_layout.weight_files(folder)) if source.is_folder else _has(source, *file_layout.WEIGHTS)


def family_of(name: str, config: dict[str, Any]) -> str:
    if (family := str(config.get("model_type"))) not in FAMILIES:
        raise UsageError(
            f"{name} has the architecture '{family}', which is not supported. These are: {', '.join(FAMILIES)}."
        )
    if any(each.get("quantization_config") for each in (config, config.get("text_config") or {})):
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
    if settings.get("num_virtual_tokens") or settings.get("alora_invocation_tokens"):
        raise UsageError(f"{name} adapts the prompt, and not the weights alone. Use an adapter such as LoRA.")


def _base_of(name: str, folder: Path, settings: dict[str, Any]) -> tuple[Repository, Path]:
    remedy = f"Correct base_model_name_or_path in its {ADAPTER_CONFIG}."
    if not (base := settings.get("base_model_name_or_path")):
        raise UsageError(f"The adapter {name} names no base model. {remedy}")
    places = (path for path in (Path(base).expanduser(), folder / base, folder.parent / base) if path.is_dir())
    local = next(places, None)
    try:
        return _locate(str(local or base), None if local else settings.get("revision"), CONFIG)
    except UsageError as error:
        raise type(error)(f"The adapter {name} needs its base model: {error} {remedy}") from None


def _size(folder: Path, names: tuple[str, ...] = file_layout.WEIGHTS) -> int:
    if not (files := file_layout.weight_files(folder, names)):
        raise UsageError(f"{folder} has no {names[0]} or other weights. Save them there with `save_pretrained`.")
    for file in files:
        if not file.exists():
            raise UsageError(f"{folder} lacks the shard {file.name}. Copy it there, or save the model again.")
        file_layout.refuse_pointer(file)
    return sum(file.stat().st_size for file in files)


def _tokenizer(name: str, asked: str | None, *beside: Repository) -> Repository:
    candidates = [_locate(asked, None, "tokenizer_config.json", *file_layout.VOCABULARIES)[0]] if asked else beside
    for source in (each for each in candidates if _has(each, *file_layout.VOCABULARIES)):
        for file in file_layout.vocabulary_files(Path(source.repo))[:1] if source.is_folder else ():
            file_layout.refuse_pointer(file)
        return source
    raise UsageError(f"{asked or name} has no tokenizer. Give --tokenizer a Hub id or folder that has the model's.")


def _step(folder: Path, label: str) -> int | None:
    """Return the training step that Trainer recorded, or that a name such as `step3000` or `checkpoint-500` gives."""
    if (state := folder / "trainer_state.json").exists():
        return file_layout.read_json(state).get("global_step")
    named = re.search(r"(?i)(?:step|checkpoint)[-_]?(\d+)", label)
    return int(named[1]) if named else None
