"""How often the model counts right: Tables 6 to 9, and crowded images."""

from collections.abc import Iterable, Iterator
from itertools import product

import pandas as pd

from artifact.countscope.measure.lab import ImageLab, Lab, ListLab, Scene
from artifact.countscope.params import LAYOUTS, QUESTIONS
from artifact.job import Job, Tables
from artifact.patching.engine import Row
from artifact.patching.runs import Answer


def ask(lab: Lab, scene: Scene, question: str = "general") -> Row:
    count = scene.n if question == "general" else scene.stimulus["asked_count"]
    return scene.labels | {"count": count, "answer": Answer(scene.clean, lab.method.answer_tokens)}


def answered(lab: Lab, title: str, rows: Iterable[Row]) -> pd.DataFrame:
    table = lab.table(title, rows)
    return table.join(pd.DataFrame([answer.columns() for answer in table.pop("answer")]))


def by_question(lab: Lab) -> Iterator[Row]:
    """Each category, with the question first and last, naming a type or not."""
    for stimulus, layout, question in product(lab.stimuli, LAYOUTS, QUESTIONS):
        if stimulus["set"] == "accuracy" and stimulus.get("alteration", "plain") == "plain":
            labels = {"category": stimulus["category"], "layout": layout, "question": question}
            yield labels | ask(lab, lab.scene(stimulus, layout, question), question)


def by_separator(lab: ListLab) -> Iterator[Row]:
    """Some commas replaced, deleted or repeated, or none at all."""
    for layout in LAYOUTS:
        for scene in lab.scenes("accuracy", layout):
            if (alteration := scene.stimulus["alteration"]) != "plain":
                yield {"category": scene.stimulus["category"], "layout": layout, "alteration": alteration} | ask(
                    lab, scene
                )


def by_size(lab: ImageLab) -> Iterator[Row]:
    for scene in lab.scenes("sizes"):
        yield {name: scene.stimulus[name] for name in ("image_px", "object_px", "condition")} | ask(lab, scene)


def crowds(lab: ImageLab, reasoning_tokens: int) -> Iterator[Row]:
    """Ten to twenty objects: plainly, with a chain of thought, and with the image cut into bands."""
    prompts = lab.params.prompts
    for scene in lab.scenes("crowd"):
        if scene.stimulus["condition"] == "partitioned":
            banded = lab.scene(scene.stimulus, closing=prompts.image_bands.format(bands=lab.params.images.bands))
            yield {"condition": "partitioned"} | ask(lab, banded)
        else:
            steps = lab.scene(scene.stimulus, closing=prompts.image_steps)
            yield {"condition": "plain"} | ask(lab, scene)
            yield {"condition": "cot"} | ask(lab, steps) | {"answer": Answer(steps.clean, reasoning_tokens, last=True)}


def examples(lab: ImageLab) -> pd.DataFrame:
    """Figure 8: the fullest image of each kind."""
    kinds = {}
    for row in sorted(lab.stimuli, key=lambda row: row["n"]):
        named = {"accuracy": row["category"], "sizes": row["condition"], "crowd": f"crowd, {row['condition']}"}
        kinds[named.get(row["set"], "one object a token")] = row
    return pd.DataFrame(
        {"kind": kind, "n": row["n"], "png": row["image"]["bytes"]} for kind, row in sorted(kinds.items())
    )


def lists(job: Job) -> Tables:
    lab = ListLab.of(job)
    tables = {"questions": answered(lab, "questions", by_question(lab))}
    if job.key in job.profile.models.lists:
        tables["separators"] = answered(lab, "altered separators", by_separator(lab))
    return tables


def images(job: Job) -> Tables:
    lab = ImageLab.of(job)
    return {
        "questions": answered(lab, "questions", by_question(lab)),
        "sizes": answered(lab, "sizes", by_size(lab)),
        "crowds": answered(lab, "crowds", crowds(lab, job.profile.images.reasoning_tokens)),
        "examples": examples(lab),
    }
