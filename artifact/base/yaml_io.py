"""Reading and writing YAML.

A few lines of nested aliases can expand to billions of values, which ruamel.yaml does not limit. So a user's file is
checked for its size and depth before any data is built from it.
"""

import io
from copy import deepcopy
from functools import lru_cache
from itertools import chain, repeat
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, ScalarNode

from artifact.base.errors import UsageError

MAX_BYTES = 500_000
MAX_VALUES = 100_000
MAX_DEPTH = 16


def parse_yaml(content: bytes | str, name: str) -> Any:
    """Return the data in a YAML text, which the caller may modify. `name` is what error messages call the text."""
    return deepcopy(_parsed(content, name))


@lru_cache(8)  # A command reads params.yaml many times, and parsing is the slowest part of that.
def _parsed(content: bytes | str, name: str) -> Any:
    yaml = YAML(typ="safe", pure=True)  # The C parser would crash on deep nesting, where Python's raises an error.
    try:
        if len(content) > MAX_BYTES:
            excess = f"is over {MAX_BYTES:,} bytes long"
        elif (root := yaml.compose(content)) is None:
            return None
        elif not (excess := _excess(root)):
            return yaml.constructor.construct_document(root)
    except RecursionError:
        excess = f"nests more than {MAX_DEPTH} deep"
    except Exception as error:  # Besides its own errors, the parser lets through whatever a constructor raises.
        raise UsageError(f"{name} is not valid YAML in UTF-8: {str(error).split('To suppress')[0].strip()}") from None
    raise UsageError(f"{name} {excess}. No parameter needs that, so simplify it.")


def _excess(root: Node) -> str:
    """Walk a document with every alias expanded, and describe the first limit that it exceeds, if any."""
    waiting: list[tuple[Node, tuple[Node, ...]]] = [(root, ())]  # Each node, with the collections around it.
    for _ in range(MAX_VALUES):
        node, around = waiting.pop()
        if node in around:
            return f"has an alias inside itself on line {node.start_mark.line + 1}"
        if not isinstance(node, ScalarNode):
            if len(around) == MAX_DEPTH:
                return f"nests more than {MAX_DEPTH} deep on line {node.start_mark.line + 1}"
            children = chain.from_iterable(node.value) if isinstance(node, MappingNode) else node.value
            waiting += zip(children, repeat((*around, node)))
        if not waiting:
            return ""
    return f"has over {MAX_VALUES:,} values, counting its aliases"


def yaml_text(content: Any) -> str:
    """Return YAML in block style, except that a list or mapping of plain values stays on one line."""
    yaml, out = YAML(typ="safe", pure=True), io.StringIO()
    yaml.width, yaml.sort_base_mapping_type_on_output = 116, False  # type: ignore[assignment]
    yaml.representer.ignore_aliases = lambda _: True
    yaml.dump(content, out)
    return out.getvalue()
