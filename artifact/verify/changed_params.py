"""The parameters of a run that differ from the shipped ones."""

import json
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from ruamel.yaml import YAML

from artifact.base.paths import DATA
from artifact.models.spec import ModelSpec
from artifact.study.params import Params

SHIPPED = DATA / "paper_tables" / "reference" / "params.yaml"  # A copy, since params.yaml itself may be edited.
ABSENT = "absent"


class ChangedParam(NamedTuple):
    parameter: str
    shipped: str
    used: str

    def __str__(self) -> str:
        return f"{self.parameter} is {self.used} (shipped: {self.shipped})"


@cache
def _shipped() -> dict[str, Any]:
    return YAML(typ="safe").load(SHIPPED)


def shipped_seeds(profile: str) -> list[int]:
    return _shipped()["profiles"].get(profile, {}).get("seeds", [])


def is_shipped(spec: ModelSpec) -> bool:
    return any(
        (model["repo"], model["revision"]) == (spec.repo, spec.revision) for model in _shipped()["models"].values()
    )


def departures(params: Params, profile: str) -> list[ChangedParam]:
    """Other profiles are left out. One with a new name is compared with the shipped profile that is most like it."""
    used, shipped = params.model_dump(mode="json"), dict(_shipped())
    own, usual = used.pop("profiles")[profile], shipped.pop("profiles")
    candidates = [usual[profile]] if profile in usual else usual.values()
    in_profile = min((list(_differences(f"profiles.{profile}", each, own)) for each in candidates), key=len)
    return [*_differences("", shipped, used), *in_profile]


def _differences(name: str, shipped: Any, used: Any) -> Iterator[ChangedParam]:
    if isinstance(shipped, dict) and isinstance(used, dict):
        for key in shipped | used:
            yield from _differences(f"{name}.{key}".lstrip("."), shipped.get(key, ...), used.get(key, ...))
    elif shipped != used:
        yield ChangedParam(
            name, *(ABSENT if value is ... else json.dumps(value, ensure_ascii=False) for value in (shipped, used))
        )
