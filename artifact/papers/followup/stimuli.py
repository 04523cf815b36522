"""The follow-up's lists, each with commas and with spaces.

A `plain` list repeats one word. A `mixed` list has one length whatever its count, as another word fills it up. A
`padded` list has one count whatever its length.
"""

from collections.abc import Iterator
from itertools import cycle, product
from typing import Any

from artifact.papers.followup.params import DIGITS, FORMATS, Followup
from artifact.study.params import Params, Profile
from artifact.study.seeding import stream

LENGTH, PADDED_COUNT = DIGITS[-1] + 1, 2


def rows(params: Params, profile: Profile) -> list[dict[str, Any]]:
    """Return every list in every wording and format. `ends` holds the character at which each item ends."""
    followup: Followup = profile.followup
    words = [(split, *forms) for split in ("fit", "test") for forms in getattr(followup.words, split).items()]
    lists = []
    for (split, word, plural), filler in zip(words, cycle(followup.fillers)):
        for (kind, wording, items), form in product(_lists(followup, word, filler, profile.seeds[0]), FORMATS):
            template = followup.wordings[wording]
            before, after = (part.format(word=word, words=plural) for part in template.split("{list}"))
            ends = [len(before + FORMATS[form].join(items[: index + 1])) for index in range(len(items))]
            labels = {"kind": kind, "split": split, "word": word, "wording": wording, "format": form}
            message = before + FORMATS[form].join(items) + after
            lists.append(labels | {"n": items.count(word), "length": len(items), "message": message, "ends": ends})
    return lists


def _lists(followup: Followup, word: str, filler: str, seed: int) -> Iterator[tuple[str, str, list[str]]]:
    rng = stream(seed, "followup", word)

    def filled(count: int, length: int) -> list[str]:
        return rng.sample([word] * count + [filler] * (length - count), length)

    for wording, count in product(followup.wordings, DIGITS):
        yield "plain", wording, [word] * count
    mixed = [("mixed", filled(count, LENGTH)) for count, _ in product(DIGITS[1:], range(followup.draws))]
    padded = [("padded", filled(PADDED_COUNT, length)) for length in range(PADDED_COUNT + 1, LENGTH + 1)]
    for wording, (kind, items) in product((followup.fitted_wording, followup.bare), mixed + padded):
        yield kind, wording, items
