"""Tables 6 to 9 and summary table 3: how often the model counts right."""

from collections.abc import Iterator
from itertools import product

import pandas as pd

from artifact.papers.countscope.measure.setting import CountingPrompt, ImageSetting, Setting, TextSetting
from artifact.papers.countscope.params import LAYOUTS, QUESTIONS
from artifact.patching.engine import Row
from artifact.patching.runs import Answer
from artifact.study.experiment import Job, Tables


def ask(setting: Setting, prompt: CountingPrompt, question: str = "general") -> Row:
    count = prompt.n if question == "general" else prompt.stimulus["asked_count"]
    return prompt.labels | {"count": count, "answer": Answer(prompt.clean, setting.method.answer_tokens)}


def by_question(setting: Setting) -> Iterator[Row]:
    """Tables 6 and 7: ask about each category, with the question first and last, naming a type or not."""
    for stimulus, layout, question in product(setting.stimuli, LAYOUTS, QUESTIONS):
        if stimulus["set"] == "accuracy" and stimulus.get("alteration", "plain") == "plain":
            labels = {"category": stimulus["category"], "layout": layout, "question": question}
            yield labels | ask(setting, setting.prompt(stimulus, layout, question), question)


def by_separator(setting: TextSetting) -> Iterator[Row]:
    """Table 9: ask about lists with some commas replaced, deleted or repeated, or with none."""
    for layout in LAYOUTS:
        for prompt in setting.prompts("accuracy", layout):
            if (alteration := prompt.stimulus["alteration"]) != "plain":
                yield {"category": prompt.stimulus["category"], "layout": layout, "alteration": alteration} | ask(
                    setting, prompt
                )


def by_size(setting: ImageSetting) -> Iterator[Row]:
    """Table 8: ask about images of each size, object size and density."""
    for prompt in setting.prompts("sizes"):
        yield {name: prompt.stimulus[name] for name in ("image_px", "object_px", "condition")} | ask(setting, prompt)


def crowds(setting: ImageSetting, reasoning_tokens: int) -> Iterator[Row]:
    """Summary table 3: ask about 10 to 20 objects plainly, step by step, and with the image cut into bands."""
    prompts = setting.params.prompts
    for prompt in setting.prompts("crowd"):
        if prompt.stimulus["condition"] == "partitioned":
            banded = setting.prompt(
                prompt.stimulus, closing=prompts.image_bands.format(bands=setting.params.images.bands)
            )
            yield {"condition": "partitioned"} | ask(setting, banded)
        else:
            steps = setting.prompt(prompt.stimulus, closing=prompts.image_steps)
            yield {"condition": "plain"} | ask(setting, prompt)
            yield (
                {"condition": "cot"}
                | ask(setting, steps)
                | {"answer": Answer(steps.clean, reasoning_tokens, last=True)}
            )


def examples(setting: ImageSetting) -> Tables:
    """Figure 8: return the fullest image of each kind."""
    kinds = {}
    for row in sorted(setting.stimuli, key=lambda row: row["n"]):
        named = {"accuracy": row["category"], "sizes": row["condition"], "crowd": f"crowd, {row['condition']}"}
        kinds[named.get(row["set"], "one object a token")] = row
    rows = ({"kind": kind, "n": row["n"], "png": row["image"]["bytes"]} for kind, row in sorted(kinds.items()))
    return {"examples": pd.DataFrame(rows)}


def lists(job: Job) -> Tables:
    setting = TextSetting.of(job)
    tables = setting.step("questions", by_question)
    if job.key in job.profile.models.lists:
        tables |= setting.step("separators", by_separator)
    return tables


def images(job: Job) -> Tables:
    setting = ImageSetting.of(job)
    return (
        setting.step("questions", by_question)
        | setting.step("sizes", by_size)
        | setting.step("crowds", crowds, job.profile.images.reasoning_tokens)
        | setting.step("examples", examples)
    )
