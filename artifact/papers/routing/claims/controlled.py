"""Whether the routing claims stand after our controls, on the wrong answer that a model settles on."""

import math
from collections import Counter
from itertools import groupby
from statistics import mean, median

from artifact.papers.routing.claims import shared
from artifact.papers.routing.params import NAMED_FORMATS
from artifact.study.claims import Evidence, Outcome

FAILURES, COUNT = "control-failures", "control-count"
LEAST_PROMPTS = 3


def tokenisation(cells: Evidence) -> Outcome:
    return shared.tokenisation(cells, cells.number(f"{FAILURES}:list_tokens"), "In the prompt")


def attention(cells: Evidence) -> Outcome:
    entropy, n = cells.number(f"{FAILURES}:head_entropy", "attention"), cells.params.routing.stimuli.n
    figure = f"a head spreads over {math.exp(entropy):.1f} of {n} words"
    evidence = f"With each head weighed by its attention to the list, {figure} ({entropy:.2f} nats)."
    if math.exp(entropy) >= cells.limits.spread_share * n:
        return Outcome("holds", evidence, figure)
    return Outcome(
        "fails" if entropy < cells.limits.collapsed_share * math.log(n) else "inconclusive", evidence, figure
    )


def having(cells: Evidence, part: str) -> list[str]:
    """Return the failing prompts that have such a cell."""
    return [f"{FAILURES}:{word}.{n}" for word, n in cells.matching(f"{FAILURES}:*.*.{part}")]


def analysed(cells: Evidence) -> list[str]:
    """Return those that give the wrong answer, and on which the lens finds where."""
    return [name for name in having(cells, "right") if cells[f"{name}.right"] is not None]


def length_of(name: str) -> int:
    return int(name.rpartition(".n")[2])


def writers(cells: Evidence) -> Counter[tuple[int | None, str | None]]:
    return Counter((cells.optional(f"{name}.layer"), cells[f"{name}.label"]) for name in analysed(cells))


def usual_layer(cells: Evidence) -> int | None:
    return next((layer for (layer, _), _ in writers(cells).most_common() if layer), None)


def r2(cells: Evidence, layer: int, left_out: str, weights: str = "trained") -> float:
    return cells.number(f"{COUNT}:{weights}.{left_out}.L{layer}.r2", "r2")


def is_held(cells: Evidence, layer: int) -> bool | None:
    """Return whether a layer's output holds the count in lists of one length, or None if the probes cannot tell."""
    counts, words, limits = r2(cells, layer, "counts"), r2(cells, layer, "words"), cells.limits
    if min(counts, words) >= limits.least_r2 and words - r2(cells, layer, "words", "untrained") >= limits.no_r2:
        return True
    return False if max(counts, words) < limits.no_r2 and cells[f"{COUNT}:counts_fillers"] == "no" else None


def decodable(cells: Evidence) -> Outcome:
    """It is judged entering and leaving the layer that writes the wrong answer, or else at the paper's depth."""
    layers = cells.params.models[cells.model].layers
    at = usual_layer(cells) or max(1, round(mean(cells.limits.writer_depth) / 100 * layers))
    judged = {layer: is_held(cells, layer) for layer in (max(at - 1, 1), at)}
    worst = min(judged, key=lambda layer: r2(cells, layer, "words"))
    counts, words, untrained = (
        r2(cells, worst, "counts"),
        r2(cells, worst, "words"),
        r2(cells, worst, "words", "untrained"),
    )
    evidence = (
        f"In lists of one length with counts of {cells.number(f'{COUNT}:first_count')} to "
        f"{cells.number(f'{COUNT}:last_count')}, a probe at layer {worst} has an R² of {counts:z.2f} on counts that it "
        f"has not seen. On words that it has not seen it has {words:z.2f}, and untrained weights {untrained:z.2f}."
    )
    figure = f"R² {words:z.2f} on new words, {untrained:z.2f} untrained"
    if False in judged.values():
        return Outcome("fails", evidence, figure)
    if None in judged.values():
        if cells[f"{COUNT}:counts_fillers"] == "yes":
            return Outcome(
                "untestable", f"{evidence} But it counts the other words too, so these lists are alike to it."
            )
        return Outcome("inconclusive", evidence, figure)
    runs = ([*run] for _, run in groupby(range(1, layers + 1), lambda layer: is_held(cells, layer)))
    held = next(run for run in runs if at in run)
    return Outcome("holds", evidence, figure, "" if len(held) == layers else f"only layers {held[0]} to {held[-1]}")


def no_failure(cells: Evidence) -> Outcome | None:
    wrong = cells.optional(f"{FAILURES}:wrong_answer")
    if wrong is None or list(shared.answers(cells).values()).count(wrong) < cells.limits.attractor_lengths:
        return Outcome("not-applicable", "It does not settle on a wrong number.")
    return None


def no_lens(cells: Evidence) -> Outcome | None:
    if reason := no_failure(cells):
        return reason
    if writers(cells).total() < LEAST_PROMPTS:
        sentence = f"On fewer than {LEAST_PROMPTS} prompts can the lens tell the wrong answer from the right one."
        return Outcome("untestable", sentence)
    return None


def ablated(cells: Evidence) -> list[str]:
    """Return the prompts of the paper's word on which an MLP writes the wrong answer."""
    return [name for name in having(cells, "delta") if cells[f"{name}.label"] == "mlp"]


