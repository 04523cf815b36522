"""The base class through which every study runs its experiments.

An experiment is a function whose first argument is a harness. A subclass adds the prompts of its study, and
`Harness.step` runs the function and stores what it produces. For example:

    def accuracy(setting):
        for prompt in setting.prompts("accuracy"):
            yield {"n": prompt.n, "p": Probability(prompt.clean, prompt.n)}

    tables = setting.step("accuracy", accuracy)

`Probability` is a readout: it declares what to read from a run, and computes nothing. The engine computes the
readouts of all the rows together, so in `tables["accuracy"]` the column `p` holds numbers. The table also gets a column
`runs`, by which `artifact explain` finds the prompts and patches behind each row.
"""

import math
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import pandas as pd

from artifact.models.prompts import Prompt
from artifact.patching.engine import Engine, Row, identity
from artifact.patching.runs import Readout
from artifact.study.experiment import Job, Tables
from artifact.study.steps import Steps


def engine_for(job: Job, longest_number: float = math.inf) -> Engine:
    """Return an engine for the job's model, with the job's token budget and tie window."""
    return Engine(job.model, job.profile.token_budget, longest_number=longest_number, tie_window=job.params.tie_window)


class Harness:
    """Runs experiments on one model as resumable steps, and records the runs behind their rows.

    A study that repeats its steps under several seeds gives each repetition a harness with that `step_seed`. The seed
    is then appended to the name of each step, and stored in a column `seed` of each table.
    """

    def __init__(self, engine: Engine, steps: Steps, step_seed: int | None = None) -> None:
        self.engine, self.steps, self.step_seed = engine, steps, step_seed

    def step(self, name: str, experiment: Callable[..., Any], *arguments: Any) -> Tables:
        """Run `experiment(self, *arguments)` as one step, and return its tables by name.

        The experiment may yield rows or return one table, which is stored under `name`, or it may return several
        tables by name. If it yields no rows, no table is stored.
        """
        seed = self.step_seed

        def measure() -> Tables:
            result = experiment(self, *arguments)
            if isinstance(result, pd.DataFrame):
                result = {name: result}
            elif not isinstance(result, dict):
                result = {name: self.table(name, rows)} if (rows := list(result)) else {}
            return {key: table if seed is None else table.assign(seed=seed) for key, table in result.items()}

        return self.steps.run(name if seed is None else f"{name}-{seed}", experiment, measure)

    def table(self, title: str, rows: Iterable[Row]) -> pd.DataFrame:
        """Return the rows as a table, with their readouts computed and the runs of those readouts recorded.

        A readout in the column `answer` becomes the three columns `value`, `ties` and `reply`. `title` labels the
        progress bar.
        """
        rows = list(rows)
        if not any(isinstance(value, Readout) for row in rows for value in row.values()):
            return pd.DataFrame(rows)
        recorded = [row | self.steps.transcript.of_row(row) for row in rows]

        def measure() -> pd.DataFrame:
            table = self.engine.table(recorded, title)
            if "answer" in table:
                return table.join(pd.DataFrame([answer.answer_columns() for answer in table.pop("answer")]))
            return table

        of_rows = cache(lambda: identity(recorded))
        return self.steps.once(lambda: identity([{"rows": of_rows(), "engine": self.engine.settings}]), measure)

    def record(self, intervention: str = "", /, **runs: Any) -> Row:
        """Record the runs or prompts behind a row that has no readouts, and return the row's column `runs`.

        `intervention` describes in words what was done to the model, where the runs' own patches do not show it.
        """
        return self.steps.transcript.columns(runs, intervention)

    def record_prompts(self, prompts: Iterable[Prompt]) -> Row:
        """Record several prompts that one row rests on, and return the row's column `runs`."""
        return self.steps.transcript.of_prompts(prompts)
