"""The controls' measurements of format 1, with the columns that they lack."""

from artifact.study.experiment import Tables
from artifact.study.params import Params


def controls(tables: Tables, params: Params) -> Tables:
    """Neither the wrong answer's rivals nor the writer's were stored."""
    if "ablations" not in tables:
        return tables
    numbers, ablations = tables["whole_numbers"], tables["ablations"]
    writer = next(map(str, ablations["layer"][ablations["writer"]]), "none")
    unknown = {"wrong": "none", "answer_value": "none", "answer_ties": "", "n": tables["prompts"]["count"].iloc[0]}
    return tables | {
        "whole_numbers": numbers.assign(answer_value=numbers["wrong"], answer_ties=""),
        "ablations": ablations.assign(writer_value=writer, writer_ties="", **unknown),
    }
