"""Pairs of prompts, with the tokens that line up in them and the two answers that tell them apart."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from artifact.base.errors import Caution, UsageError
from artifact.models.prompts import Chat, Prompt
from artifact.patching.engine import Engine
from artifact.patching.runs import AnswerTokens, LogitDifference, Run, Swap, TokenProbability

ALIKE = 0.1  # Logits. A share of a smaller gap says little, and in bf16 is mostly rounding.
# An answer is mistyped if, with one space more or less or as a token id, it has such a probability and so many times
# its own. A number is seldom the id of a likely token by chance, so that takes less.
LIKELY, LIKELY_AS_ID, TIMES_LIKELIER = 0.05, 0.001, 100
IMPLAUSIBLE = 1e-5  # For each token. That is about chance, in a real vocabulary.
FIRST_WORD_ID = 256  # Smaller ids are mostly punctuation, which is likely after any prompt, and also common as counts.
NAMED = 5


class Component(NamedTuple):
    """What one patch covers. Layers count from 0."""

    site: str
    layer: int
    unit: int | None = None  # A head or a neuron.
    position: int | None = None  # None is every token that lines up. From the end, it is negative.


@dataclass(frozen=True)
class Pair:
    name: str = field(compare=False)  # Where it came from, for messages.
    source: Prompt
    target: Prompt
    right: AnswerTokens
    wrong: AnswerTokens
    positions: range  # Those that line up. They are negative where the prompts line up at their ends.
    answers: tuple[str, str] = field(compare=False)

    @classmethod
    def of(cls, chat: Chat, name: str, row: Sequence[Any], encode: Callable[[Any], Prompt], last: int | None) -> "Pair":
        """Take a source, a target and two answers. With `last`, so many tokens at the prompts' ends line up."""
        try:
            return cls._of(chat, name, [*map(encode, row[:2])], *row[2:], last=last)
        except UsageError as error:
            raise UsageError(f"{name}: {error}") from None

    @classmethod
    def _of(cls, chat: Chat, name: str, prompts: list[Prompt], right: str, wrong: str, *, last: int | None) -> "Pair":
        (source, answers), (target, others) = (chat.before_answers(prompt, right, wrong) for prompt in prompts)
        right, wrong = answers
        lengths = f"The source has {len(source)} tokens and the target {len(target)}"
        if last is None and len(source) != len(target):
            raise UsageError(
                f"{lengths}, so they do not line up. Reword one, or patch only the tokens at their ends with --last N "
                "(`last=` in Python)."
            )
        if last is not None and not 0 < last <= min(len(source), len(target)):
            raise UsageError(f"{lengths}, so the last {last} cannot be patched. Ask for from 1 to the smaller number.")
        if (source.ids, source.image) == (target.ids, target.image):
            raise UsageError("The source and the target are the same, so they score alike. Change one.")
        spelt = {tokens_of_answers(chat, prompt, right, wrong) for prompt in (source, target)}
        if len(spelt) > 1 or answers != others:
            raise UsageError("The answers take other tokens after each prompt. End both prompts alike.")
        pair = cls(name, source, target, *spelt.pop(), range(-last, 0) if last else range(len(target)), (right, wrong))
        pair.ends()  # Refuses answers that no token tells apart.
        return pair

    def score(self, run: Run) -> LogitDifference:
        return LogitDifference(run, self.right, self.wrong)

    def ends(self) -> tuple[LogitDifference, LogitDifference]:
        """Return the scores of the source and the target."""
        return self.score(Run(self.source)), self.score(Run(self.target))

    def at(self, prompt: Prompt, position: int | None = None) -> tuple[int, ...]:
        if position is not None and position not in self.positions:
            raise UsageError(f"{self.name} has no position {position} that lines up. Use the pairs that were ranked.")
        return tuple(each % len(prompt) for each in (self.positions if position is None else [position]))

    def patched(self, components: Iterable[Component]) -> LogitDifference:
        """Return the target's score when these components have their values in the source."""
        swaps = (
            Swap(
                self.at(self.target, position),
                (layer,),
                Run(self.source),
                self.at(self.source, position),
                False,
                site=site,
                units=None if unit is None else (unit,),
            )
            for site, layer, unit, position in components
        )
        return self.score(Run(self.target, tuple(swaps)))


