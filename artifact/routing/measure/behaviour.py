"""What the model answers: section 4 and the appendices."""

import pandas as pd

from artifact.job import Job, Tables
from artifact.models import exact
from artifact.progress import progress
from artifact.readings import Reading, last_integer
from artifact.routing.measure.subject import Subject, for_seeds
from artifact.routing.params import full_seeds
from artifact.routing.stimuli import Case


def answers(subject: Subject, title: str, cases: list[Case], max_tokens: int) -> pd.DataFrame:
    return pd.DataFrame(
        {"case": case.id, "max_tokens": max_tokens, **subject.answer(case, max_tokens).columns()}
        for case in progress(title, dict.fromkeys(cases))
    )


def sweeps(subject: Subject) -> pd.DataFrame:
    """Vary the delimiter and try the edge cases. Then, in shorter replies, the wording, word, length and intruders."""
    cases, n, method = subject.cases, subject.failing_n, subject.method
    variants = [case for named in (cases.phases(), cases.formats(n), cases.edges()) for case in named.values()]
    swept = [case for named in (cases.paraphrases(n), cases.symbols(n), cases.lengths()) for case in named.values()]
    swept += [case for sweep in (cases.positions(), *cases.thresholds().values()) for case in sweep]
    return pd.concat(
        [
            answers(subject, "variants", variants, method.answer_tokens),
            answers(subject, "sweeps", swept, method.sweep_tokens),
        ]
    )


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
        tables = {
            "phases": answers(subject, "P1 to P3", list(subject.cases.phases().values()), subject.method.answer_tokens)
        }
        if subject.seed in full_seeds(job.profile):
            tables["answers"] = sweeps(subject)
            tables["reasoning"] = chain_of_thought(subject, job.profile.routing.reasoning_tokens)
            tables["setup"] = pd.DataFrame(
                [{"failing_n": subject.failing_n, "payload_tokens": payload_tokens(subject)}]
            )
        return tables

    return for_seeds(job, job.profile.seeds, one_seed)
