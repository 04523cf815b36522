"""The stages whose measurements the countscope exhibits read, and the models that the paper shows for them."""

from collections.abc import Mapping
from typing import Any

from artifact.study.exhibit import Derive, Exhibit

LIST_ACCURACY, LIST_PATCHING, LIST_READING = "lists-accuracy", "lists-patching", "lists-reading"
IMAGE_ACCURACY, IMAGE_PATCHING = "images-accuracy", "images-patching"
MAIN_TEXT, MAIN_VISION = "qwen-7b", "qwen-vl-7b"


def patching(derive: Derive) -> dict[str, Derive]:
    """Derive the same cells from the patching experiments on lists and on images."""
    return {LIST_PATCHING: derive, IMAGE_PATCHING: derive}


def reading(derive: Derive) -> dict[str, Derive]:
    """Derive the same cells from CountScope's readings of lists and of images. The latter have no separate stage."""
    return {LIST_READING: derive, IMAGE_PATCHING: derive}


def main_exhibit(name: str, caption: str, reads: Mapping[str, Derive], **more: Any) -> Exhibit:
    """Declare an exhibit in which the paper shows only its main model for lists, for images, or for both."""
    models = {MAIN_VISION if stage in (IMAGE_ACCURACY, IMAGE_PATCHING) else MAIN_TEXT for stage in reads}
    return Exhibit(name, caption, reads, paper_models=tuple(sorted(models)), **more)
