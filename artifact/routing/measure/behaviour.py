"""What the model answers: section 4 and the appendices."""

import pandas as pd

from artifact.job import Job, Tables
from artifact.models import exact
from artifact.progress import progress
from artifact.readings import Reading, last_integer
from artifact.routing.measure.subject import Subject, for_seeds, full_seeds
from artifact.routing.stimuli import Case


def answers(subject: Subject, title: str, cases: list[Case], max_tokens: int | None = None) -> pd.DataFrame:
    return pd.DataFrame(
        {"case": case.id, **subject.answer(case, max_tokens).columns()} for case in progress(title, cases)
    )


def sweeps(subject: Subject) -> pd.DataFrame:
    """Vary the wording, the word and the delimiter; then the length and the intruders."""
    cases, n = subject.cases, subject.failing_n
    variants = [cases.phases(), cases.paraphrases(n), cases.symbols(n), cases.formats(n), cases.edges()]
    swept = [cases.lengths().values(), cases.positions(), *cases.thresholds().values()]
    asked = answers(subject, "variants", [case for named in variants for case in named.values()])
    short = answers(subject, "sweeps", [case for sweep in swept for case in sweep], subject.method.sweep_tokens)
    return pd.concat([asked, short]).drop_duplicates("case")


def chain_of_thought(subject: Subject, max_tokens: int) -> pd.DataFrame:
    rows = []
    for name, case in progress("chain of thought", subject.cases.reasoning(subject.failing_n).items()):
        tokens = exact.generate(subject.model, subject.prompt(case), max_tokens, subject.penalty)
        reply, finished = subject.model.chat.decode(tokens), tokens[-1] in subject.model.stop_tokens
        rows.append({"name": name, "reply": reply, "finished": finished, **Reading(last_integer(reply)).columns()})
    return pd.DataFrame(rows, columns=["name", "reply", "finished", "value", "ties"])


def payload_tokens(subject: Subject) -> int:
    """The length of P1's list, tokenised alone."""
    stimulus = subject.stimulus(subject.cases.p1())
    payload = stimulus["message"][stimulus["spans"][0][0] : stimulus["spans"][-1][1]]
    return len(subject.model.chat.tokenizer.encode(payload, add_special_tokens=False))


def measure(job: Job) -> Tables:
    def one_seed(subject: Subject) -> Tables:
        tables = {"phases": answers(subject, "P1 to P3", list(subject.cases.phases().values()))}
        if subject.seed in full_seeds(job):
            tables["answers"] = sweeps(subject)
            tables["reasoning"] = chain_of_thought(subject, job.profile.routing.reasoning_tokens)
            tables["setup"] = pd.DataFrame(
                [{"failing_n": subject.failing_n, "payload_tokens": payload_tokens(subject)}]
            )
        return tables

    return for_seeds(job, job.profile.seeds, one_seed)
