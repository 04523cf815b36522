"""`KEY=VALUE`: one change to the parameters, as it is typed."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import deepcopy
from functools import reduce
from itertools import product
from operator import getitem
from typing import Any

from artifact.base.errors import UsageError, did_you_mean, require_known
from artifact.base.yaml_io import parse_yaml
from artifact.catalog.params_file import merged
from artifact.study.params import Location

EACH_MODEL = "*"


def split(setting: str, flag: str = "--set") -> tuple[str, str]:
    key, equals, text = setting.partition("=")
    if not (key and equals):
        raise UsageError(f"{flag} takes KEY=VALUE, such as statistics.resamples=500, and not '{setting}'.")
    return key.strip(), text


def is_for_chosen_models(setting: str) -> bool:
    """Return whether a key names each model, or the key of a researcher's own, which ends in a hash."""
    return bool(re.search(r"(^|\.)(\*|[a-z0-9-]+-[0-9a-f]{6})(\.|$)", split(setting)[0]))


def apply(values: dict[str, Any], setting: str, models: Collection[str] = ()) -> dict[str, Any]:
    """Change one value in place, and return them all. In a key, `*` stands for each of these models."""
    key, text = split(setting)
    for location, old in list(locate(values, key, models)):
        if old is None and location[0] != "models" and _section(values, location).keys() <= values["models"].keys():
            # A slip in a model's key would add an entry that nothing reads.
            require_known("model", str(location[-1]), values["models"])
        # Text is taken as it is typed, so that a prompt needs no quoting beyond the shell's.
        literal = isinstance(old, str) and text[:1] not in ('"', "'")
        change = text if literal else parse_yaml(text, f"The value of {key}")
        _section(values, location)[location[-1]] = merged(old, change, location)
    return values


def differing(one: Any, other: Any, within: Location = ()) -> list[Location]:
    """Return where two sets of values, which both have an entry there, differ."""
    if not (isinstance(one, dict) and isinstance(other, dict)):
        return [] if one == other else [within]
    return [each for name in one if name in other for each in differing(one[name], other[name], (*within, name))]


def require_not_undone(
    changes: Sequence[str], before: dict[str, Any], after: dict[str, Any], flags: Mapping[str, str], other: str
) -> None:
    """Refuse a setting that flags have since undone. `flags` names the cause by the field of a profile that it sets."""
    undone = differing(after, before)
    for change in changes if undone else ():
        for location in (each for each in differing(apply(deepcopy(after), change), after) if each in undone):
            cause = flags.get(str(location[2]), other) if location[0] == "profiles" else other
            raise UsageError(f"The setting {change} contradicts {cause}. Leave out one of them.")


def require_flags_hold(typed: Sequence[str], prefix: str | None, revision: str | None, tokenizer: str | None) -> None:
    """Refuse a setting that would undo a flag about a researcher's own model."""
    flags = {"answer_prefix": prefix, "revision": revision, "tokenizer": tokenizer}
    for change, (name, value) in product(filter(is_for_chosen_models, typed), flags.items()):
        key, text = split(change)
        if value not in (None, text) and name in key.split(".")[1:]:
            raise UsageError(f"The setting {change} contradicts --{name.replace('_', '-')}. Leave out one of them.")


def _section(values: Any, location: Location) -> Any:
    return reduce(getitem, location[:-1], values)


def locate(values: Any, key: str, models: Collection[str], within: Location = ()) -> Iterator[tuple[Location, Any]]:
    """Yield where a dotted key leads, and what is there. A model's key may hold dots itself."""
    if not key:
        yield within, values
        return
    names = list(values) if isinstance(values, dict) else []
    head, _, rest = key.partition(".")
    if head == EACH_MODEL:
        if not {*models} & {*names}:
            raise UsageError(
                f"None of the chosen models has an entry in {'.'.join(map(str, within))} for * to stand for."
            )
        for model in (each for each in models if each in names):
            yield from locate(values[model], rest, models, (*within, model))
    elif found := [name for name in names if f"{key}.".startswith(f"{name}.")]:
        name = max(found, key=len)
        yield from locate(values[name], key[len(name) + 1 :], models, (*within, name))
    elif names and not rest:
        yield (*within, head), None  # A new entry, if the section takes one.
    else:
        where = f"in {'.'.join(map(str, within))}" if within else "at the top of params.yaml"
        raise UsageError(f"There is no parameter '{head}' {where}. {did_you_mean(head, names)}".strip())


def each_value(varied: str) -> list[str]:
    """Return `KEY=A,B` as `KEY=A` and `KEY=B`. Commas inside brackets or quotation marks belong to a value."""
    key, text = split(varied, "--vary")
    values, depth = [""], 0
    for piece in re.findall(r"""(?<!\w)"[^"]*"|(?<!\w)'[^']*'|.""", text, re.DOTALL):
        depth += (piece in ("[", "{")) - (piece in ("]", "}"))
        if piece == "," and depth <= 0:
            values.append("")
        else:
            values[-1] += piece
    return [f"{key}={value.lstrip() if value.strip() else value}" for value in values]
