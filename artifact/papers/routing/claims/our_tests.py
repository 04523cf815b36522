"""Tests of whether the routing paper's claims stand after our controls.

The paper analyses one prompt. These tests read `control-failures`, which analyses several words at several lengths,
each for the wrong answer that the model gives for that word. Most of those prompts must agree. They also read
`control-count`, whose probes are trained on lists of equal length, so that they cannot read the length for the count.
"""

import math
from collections import Counter
from itertools import groupby
from statistics import mean, median

from artifact.base.layers import layer_numbers
from artifact.papers.routing.claims import criteria
from artifact.papers.routing.claims.criteria import n_layers, vote
from artifact.papers.routing.params import NAMED_FORMATS
from artifact.study.claims import Decision, Evidence, Status, all_of, decide, holds_if, unless, weakest
from artifact.study.keys import LAYER, LENGTH, Axis, Key

FAILURES, COUNT = "control-failures", "control-count"
WORD, INTRUDER_LENGTH = Axis("word"), Axis("n", "intruder")
PUSH_CELLS = {name: f"{name}_push" for name in NAMED_FORMATS}
OTHER_ANSWER_CELLS = [f"{name}_answer" for name in NAMED_FORMATS[1:]]  # With every delimiter but the space.
LEAST_PROMPTS = 3
WriterCounts = Counter[tuple[int | None, str | None]]  # How many prompts have each writer, by its layer and sublayer.


def tokenisation(cells: Evidence) -> Decision:
    """Claim 2, on the list as it is tokenised inside the prompt."""
    return criteria.tokenisation(cells, cells.number(FAILURES, "list_tokens"), in_prompt=True)


def attention(cells: Evidence) -> Decision:
    """Claim 3, on single heads, because an average over heads can hide that each of them collapses."""
    entropy = cells.number(FAILURES, "head_entropy", kind="attention")
    n, words = cells.params.routing.stimuli.n, math.exp(entropy)
    collapsed = entropy < cells.limits.collapsed_share * math.log(n)
    status = holds_if(words >= cells.limits.spread_share * n, fails_if=collapsed)
    return decide(status, "head_entropy", entropy=entropy, words=words, n=n)


def _prompts(cells: Evidence, having: str) -> dict[Key, int]:
    """Return the length of each failing prompt that has this cell, by the key with which its cells begin."""
    return {(FAILURES, word, LENGTH(n)): n for word, n in cells.select(FAILURES, WORD, LENGTH, having)}


def _wrong_answer(cells: Evidence, word: str) -> int:
    """Return the wrong answer for which a word was analysed. That of the paper's word is the default."""
    key = (FAILURES, word, "wrong_answer")
    return cells.value(*key) if key in cells else cells.value(FAILURES, "wrong_answer")


def _writers_by_answer(cells: Evidence) -> dict[int, WriterCounts]:
    """Count the writers of each wrong answer, on the prompts where the lens can tell that answer from the count."""
    writers: dict[int, WriterCounts] = {}
    for prompt in _prompts(cells, "right"):
        if cells.value(*prompt, "right") is not None:
            counts = writers.setdefault(_wrong_answer(cells, word=prompt[1]), Counter())
            counts[cells.optional(*prompt, "layer"), cells.value(*prompt, "label")] += 1
    return writers


def _writers(cells: Evidence) -> WriterCounts:
    """Count the writers of all the wrong answers together."""
    return sum(_writers_by_answer(cells).values(), Counter())


def _usual_layer(writers: WriterCounts) -> int | None:
    return next((layer for (layer, _), _ in writers.most_common() if layer), None)


def _ablated(cells: Evidence) -> dict[Key, int]:
    """Return the ablated prompts on which an MLP writes the wrong answer, with their lengths."""
    by_mlp = {prompt: n for prompt, n in _prompts(cells, "delta").items() if cells.value(*prompt, "label") == "mlp"}
    return {prompt: n for prompt, n in by_mlp.items() if cells.value(*prompt, "delta") is not None}


def _r2(cells: Evidence, layer: int, held_out: str, weights: str = "trained") -> float:
    return cells.number(COUNT, weights, held_out, LAYER(layer), "r2", kind="r2")


