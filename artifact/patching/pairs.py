"""Pairs of prompts for activation patching, and the checks that a pair can give a meaningful result.

A pair has a *source*, which the model should answer with `right`, and a *target*, which it should not. For example:
"The capital of France is" and "The capital of Italy is", with the answers " Paris" and " Rome". A run's score is
log P(right) − log P(wrong). Patching copies activations from the source into the target, and measures how far the
target's score moves toward the source's. The difference between those two scores is the pair's *gap*.

A pair may also have several right and wrong answers, whose probabilities are summed, or a metric of the user's own.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import permutations
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from artifact.base.errors import Caution, UsageError
from artifact.models.model import Model
from artifact.models.prompts import Chat, Prompt
from artifact.patching.engine import Engine
from artifact.patching.runs import (
    AnswerTokens,
    LogitDifference,
    OfLogits,
    Readout,
    Run,
    SetDifference,
    Swap,
    TokenProbability,
)

ALIKE = 0.1  # The smallest useful gap, in logits. A share of a smaller one says little, and in bf16 is mostly rounding.
# An answer counts as mistyped if another reading of it is likely, and also far likelier than the answer as typed. The
# other readings have one leading space more or less, or take a number as a token id. A number is seldom the id of a
# likely token by chance, so that reading needs a lower probability.
LIKELY, LIKELY_AS_ID, TIMES_LIKELIER = 0.05, 0.001, 100
IMPLAUSIBLE = 1e-5  # A probability for each token of an answer. It is about chance, in a real vocabulary.
FIRST_WORD_ID = 256  # Smaller ids are mostly punctuation, which is likely after any prompt, and also common as counts.
PAIRS_NAMED = 5  # A message names at most this many pairs.
Metric = Callable[[Tensor, list[Any], list[Any]], Any]  # Of the logits, and the right and the wrong answers' token ids.


class Component(NamedTuple):
    """What one patch covers: a site in one layer, given by its index from 0, and perhaps one unit or position."""

    site: str
    layer: int
    unit: int | None = None  # A head or a neuron.
    position: int | None = None  # None is all the aligned tokens. Negative positions count from the end.


@dataclass(frozen=True)
class Pair:
    """A tokenised source and target, with the right and the wrong answers to the source."""

    name: str = field(compare=False)  # Where it came from, for messages.
    source: Prompt
    target: Prompt
    rights: tuple[AnswerTokens, ...]
    wrongs: tuple[AnswerTokens, ...]
    positions: range  # The aligned tokens. They are negative if the prompts are aligned at their ends.
    answers: tuple[str, ...] = field(compare=False)  # Those that were given as text.
    metric: Metric | None = None

    @classmethod
    def of(
        cls,
        model: Model,
        name: str,
        row: Sequence[Any],
        encode: Callable[[Any], Prompt],
        last: int | None,
        metric: Metric | None = None,
    ) -> "Pair":
        """Make a pair from a row as `pairs_file` reads it. With `last`, only that many final tokens are aligned."""
        try:
            return cls._of(model, name, [*map(encode, row[:2])], row[2:], last, metric)
        except UsageError as error:
            raise UsageError(f"{name}: {error}") from None

    @classmethod
    def _of(
        cls,
        model: Model,
        name: str,
        prompts: list[Prompt],
        given: Sequence[Any],
        last: int | None,
        metric: Metric | None,
    ) -> "Pair":
        rights, wrongs = ([answers] if isinstance(answers, str) else answers for answers in given)
        (source, texts, tokens), (target, *same) = (_with_answers(model, prompt, rights + wrongs) for prompt in prompts)
        aligned = _aligned_positions(source, target, last)
        if same != [texts, tokens]:
            raise UsageError("The answers are tokenised differently after the two prompts. End both prompts alike.")
        for (one, start), (other, whole) in permutations(zip(rights + wrongs, tokens, strict=True), 2):
            if whole[: len(start)] == start:
                cause = "is given twice" if one == other else f"is how {other!r} begins"
                raise UsageError(f"The answer {one!r} {cause}, so no token tells them apart. Change or remove one.")
        if not (metric is None or callable(metric)):
            raise UsageError(f"A metric is a function, as in `lambda logits, right, wrong: ...`, and not {metric!r}.")
        if metric and any(len(answer) > 1 for answer in tokens):
            raise UsageError("A metric gets the logits of one token, so each answer must be one token.")
        model.require_context_length(max(len(source), len(target)) + max(map(len, tokens), default=1) - 1)
        return cls(name, source, target, tokens[: len(rights)], tokens[len(rights) :], aligned, texts, metric)

    def score(self, run: Run) -> Readout:
        """Return the readout of the score after a run."""
        if self.metric:
            return OfLogits(run, self._metric_of_logits)
        if len(self.rights) == len(self.wrongs) == 1:
            return LogitDifference(run, *self.rights, *self.wrongs)
        return SetDifference(run, self.rights, self.wrongs)

    def _metric_of_logits(self, logits: Tensor) -> Tensor:
        assert self.metric
        value = self.metric(logits.clone(), *([answer[0] for answer in some] for some in (self.rights, self.wrongs)))
        if not isinstance(value, Tensor | Real) or torch.as_tensor(value).numel() != 1:
            raise UsageError(f"The metric must return one number, not {value!r:.60}.")
        return torch.as_tensor(value).reshape(())

    def ends(self) -> tuple[Readout, Readout]:
        """Return the readouts of the scores of the source and the target, without any patch."""
        return self.score(Run(self.source)), self.score(Run(self.target))

    def at(self, prompt: Prompt, position: int | None = None) -> tuple[int, ...]:
        """Return where one aligned position, or by default each of them, lies in the source or the target."""
        if position is not None and position not in self.positions:
            raise UsageError(f"{self.name} has no position {position} that lines up. Use the pairs that were ranked.")
        first, count = (self.positions.start, len(self.positions)) if position is None else (position, 1)
        return tuple(range(first % len(prompt), first % len(prompt) + count))

    def patched(self, components: Iterable[Component]) -> Readout:
        """Return the readout of the target's score, with these components' activations taken from the source."""
        source = Run(self.source)
        swaps = (
            Swap(
                self.at(self.target, position),
                (layer,),
                source,
                self.at(self.source, position),
                rescale=False,
                site=site,
                units=None if unit is None else (unit,),
            )
            for site, layer, unit, position in components
        )
        return self.score(Run(self.target, tuple(swaps)))


def _aligned_positions(source: Prompt, target: Prompt, last: int | None) -> range:
    lengths = f"The source has {len(source)} tokens and the target {len(target)}"
    if last is None and len(source) != len(target):
        raise UsageError(
            f"{lengths}, so they do not line up. Reword one, or patch only the tokens at their ends with --last N "
            "(`last=` in Python)."
        )
    if last is not None and not 0 < last <= min(len(source), len(target)):
        raise UsageError(f"{lengths}, so the last {last} cannot be patched. Choose from 1 to the shorter length.")
    if (source.ids, source.image) == (target.ids, target.image):
        raise UsageError("The source and the target are the same, so they score alike. Change one.")
    return range(-last, 0) if last else range(len(target))


def _with_answers(model: Model, prompt: Prompt, answers: list[Any]) -> tuple[Prompt, tuple[str, ...], tuple]:
    """Return the prompt and the answers' texts as `before_answers` gives them, and each answer's tokens."""
    if not (texts := [answer for answer in answers if isinstance(answer, str)]):
        size = len(model.network.get_output_embeddings().weight)
        if outside := [token for answer in answers for token in answer if token not in range(size)]:
            raise UsageError(f"The token id {outside[0]} is not among the model's, 0 to {size - 1}.")
        return prompt, (), tuple(map(tuple, answers))
    prompt, moved = model.chat.before_answers(prompt, *texts)
    return prompt, moved, tokens_of_answers(model.chat, prompt, *moved)


def tokens_of_answers(chat: Chat, prompt: Prompt, *answers: str) -> tuple[AnswerTokens, ...]:
    """Return each answer's tokens. If one number is a prefix of another, as 1 is of 10, no digit may follow it."""
    tokens = {answer: chat.tokens_after(answer, prompt.ending) for answer in answers}

    def goes_on(answer: str, rival: str) -> bool:
        is_prefix = tokens[rival][: len(tokens[answer])] == tokens[answer] and answer != rival
        return is_prefix and (answer[-1:] + rival[len(answer) :][:1]).isdecimal()

    return tuple(
        (*tokens[answer], None) if any(goes_on(answer, rival) for rival in answers) else tokens[answer]
        for answer in answers
    )


