"""Short spellings of the unpacked runner's calls."""

from artifact.patching.runs import Answer, Reply, Run
from artifact.patching.unpacked import UnpackedRunner


def trace(model, run):
    return UnpackedRunner(model).trace(run if isinstance(run, Run) else Run(run))


def generate(model, prompt, max_tokens, penalty):
    return list(UnpackedRunner(model).read(Reply(Run(prompt), max_tokens, repetition_penalty=penalty)))


def answer(model, prompt, max_tokens, penalty, tie_window):
    return UnpackedRunner(model, tie_window=tie_window).read(
        Answer(Run(prompt), max_tokens, repetition_penalty=penalty)
    )
