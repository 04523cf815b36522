"""The full schema of params.yaml: the common sections, extended with those that each paper declares."""

from collections.abc import Iterator
from functools import reduce
from itertools import chain, product
from typing import Any

from pydantic import create_model, model_validator

from artifact.base.errors import did_you_mean
from artifact.base.schema import Distinct, Name, omitted_by_default
from artifact.catalog.papers import APART, PAPERS, ROLES
from artifact.study.params import Conflict, Extended, Location, Params, Profile, Roles


class ConflictError(ValueError):
    """Raised for values that are valid alone but not together. `location` leads to the one to change."""

    def __init__(self, location: Location, message: str) -> None:
        super().__init__(message)
        self.location = location


class _Checked(Params):
    @model_validator(mode="after")
    def _consistent(self) -> "_Checked":
        conflicts = chain(_undescribed_models(self), *(paper.conflicts(self) for paper in PAPERS.values()))
        if conflict := next(conflicts, None):
            raise ConflictError(*conflict)
        if self.tolerances.near_tie.within > self.tie_window:
            raise ConflictError(("tie_window",), "it must be at least tolerances.near_tie.within; raise it")
        return self


def _undescribed_models(params: Params) -> Iterator[Conflict]:
    for (name, profile), (role_name, role) in product(params.profiles.items(), ROLES.items()):
        for key in profile.models.of(role_name):
            where = ("profiles", name, "models", role_name)
            if key not in params.models:
                yield where, f"there is no model '{key}'. {did_you_mean(key, params.models)}"
            elif bool(params.models[key].vision) != role.vision:
                kind = "vision" if role.vision else "text"
                yield where, f"'{key}' is the wrong kind of model: this list takes {kind} models"
            for section in role.needs:
                if key not in reduce(getattr, section.split("."), params):  # type: ignore[operator]
                    yield where, f"'{key}' needs an entry under {section}"


def _extend(base: Any, fields: dict[str, Any]) -> Any:
    return create_model(base.__name__, __base__=base, **fields)


def _joined(sections: list[Any]) -> Any:
    """Return a section with the fields of all of these, in order. pydantic lists the last base's fields first."""
    return create_model(sections[0].__name__, __base__=tuple(reversed(sections)))


def _samples(name: str) -> Any:
    """Return the field for a profile's section of sample sizes, to which several papers may contribute."""
    papers = [paper for paper in PAPERS.values() if name in paper.samples]
    section = _joined([paper.samples[name] for paper in papers])
    return (section | None, omitted_by_default()) if all(paper.apart for paper in papers) else section


_Roles = _extend(Roles, {name: (Distinct[Name], omitted_by_default([]) if name in APART else ...) for name in ROLES})
_sample_fields = {name: _samples(name) for paper in PAPERS.values() for name in paper.samples}
_Profile = _extend(Profile, {"models": _Roles} | _sample_fields)
_Thresholds = _joined([Extended, *(paper.thresholds for paper in PAPERS.values() if paper.thresholds.model_fields)])
_sections = {name: section for paper in PAPERS.values() for name, section in paper.sections.items()}
AllParams: type[Params] = _extend(_Checked, {"profiles": dict[Name, _Profile], "claims": _Thresholds} | _sections)  # type: ignore[valid-type]
