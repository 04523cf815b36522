"""Settings of the form `KEY=VALUE`, as `--set` and `--vary` take them.

The key is a dotted path in params.yaml, and the value is YAML, as in `statistics.resamples=500`. In a key, `*` stands
for each model of the selection.
"""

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
    """Split a setting into its key and the text of its value. An error names `flag`."""
    key, equals, text = setting.partition("=")
    if not (key and equals):
        raise UsageError(f"{flag} takes KEY=VALUE, such as statistics.resamples=500, and not '{setting}'.")
    return key.strip(), text


def is_for_chosen_models(setting: str) -> bool:
    """Return whether a setting's key has `*`, or the key of a researcher's own model, which ends in a hash."""
    return bool(re.search(r"(^|\.)(\*|[a-z0-9-]+-[0-9a-f]{6})(\.|$)", split(setting)[0]))


def apply(values: dict[str, Any], setting: str, models: Collection[str] = ()) -> dict[str, Any]:
    """Apply one setting to `values` in place, and return them. In its key, `*` stands for each of `models`."""
    key, text = split(setting)
    for location, old in list(locate(values, key, models)):
        if old is None and location[0] != "models" and _section(values, location).keys() <= values["models"].keys():
            # A typo in a model's key would add an entry that nothing reads.
            require_known("model", str(location[-1]), values["models"])
        # Text is taken as it is typed, so that a prompt needs no quoting beyond the shell's.
        literal = isinstance(old, str) and text[:1] not in ('"', "'")
        change = text if literal else parse_yaml(text, f"The value of {key}")
        _section(values, location)[location[-1]] = merged(old, change, location)
    return values


def differing(one: Any, other: Any, within: Location = ()) -> list[Location]:
    """Return the locations at which two nested mappings both have a value, and the values differ."""
    if not (isinstance(one, dict) and isinstance(other, dict)):
        return [] if one == other else [within]
    return [path for name in one if name in other for path in differing(one[name], other[name], (*within, name))]


def require_not_undone(
    changes: Sequence[str], before: dict[str, Any], after: dict[str, Any], flags: Mapping[str, str], other: str
) -> None:
    """Refuse a setting that a flag overrides, such as a profile's seeds together with `--seed`.

    `before` and `after` are the values before and after the flags were applied. `flags` maps a field of a profile to
    the flag that sets it, and `other` is named as the cause for any other field.
    """
    if not (changed_by_flags := differing(after, before)):
        return
    for change in changes:
        if undone := [path for path in differing(apply(deepcopy(after), change), after) if path in changed_by_flags]:
            cause = flags.get(str(undone[0][2]), other) if undone[0][0] == "profiles" else other
            raise UsageError(f"The setting {change} contradicts {cause}. Leave out one of them.")


def require_flags_hold(typed: Sequence[str], prefix: str | None, revision: str | None, tokenizer: str | None) -> None:
    """Refuse a setting that contradicts `--answer-prefix`, `--revision` or `--tokenizer`."""
    flags = {"answer_prefix": prefix, "revision": revision, "tokenizer": tokenizer}
    for change, (name, value) in product(filter(is_for_chosen_models, typed), flags.items()):
        key, text = split(change)
        if value not in (None, text) and name in key.split(".")[1:]:
            raise UsageError(f"The setting {change} contradicts --{name.replace('_', '-')}. Leave out one of them.")


def _section(values: Any, location: Location) -> Any:
    return reduce(getitem, location[:-1], values)


def locate(values: Any, key: str, models: Collection[str], within: Location = ()) -> Iterator[tuple[Location, Any]]:
    """Yield each location that a dotted key leads to, with its value. A model's key may itself contain dots."""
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
        for model in filter(names.__contains__, models):
            yield from locate(values[model], rest, models, (*within, model))
    elif matches := [name for name in names if f"{key}.".startswith(f"{name}.")]:
        name = max(matches, key=len)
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
