"""Section 3.3: a ridge regression from each layer's hidden state to the count, scored by cross-validation."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.preprocessing import StandardScaler


def probe(
    states: Float[np.ndarray, "prompt layer d_model"],
    counts: Sequence[int],
    alpha: float,
    prompts: Sequence[Hashable] = (),
) -> pd.DataFrame:
    """Return each layer's R² and mean absolute error, over the pooled leave-one-out predictions.

    The features are standardised over all prompts. Rows that have the same entry in `prompts` are left out together,
    because a copy in the training set would give the count away.
    """
    truth, rows, groups = np.asarray(counts, dtype=float), [], [*map(prompts.index, prompts)]
    for layer in range(states.shape[1]):
        features = StandardScaler().fit_transform(states[:, layer].astype(float))
        if len(set(groups)) < len(groups):
            predicted = cross_val_predict(Ridge(alpha), features, truth, groups=groups, cv=LeaveOneGroupOut())
            squared = (predicted - truth) ** 2
        else:  # Given one alpha, RidgeCV computes the squared leave-one-out errors in closed form.
            squared = RidgeCV(alphas=[alpha], store_cv_results=True).fit(features, truth).cv_results_[:, 0]
        rows.append({"layer": layer, "r2": 1 - squared.mean() / truth.var(), "mae": np.sqrt(squared).mean()})
    return pd.DataFrame(rows)
