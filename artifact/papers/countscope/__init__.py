"""Understanding Counting Mechanisms in Large Language and Vision-Language Models (arXiv 2511.17699).

The paper asks a model to count the items of a list or the objects in an image, and uses activation patching to find the
tokens and layers that carry the count. Its tool, CountScope, decodes the count in a hidden state by patching that state
into a prompt with a single item.
"""

from typing import Any

from artifact.base.paths import DATA
from artifact.papers.countscope import choices, claims, controls, formats, params, planted
from artifact.papers.countscope.present import accuracy, counter, depth, geometry, latent, localise, positions, summary
from artifact.study.experiment import Experiment, Stimuli, Workload
from artifact.study.paper import Paper, PlottedCell, Published, Role, exhibits_of

SEEDS, SAMPLES = "profiles.{profile}.seeds", "profiles.{profile}"
EVERY_PAIR = 30  # About how many pairs of counts a series has, if a profile sets no limit.
IMAGE_PARTS = (
    ("zeroing", "swapping", "regions", "windows", "rings", "depth", "additivity", "geometry"),
    ("continued", "maximum"),
    ("groups",),
)


def _experiment(medium: str, name: str, entry: str, roles: tuple[str, ...] = (), **more: Any) -> Experiment:
    read = (*params.READ_BY_EVERY_EXPERIMENT, "countscope.answer_prefix.{model}")
    entry = f"{__name__}.measure.{entry}"
    return Experiment(f"{medium}-{name}", entry, read, roles or (medium,), medium, sampled=True, **more)


def _list_accuracy(profile: Any, seeds: int, image_tokens: int) -> Workload:
    return Workload(250 * seeds * (profile.lists.accuracy + (0 if image_tokens else 2 * profile.lists.altered)))


def _list_patching(profile: Any, seeds: int, image_tokens: int) -> Workload:
    return Workload(seeds * profile.lists.series * (1700 + 120 * (profile.lists.main_pairs or EVERY_PAIR)))


def _list_reading(profile: Any, seeds: int, image_tokens: int) -> Workload:
    return Workload(seeds * (1600 * profile.lists.series + 20 * profile.lists.grouped))


def _image_accuracy(profile: Any, seeds: int, image_tokens: int) -> Workload:
    images = profile.images
    tokens = 1000 * (images.accuracy + 3 * images.sizes + images.crowd)
    return Workload(seeds * tokens, passes=seeds * images.crowd * images.reasoning_tokens / 2)


def _image_patching(profile: Any, seeds: int, image_tokens: int) -> Workload:
    per_series = 160 + 14 * (profile.images.pairs or EVERY_PAIR)
    return Workload(seeds * image_tokens * (per_series * profile.images.series + 4 * profile.images.grouped))


PAPER = Paper(
    "countscope",
    stimuli=[
        Stimuli("lists", f"{__name__}.lists:rows", (SEEDS, "countscope.lists", f"{SAMPLES}.lists")),
        Stimuli(
            "images",
            f"{__name__}.images:rows",
            (SEEDS, "countscope.images", "countscope.lists.gaps", f"{SAMPLES}.images"),
            fitted_to="images",
        ),
    ],
    experiments=[
        _experiment("lists", "accuracy", "accuracy:lists", roles=("lists", "images"), size=_list_accuracy),
        _experiment("lists", "patching", "stages:list_patching", size=_list_patching),
        _experiment("lists", "reading", "stages:list_reading", size=_list_reading),
        _experiment("images", "accuracy", "accuracy:images", size=_image_accuracy),
        _experiment(
            "images",
            "patching",
            "stages:image_patching",
            size=_image_patching,
            parts=IMAGE_PARTS,
            upgrades={2: formats.image_patching},
        ),
    ],
    exhibits=exhibits_of(accuracy, localise, counter, positions, depth, latent, geometry, summary),
    claims=claims.CLAIMS,
    published=Published(
        DATA / "paper_tables" / "published" / "countscope.csv",
        headline_source="summary",
        caveat="The countscope protocol is partly reconstructed, so a difference there may be ours.",
    ),
    planted=planted.PLANTED,
    controls=controls.EXPERIMENTS,
    control_exhibits=controls.EXHIBITS,
    sections={"countscope": params.CountscopeParams},
    samples={"lists": params.ListSamples, "images": params.ImageSamples, "controls": params.CountscopeControlSamples},
    roles={
        "lists": Role(needs=("countscope.answer_prefix",)),
        "images": Role(vision=True, needs=("countscope.answer_prefix", "countscope.images.grids")),
    },
    thresholds=claims.CountscopeThresholds,
    reading=("statistics", "countscope.reading", "countscope.pairs", "tolerances.probability"),
    choices=choices.CHOICES,
    alternatives=choices.ALTERNATIVES,
    curves=[PlottedCell("CountScope's P(9) for the last of nine", "countscope-f6", "L#.decoded9.p")],
    key_measures=[
        PlottedCell("Continued counting: CI at k = 2", "countscope-t3", "first.k2.ci"),
        PlottedCell("P(right count), question first", "control-map", "task_first.none.all.p"),
        PlottedCell("The count in items: effect", "control-map", "position.item.all.effect"),
        PlottedCell("The count in separators: effect", "control-map", "position.separator.all.effect"),
    ],
    vet=f"{__name__}.measure.setting:vet",
    conflicts=params.conflicts,
    adopt=params.adopt,
)
