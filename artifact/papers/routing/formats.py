"""The routing measurements of format 1, with the columns that they lack."""

import math

import pandas as pd

from artifact.base.near_ties import Reading, to_text
from artifact.papers.routing import rules
from artifact.study.experiment import Tables
from artifact.study.params import Params


def _with_lengths(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(n=table["case"].str.extract(r" (\d+)×")[0].astype(int))


def behaviour(tables: Tables, params: Params) -> Tables:
    """Each prompt was answered once, and that answer served for both lengths of reply."""
    limits = {params.routing.method.answer_tokens, params.routing.method.sweep_tokens}
    return tables | {
        name: pd.concat([_with_lengths(tables[name]).assign(max_tokens=limit) for limit in limits], ignore_index=True)
        for name in ("phases", "answers")
    }


def lens(tables: Tables, params: Params) -> Tables:
    """Only the wrong answer that came out was analysed, and only at one layer."""
    setup = tables["setup"].assign(n=tables["setup"]["failing_n"])
    wrong = [
        to_text(rules.wrong_answer(Reading.from_columns(row.value, ""), row.n).value) for row in setup.itertuples()
    ]
    setup = setup.assign(wrong=wrong)
    by_seed = setup.set_index("seed")
    rows = _with_lengths(tables["lens"]).assign(
        wrong=lambda table: table["seed"].map(by_seed["wrong"]), numeric_gap=math.inf
    )
    if "ablation" not in tables:
        return tables | {"setup": setup, "lens": rows}
    layers, ablation = by_seed["writer"].astype("string").fillna("none"), tables["ablation"]
    # Where digits are split, a top digit cannot show a count of two, and the ablated answer was not stored.
    unknown = (ablation["n"] >= 10) & (rows["value"].astype(int).max() < 10)
    ablation = ablation.assign(
        wrong=ablation["seed"].map(by_seed["wrong"]),
        layer=ablation["seed"].map(layers),
        output_value=ablation["value"].mask(unknown, "absent"),
        output_ties=ablation["ties"].mask(unknown, ""),
    )
    setup = setup.assign(intervened=setup["writer"], table_5_layer=pd.NA)
    attention = tables["attention"].assign(n=params.routing.stimuli.n)
    return tables | {"setup": setup, "lens": rows, "ablation": ablation, "attention": attention}
