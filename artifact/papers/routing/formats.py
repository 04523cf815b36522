"""Converts the routing paper's tables from format 1, by adding the columns that they lack."""

import math

import pandas as pd

from artifact.base.near_ties import Reading, to_text
from artifact.papers.routing import rules
from artifact.study.experiment import Tables
from artifact.study.params import Params


def _with_lengths(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(n=table["case"].str.extract(r" (\d+)×")[0].astype(int))


def behaviour(tables: Tables, params: Params) -> Tables:
    """Add each prompt's length and reply limit. Format 1 stored one answer, which served for both limits."""
    limits = {params.routing.method.answer_tokens, params.routing.method.sweep_tokens}
    return tables | {
        name: pd.concat([_with_lengths(tables[name]).assign(max_tokens=limit) for limit in limits], ignore_index=True)
        for name in ("phases", "answers")
    }


def lens(tables: Tables, params: Params) -> Tables:
    """Add the wrong answer and the layer that each row is about. Format 1 analysed only one of each."""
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
    layers = by_seed["writer"].astype("string").fillna("none")
    ablation = tables["ablation"]
    # If the tokenizer splits numbers into digits, the top digit cannot show a two-digit count, and format 1 did not
    # store the answer that was generated under ablation.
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


def controls(tables: Tables, params: Params) -> Tables:
    """Add the near ties of the wrong answer and of the writer layer as empty, since format 1 did not store them."""
    if "ablations" not in tables:
        return tables
    numbers, ablations = tables["whole_numbers"], tables["ablations"]
    writer = next(map(str, ablations["layer"][ablations["writer"]]), "none")
    unknown = {"wrong": "none", "answer_value": "none", "answer_ties": "", "n": tables["prompts"]["count"].iloc[0]}
    return tables | {
        "whole_numbers": numbers.assign(answer_value=numbers["wrong"], answer_ties=""),
        "ablations": ablations.assign(writer_value=writer, writer_ties="", **unknown),
    }