def check(engine: Engine, pairs: Sequence[Pair]) -> None:
    """Run each pair once. Refuse mistyped answers and too small a mean gap, and warn of doubtful pairs."""
    chat, gaps, unlikely = engine.model.chat, [], []
    asked = [(pair, *_plausibility_readouts(chat, pair)) for pair in pairs]
    results = engine.read(
        readout for pair, answers, typos in asked for readout in (*pair.ends(), *answers.values(), *typos)
    )
    for pair, answers, typos in asked:
        as_typed = {text: results[answer] for text, answer in answers.items()}
        for meant in sorted(typos, key=results.__getitem__, reverse=True):
            if results[meant] > max((typo := typos[meant]).likely, TIMES_LIKELIER * max(as_typed.values())):
                raise UsageError(
                    f"{pair.name}: the model gives {typo.typed!r} a probability of {as_typed[typo.typed]:.1g}, and "
                    f"{typo.meant!r} one of {results[meant]:.2g}. {typo.advice}"
                )
        if answers and all(results[answer] < IMPLAUSIBLE ** len(answer.tokens) for answer in answers.values()):
            unlikely.append(pair.name)
        gaps.append(np.subtract(*(results[score] for score in pair.ends())))
    require_gap(pairs, gaps)
    if unlikely:
        warnings.warn(
            f"After the source, all answers have a probability under {IMPLAUSIBLE:g} a token in {len(unlikely)} of "
            f"the pairs, such as {unlikely[0]}. Check that they are text, and not another model's token ids.",
            Caution,
            stacklevel=1,
        )
    if not pairs[0].metric and (alike := _small_gaps(pairs, gaps)):
        warnings.warn(
            f"The source does not favour the right answer by {ALIKE} logits more than the target does in {alike}. "
            "Those pairs count in the means like any other.",
            Caution,
            stacklevel=1,
        )


