"""The choices of protocol that the paper leaves open, which docs/choices.md explains.

`CHOICES` maps each parameter to the stored tables that it affects, so that `artifact explain` can list the choices
behind a value. `ALTERNATIVES` gives another defensible value for each.
"""

from artifact.study.paper import Alternative

ANSWERS = ("questions", "separators", "sizes", "crowds")
LOCALISING, MOVING = ("zeroing", "swapping", "metrics"), ("continued", "next_item", "maximum", "donors")
READING = ("positions", "groups", "depth", "held", "next_item", "additivity", "regions", "windows", "rings", "bridge")
GEOMETRY = ("components", "cosines")
PATCHING = (*LOCALISING, "separators", *MOVING, *READING)
SERIES = (*PATCHING, *GEOMETRY)
ALL = (*ANSWERS, *SERIES)

_BY_SECTION: dict[str, dict[str, tuple[str, ...]]] = {
    "prompts": {
        "instruction": ALL,
        "image_task": ("questions", *MOVING),
        "image_steps": ("crowds",),
        "image_bands": ("crowds",),
        "placeholder": READING,
    },
    "answer_prefix": {"{model}": ALL},
    "lists": {
        "category": SERIES,
        "polytypic": ("separators",),
        "animals": ("additivity",),
        "altered_share": ("separators",),
        "other_marks": ("separators",),
        "gaps": ("groups",),
    },
    "images": {
        **dict.fromkeys(("category", "order", "grids.{model}", "region"), SERIES),
        **dict.fromkeys(("bands", "crowd"), ("crowds",)),
        "plain": ("questions",),
        "shapes_per_series": ("additivity", *GEOMETRY),
        **{"gap_px": ("questions", "sizes", "crowds"), "size_categories": ("sizes",)},
    },
    "method": {
        **dict.fromkeys(("text_layout", "image_layout"), ("separators", "sizes", "crowds", *READING, *GEOMETRY)),
        **dict.fromkeys(("activations", "rescale", "longest_number"), PATCHING),
        **dict.fromkeys(("localise_offline", "question_starts"), LOCALISING),
        **dict.fromkeys(("align", "zero_surplus"), ("swapping", "metrics")),
        **dict.fromkeys(("additive_layers", "pile_up"), ("additivity",)),
        **dict.fromkeys(("window", "window_offline"), ("windows",)),
        **{"item_token": SERIES, "answer_tokens": ANSWERS, "separators": MOVING, "blank": READING},
        **{"pca_layer": GEOMETRY, "cosine_of_differences": ("cosines",)},
    },
    "pairs": {
        "least_count": ("swapping", "metrics", *MOVING),
        "greatest_answer": ("continued", "next_item", "donors"),
        "least_continued_source": ("continued", "next_item", "donors"),
        "skip_equal_counts": ("maximum",),
    },
    "reading": {"main_span": MOVING, "emergence_on": ("depth",)},
}
CHOICES = {
    f"countscope.{section}.{name}": tables for section, names in _BY_SECTION.items() for name, tables in names.items()
}
CHOICES["statistics.resample"] = (*ANSWERS, *PATCHING)
CHOICES["models.{model}.fp32_decoder"] = ALL

# What `artifact sweep --vary choices` tries.
_TEXT = (
    "lists.category=unique",
    "lists.polytypic=replicate",
    "lists.animals={lion: lions, tiger: tigers, bear: bears, sheep: sheep, goat: goats, duck: ducks, mouse: mice}",
    "lists.altered_share=1",
    'lists.other_marks=[":", "|"]',
    "lists.gaps=[2]",
    "prompts.placeholder=thing",
    "method.text_layout=last",
    "method.item_token=first",
    "method.question_starts=How",
    "method.separators=before",
)
_IMAGES = (
    "prompts.image_task=Count the objects.",
    "prompts.image_steps=Think step by step, and end with the total.",
    "prompts.image_bands=Count the objects in each of the {bands} bands, and answer with their sum alone.",
    "images.bands=2",
    "images.category=unique",
    "images.order=columns",
    "images.grids.*=[3, 6]",
    "images.region=corner",
    "images.shapes_per_series=2",
    "images.gap_px=8",
    "images.size_categories=[monotypic]",
    "images.plain={image_px: 560, object_px: 56}",
    "images.crowd={image_px: 560, object_px: 28}",
    "method.image_layout=first",
    "method.window=2",
    "method.window_offline=false",
    "method.blank=black",
)
_BOTH = (
    "prompts.instruction=Reply with a single number.",
    "answer_prefix.*=There are ",
    "method.activations=outputs",
    "method.rescale=false",
    "method.localise_offline=false",
    "method.longest_number=0",
    "method.answer_tokens=16",
    "method.align=start",
    "method.zero_surplus=false",
    "method.additive_layers={first: 14, last: 19}",
    "method.pca_layer={first: 14, last: 14}",
    "method.pile_up=true",
    "method.cosine_of_differences=false",
    "pairs.least_count=1",
    "pairs.greatest_answer=16",
    "pairs.least_continued_source=2",
    "pairs.skip_equal_counts=false",
    "reading.main_span=elements",
    "reading.emergence_on=scaled",
)
ALTERNATIVES = [
    Alternative(f"countscope.{setting}", roles)
    for roles, settings in {("lists",): _TEXT, ("images",): _IMAGES, ("lists", "images"): _BOTH}.items()
    for setting in settings
] + [
    Alternative("statistics.resample=samples", ("lists", "images")),
    Alternative("models.smolvlm-256m.fp32_decoder=false", ("images",)),
]