def _holds_the_count(cells: Evidence, layer: int) -> Status:
    """Judge whether a layer's output holds the count, from probes scored on unseen counts and on unseen words."""
    counts, words = _r2(cells, layer, "counts"), _r2(cells, layer, "words")
    limits = cells.limits
    if min(counts, words) >= limits.least_r2 and words - _r2(cells, layer, "words", "untrained") >= limits.no_r2:
        return "holds"
    absent = max(counts, words) < limits.no_r2 and cells.value(COUNT, "counts_fillers") == "no"
    return "fails" if absent else "inconclusive"


def _layer_before(layer: int) -> int:
    return max(layer - 1, 1)


def decodable(cells: Evidence) -> Decision:
    """Claim 4: the count enters and leaves the writer's layer. Without a writer, the paper's depth is tested.

    The probes cover the counts at which the paper's word fails, so the writer is that of this word's wrong answer.
    """
    by_answer = _writers_by_answer(cells)
    writers = by_answer.get(cells.value(FAILURES, "wrong_answer"), Counter()) if by_answer else Counter()
    at = _usual_layer(writers) or max(1, round(mean(cells.limits.writer_depth) / 100 * n_layers(cells)))
    statuses = {layer: _holds_the_count(cells, layer) for layer in (_layer_before(at), at)}
    worst = min(statuses, key=lambda layer: _r2(cells, layer, "words"))
    r2 = {held_out: _r2(cells, worst, held_out) for held_out in ("counts", "words")}
    untrained = _r2(cells, worst, "words", "untrained")
    counts = cells.number(COUNT, "first_count"), cells.number(COUNT, "last_count")
    status = weakest(*statuses.values())
    decision = decide(status, "count_probe", counts=counts, layer=worst, r2=r2, untrained=untrained)
    if status == "inconclusive" and cells.value(COUNT, "counts_fillers") == "yes":
        return all_of(decision, decide("untestable", "counts_fillers"))
    if status != "holds":
        return decision
    stretches = groupby(layer_numbers(n_layers(cells)), lambda layer: _holds_the_count(cells, layer))
    held = next(layers for layers in (list(stretch) for _, stretch in stretches) if at in layers)
    if len(held) == n_layers(cells):
        return decision
    return decision.found_elsewhere("only_some_layers", layers=held).restated("read_in_some_layers", layers=held)


def _does_not_settle(cells: Evidence) -> Decision | None:
    wrong = cells.optional(FAILURES, "wrong_answer")
    if wrong is None or list(criteria.answers(cells).values()).count(wrong) < cells.limits.attractor_lengths:
        return decide("not-applicable", "does_not_settle")
    return None


@unless(_does_not_settle)
def _lens_cannot_tell(cells: Evidence) -> Decision | None:
    too_few = _writers(cells).total() < LEAST_PROMPTS
    return decide("untestable", "too_few_prompts", least=LEAST_PROMPTS) if too_few else None


@unless(_lens_cannot_tell)
def _no_mlp_writer(cells: Evidence) -> Decision | None:
    labels = [label for _, label in _writers(cells).elements()]
    if 2 * labels.count("mlp") <= len(labels) or not _ablated(cells):
        return decide("not-applicable", "writer_is_mostly_no_mlp")
    return None


def _at_the_writer(cells: Evidence, decision: Decision) -> Decision:
    """Mark a decision as found elsewhere if the writer is not at the paper's depth."""
    if not (layer := _usual_layer(_writers(cells))) or criteria.at_the_papers_depth(cells, layer):
        return decision
    return decision.found_elsewhere("other_depth", layer=layer, n_layers=n_layers(cells))


def _stands_out(cells: Evidence, prompt: Key) -> Status:
    """Judge whether one or two MLPs write the answer, and zeroing them does far more than zeroing any other."""
    writers, delta = cells.number(*prompt, "writers"), cells.number(*prompt, "joint_delta", kind="logit")
    if writers >= cells.limits.many_writers or delta <= cells.tolerance("logit"):
        return "fails"
    few = writers <= cells.limits.few_writers
    return holds_if(few and delta > 2 * cells.number(*prompt, "other_deltas", kind="logit"), fails_if=False)


def _from_ablations(cells: Evidence, by_prompt: list[Status]) -> Decision:
    """Let the ablated prompts vote, and give their median figures."""
    writers, delta, null = (
        median(cells.number(*prompt, name) for prompt in _ablated(cells))
        for name in ("writers", "joint_delta", "other_deltas")
    )
    return _at_the_writer(cells, decide(vote(cells, by_prompt), "ablations", writers=writers, delta=delta, null=null))


