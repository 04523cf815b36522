"""Finds the parameters of a run that differ from those shipped with the package."""

import json
import math
import shlex
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

from ruamel.yaml import YAML

from artifact.base.errors import UsageError
from artifact.base.paths import DATA
from artifact.catalog import settings
from artifact.catalog.papers import PAPERS
from artifact.models.spec import ModelSpec
from artifact.study.params import OWN, Params

SHIPPED = DATA / "paper_tables" / "reference" / "params.yaml"  # A copy, since params.yaml itself may be edited.
ABSENT = "absent"
CHECKS = {"tolerances", "claims", "tie_window", "statistics"}  # The sections that decide how a result is judged.
FIELD_OF_FLAG = {"--model": "models", "--dtype": "dtypes", "--seed": "seeds"}  # The profile's field that each sets.


class ChangedParam(NamedTuple):
    """A parameter's dotted name, with its shipped value and the value that was used, both as JSON."""

    parameter: str
    shipped: str
    used: str

    def __str__(self) -> str:
        return f"{self.parameter} is {self.used} (shipped: {self.shipped})"


@cache
def _shipped() -> dict[str, Any]:
    return YAML(typ="safe").load(SHIPPED)


def shipped_seeds(profile: str) -> list[int]:
    """Return the seeds of a shipped profile, or none if there is no such profile."""
    return _shipped()["profiles"].get(profile, {}).get("seeds", [])


def is_shipped(spec: ModelSpec) -> bool:
    """Return whether the shipped parameters have this checkpoint at this revision."""
    return (spec.repo, spec.revision) in [(model["repo"], model["revision"]) for model in _shipped()["models"].values()]


def departures(params: Params, profile: str, baseline: dict[str, Any] | None = None) -> list[ChangedParam]:
    """Return every parameter that differs from the shipped ones, or from another `baseline`.

    Only the named profile is compared. If the baseline lacks it, the most similar profile there stands in.
    """
    used, shipped = params.model_dump(mode="json"), dict(baseline or _shipped())
    used_profile, profiles = used.pop("profiles")[profile], shipped.pop("profiles")
    candidates = [profiles[profile]] if profile in profiles else profiles.values()
    in_profile = min(([*_differences(f"profiles.{profile}", other, used_profile)] for other in candidates), key=len)
    return [*_differences("", shipped, used), *in_profile]


def noteworthy_departures(params: Params, profile: str, command: str) -> list[ChangedParam]:
    """Return the changes that a command did not ask for, and those of its `--set` flags that can weaken a check.

    The command's flags are replayed on the shipped parameters. Whatever still differs was edited in a file.
    """
    flags = list(pairwise(shlex.split(command)))
    requested = _after_selection_flags(params, profile, flags)
    changes = departures(params, profile, requested)
    for setting in [value for flag, value in flags if flag == "--set"]:
        with suppress(UsageError):  # Its key exists only in an edited file, so the change is listed.
            settings.apply(requested, setting, params.profiles[profile].models.of())
    edited = {change.parameter for change in departures(params, profile, requested)}
    return [change for change in changes if change.parameter in edited or _can_weaken_a_check(change, profile)]


def _after_selection_flags(params: Params, profile: str, flags: list[tuple[str, str]]) -> dict[str, Any]:
    """Return the shipped parameters, with what `--model`, `--dtype` and `--seed` set. `--headline` is a `--dtype`."""
    values, used, typed = deepcopy(_shipped()), params.model_dump(mode="json"), dict(flags)
    if (name := typed.get("--profile")) in values["profiles"]:
        values["profiles"] = {name: values["profiles"][name]}
    fields = [field for flag, field in FIELD_OF_FLAG.items() if flag in typed]
    if profile == OWN:
        fields += ["label", "expected"]
        for key in params.profiles[profile].models.of():
            if ("--model", key) not in flags:  # It was named by a Hub id or a folder, and not by a key of params.yaml.
                values["models"][key] = used["models"][key]
            for paper in PAPERS.values():
                paper.adopt(values, key, params.models[key], typed.get("--answer-prefix", ""))
    for shipped_profile in values["profiles"].values():
        shipped_profile |= {field: used["profiles"][profile][field] for field in fields}
    return values


def _can_weaken_a_check(change: ChangedParam, profile: str) -> bool:
    """Return whether a change affects how results are judged, or lowers one of the profile's sample sizes."""
    if not change.parameter.startswith("profiles."):
        return change.parameter.split(".")[0] in CHECKS
    field = change.parameter.removeprefix(f"profiles.{profile}.").split(".")[0]
    is_sample_size = field not in ("label", "models", "dtypes", "token_budget")
    return field == "expected" or (is_sample_size and _sample_size(change.used) < _sample_size(change.shipped))


def _sample_size(text: str) -> float:
    """Return how many samples a value stands for. `null` means all of them, and a list has one for each entry."""
    value = [] if text == ABSENT else json.loads(text)
    if isinstance(value, list | dict):
        return len(value)
    return value if isinstance(value, int | float) else math.inf


def _differences(name: str, shipped: Any, used: Any) -> Iterator[ChangedParam]:
    if isinstance(shipped, dict) and isinstance(used, dict):
        for key in shipped | used:
            yield from _differences(f"{name}.{key}".lstrip("."), shipped.get(key, ...), used.get(key, ...))
    elif shipped != used:
        texts = (ABSENT if value is ... else json.dumps(value, ensure_ascii=False) for value in (shipped, used))
        yield ChangedParam(name, *texts)
