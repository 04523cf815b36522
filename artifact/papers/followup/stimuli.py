"""The follow-up's lists in which the count is not the length.

A `mixed` list has ten items whatever its count, because another word fills it up. A `padded` list has four adjectives,
which with commas make it as many tokens long as a plain list with two more items. Both end in the counted word.
"""

from itertools import cycle, product
from typing import Any

from artifact.papers.followup.params import COUNTS, Followup
from artifact.study.params import Params, Profile
from artifact.study.seeding import stream

MIXED_LENGTH = COUNTS[-1] + 1
PADDED_BY = 2  # Items. Each stands for two adjectives, one for the item and one for its comma.


def rows(params: Params, profile: Profile) -> list[dict[str, Any]]:
    """Return the mixed and padded lists of each test word."""
    followup: Followup = profile.followup
    lists = []
    for word, filler in zip(followup.words.test, cycle(followup.fillers)):
        rng = stream(profile.seeds[0], "followup", word)
        for count, _ in product(COUNTS, range(followup.draws)):
            earlier = rng.sample([word] * (count - 1) + [filler] * (MIXED_LENGTH - count), MIXED_LENGTH - 1)
            lists.append({"kind": "mixed", "word": word, "count": count, "items": [*earlier, word]})
        for count in COUNTS[1:-PADDED_BY]:
            items = [word] * count
            for adjective in range(2 * PADDED_BY):
                items[adjective % (count - 1)] = f"{followup.padding} {items[adjective % (count - 1)]}"
            lists.append({"kind": "padded", "word": word, "count": count, "items": items})
    return lists
