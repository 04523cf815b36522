"""Reading a parameter file, either a whole one or changes to the shipped params.yaml. Errors give the line number."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import UnionType
from typing import Any, Union, get_args, get_origin

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, SequenceNode

from artifact.base.errors import UsageError, did_you_mean
from artifact.base.paths import DATA
from artifact.base.schema import Name
from artifact.base.yaml_io import parse_yaml
from artifact.catalog.params import AllParams
from artifact.study.params import Location, Params

SHIPPED = DATA / "params.yaml"
REQUIRED = {name for name, field in AllParams.model_fields.items() if field.is_required()}


def load(path: Path) -> Params:
    """Read and validate a file. If it lacks a required section, it is read as changes to the shipped params.yaml."""
    try:
        values = parse_yaml(content := path.read_bytes(), str(path))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    if values is None and b"#" in content:  # Comments alone change nothing. An empty file may be truncated, and fails.
        values = {}
    if isinstance(values, dict) and path != SHIPPED and any(values.get(name) is None for name in REQUIRED):
        shipped = load(SHIPPED).model_dump(mode="json")
        values = merged(shipped, _without_empty_sections(values, _nodes(path), shipped))
    return validated(values, lambda location: f"{path}, line {_line(path, location)}")


def _without_empty_sections(changes: Any, node: Any, shipped: Any) -> Any:
    """Drop sections with nothing under them. YAML reads those as `null`, which would remove the shipped section."""
    if not (isinstance(changes, dict) and isinstance(node, MappingNode) and isinstance(shipped, dict)):
        return changes
    written = {key.value: value for key, value in node.value if isinstance(key.value, str)}
    empty = {name for name, value in written.items() if value.value == "" and isinstance(shipped.get(name), dict)}
    return {
        name: _without_empty_sections(change, written.get(name), shipped.get(name))
        for name, change in changes.items()
        if not (name in empty and change is None)
    }


def _nodes(path: Path) -> Any:
    return YAML(typ="safe", pure=True).compose(path.read_bytes())


def with_changes(changes: str | Path | Mapping[str, Any] | None) -> Params:
    """Return the shipped parameters, changed by a file or by a nested mapping if one is given."""
    if not isinstance(changes, Mapping):
        return load(Path(changes or SHIPPED))
    return validated(merged(load(SHIPPED).model_dump(mode="json"), changes), lambda _: "params")


def merged(values: Any, changes: Any, location: Location = ()) -> Any:
    """Apply nested changes to plain values.

    Sections are merged key by key. So are mappings of named entries, such as `models`, where `null` removes an entry.
    Anything else, such as a list or a vocabulary, is replaced as a whole.
    """
    if not (isinstance(values, dict) and isinstance(changes, Mapping)):
        return changes
    kind = _kind(location)
    if (named := get_origin(kind) is dict) and get_args(kind)[0] != Name:  # A vocabulary, such as the fruits.
        return changes
    result = values | {name: merged(values.get(name), change, (*location, name)) for name, change in changes.items()}
    return {name: value for name, value in result.items() if not (named and value is None)}


def validated(values: Any, origin: Callable[[Location], str]) -> Params:
    """Validate plain values. For an error message, `origin` says where the value at a location came from."""
    if isinstance(values, dict):
        values.pop("code", None)  # Formats 1 and 2 kept hashes of the code here.
    try:
        return AllParams.model_validate(values)
    except ValidationError as invalid:
        # A misspelt name is both unknown and missing, and only the first has a line.
        fault: Any = min(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
        location = getattr(fault.get("ctx", {}).get("error"), "location", fault["loc"])
        name = ".".join(map(str, location)) or "the file"
        raise UsageError(f"{origin(location)}: {name}: {_cause(fault)}") from None


def _cause(fault: Any) -> str:
    if fault["type"] == "extra_forbidden":
        *parents, name = fault["loc"]
        return f"there is no such parameter. {did_you_mean(str(name), _kind(parents).model_fields)}"
    if fault["type"] == "missing":
        return "it is missing; add it."
    if fault["type"] == "value_error":
        return str(fault["ctx"]["error"])
    if fault["type"] == "model_type":
        return "expected `name: value` lines here."
    return f"{fault['msg']}, not {fault['input']!r:.60}."


def _kind(location: Iterable) -> Any:
    """Return the type that the schema gives to the value at a location."""
    kind: Any = AllParams
    for part in location:
        kind = get_args(kind)[-1] if get_origin(kind) is dict else kind.model_fields[part].annotation
        if get_origin(kind) in (Union, UnionType):  # An optional section.
            kind = get_args(kind)[0]
    return kind


def _line(path: Path, location: Location) -> int:
    """Return the line of a value, or else of the nearest enclosing section that the file has."""
    node, line = _nodes(path), 0
    for part in location:
        if isinstance(node, MappingNode) and (pairs := [pair for pair in node.value if pair[0].value == str(part)]):
            key, node = pairs[0]
            line = key.start_mark.line
        elif isinstance(node, SequenceNode) and isinstance(part, int) and part < len(node.value):
            node = node.value[part]
            line = node.start_mark.line
        else:
            break
    return line + 1
