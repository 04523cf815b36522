"""The evidence of Garcia (arXiv 2605.03258), who argues that a model holds the count but cannot read it out.

That paper shows three things where its models fail. A ridge probe at the last token gives the count once it is rounded.
The probe's direction is nearly orthogonal to the digits' output rows. Refitting only those rows improves the answer.
We measure the same three, and also where the model is right and with untrained weights, to see what they can tell.
"""

from collections.abc import Iterator

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler, normalize

from artifact.papers.followup.measure.task import FollowupTask
from artifact.papers.followup.params import COUNTS
from artifact.patching.engine import Row


def probing(task: FollowupTask, form: str) -> Iterator[Row]:
    """Fit a probe at each depth, choose one on the validation words, and yield its reading of each test list."""
    model = task.model
    fit, validation = (task.lists(task.params.words_of(split), form) for split in ("fit", "validation"))
    test = task.lists(task.few_words("test"), form)
    depths = [*dict.fromkeys([*task.depths, model.layers[-1]])]
    probes = model.fit_probes([case.last for case in fit], [case.count for case in fit], depths, "resid_post")
    cases = fit + validation + test
    states = np.stack(model.at(fit[0].last, "resid_post", depths).values_at([case.last for case in cases]))[:, 0]
    of_fit, of_validation, of_test = np.split(states, [len(fit), len(fit) + len(validation)])
    counts = [case.count for case in validation]
    errors = [np.abs(probes[layer].reading(of_validation[:, i]) - counts).mean() for i, layer in enumerate(depths)]
    probe = probes[layer := depths[best := int(np.argmin(errors))]]

    digit_rows = normalize(model.output_rows([*map(str, COUNTS)], fit[0].prompt))
    directions = normalize([probe.weights, task.rng("direction", form).standard_normal(model.width)])
    cosine, random_cosine = np.abs(directions @ digit_rows.T).max(axis=1)
    # The final norm and new rows for the digits amount to a linear classifier of the normalised last state.
    new_rows = make_pipeline(Normalizer(), StandardScaler(), LogisticRegression(solver="newton-cg", tol=1e-8))
    new_rows.fit(of_fit[:, -1].astype(float), [case.count for case in fit])
    for case, reading, refitted in zip(
        test, probe.reading(of_test[:, best]), new_rows.predict(of_test[:, -1]), strict=True
    ):
        values = {"reading": reading, "refitted": refitted, "cosine": cosine, "random_cosine": random_cosine}
        yield case.labels | {"count": case.count, "layer": layer} | values | task.record(prompt=case.prompt)
