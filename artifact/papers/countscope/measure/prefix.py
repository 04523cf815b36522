"""Whether a model's reply begins with a number. If it does not, every P(n) is read from the distribution's tail."""

import json
import shlex
import warnings
from typing import TYPE_CHECKING

import torch

from artifact.base.errors import Caution
from artifact.patching.runs import States

if TYPE_CHECKING:
    from artifact.papers.countscope.measure.setting import Setting

ENOUGH = 0.5  # Of the first token's probability.
LENGTHS, NUMBERS = (3, 5), range(21)
PREFIXES = ("", " ", "The answer is ", "There are ", "Answer: ", "The count is ", "<think>\n\n</think>\n\n")


def on_numbers(setting: "Setting", prefixes: tuple[str, ...]) -> dict[str, float]:
    """Return how much probability falls on any number after each prefix. Whether the number is right plays no part."""
    model, found = setting.model, dict.fromkeys(prefixes, 0.0)
    runs = [(prefix, setting.opening_with(prefix).example(n).clean) for n in LENGTHS for prefix in prefixes]
    last = {run: States.at_end(run) for _, run in runs}
    states = setting.engine.read(last.values())
    for prefix, run in runs:
        p = model.unembed(torch.from_numpy(states[last[run]][-1]).to(model.dtype)).softmax(dim=-1)
        found[prefix] += float(p[[*{model.chat.tokens_after(n, run.prompt.ending)[0] for n in NUMBERS}]].sum()) / len(
            LENGTHS
        )
    return found


def check_prefix(setting: "Setting", listed_as: str | None = None) -> None:
    """`listed_as` is the model's key, if it is one of params.yaml. --answer-prefix serves only a researcher's own."""
    (share,) = on_numbers(setting, (setting.answer_prefix,)).values()
    if share >= ENOUGH:
        return
    best, best_share = max(on_numbers(setting, PREFIXES).items(), key=lambda tried: tried[1])
    remedy = (
        f"Of the {len(PREFIXES)} prefixes that were tried, the best is {shell_word(best)}, with only {best_share:.2f}."
    )
    if best_share >= ENOUGH:
        change = shlex.quote(f"countscope.answer_prefix.{listed_as}={json.dumps(best)}")
        flag = f"--set {change}" if listed_as else f"--answer-prefix {shell_word(best)}"
        remedy = f"With {flag} it is {best_share:.2f}."
    said = f"Only {share:.2f} of the probability falls on any number where P(n) is read, so those values mean little."
    warnings.warn(f"{said} {remedy}", Caution, stacklevel=2)


def shell_word(text: str) -> str:
    return f"${text!r}" if "\n" in text else f'"{text}"'
