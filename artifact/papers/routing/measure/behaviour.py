"""Section 4 and the appendices: what the model answers."""

from collections.abc import Iterator

import pandas as pd

from artifact.base.near_ties import Reading
from artifact.base.progress import progress
from artifact.base.replies import last_integer
from artifact.papers.routing.measure.task import RepeatedTokenTask
from artifact.papers.routing.params import full_seeds
from artifact.papers.routing.stimuli import Case
from artifact.patching.engine import Row
from artifact.patching.runs import Reply, Run
from artifact.study.experiment import Job, Tables
from artifact.study.steps import joined


def answers(task: RepeatedTokenTask, title: str, cases: list[Case], max_tokens: int) -> Iterator[Row]:
    """Yield the model's answer to each distinct case."""
    for case in progress(title, dict.fromkeys(cases)):
        yield task.labels(case) | {"max_tokens": max_tokens} | task.answer(case, max_tokens).answer_columns()


def sweeps(task: RepeatedTokenTask) -> Iterator[Row]:
    """Sections 4.2 and 5.4: vary the delimiter and the edge cases, then the wording, word, length and intruders."""
    cases, n = task.cases, task.failing_n
    variants = [case for named in (cases.phases(), cases.formats(n), cases.edges()) for case in named.values()]
    swept = [case for named in (cases.paraphrases(n), cases.symbols(n), cases.lengths()) for case in named.values()]
    yield from answers(task, "variants", variants, task.method.answer_tokens)
    yield from answers(task, "sweeps", swept + cases.intruder_sweeps(), task.method.sweep_tokens)


def chain_of_thought(task: RepeatedTokenTask, max_tokens: int) -> pd.DataFrame:
    """Appendix C: ask for a chain of thought, and take its last integer as the answer."""
    rows = []
    for name, case in progress("chain of thought", task.cases.reasoning(task.failing_n).items()):
        tokens = task.runner.read(Reply(Run(task.prompt(case)), max_tokens, repetition_penalty=task.penalty))
        reply, finished = task.model.chat.decode(tokens), tokens[-1] in task.model.stop_tokens
        answer = Reading(last_integer(reply), reply=reply)
        rows.append(task.labels(case) | {"name": name, "finished": finished} | answer.answer_columns())
    return pd.DataFrame(rows, columns=["case", "n", "runs", "name", "finished", "value", "ties", "reply"])


def phases(task: RepeatedTokenTask) -> Iterator[Row]:
    """Section 4.1: ask P1, P2 and P3, with spaces and with commas."""
    return answers(task, "P1 to P3", list(task.cases.phases().values()), task.method.answer_tokens)


def payload_tokens(task: RepeatedTokenTask) -> Iterator[Row]:
    """Section 4.1: count the tokens of P1's list when it is tokenised without the rest of the prompt."""
    stimulus = task.stimulus(task.cases.p1())
    payload = stimulus["message"][stimulus["spans"][0][0] : stimulus["spans"][-1][1]]
    tokens = len(task.model.chat.tokenizer.encode(payload, add_special_tokens=False))
    yield task.labels(task.cases.p1()) | {"failing_n": task.failing_n, "payload_tokens": tokens}


def measure(job: Job) -> Tables:
    """Measure again under each seed. Decoding is greedy, so seeds differ only if the device is not deterministic."""
    parts = []
    for seed in job.profile.seeds:
        task = RepeatedTokenTask(job, seed)
        parts.append(task.step("phases", phases))
        if seed in full_seeds(job.profile):
            parts.append(task.step("answers", sweeps))
            parts.append(task.step("reasoning", chain_of_thought, job.profile.routing.reasoning_tokens))
            parts.append(task.step("setup", payload_tokens))
    return joined(parts)
