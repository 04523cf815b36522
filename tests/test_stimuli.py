"""The generators of lists and images."""

import hashlib
import io
import subprocess
import sys
from itertools import combinations
from random import Random

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from tiny import PARAMS

from artifact.papers.countscope import drawing, images, lists

IMAGES, LEAST = PARAMS.countscope.images, PARAMS.profiles["smoke"]
DIGEST = """
import hashlib
from artifact.base import paths
from artifact.catalog import params_file
from artifact.papers.countscope import images, lists
params = params_file.load(paths.DATA / "params.yaml")
drawn = [module.rows(params, params.profiles["smoke"]) for module in (lists, images)]
print(hashlib.sha256(repr(drawn).encode()).hexdigest())
"""


def inked(png):
    return (np.asarray(Image.open(io.BytesIO(png))) != 255).any(axis=-1)


def test_the_same_seed_gives_the_same_stimuli_in_another_process():
    here = hashlib.sha256(repr([module.rows(PARAMS, LEAST) for module in (lists, images)]).encode()).hexdigest()
    assert subprocess.check_output([sys.executable, "-c", DIGEST], text=True).strip() == here


@pytest.mark.parametrize(("module", "column"), [(lists, "text"), (images, "corners")])
def test_another_seed_gives_other_stimuli(module, column):
    first, second = (module.rows(PARAMS, LEAST.model_copy(update={"seeds": [seed]})) for seed in (42, 43))
    drawn = [(a[column], b[column]) for a, b in zip(first, second, strict=True) if a["set"] != "types"]
    assert sum(a != b for a, b in drawn) > 0.8 * len(drawn)


@given(seed=st.integers(0, 2**32 - 1))
def test_lists_are_what_their_labels_say(seed):
    for row in lists.draw(PARAMS.countscope.lists, PARAMS.profiles["small"].lists, seed):
        items, kinds = row["items"], len(set(row["items"]))
        assert [row["text"][start:end] for start, end in row["item_spans"]] == items
        assert 1 <= row["n"] == len(items) <= 9
        assert (row["text"] == ", ".join(items)) == (row["alteration"] == "plain")
        assert {
            "monotypic": kinds == 1,
            "unique": kinds == len(items),
            "replicate": 1 < kinds < len(items),
            "grouped": row["type_count"] == row["last_group"] < len(items),
        }.get(row["category"], row["last_group"] < row["type_count"] < len(items))


@given(
    seed=st.integers(0, 2**32 - 1),
    n=st.integers(1, 20),
    canvas=st.sampled_from([(280, 14), (280, 28), (280, 56), (560, 14), (560, 56), (333, 31)]),
    arrangement=st.sampled_from([{}, {"dense": True}, {"bands": 4}]),
)
def test_objects_are_as_many_as_asked_and_touch_neither_each_other_nor_a_line(seed, n, canvas, arrangement):
    assume(n <= (9 if arrangement.get("dense") else 16 if canvas == (280, 56) else 20))
    rng, bands, (image_px, object_px) = Random(seed), arrangement.get("bands", 1), canvas
    corners = drawing.scattered(rng, n, image_px, object_px, IMAGES.gap_px, **arrangement)
    row = images.compose(rng, IMAGES, rng.choices(list(IMAGES.shapes), k=n), corners, image_px, object_px, bands)
    assert ndimage.label(inked(row["image"]["bytes"]), np.ones((3, 3)))[1] == n + bands - 1
    assert all(0 <= value <= image_px - object_px for corner in corners for value in corner)
    assert all(max(abs(a[0] - b[0]), abs(a[1] - b[1])) >= object_px for a, b in combinations(corners, 2))


def test_on_a_grid_each_object_inks_its_own_token_and_no_other():
    for row in (row for row in images.rows(PARAMS, LEAST) if row["grid"]):
        pitch, side = row["object_px"], row["image_px"] // row["object_px"]
        cells = inked(row["image"]["bytes"]).reshape(side, pitch, side, pitch).any(axis=(1, 3))
        assert (np.argwhere(cells)[:, ::-1] * pitch).tolist() == row["corners"]
        assert len(row["corners"]) == row["n"]


def test_the_nine_shapes_and_eight_colours_all_look_different():
    drawn = {drawing.picture(28, [((0, 0), s, c)], 28) for s in IMAGES.shapes for c in IMAGES.colours}
    assert len(drawn) == 9 * 8


def test_a_request_that_cannot_fit_says_why():
    with pytest.raises(ValueError, match=r"17 objects of 56 px do not fit in an image of 280 px.*room for 16"):
        drawing.scattered(Random(0), 17, 280, 56, 4)
    with pytest.raises(ValueError, match="do not fit densely"):
        drawing.scattered(Random(0), 2, 100, 56, 4, dense=True)
    with pytest.raises(ValueError, match="10 objects do not fit a grid of 3×3"):
        drawing.on_grid(Random(0), 10, 3, 28, 0)


@pytest.mark.parametrize(("series", "seeds"), [(1, [42, 123, 456]), (3, [42])])
def test_the_geometry_gets_one_full_image_of_each_shape(series, seeds):
    profile = LEAST.model_copy(update={"seeds": seeds, "images": LEAST.images.model_copy(update={"series": series})})
    typed = [row for row in images.rows(PARAMS, profile) if row["set"] == "types"]
    assert sorted(row["items"] for row in typed) == sorted([shape] * 9 for shape in IMAGES.shapes)
