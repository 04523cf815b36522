"""YAML from users, refused before it is built if building it could take without end."""

import io
from copy import deepcopy
from functools import lru_cache
from typing import Any

from ruamel.yaml import YAML, events

from artifact.base.errors import UsageError

MOST_BYTES, MOST_VALUES, DEEPEST = 500_000, 100_000, 16


def parse_yaml(content: bytes | str, name: str) -> Any:
    return deepcopy(_parsed(content, name))


@lru_cache(8)  # A command reads params.yaml many times, and parsing it takes longer than all that follows.
def _parsed(content: bytes | str, name: str) -> Any:
    try:
        if excess := _excess(content):
            raise UsageError(f"{name} {excess}. No parameter needs that, so simplify it.")
        return YAML(typ="safe").load(content)
    except UsageError:
        raise
    except Exception as error:  # Besides its own errors, the parser lets through whatever a constructor raises.
        raise UsageError(f"{name} is not valid YAML in UTF-8: {str(error).split('To suppress')[0].strip()}") from None


def _excess(content: bytes | str) -> str | None:
    """Count the values and the depth that there would be with every alias written out."""
    if len(content) > MOST_BYTES:
        return f"is over {MOST_BYTES:,} bytes long"
    total, anchors = 0, dict[str | None, tuple[int, int]]()  # Each anchor's values and depth.
    entered: list[list] = []  # Of each open collection: its anchor, the values before it and its depth so far.
    for event in YAML(typ="safe").parse(content):
        depth = 0
        if isinstance(event, events.CollectionEndEvent):
            anchor, before, depth = entered.pop()
            anchors[anchor] = total - before, depth
        elif isinstance(event, events.AliasEvent):
            if any(event.anchor == anchor for anchor, *_ in entered):
                return f"has an alias inside itself on line {event.start_mark.line + 1}"
            size, depth = anchors.get(event.anchor, (1, 0))
            total += size
        elif isinstance(event, events.CollectionStartEvent):
            entered.append([event.anchor, total, 1])
            total += 1
        else:
            total += 1
        if entered:
            entered[-1][2] = max(entered[-1][2], depth + 1)
        if len(entered) + depth > DEEPEST:
            return f"nests more than {DEEPEST} deep on line {event.start_mark.line + 1}"
        if total > MOST_VALUES:
            return f"grows to over {MOST_VALUES:,} values by line {event.start_mark.line + 1}, counting its aliases"
    return None


def yaml_text(content: Any) -> str:
    """Return YAML with blocks for what is nested, and one line for a list or mapping of plain values."""
    yaml, out = YAML(typ="safe", pure=True), io.StringIO()
    yaml.width, yaml.sort_base_mapping_type_on_output = 116, False  # type: ignore[assignment]
    yaml.representer.ignore_aliases = lambda _: True
    yaml.dump(content, out)
    return out.getvalue()
