"""The stored tables that each choice of docs/choices.md bears on."""

ANSWERS = ("questions", "separators", "sizes", "crowds")
LOCALISING, MOVING = ("zeroing", "swapping"), ("continued", "maximum", "donors")
READING = ("positions", "groups", "depth", "additivity", "regions", "windows", "rings", "bridge")  # By CountScope.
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
        **{
            "bands": ("crowds",),
            "crowd": ("crowds",),
            "plain": ("questions",),
            "shapes_per_series": ("additivity", *GEOMETRY),
        },
        **{"gap_px": ("questions", "sizes", "crowds"), "size_categories": ("sizes",)},
    },
    "method": {
        **dict.fromkeys(("text_layout", "image_layout"), ("separators", "sizes", "crowds", *READING, *GEOMETRY)),
        **dict.fromkeys(("activations", "rescale", "longest_number"), PATCHING),
        **dict.fromkeys(("localise_offline", "question_starts"), LOCALISING),
        **dict.fromkeys(("align", "zero_surplus"), ("swapping",)),
        **dict.fromkeys(("additive_layers", "pile_up"), ("additivity",)),
        **dict.fromkeys(("window", "window_offline"), ("windows",)),
        **{"item_token": SERIES, "answer_tokens": ANSWERS, "separators": MOVING, "blank": READING},
        **{"pca_layer": GEOMETRY, "cosine_of_differences": ("cosines",)},
    },
    "pairs": {
        "least_count": ("swapping", *MOVING),
        "greatest_answer": ("continued", "donors"),
        "least_continued_source": ("continued", "donors"),
        "skip_equal_counts": ("maximum",),
    },
    "reading": {"main_span": MOVING, "emergence_on": ("depth",)},
}
CHOICES = {
    f"countscope.{section}.{name}": tables for section, names in _BY_SECTION.items() for name, tables in names.items()
}
CHOICES["statistics.resample"] = (*ANSWERS, *PATCHING)