def tokens_of_answers(chat: Chat, prompt: Prompt, right: str, wrong: str) -> tuple[AnswerTokens, AnswerTokens]:
    """Return both answers' tokens. Where one number is how the other begins, as 1 and 10, no digit may follow it."""

    def spelt(own: str, other: str) -> AnswerTokens:
        tokens, others = chat.tokens_after(own, prompt.ending), chat.tokens_after(other, prompt.ending)
        begins = others[: len(tokens)] == tokens and (own[-1:] + other[len(own) :][:1]).isdecimal() and own != other
        return (*tokens, None) if begins else tokens

    return spelt(right, wrong), spelt(wrong, right)


def check(engine: Engine, pairs: Sequence[Pair]) -> None:
    """Refuse what would make a scan mean nothing, before it is run."""
    gaps, unlikely = [], []
    for pair in pairs:
        chat, source = engine.model.chat, Run(pair.source)
        own = [TokenProbability(source, chat.tokens_after(text, pair.source.ending)) for text in pair.answers]
        slips = {TokenProbability(source, slip.tokens): slip for slip in _possible_slips(chat, pair)}
        try:
            read = engine.read([*pair.ends(), *own, *slips])
        except UsageError as error:  # A prompt is too long.
            raise type(error)(f"{pair.name}: {error}") from None
        as_typed = dict(zip(pair.answers, map(read.__getitem__, own), strict=True))
        for meant in sorted(slips, key=read.__getitem__, reverse=True):
            if read[meant] > max((slip := slips[meant]).likely, TIMES_LIKELIER * max(as_typed.values())):
                raise UsageError(
                    f"{pair.name}: the model gives {slip.typed!r} a probability of {as_typed[slip.typed]:.1g}, and "
                    f"{slip.meant!r} one of {read[meant]:.2g}. {slip.advice}"
                )
        if all(read[answer] < IMPLAUSIBLE ** len(answer.tokens) for answer in own):
            unlikely.append(pair.name)
        gaps.append(np.subtract(*map(read.__getitem__, pair.ends())))
    require_gap(pairs, gaps)
    if unlikely:
        warnings.warn(
            f"After the source, both answers have a probability under {IMPLAUSIBLE:g} a token in {len(unlikely)} of "
            f"the pairs, such as {unlikely[0]}. Check that they are text, and not another model's token ids.",
            Caution,
            stacklevel=1,
        )
    if alike := _named(pairs, gaps):
        warnings.warn(
            f"The source does not favour the right answer by {ALIKE} logits more than the target does in {alike}. "
            "Those pairs count in the means like any other.",
            Caution,
            stacklevel=1,
        )


class _Slip(NamedTuple):
    """What an answer may have been meant as."""

    typed: str
    meant: str
    tokens: AnswerTokens
    likely: float  # The probability from which it is believed.
    advice: str


def _possible_slips(chat: Chat, pair: Pair) -> Iterator[_Slip]:
    for typed in pair.answers:
        if meant := typed[1:] if typed[0] == " " else f" {typed}":
            advice = f"A leading space makes another token, so write it as {meant!r}."
            yield _Slip(typed, meant, chat.tokens_after(meant, pair.source.ending), LIKELY, advice)
        if typed.strip().isdecimal() and FIRST_WORD_ID <= int(typed) < len(chat.tokenizer):
            advice = "The first is the token id of the second. Write the answers as text."
            yield _Slip(typed, chat.tokenizer.decode([int(typed)]), (int(typed),), LIKELY_AS_ID, advice)


def require_gap(pairs: Sequence[Pair], gaps: Sequence[float]) -> None:
    for pair in (pair for pair, gap in zip(pairs, gaps, strict=True) if not np.isfinite(gap)):
        raise UsageError(f"{pair.name}: the model's score is not finite. Try fp32, or other answers.")
    if abs(np.mean(gaps)) < ALIKE:
        raise UsageError(
            f"The sources and the targets score alike, {np.mean(gaps):.3f} logits apart on average, so a patch has "
            f"nothing to recover. Mend or remove {_named(pairs, gaps)}. `right` is the answer to the source."
        )


def _named(pairs: Sequence[Pair], gaps: Sequence[float]) -> str:
    names = [f"{pair.name} ({gap:.2f})" for pair, gap in zip(pairs, gaps, strict=True) if gap < ALIKE]
    return "; ".join(names[:NAMED]) + (f" and {len(names) - NAMED} more" if names[NAMED:] else "")
