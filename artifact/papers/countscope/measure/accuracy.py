"""Tables 6 to 9 and summary table 3: how often the model counts correctly."""

from collections.abc import Iterator
from itertools import product

from artifact.papers.countscope.measure.setting import CountingPrompt, ImageSetting, Setting, TextSetting
from artifact.papers.countscope.params import LAYOUTS, QUESTIONS
from artifact.patching.engine import Row
from artifact.patching.runs import Answer
from artifact.study.experiment import Job, Tables


def ask(setting: Setting, prompt: CountingPrompt, question: str = "general") -> Row:
    """Return a row with the right count and a readout of the model's answer."""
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
                labels = {"category": prompt.stimulus["category"], "layout": layout, "alteration": alteration}
                yield labels | ask(setting, prompt)


def by_size(setting: ImageSetting) -> Iterator[Row]:
    """Table 8: ask about images of each size, object size and density."""
    for prompt in setting.prompts("sizes"):
        yield {name: prompt.stimulus[name] for name in ("image_px", "object_px", "condition")} | ask(setting, prompt)


def crowds(setting: ImageSetting, reasoning_tokens: int) -> Iterator[Row]:
    """Summary table 3: ask about 10 to 20 objects plainly, step by step, and with the image cut into bands."""
    prompts = setting.params.prompts
    by_band = prompts.image_bands.format(bands=setting.params.images.bands)
    for prompt in setting.prompts("crowd"):
        if prompt.stimulus["condition"] == "partitioned":
            yield {"condition": "partitioned"} | ask(setting, setting.prompt(prompt.stimulus, closing=by_band))
        else:
            steps = setting.prompt(prompt.stimulus, closing=prompts.image_steps)
            yield {"condition": "plain"} | ask(setting, prompt)
            reasoned = Answer(steps.clean, reasoning_tokens, last=True)
            yield {"condition": "cot"} | ask(setting, steps) | {"answer": reasoned}


def examples(setting: ImageSetting) -> Iterator[Row]:
    """Figure 8: yield the image with the most objects of each kind."""
    kinds = {}
    for row in sorted(setting.stimuli, key=lambda row: row["n"]):
        named = {"accuracy": row["category"], "sizes": row["condition"], "crowd": f"crowd, {row['condition']}"}
        kinds[named.get(row["set"], "one object a token")] = row
    return ({"kind": kind, "n": row["n"], "png": row["image"]["bytes"]} for kind, row in sorted(kinds.items()))


def lists(job: Job) -> Tables:
    """Measure the accuracy on lists."""
    setting = TextSetting.of(job)
    tables = setting.step("questions", by_question)
    if job.key in job.profile.models.lists:
        tables |= setting.step("separators", by_separator)
    return tables


def images(job: Job) -> Tables:
    """Measure the accuracy on images."""
    setting = ImageSetting.of(job)
    tables = setting.step("questions", by_question) | setting.step("sizes", by_size)
    tables |= setting.step("crowds", crowds, job.profile.images.reasoning_tokens)
    return tables | setting.step("examples", examples)
