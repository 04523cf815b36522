"""The shape of the representations: principal components, and similarity between positions."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from jaxtyping import Float
from sklearn.decomposition import PCA

from artifact.countscope.measure.lab import Lab
from artifact.countscope.params import LONGEST
from artifact.job import Tables
from artifact.patching.engine import Row
from artifact.patching.runs import States


def activations(lab: Lab) -> Iterator[Row]:
    """The items and separators of a full stimulus of each type, and the token that precedes each answer."""
    typed = {scene.id: scene for scene in lab.scenes("types")}
    counted = {scene.id: scene for scene in lab.scenes("series", category=lab.category)}
    for scene in (typed | counted).values():
        roles = {"item": scene.items, "separator": scene.separators} if scene.id in typed and scene.n == LONGEST else {}
        labels = {"type": scene.stimulus["items"][0], "prompt": scene.id}
        for role, positions in roles.items():
            for number, position in enumerate(positions, start=1):
                yield labels | {"role": role, "number": number, "states": States(scene.clean, position)}
        yield labels | {"role": "answer", "number": scene.n, "states": States(scene.clean, len(scene.prompt) - 1)}


def similarity(
    states: Float[np.ndarray, "stimulus position d_model"], types: np.ndarray
) -> Float[np.ndarray, "position position"]:
    """The mean cosine between two positions, over pairs of stimuli whose types differ."""
    unit = states / np.maximum(np.linalg.norm(states, axis=-1, keepdims=True), 1e-12)
    flat = unit.reshape(-1, unit.shape[-1])
    cosines = (flat @ flat.T).reshape(*unit.shape[:2], *unit.shape[:2]).transpose(0, 2, 1, 3)
    return cosines[types[:, None] != types].mean(axis=0)


def geometry(lab: Lab) -> Tables:
    """Layer 0 is left out: it is the embedding, which knows no position."""
    components, cosines = [], []
    for role, rows in lab.table("activations", activations(lab)).groupby("role"):
        stacked = np.stack(rows["states"])
        for layer in lab.all_layers[1:]:
            states = stacked[:, layer].astype(float)
            pca = PCA(2, svd_solver="full")
            x, y = pca.fit_transform(states).T
            share = pca.explained_variance_ratio_.sum()
            components.append(rows[["role", "type", "number"]].assign(layer=layer, x=x, y=y, variance=share))
            if role != "answer":
                states, first = states.reshape(rows["prompt"].nunique(), -1, states.shape[-1]), 1
                if lab.method.cosine_of_differences:
                    states, first = states[:, 1:] - states[:, :1], 2
                matrix = similarity(states, rows.query("number == 1")["type"].to_numpy(str))
                i, j = np.indices(matrix.shape).reshape(2, -1) + first
                cosines.append(pd.DataFrame({"role": role, "layer": layer, "i": i, "j": j, "cosine": matrix.ravel()}))
    return {"components": pd.concat(components), "cosines": pd.concat(cosines)}
