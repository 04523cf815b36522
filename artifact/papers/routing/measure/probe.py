"""Section 3.3: a ridge probe for the count, one for each layer."""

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
    """Standardise over all prompts, leave one out at a time, and score the pooled predictions.

    If `prompts` shows that some rows are copies, they are left out together, as each would give the others away.
    """
    truth, rows, groups = np.asarray(counts, dtype=float), [], [*map(prompts.index, prompts)]
    for layer in range(states.shape[1]):
        features = StandardScaler().fit_transform(states[:, layer].astype(float))
        if len(set(groups)) < len(groups):
            read = cross_val_predict(Ridge(alpha), features, truth, groups=groups, cv=LeaveOneGroupOut())
            squared = (read - truth) ** 2
        else:  # Given one alpha, RidgeCV is ridge with the squared leave-one-out errors in closed form.
            squared = RidgeCV(alphas=[alpha], store_cv_results=True).fit(features, truth).cv_results_[:, 0]
        rows.append({"layer": layer, "r2": 1 - squared.mean() / truth.var(), "mae": np.sqrt(squared).mean()})
    return pd.DataFrame(rows)