def _not_the_source(cells: Evidence, prompt: Key) -> Decision | None:
    """Return a doubt if the writer may only read out a count that is already wrong when it gets there."""
    if earlier := cells.optional(*prompt, "corrupted_at"):
        return decide("fails", "corrupted_earlier", layer=earlier)
    when_correct = cells.optional(*prompt, "share_when_right", kind="logit")
    if when_correct is None or when_correct > -cells.number(*prompt, "share", kind="logit") / 2:
        return None
    status = _holds_the_count(cells, _layer_before(cells.number(*prompt, "layer")))
    return None if status == "holds" else decide(status, "writes_correct_answers_too")


@unless(_lens_cannot_tell)
def writer(cells: Evidence) -> Decision:
    """Claim 5: on most prompts an MLP writes the wrong answer, stands out from the others, and causes the error."""
    writers, by_answer = _writers(cells), _writers_by_answer(cells)
    by_mlp = [holds_if(label == "mlp") for _, label in writers.elements()]
    written = decide(vote(cells, by_mlp), "writers", by_answer=by_answer, writers=writers, n_layers=n_layers(cells))
    if written.status != "holds":
        return written
    if not (doubts := {prompt: _not_the_source(cells, prompt) for prompt in _ablated(cells)}):
        return written._replace(status="inconclusive")
    statuses = [
        weakest(_stands_out(cells, prompt), doubt.status if doubt else "holds") for prompt, doubt in doubts.items()
    ]
    decision = _from_ablations(cells, statuses)
    if decision.elsewhere:
        decision = decision.restated("written_at_other_depth", layer=_usual_layer(writers), n_layers=n_layers(cells))
    reasons = [written.main_reason, decision.main_reason, *(doubt.main_reason for doubt in doubts.values() if doubt)]
    return decision._replace(reasons=tuple(reason for at, reason in enumerate(reasons) if reason not in reasons[:at]))


@unless(_no_mlp_writer)
def constant_input(cells: Evidence) -> Decision:
    """Claim 6, with a lens that tells 10 from 12 even if the tokenizer splits digits.

    Two words may each have a constant input of their own, so each is judged alone, and those that can be tested vote.
    """
    by_word: dict[str, list[tuple[int, int, int]]] = {}
    for prompt, n in _ablated(cells).items():
        numbers = cells.number(*prompt, "right"), cells.number(*prompt, "entering")
        by_word.setdefault(prompt[1], []).append((n, *numbers))
    decisions = {word: criteria.constant_input(cells, prompts) for word, prompts in by_word.items()}
    tested = [one.adding("of_word", word=word) for word, one in decisions.items() if one.status != "untestable"]
    if not tested:
        return next(iter(decisions.values()))
    return _at_the_writer(cells, all_of(*tested)._replace(status=vote(cells, (one.status for one in tested))))


@unless(_no_mlp_writer)
def ablation(cells: Evidence) -> Decision:
    """Claim 7: on most prompts, zeroing the writer does far more than zeroing another MLP."""
    return _from_ablations(cells, [_stands_out(cells, prompt) for prompt in _ablated(cells)])


@unless(_no_mlp_writer)
def delimiter(cells: Evidence) -> Decision:
    """Claim 8, at several lengths."""
    pushes, fixed = [], []
    for prompt, n in _ablated(cells).items():
        pushes.append({name: cells.number(*prompt, push, kind="logit") for name, push in PUSH_CELLS.items()})
        fixed.append(all(cells.value(*prompt, answer) == n for answer in OTHER_ANSWER_CELLS))
    return _at_the_writer(cells, criteria.delimiter(cells, pushes, fixed))


@unless(_does_not_settle)
def digits(cells: Evidence) -> Decision:
    """Claim 9, at several lengths."""
    if not _prompts(cells, "answer"):
        return decide("untestable", "answer_is_a_prefix")
    symbols = criteria.digit_symbols(cells)
    replies = {digit: list(cells.series(FAILURES, digit, LENGTH, "answer").values()) for digit in symbols}
    return criteria.digits(cells, cells.value(FAILURES, "wrong_answer"), replies)


@unless(criteria.miscounts_plain_lists)
def intruder(cells: Evidence) -> Decision:
    """Claim 10, at several lengths. Attention is compared with that to the same position of a plain list."""
    keys = cells.along(FAILURES, INTRUDER_LENGTH)
    replies = {n: cells.optional(*key) for n, key in keys.items() if cells.value(*key) != "untried"}
    return criteria.intruder(cells, replies, cells.number(FAILURES, "over_attended_layers"), controlled=True)
