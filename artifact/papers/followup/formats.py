"""Reads follow-up measurements of format 3, which were made by other experiments under the same names.

Their tables have no counterpart in the present experiments. Each is therefore reduced to one table, `earlier`, with a
row for each sample and the name of the cell whose mean it belongs to. The exhibits then list those means.
"""

from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from artifact.study.experiment import Tables
from artifact.study.params import Params

EARLIER = "earlier"
LabelledRows = Iterator[pd.DataFrame]


def _samples(rows: pd.DataFrame, name: str, kind: str, values: Any, weights: Any = 1.0) -> pd.DataFrame:
    """Label each row's value with its cell. `name` is formatted with the row's columns."""
    names = [name.format(**row) for row in rows.to_dict("records")]
    kept = rows.filter(["word", "text", "runs"]).fillna({"runs": ""})
    return kept.assign(cell=names, kind=kind, value=values.astype(float), weight=weights).dropna(subset="value")


def _circuit(table: str, form: str, rows: pd.DataFrame) -> LabelledRows:
    if table == "gaps":
        yield _samples(rows, f"{form}.fit.gap", "logit", rows["gap"])
    elif table == "ranking":
        leaders = rows.dropna(subset="recovered")
        leaders = leaders.assign(part=["mlp" if pd.isna(head) else f"H{head:.0f}" for head in leaders["head"]])
        for column in ("estimate", "recovered"):
            yield _samples(leaders, f"{form}.L{{layer}}.{{part}}.{column}", "probability", leaders[column])
    elif table == "choice":
        yield _samples(rows, "{format}_{among}.size", "layer", rows["size"])
    elif table == "attention":
        yield _samples(rows, "{format}.head{rank}.{role}", "attention", rows["weight"])
    elif table == "judged":
        rows = rows[rows["gap"] != 0]
        curve, sets = rows[rows["set"] == "leaders"], rows[rows["set"] != "leaders"]
        names = ["{format}.curve.{test}.k{size}", "{format}.all.{set}.{test}", "{format}.{wording}.{set}.{test}"]
        for some, name in zip([curve, sets, sets], names, strict=True):
            yield _samples(some, name, "probability", some["moved"] / some["gap"], some["gap"])


def _use(table: str, setting: str, rows: pd.DataFrame) -> LabelledRows:
    if table == "reading":
        yield _samples(rows, f"{setting}.L{{layer}}.r2", "r2", 1 - rows["error"] ** 2 / rows["n"].var(ddof=0))
        for column in ("cosine", "random_cosine"):
            yield _samples(rows, f"{setting}.L{{layer}}.{column}", "attention", rows[column])
    elif table == "steering":
        slopes = rows["slope"].abs().where(rows["move"].str.startswith("random"), rows["slope"])
        yield _samples(rows, f"{setting}.{{move}}.L{{layer}}.slope", "probability", slopes)
        yield _samples(rows, f"{setting}.{{move}}.L{{layer}}.lost", "probability", rows["lost"])
    elif table == "accounts":
        tested = rows[rows["split"] == "test"]
        lists = tested.drop_duplicates(["word", "n"])
        yield _samples(lists, f"{setting}.accuracy", "accuracy", 100 * (lists["answer"] == lists["n"]))
        rows = tested if setting == "commas" else tested[tested["answer"] != tested["n"]]
        weights = 1 / rows.groupby(["test", "layer", "n"])["n"].transform("size")
        yield _samples(rows, f"{setting}.{{test}}.L{{layer}}.right", "probability", rows["top"] == rows["n"], weights)


def _repair(table: str, form: str, rows: pd.DataFrame) -> LabelledRows:
    if table == "texts":
        yield _samples(rows, "{remedy}.same_token", "accuracy", 100 * (rows["reply"] == rows["before"]))
        yield _samples(rows, "{remedy}.kl", "logit", rows["kl"])
    elif table == "answers":
        if form == "commas":
            rows = rows.assign(remedy=("with_commas." + rows["remedy"]).replace("with_commas.none", "commas"))
        for name in ("{remedy}.all.accuracy", "{remedy}.{wording}.accuracy"):
            yield _samples(rows, name, "accuracy", 100 * (rows["answer"] == rows["n"]))


def _upgrade(reduce: Callable[[str, str, pd.DataFrame], LabelledRows]) -> Callable[[Tables, Params], Tables]:
    def upgrade(tables: Tables, params: Params) -> Tables:
        parts = (part for name, rows in tables.items() for part in reduce(*[*name.split("_"), ""][:2], rows))  # type: ignore[call-arg]
        return {EARLIER: pd.concat(parts, ignore_index=True)}

    return upgrade


UPGRADES = {"circuit": _upgrade(_circuit), "use": _upgrade(_use), "repair": _upgrade(_repair)}
