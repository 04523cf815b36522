"""Understanding Counting Mechanisms in Large Language and Vision-Language Models (arXiv 2511.17699)."""

from typing import Any

from artifact.base.paths import DATA
from artifact.papers.countscope import choices, claims, formats, params, planted, sizes
from artifact.papers.countscope.present import accuracy, counter, depth, geometry, latent, localise, positions, summary
from artifact.study.experiment import Experiment, Stimuli
from artifact.study.paper import Measure, Paper, Published, Role, exhibits_of

SEEDS, SAMPLES = "profiles.{profile}.seeds", "profiles.{profile}"
IMAGE_PARTS = (
    ("zeroing", "swapping", "regions", "windows", "rings", "depth", "additivity", "geometry"),
    ("continued", "maximum"),
    ("groups",),
)


def _experiment(medium: str, name: str, entry: str, roles: tuple[str, ...] = (), **more: Any) -> Experiment:
    read = (*params.READ_BY_EVERY_EXPERIMENT, "countscope.answer_prefix.{model}")
    return Experiment(
        f"{medium}-{name}", f"{__name__}.measure.{entry}", read, roles or (medium,), medium, sampled=True, **more
    )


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
        _experiment("lists", "accuracy", "accuracy:lists", roles=("lists", "images"), size=sizes.list_accuracy),
        _experiment("lists", "patching", "stages:list_patching", size=sizes.list_patching),
        _experiment("lists", "reading", "stages:list_reading", size=sizes.list_reading),
        _experiment("images", "accuracy", "accuracy:images", size=sizes.image_accuracy),
        _experiment(
            "images",
            "patching",
            "stages:image_patching",
            size=sizes.image_patching,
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
    sections={"countscope": params.CountscopeParams},
    samples={"lists": params.ListSamples, "images": params.ImageSamples},
    roles={
        "lists": Role(needs=("countscope.answer_prefix",)),
        "images": Role(vision=True, needs=("countscope.answer_prefix", "countscope.images.grids")),
    },
    thresholds=claims.Thresholds,
    reading=("statistics", "countscope.reading", "countscope.pairs", "tolerances.probability"),
    choices=choices.CHOICES,
    alternatives=choices.ALTERNATIVES,
    curves=[Measure("CountScope's P(9) for the last of nine", "countscope-f6", "L#.decoded9.p")],
    key_measures=[Measure("Continued counting: CI at k = 2", "countscope-t3", "first.k2.ci")],
    vet=f"{__name__}.measure.setting:vet",
    conflicts=params.conflicts,
    adopt=params.adopt,
)
