"""The stages that make stimuli and measurements, and all that each depends on.

dvc.yaml and the fingerprints are both written from these declarations, so they cannot disagree.
Paths start in the package. Parameters are dotted names in params.yaml.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Group:
    name: str
    entry: str  # module:function
    code: tuple[str, ...]
    params: tuple[str, ...]
    roles: tuple[str, ...] = ()  # Whose models it measures.
    stimuli: tuple[str, ...] = ()
    both_dtypes: bool = False


_STORING = ("pipeline/measuring.py",)
_SAMPLING = (*_STORING, "countscope/sampling.py", "countscope/params.py")
_SEEDS = ("profiles.{profile}.seeds",)

STIMULI = {
    group.name: group
    for group in (
        Group(
            "routing",
            "artifact.routing.stimuli:rows",
            (*_STORING, "routing/stimuli.py", "routing/params.py"),
            ("routing.stimuli",),
        ),
        Group(
            "lists",
            "artifact.countscope.lists:rows",
            (*_SAMPLING, "countscope/lists.py"),
            (*_SEEDS, "countscope.lists", "profiles.{profile}.lists"),
        ),
        Group(
            "images",
            "artifact.countscope.images:rows",
            (*_SAMPLING, "countscope/images.py", "countscope/drawing.py", "models/families.py"),
            (
                *_SEEDS,
                "countscope.images",
                "countscope.lists.gaps",
                "profiles.{profile}.images",
                "profiles.{profile}.models.images",
                "models.{image_model}.family",
            ),
        ),
    )
}

_RUNNING = (*_STORING, "models", "job.py", "readings.py", "schema.py")
_MODEL = (*_SEEDS, "models.{model}", "tie_window")
_ROUTING_CODE = (*_RUNNING, "routing/measure", "routing/rules.py")
_ROUTING = (*_MODEL, "routing.method", "routing.models.{model}", "profiles.{profile}.routing")
_COUNTSCOPE_CODE = (*_RUNNING, "patching", "countscope/measure", "countscope/pairs.py")
_COUNTSCOPE = (
    *_MODEL,
    *(f"countscope.{section}" for section in ("prompts", "method", "pairs", "answer_prefix.{model}")),
    *(f"profiles.{{profile}}.{name}" for name in ("fp32_seeds", "token_budget")),
)


def _routing(name: str, module: str, both_dtypes: bool = False) -> Group:
    entry = f"artifact.routing.measure.{module}:measure"
    return Group(f"routing-{name}", entry, _ROUTING_CODE, _ROUTING, ("routing",), ("routing",), both_dtypes)


def _countscope(medium: str, name: str, entry: str, roles: tuple[str, ...] = ()) -> Group:
    entry = f"artifact.countscope.measure.{entry}"
    return Group(f"{medium}-{name}", entry, _COUNTSCOPE_CODE, _COUNTSCOPE, roles or (medium,), (medium,))


GROUPS = {
    group.name: group
    for group in (
        _routing("behaviour", "behaviour"),
        _routing("mechanism", "mechanism"),
        _routing("robustness", "localise", both_dtypes=True),
        _countscope("lists", "accuracy", "accuracy:lists", roles=("lists", "images")),
        _countscope("lists", "patching", "stages:list_patching"),
        _countscope("lists", "reading", "stages:list_reading"),
        _countscope("images", "accuracy", "accuracy:images"),
        _countscope("images", "patching", "stages:image_patching"),
        Group(
            "controls",
            "artifact.controls.measure.stage:measure",
            tuple(dict.fromkeys([*_ROUTING_CODE, *_COUNTSCOPE_CODE, "controls/measure"])),
            (
                # Not every model has an entry in these sections, so they count as wholes.
                *(name.removesuffix(".{model}") if name != "models.{model}" else name for name in _ROUTING[:-1]),
                *(name.removesuffix(".{model}") for name in _COUNTSCOPE[len(_MODEL) :]),
                "controls",
                "profiles.{profile}.controls",
                "profiles.{profile}.models",
            ),
            roles=("routing", "lists", "images"),
            stimuli=tuple(STIMULI),
        ),
    )
}
