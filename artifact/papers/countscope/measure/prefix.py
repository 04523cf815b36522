"""Check that a model's reply begins with a number.

P(n) is read at the reply's first token. If the model prefers to begin with "There are", every P(n) comes from the tail
of the distribution and means little. The fix is an answer prefix: text that is written at the start of the reply.
"""

import json
import shlex
import warnings
from collections.abc import Callable

import torch

from artifact.base.errors import Caution
from artifact.patching.engine import Engine
from artifact.patching.runs import Run, States

ENOUGH = 0.5  # The share of the first token's probability that must fall on numbers.
LENGTHS, NUMBERS = (3, 5), range(21)
PREFIXES = ("", " ", "The answer is ", "There are ", "Answer: ", "The count is ", "<think>\n\n</think>\n\n")


def on_numbers(engine: Engine, ask: Callable[[int, str], Run], prefixes: tuple[str, ...]) -> dict[str, float]:
    """Return how much probability falls on any number after each prefix, whether or not that number is right."""
    model, shares = engine.model, dict.fromkeys(prefixes, 0.0)
    readouts = [(prefix, States.at_end(ask(n, prefix))) for n in LENGTHS for prefix in prefixes]
    states = engine.read(readout for _, readout in readouts)
    for prefix, readout in readouts:
        p = model.unembed(torch.from_numpy(states[readout][-1]).to(model.dtype)).softmax(dim=-1)
        first_tokens = {model.chat.tokens_after(n, readout.run.prompt.ending)[0] for n in NUMBERS}
        shares[prefix] += float(p[[*first_tokens]].sum()) / len(LENGTHS)
    return shares


def check_prefix(engine: Engine, ask: Callable[[int, str], Run], prefix: str, listed_as: str | None) -> None:
    """Warn if too little probability falls on numbers, and suggest a better answer prefix if there is one.

    `ask(n, prefix)` returns a run that asks about n items, and whose reply begins with that prefix.

    `listed_as` is the model's key if params.yaml lists it. The suggestion is then `--set`, because `--answer-prefix`
    applies only to models that the user brings.
    """
    (share,) = on_numbers(engine, ask, (prefix,)).values()
    if share >= ENOUGH:
        return
    best, best_share = max(on_numbers(engine, ask, PREFIXES).items(), key=lambda tried: tried[1])
    fix = f"Of the {len(PREFIXES)} prefixes that were tried, the best is {_quoted(best)}, with only {best_share:.2f}."
    if best_share >= ENOUGH:
        change = shlex.quote(f"countscope.answer_prefix.{listed_as}={json.dumps(best)}")
        flag = f"--set {change}" if listed_as else f"--answer-prefix {_quoted(best)}"
        fix = f"With {flag} it is {best_share:.2f}."
    cause = f"Only {share:.2f} of the probability falls on any number where P(n) is read, so those values mean little."
    warnings.warn(f"{cause} {fix}", Caution, stacklevel=2)


def _quoted(text: str) -> str:
    return f"${text!r}" if "\n" in text else f'"{text}"'
