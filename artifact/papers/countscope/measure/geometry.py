"""Figures 2 and 10 to 13: principal components, and similarity between positions."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from jaxtyping import Float
from sklearn.decomposition import PCA

from artifact.papers.countscope.measure.setting import Setting
from artifact.papers.countscope.params import LONGEST
from artifact.patching.engine import Row
from artifact.patching.runs import States
from artifact.study.experiment import Tables


def activations(setting: Setting) -> Iterator[Row]:
    """Yield readouts of the states of each item and separator of the nine-item stimuli, and of each last token."""
    typed = {prompt.id: prompt for prompt in setting.prompts("types")}
    counted = {prompt.id: prompt for prompt in setting.prompts("series", category=setting.category)}
    for prompt in (typed | counted).values():
        full = prompt.id in typed and prompt.n == LONGEST
        roles = {"item": prompt.items, "separator": prompt.separators} if full else {}
        labels = {"type": prompt.stimulus["items"][0], "prompt": prompt.id, "n": prompt.n}
        for role, positions in roles.items():
            for number, position in enumerate(positions, start=1):
                yield labels | {"role": role, "number": number, "states": States(prompt.clean, position)}
        yield labels | {"role": "answer", "number": prompt.n, "states": States.at_end(prompt.clean)}


def similarity(
    states: Float[np.ndarray, "stimulus position d_model"], types: np.ndarray
) -> Float[np.ndarray, "position position"]:
    """Return the mean cosine between each two positions, over pairs of stimuli whose types differ."""
    unit = states / np.maximum(np.linalg.norm(states, axis=-1, keepdims=True), 1e-12)
    flat = unit.reshape(-1, unit.shape[-1])
    cosines = (flat @ flat.T).reshape(*unit.shape[:2], *unit.shape[:2]).transpose(0, 2, 1, 3)
    return cosines[types[:, None] != types].mean(axis=0)


def geometry(setting: Setting) -> Tables:
    """Figures 2 and 10 to 13: compute the PCA and the cosines at each layer.

    Where all the states are equal, the explained variance is NaN.
    """
    components, cosines = [], []
    for role, rows in setting.table("activations", activations(setting)).groupby("role"):
        stacked, prompts = np.stack(rows["states"]), {"n": LONGEST, "runs": " ".join(rows["runs"].unique())}
        labels = rows[["role", "type", "number", "n", "runs"]]
        for layer in setting.all_layers:
            states = stacked[:, layer].astype(float)
            x, y, share = np.zeros(len(states)), np.zeros(len(states)), np.nan
            if np.ptp(states, axis=0).any():
                x, y = (pca := PCA(2, svd_solver="full")).fit_transform(states).T
                share = pca.explained_variance_ratio_.sum()
            components.append(labels.assign(layer=layer, x=x, y=y, variance=share))
            if role != "answer":
                states, first = states.reshape(rows["prompt"].nunique(), -1, states.shape[-1]), 1
                if setting.method.cosine_of_differences:
                    states, first = states[:, 1:] - states[:, :1], 2
                matrix = similarity(states, rows.query("number == 1")["type"].to_numpy(str))
                i, j = np.indices(matrix.shape).reshape(2, -1) + first
                columns = {"role": role, "layer": layer, "i": i, "j": j, "cosine": matrix.ravel()}
                cosines.append(pd.DataFrame(columns | prompts))
    return {"components": pd.concat(components), "cosines": pd.concat(cosines)}