class _Typo(NamedTuple):
    """Another reading of an answer, which the user may have meant."""

    typed: str
    meant: str
    tokens: AnswerTokens
    likely: float  # The probability above which this reading counts as likely.
    advice: str


def _plausibility_readouts(chat: Chat, pair: Pair) -> tuple[dict[str, TokenProbability], dict[TokenProbability, _Typo]]:
    """Return the readouts of the answers as typed, and of the other readings of them."""
    source = Run(pair.source)
    answers = {text: TokenProbability(source, chat.tokens_after(text, pair.source.ending)) for text in pair.answers}
    return answers, {TokenProbability(source, typo.tokens): typo for typo in _possible_typos(chat, pair)}


def _possible_typos(chat: Chat, pair: Pair) -> Iterator[_Typo]:
    for typed in pair.answers:
        if meant := typed[1:] if typed[0] == " " else f" {typed}":
            advice = f"A leading space makes another token, so write it as {meant!r}."
            yield _Typo(typed, meant, chat.tokens_after(meant, pair.source.ending), LIKELY, advice)
        if typed.strip().isdecimal() and FIRST_WORD_ID <= int(typed) < len(chat.tokenizer):
            advice = "The first is the token id of the second. Write the answers as text."
            yield _Typo(typed, chat.tokenizer.decode([int(typed)]), (int(typed),), LIKELY_AS_ID, advice)


def require_gap(pairs: Sequence[Pair], gaps: Sequence[float]) -> None:
    """Refuse pairs whose mean gap is too small, or not finite, because a scan's results are shares of that gap."""
    if broken := [pair for pair, gap in zip(pairs, gaps, strict=True) if not np.isfinite(gap)]:
        raise UsageError(f"{broken[0].name}: the model's score is not finite. Try fp32, or other answers.")
    if pairs[0].metric and abs(np.mean(gaps)) <= 1e-4 * np.mean(np.abs(gaps)):
        raise UsageError(
            "The metric is the same for the sources as for the targets, so a patch has nothing to recover."
        )
    if not pairs[0].metric and abs(np.mean(gaps)) < ALIKE:
        raise UsageError(
            f"The sources and the targets score alike, {np.mean(gaps):.3f} logits apart on average, so a patch has "
            f"nothing to recover. Fix or remove {_small_gaps(pairs, gaps)}. `right` is the answer to the source."
        )


def _small_gaps(pairs: Sequence[Pair], gaps: Sequence[float]) -> str:
    names = [f"{pair.name} ({gap:.2f})" for pair, gap in zip(pairs, gaps, strict=True) if gap < ALIKE]
    return "; ".join(names[:PAIRS_NAMED]) + (f" and {len(names) - PAIRS_NAMED} more" if names[PAIRS_NAMED:] else "")
