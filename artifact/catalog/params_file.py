"""Reading params.yaml. A fault is reported with its line."""

from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, SequenceNode

from artifact.base.errors import UsageError, did_you_mean
from artifact.catalog.params import AllParams
from artifact.study.params import Location, Params


def load(path: Path) -> Params:
    try:
        values = YAML(typ="safe").load(path)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except Exception as error:  # Besides its own errors, the parser lets through whatever a constructor raises.
        raise UsageError(f"{path} is not valid YAML in UTF-8: {str(error).split('To suppress')[0].strip()}") from None
    try:
        return AllParams.model_validate(values)
    except ValidationError as invalid:
        # A misspelt name is both unknown and missing, and only the first has a line.
        fault: Any = min(invalid.errors(), key=lambda each: each["type"] != "extra_forbidden")
        location = getattr(fault.get("ctx", {}).get("error"), "location", fault["loc"])
        name = ".".join(map(str, location)) or "the file"
        raise UsageError(f"{path}, line {_line(path, location)}: {name}: {_cause(fault)}") from None


def _cause(fault: Any) -> str:
    if fault["type"] == "extra_forbidden":
        *parents, name = fault["loc"]
        return f"there is no such parameter. {did_you_mean(str(name), _section(parents).model_fields)}"
    if fault["type"] == "missing":
        return "it is missing; add it."
    if fault["type"] == "value_error":
        return str(fault["ctx"]["error"])
    if fault["type"] == "model_type":
        return "expected `name: value` lines here."
    return f"{fault['msg']}, not {fault['input']!r:.60}."


def _section(location: list) -> type[BaseModel]:
    kind: Any = AllParams
    for part in location:
        kind = get_args(kind)[-1] if get_args(kind) else kind.model_fields[part].annotation
    return kind


def _line(path: Path, location: Location) -> int:
    """The line of a value, or of the nearest section around it that the file spells out."""
    node, line = YAML(typ="safe", pure=True).compose(path.read_bytes()), 0
    for part in location:
        if isinstance(node, MappingNode) and (found := [pair for pair in node.value if pair[0].value == str(part)]):
            line, node = found[0][0].start_mark.line, found[0][1]
        elif isinstance(node, SequenceNode) and isinstance(part, int) and part < len(node.value):
            node = node.value[part]
            line = node.start_mark.line
        else:
            break
    return line + 1
