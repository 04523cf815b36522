"""params.yaml as typed, validated objects: the common sections, with those of every paper."""

from collections.abc import Iterator
from functools import reduce
from itertools import chain, product
from typing import Any

from pydantic import create_model, model_validator

from artifact.base.errors import did_you_mean
from artifact.base.schema import Distinct, Name, omitted_by_default
from artifact.catalog.papers import APART, PAPERS, ROLES
from artifact.models.families import FAMILIES
from artifact.study.params import Conflict, Extended, Location, Params, Profile, Roles


class ConflictError(ValueError):
    """Values that are sound alone but not together. `location` is the one to change."""

    def __init__(self, location: Location, message: str) -> None:
        super().__init__(message)
        self.location = location


class _Checked(Params):
    @model_validator(mode="after")
    def _consistent(self) -> "_Checked":
        for location, message in chain(_undescribed_models(self), *(each.conflicts(self) for each in PAPERS.values())):
            raise ConflictError(location, message)
        if self.tolerances.near_tie.within > self.tie_window:
            raise ConflictError(("tie_window",), "it must be at least tolerances.near_tie.within; raise it")
        return self


def _undescribed_models(params: Params) -> Iterator[Conflict]:
    for (name, profile), (role_name, role) in product(params.profiles.items(), ROLES.items()):
        for key in profile.models.of(role_name):
            where = ("profiles", name, "models", role_name)
            if key not in params.models:
                yield where, f"there is no model '{key}'. {did_you_mean(key, params.models)}"
            elif bool(FAMILIES[params.models[key].family].vision) != role.vision:
                yield (
                    where,
                    f"'{key}' is the wrong kind of model: this list takes {'vision' if role.vision else 'text'} models",
                )
            for section in role.needs:
                if key not in reduce(getattr, section.split("."), params):  # type: ignore[operator]
                    yield where, f"'{key}' needs an entry under {section}"


def _extend(base: Any, *fields: Any) -> Any:
    return create_model(base.__name__, __base__=base, **{name: kind for each in fields for name, kind in each.items()})


_Roles = _extend(Roles, {name: (Distinct[Name], omitted_by_default([]) if name in APART else ...) for name in ROLES})
_Profile = _extend(
    Profile,
    {"models": _Roles},
    *(
        {name: (kind | None, omitted_by_default()) if paper.apart else kind for name, kind in paper.samples.items()}
        for paper in PAPERS.values()
    ),
)
_Thresholds = _extend(
    Extended,
    *(
        {name: (field.annotation, field) for name, field in paper.thresholds.model_fields.items()}
        for paper in PAPERS.values()
    ),
)
AllParams: type[Params] = _extend(
    _Checked,
    {"profiles": dict[Name, _Profile], "claims": _Thresholds},  # type: ignore[valid-type]
    *(paper.sections for paper in PAPERS.values()),
)
