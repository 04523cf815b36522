"""The criteria that the paper's tests and ours have in common. Each test applies them to its own prompts."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from statistics import median

from artifact.papers.routing import rules
from artifact.study.claims import Decision, Evidence, NotRunError, Status, all_of, decide, holds_if, weakest
from artifact.study.keys import LENGTH

NO_WRITER = decide("not-applicable", "no_writer")


def answers(cells: Evidence) -> dict[int, int | None]:
    """Return the model's answer at each list length, or None where its reply has no number."""
    return cells.series("f2", LENGTH, "answer")


def does_not_do_the_task(cells: Evidence) -> Decision | None:
    """Rule out a model unless it answers with numbers, and either counts some lengths or settles on a wrong one."""
    replies = answers(cells)
    if 2 * sum(answer is not None for answer in replies.values()) <= len(replies):
        return decide("untestable", "replies_lack_numbers")
    correct = sum(answer == n for n, answer in replies.items())
    if correct < 2 and len(rules.settled(replies)[1]) < cells.limits.attractor_lengths:
        return decide("untestable", "replies_are_erratic")
    return None


def never_counts(cells: Evidence) -> Decision | None:
    """Rule out a model unless it gives some longer list a greater answer than a shorter one.

    Correct answers would be a poor criterion. A model that always answers 10 is correct at ten words, and the paper's
    own Llama-3.2-1B is correct only at eight, where its fixed answer happens to be the count.
    """
    numbers = {n: answer for n, answer in answers(cells).items() if answer is not None}
    if any(shorter < longer for shorter, longer in pairwise(numbers.values())):
        return None
    return decide("untestable", "never_counts", answers=[*dict.fromkeys(numbers.values())], lengths=[*numbers])


def mostly(cells: Evidence, by_prompt: Sequence[bool]) -> bool:
    """Return whether something is true of most prompts, as the threshold `most_prompts` defines it."""
    return sum(by_prompt) / len(by_prompt) >= cells.limits.most_prompts


def vote(cells: Evidence, by_prompt: Iterable[Status]) -> Status:
    """Return `holds` or `fails` if most prompts have that status, and otherwise `inconclusive`."""
    statuses = list(by_prompt)
    holding, failing = ([status == side for status in statuses] for side in ("holds", "fails"))
    return holds_if(mostly(cells, holding), fails_if=mostly(cells, failing))


def n_layers(cells: Evidence) -> int:
    """Return the number of layers in the model."""
    return cells.params.models[cells.model].layers


def at_the_papers_depth(cells: Evidence, layer: int) -> bool:
    """Return whether a layer lies in the range of depths where the paper finds the writer."""
    low, high = cells.limits.writer_depth
    return low - cells.tolerance("depth") <= 100 * layer / n_layers(cells) <= high + cells.tolerance("depth")


def attractor(cells: Evidence) -> Decision:
    """Claim 1: one wrong answer comes at several lengths in a row."""
    answer, lengths = rules.settled(answers(cells))
    if len(lengths) < cells.limits.attractor_lengths:
        return decide("not-applicable", "no_attractor", lengths=lengths)
    return decide("holds", "attractor", answer=answer, lengths=lengths)


def tokenisation(cells: Evidence, tokens: int, *, in_prompt: bool) -> Decision:
    """Claim 2: the list has one token for each word. It fails if not, and the answer is the number of tokens."""
    n = cells.params.routing.stimuli.n
    answer = answers(cells).get(n)
    status = holds_if(tokens == n, fails_if=answer == tokens)
    return decide(status, "list_tokens", n=n, tokens=tokens, answer=answer, in_prompt=in_prompt)


def constant_input(cells: Evidence, prompts: Sequence[tuple[int, int, int]]) -> Decision:
    """Claim 6: the same number enters the writer at most lengths.

    Each prompt is given as its length, the number that the lens would show for the correct count, and the number that
    it shows entering the writer.
    """
    if len({correct for _, correct, _ in prompts}) < 2:
        return decide("untestable", "too_few_lengths")
    lengths, _, entering = zip(*prompts, strict=True)
    usual = max(entering, key=entering.count)
    count_enters = mostly(cells, [number == correct for _, correct, number in prompts])
    always_differs = len(set(entering)) == len(prompts) > 2
    constant = mostly(cells, [number == usual for number in entering])
    status = "fails" if count_enters or always_differs else holds_if(constant, fails_if=False)
    return decide(status, "writer_input", lengths=lengths, entering=entering, usual=usual)