def no_mlp(cells: Evidence) -> Outcome | None:
    if reason := no_lens(cells):
        return reason
    labels = [label for _, label in writers(cells).elements()]
    if 2 * labels.count("mlp") <= len(labels) or not ablated(cells):
        return Outcome("not-applicable", "On most failing prompts, it is no MLP that writes the wrong answer.")
    return None


def at_the_writer(cells: Evidence, outcome: Outcome) -> Outcome:
    if not (layer := usual_layer(cells)) or shared.at_the_papers_depth(cells, layer):
        return outcome
    return outcome._replace(elsewhere=f"layer {layer}, at {shared.depth(cells, layer):.0f} % depth")


def stands_out(cells: Evidence, name: str) -> bool | None:
    """Return whether one or two MLPs write the answer, and zeroing them does far more than zeroing any other."""
    count, move = cells.number(f"{name}.writers"), cells.number(f"{name}.joint_delta", "logit")
    if count >= cells.limits.many_writers or move <= cells.tolerance("logit"):
        return False
    return (count <= cells.limits.few_writers and move > 2 * cells.number(f"{name}.other_deltas", "logit")) or None


def describe_ablations(cells: Evidence) -> tuple[str, str]:
    count, move, null = (
        median(cells.number(f"{name}.{part}") for name in ablated(cells))
        for part in ("writers", "joint_delta", "other_deltas")
    )
    mlps = f"{count:g} MLP{'s' * (count != 1)}"
    sentence = (
        f"The writer and any that write half as much are {mlps}. Zeroing them moves the output toward the "
        f"right count by {move:+z.2f} logits, and zeroing another moves it by {null:.2f}."
    )
    return sentence, f"{move:+z.1f} logits from {mlps}"


def is_the_source(cells: Evidence, name: str) -> tuple[bool | None, str]:
    """Return whether the fault is the writer's own, and if not why. It may only say a number that is already wrong."""
    if earlier := cells.optional(f"{name}.corrupted_at"):
        return (
            False,
            f"But with MLP {earlier} zeroed it writes the right count, so it only reads out what that one left.",
        )
    when_right = cells.optional(f"{name}.share_when_right", "logit")
    if when_right is None or when_right > -cells.number(f"{name}.share", "logit") / 2:
        return True, ""
    held = is_held(cells, max(cells.number(f"{name}.layer") - 1, 1))
    return held, "" if held else "But it writes the right answers too, and the count is not shown to reach it."


def writer(cells: Evidence) -> Outcome:
    if reason := no_lens(cells):
        return reason
    found = writers(cells)
    places = (
        f"{shared.written(cells, *place)} on {count} of {found.total()} prompts" for place, count in found.most_common()
    )
    evidence = f"The wrong answer {cells[f'{FAILURES}:wrong_answer']} is written {', and '.join(places)}."
    by_mlp = [label == "mlp" for _, label in found.elements()]
    if (status := shared.mostly(cells, by_mlp)) != "holds" or not ablated(cells):
        figure = f"an MLP on {sum(by_mlp)} of {len(by_mlp)} prompts"
        return Outcome("fails" if status == "fails" else "inconclusive", evidence, figure)
    sources = {name: is_the_source(cells, name) for name in ablated(cells)}
    tests = ([stands_out(cells, name), own] for name, (own, _) in sources.items())
    status = shared.mostly(cells, [False if False in both else all(both) or None for both in tests])
    sentence, figure = describe_ablations(cells)
    doubts = dict.fromkeys(why for _, why in sources.values() if why)
    return at_the_writer(cells, Outcome(status, " ".join([evidence, sentence, *doubts]), figure))


def input_is_blind(cells: Evidence) -> Outcome:
    if reason := no_mlp(cells):
        return reason
    found = [
        (length_of(name), cells.number(f"{name}.right"), cells.number(f"{name}.entering")) for name in ablated(cells)
    ]
    return at_the_writer(cells, shared.input_is_blind(cells, found))


def ablation(cells: Evidence) -> Outcome:
    if reason := no_mlp(cells):
        return reason
    status = shared.mostly(cells, [stands_out(cells, name) for name in ablated(cells)])
    return at_the_writer(cells, Outcome(status, *describe_ablations(cells)))


def delimiter(cells: Evidence) -> Outcome:
    if reason := no_mlp(cells):
        return reason
    pushes, mended = [], []
    for name in ablated(cells):
        pushes.append({style: cells.number(f"{name}.{style}_push", "logit") for style in NAMED_FORMATS})
        mended.append(all(cells[f"{name}.{style}_answer"] == length_of(name) for style in NAMED_FORMATS[1:]))
    return at_the_writer(cells, shared.delimiter(cells, pushes, mended))


def digits(cells: Evidence) -> Outcome:
    if reason := no_failure(cells):
        return reason
    if not having(cells, "answer"):
        return Outcome("untestable", "It fails only at lengths that begin with its wrong answer, or the reverse.")
    given = {
        digit: [*map(cells.optional, cells.names(f"{FAILURES}:{digit}.n#.answer").values())]
        for digit in shared.digit_symbols(cells)
    }
    return shared.digits(cells, cells[f"{FAILURES}:wrong_answer"], given)


def intruder(cells: Evidence) -> Outcome:
    if reason := shared.counts_no_plain_list(cells):
        return reason
    names = cells.names(f"{FAILURES}:intruder#")
    replies = {n: cells.optional(name) for n, name in names.items() if cells[name] != "untried"}
    layers = cells.number(f"{FAILURES}:over_attended_layers")
    return shared.intruder(cells, replies, layers, ", beyond the same position of a plain list,")
