"""Section 4 and the appendices: what the model answers."""

import pandas as pd

from artifact.base.progress import progress
from artifact.base.readings import Reading, last_integer
from artifact.models import exact
from artifact.papers.routing.measure.task import RepeatedTokenTask, for_seeds
from artifact.papers.routing.params import full_seeds
from artifact.papers.routing.stimuli import Case
from artifact.study.experiment import Job, Tables


def answers(task: RepeatedTokenTask, title: str, cases: list[Case], max_tokens: int) -> pd.DataFrame:
    return pd.DataFrame(
        {"case": case.id, "max_tokens": max_tokens, **task.answer(case, max_tokens).columns()}
        for case in progress(title, dict.fromkeys(cases))
    )


def sweeps(task: RepeatedTokenTask) -> pd.DataFrame:
    """Sections 4.2 and 5.4: vary the delimiter and the edge cases, then the wording, word, length and intruders."""
    cases, n, method = task.cases, task.failing_n, task.method
    variants = [case for named in (cases.phases(), cases.formats(n), cases.edges()) for case in named.values()]
    swept = [case for named in (cases.paraphrases(n), cases.symbols(n), cases.lengths()) for case in named.values()]
    swept += [case for sweep in (cases.positions(), *cases.thresholds().values()) for case in sweep]
    return pd.concat(
        [
            answers(task, "variants", variants, method.answer_tokens),
            answers(task, "sweeps", swept, method.sweep_tokens),
        ]
    )


def chain_of_thought(task: RepeatedTokenTask, max_tokens: int) -> pd.DataFrame:
    """Appendix C: ask for a chain of thought, and take its last integer."""
    rows = []
    for name, case in progress("chain of thought", task.cases.reasoning(task.failing_n).items()):
        tokens = exact.generate(task.model, task.prompt(case), max_tokens, task.penalty)
        reply, finished = task.model.chat.decode(tokens), tokens[-1] in task.model.stop_tokens
        rows.append({"name": name, "reply": reply, "finished": finished, **Reading(last_integer(reply)).columns()})
    return pd.DataFrame(rows, columns=["name", "reply", "finished", "value", "ties"])


def payload_tokens(task: RepeatedTokenTask) -> int:
    """Section 4.1: return the number of tokens in P1's list, tokenised alone."""
    stimulus = task.stimulus(task.cases.p1())
    payload = stimulus["message"][stimulus["spans"][0][0] : stimulus["spans"][-1][1]]
    return len(task.model.chat.tokenizer.encode(payload, add_special_tokens=False))


def measure(job: Job) -> Tables:
    def one_seed(task: RepeatedTokenTask) -> Tables:
        tables = {"phases": answers(task, "P1 to P3", list(task.cases.phases().values()), task.method.answer_tokens)}
        if task.seed in full_seeds(job.profile):
            tables["answers"] = sweeps(task)
            tables["reasoning"] = chain_of_thought(task, job.profile.routing.reasoning_tokens)
            tables["setup"] = pd.DataFrame([{"failing_n": task.failing_n, "payload_tokens": payload_tokens(task)}])
        return tables

    return for_seeds(job, job.profile.seeds, one_seed)