def delimiter(cells: Evidence, pushes: Sequence[Mapping[str, float]], fixed: Sequence[bool]) -> Decision:
    """Claim 8: other delimiters than spaces remove most of the writer's push toward the wrong answer.

    For each prompt, `pushes` has the logits that the writer adds to the wrong answer's lead with each delimiter, and
    `fixed` says whether every delimiter but the space gets the correct answer.
    """
    engaged = [push for push in pushes if push["space"] > cells.tolerance("logit")]
    medians = {name: median(push[name] for push in engaged or pushes) for name in pushes[0]}
    if 2 * len(engaged) <= len(pushes):
        return decide("untestable", "writer_not_engaged", pushes=medians)
    shares = [max(push[name] for name in push if name != "space") / push["space"] for push in engaged]
    decision = decide("holds", "writer_pushes", pushes=medians, share_left=median(shares))
    if mostly(cells, [share <= cells.limits.disengaged_share for share in shares]):
        return decision
    if not mostly(cells, fixed):
        return decision.overruled("not-applicable", "delimiters_do_not_fix")
    still_engaged = mostly(cells, [share >= 2 * cells.limits.disengaged_share for share in shares])
    return decision.overruled("fails" if still_engaged else "inconclusive", "delimiters_fix")


def digit_symbols(cells: Evidence) -> list[str]:
    """Return the digits that are repeated in place of a word."""
    return [symbol for symbol in cells.params.routing.stimuli.symbols if symbol.isdigit()]


def digits(cells: Evidence, wrong: int, replies: Mapping[str, Sequence[int | None]]) -> Decision:
    """Claim 9: no digit's lists get the wrong answer that lists of a word get. `replies` are by digit."""
    # A reply that only repeats the digit, or that has no number, is not an attempt to count.
    attempts = [
        [answer for answer in by_length if answer is not None and set(str(answer)) != {digit}]
        for digit, by_length in replies.items()
    ]
    if not any(attempts):
        return decide("untestable", "digits_are_echoed", wrong=wrong, replies=replies)
    statuses = (vote(cells, (holds_if(answer != wrong) for answer in tried)) for tried in attempts if tried)
    pooled = [answer for tried in attempts for answer in tried]
    return decide(weakest(*statuses), "digit_answers", wrong=wrong, replies=replies, attempts=pooled)


def miscounts_plain_lists(cells: Evidence) -> Decision | None:
    """Rule out a model that is wrong without an intruder, at the paper's length or at most lengths around it."""
    n, replies = cells.params.routing.stimuli.n, answers(cells)
    nearby = [answer == length for length, answer in replies.items() if abs(length - n) <= 2]
    if not any(nearby) or replies.get(n, n) != n:
        return decide("not-applicable", "miscounts_plain_list", n=n)
    if not mostly(cells, nearby):
        return decide("untestable", "miscounts_nearby_lengths", n=n, correct=sum(nearby), lengths=len(nearby))
    return None


def intruder(cells: Evidence, replies: Mapping[int, int | None], layers: int, *, controlled: bool) -> Decision:
    """Claim 10: lists with one intruder are miscounted, although `layers` layers over-attend the intruder."""
    missed = [answer != length - 1 for length, answer in replies.items()]
    status = vote(cells, map(holds_if, missed)) if missed else "untestable"
    attended = holds_if(layers >= cells.limits.over_attended_layers)
    return all_of(
        decide(status, "intruder_answers", replies=replies, missed=sum(missed)),
        decide(attended, "intruder_attention", layers=layers, controlled=controlled),
    )


def same_lock_in(cells: Evidence) -> Decision:
    """Claim 11: the lock-in is the same layer in both precisions and with every seed."""
    runs = cells.all_runs.get(("robustness", "writer", "layer"), [])
    if len({run.dtype for run in runs}) < 2:
        raise NotRunError("needs_both_precisions")
    layers = list(dict.fromkeys(run.value for run in runs))
    decision = decide(holds_if(len(layers) == 1), "lock_in_layers", runs=len(runs), layers=layers)
    possible = [{run.value, *cells.near_ties(run)} for run in runs]
    if set.intersection(*possible) and len(set.union(*possible)) > 1:
        return decision.overruled("inconclusive", "lock_in_nearly_ties")
    return NO_WRITER if layers == [None] else decision
