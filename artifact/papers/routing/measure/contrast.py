"""Section 3.3: compare the logit of a wrong answer with that of the right count."""

from jaxtyping import Float
from torch import Tensor

from artifact.base.near_ties import Reading, argmax, to_text
from artifact.models.model import Model
from artifact.papers.routing import rules

Logits = Float[Tensor, " vocab"]


def single_token_digits(model: Model, greatest: int, *also: int | None, ending: str | None = None) -> dict[int, int]:
    """Return the token of each number from 1 to `greatest`, or in `also`, that is written as a single token."""
    numbers = [*range(1, greatest + 1), *(n for n in also if n is not None)]
    return {n: tokens[0] for n in numbers if len(tokens := model.number(n, ending)) == 1}


def top_digit(logits: Logits, digits: dict[int, int], tie_window: float) -> Reading:
    """Return the number in `digits` whose token has the highest logit, with those within `tie_window` of it."""
    return argmax(dict(zip(digits, logits[list(digits.values())].tolist(), strict=True)), tie_window)


def leading_digit(model: Model, number: int | None, against: int | None = None) -> int | None:
    """Return the value of a number's first token, which represents the number in the lens.

    It is None if the number `against` begins with the same token, as the lens then cannot tell the two apart.
    """
    if number is None or (against is not None and model.number(number)[0] == model.number(against)[0]):
        return None
    return int(model.chat.decode(model.number(number)[:1]))


class Contrast:
    """A wrong answer and the right count. `wrong` is None for a model that gives no wrong number.

    The lens ranks both numbers, even if they are larger than `greatest_digit`.
    """

    def __init__(self, model: Model, wrong: int | None, count: int, greatest_digit: int, tie_window: float) -> None:
        self.model, self.wrong, self.tie_window = model, wrong, tie_window
        self.wrong_digit, self.right_digit = leading_digit(model, wrong, count), leading_digit(model, count)
        self.digits = single_token_digits(model, greatest_digit, self.wrong_digit, self.right_digit)

    @property
    def labels(self) -> dict[str, str]:
        """The column that says which wrong answer a row is about."""
        return {"wrong": to_text(self.wrong)}

    def top_digit(self, logits: Logits) -> Reading:
        """Return the number with the highest logit."""
        return top_digit(logits, self.digits, self.tie_window)

    def margin(self, logits: Logits, n: int) -> float | None:
        """Return the wrong answer's logit minus that of n. Without a wrong answer, n − 1 takes its place."""
        rival = leading_digit(self.model, n - 1 if self.wrong is None else self.wrong, n)
        return None if rival is None else float(logits[self.model.number(rival)[0]] - logits[self.model.number(n)[0]])

    def lock_in(self, after_each_layer: Float[Tensor, "layer vocab"]) -> Reading:
        """Return the first layer from which the wrong answer stays the top digit."""
        return rules.lock_in(self.wrong_digit, [self.top_digit(logits) for logits in after_each_layer])
