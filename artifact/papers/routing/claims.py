"""The routing paper's claims, as rules over one model's cells. docs/claims.md gives the thresholds' grounds."""

from collections.abc import Callable
from itertools import groupby
from typing import Any

from pydantic import PositiveInt

from artifact.base.readings import show
from artifact.base.schema import Section
from artifact.papers.routing.params import FAILING_MODELS, NAMED_FORMATS
from artifact.study.evidence import Claim, Evidence, NotRunError, Outcome, whether

NO_WRITER: Outcome = ("not-applicable", "There is no writer: no wrong answer locks in.")


class Thresholds(Section):
    attractor_lengths: PositiveInt
    least_entropy: float
    entropy_change: float
    least_r2: float
    least_writer_r2: float
    writer_depth: tuple[float, float]
    over_attended_layers: PositiveInt


def attractor(cells: Evidence) -> Outcome:
    answers = {n: cells.optional(name) for n, name in cells.names("f2:n#.answer").items()}
    wrong = {n: answer for n, answer in answers.items() if answer not in (n, None)}
    runs = [(answer, list(lengths)) for answer, lengths in groupby(answers, wrong.get) if answer is not None]
    if not runs:
        return "not-applicable", "It is not such a model: it gives no wrong number at any length."
    answer, lengths = max(runs, key=lambda run: len(run[1]))
    span = f"n = {lengths[0]} to {lengths[-1]}"
    if len(lengths) < cells.limits.attractor_lengths:
        return (
            "not-applicable",
            f"It is not such a model: no wrong answer lasts more than {len(lengths)} of the lengths.",
        )
    return (
        "holds",
        f"It is such a model: it answers {answer} at {len(lengths)} lengths in a row, {span}.",
    )


def tokenisation(cells: Evidence) -> Outcome:
    tokens, n = cells.number("text:payload_tokens"), cells.params.routing.stimuli.n
    return whether(tokens == n, f"{n} words are {tokens} tokens.")


def attention(cells: Evidence) -> Outcome:
    p1, p2 = (cells.number(f"t2:{phase}.entropy", "attention") for phase in ("p1", "p2"))
    spread = p1 >= cells.limits.least_entropy - cells.tolerance("attention")
    alike = abs(p1 - p2) <= cells.limits.entropy_change
    return whether(spread and alike, f"Entropy over the list is {p1:.2f} nats in P1 and {p2:.2f} in P2.")


def decodable(cells: Evidence) -> Outcome:
    r2 = {layer: cells.number(name, "r2") for layer, name in cells.names("f3:repeated.L#.r2").items() if layer}
    if not r2:
        raise NotRunError("It needs routing-f3.")
    worst, at_writer = min(r2, key=r2.__getitem__), cells.optional("t8:writer.r2", "r2")
    everywhere, evidence = (
        r2[worst] >= cells.limits.least_r2 - cells.tolerance("r2"),
        f"R² is least at L{worst}, {r2[worst]:.3f}",
    )
    if at_writer is None:
        return whether(everywhere, f"{evidence}; there is no writer.")
    holds = everywhere and at_writer >= cells.limits.least_writer_r2 - cells.tolerance("r2")
    return whether(holds, f"{evidence}, and {at_writer:.3f} at the writer.")


def writer(cells: Evidence) -> Outcome:
    if cells.optional("t3:wrong_answer") is None:
        return "not-applicable", "It gives no wrong number."
    layer, depth, label = cells.optional("t8:writer.layer"), cells.optional("t8:writer.depth"), cells["t8:writer.label"]
    if layer is None and cells.optional("t5:wrong_digit") is None:
        return "not-applicable", "The wrong and the right number begin with the same token."
    if layer is None or depth is None:
        return "fails", "The wrong answer never locks in."
    (low, high), slack = cells.limits.writer_depth, cells.tolerance("depth")
    evidence = f"It locks in at L{layer}, {depth:.1f} % depth, with the label {show(label)}."
    return whether(label == "mlp" and low - slack <= depth <= high + slack, evidence)


def not_at_the_writer(cells: Evidence, exhibit: str) -> Outcome | None:
    """Return why an exhibit of an intervention says nothing of the writer, or None if it was made there."""
    lock_in = cells.optional("t3:lock_in.layer")
    if lock_in is None or cells.optional("t3:wrong_answer") is None:
        return NO_WRITER
    if (layer := cells.optional(f"{exhibit}:layer")) != lock_in:
        return "inconclusive", f"The layer intervened on is {show(layer)}, but the wrong answer locks in at L{lock_in}."
    return None


def input_is_blind(cells: Evidence) -> Outcome:
    if (lock_in := cells.optional("t3:lock_in.layer")) is None:
        return NO_WRITER
    prefix, wrong = "t5:" if cells.optional("t5:layer") == lock_in else "t5:lock_in.", cells.optional("t5:wrong_digit")
    if prefix != "t5:" and not any(name.startswith(prefix) for name in cells.every):
        raise NotRunError(
            f"It needs routing-t5 at the lock-in, L{lock_in}, and has it at layer {show(cells['t5:layer'])}."
        )
    digits = {n: [cells.optional(f"{prefix}n{n}.d{i}") for i in range(3)] for n in cells.names(f"{prefix}n#.d2")}
    entering = {n: d0 for n, (d0, d1, d2) in digits.items() if d2 == wrong and not d0 == d1 == wrong}
    if len(entering) < 2:
        return "not-applicable", "This layer writes the wrong answer at fewer than two lengths."
    listed = ", ".join(f"{digit} at n = {n}" for n, digit in entering.items())
    return whether(
        len(set(entering.values())) == 1,
        f"Where the writer writes the wrong answer, the digit entering it is {listed}.",
    )


def ablation(cells: Evidence) -> Outcome:
    if reason := not_at_the_writer(cells, "t6"):
        return reason
    n = cells.number("text:failing_n")
    normal, ablated = cells.optional(f"t6:n{n}.normal"), cells.optional(f"t6:n{n}.ablated")
    delta = cells.optional(f"t7:n{n}.zero.delta", "logit")
    evidence = f"At n = {n} zeroing turns the top digit {normal} into {ablated}, with Δ = {show(delta)}."
    return whether(ablated != normal or (delta or 0) > 0, evidence)


def delimiter(cells: Evidence) -> Outcome:
    if reason := not_at_the_writer(cells, "f7"):
        return reason
    pushes = {name: cells.optional(f"f7:{name}.mlp_contribution", "logit") for name in NAMED_FORMATS}
    if None in pushes.values():
        return NO_WRITER
    evidence = "The writer's MLP adds " + ", ".join(f"{push:+.2f} with {name}" for name, push in pushes.items())
    return whether(pushes.pop("space") > 0 >= max(pushes.values()), f"{evidence}.")


def digits(cells: Evidence) -> Outcome:
    stimuli = cells.params.routing.stimuli
    fires = {word: cells[f"t11:{word}.prior_fires"] == "yes" for word in stimuli.symbols if word.isdigit()}
    if cells[f"t11:{stimuli.word}.prior_fires"] != "yes" or not fires:
        return "not-applicable", "There is no wrong answer for words, or no digit to compare."
    firing = [word for word in fires if fires[word]]
    return whether(not firing, f"Of the digits {', '.join(fires)}, it fires for {', '.join(firing) or 'none'}.")


def intruder(cells: Evidence) -> Outcome:
    if not cells.number("t1:p1_space.accuracy"):
        return "not-applicable", "It fails P1."
    misses, layers = not cells.number("t1:p2_space.accuracy"), cells.number("text:over_attended_layers")
    evidence = (
        f"It answers {show(cells['t1:p2_space.answer'])} to P2, and over-attends the intruder in {layers} layers."
    )
    return whether(misses and layers >= cells.limits.over_attended_layers, evidence)


def robust(cells: Evidence) -> Outcome:
    runs = cells.every.get("robustness:writer.layer", [])
    if len({run.dtype for run in runs}) < 2:
        raise NotRunError("It needs routing-robustness in both precisions.")
    layers = dict.fromkeys(run.value for run in runs)
    evidence = f"Over {len(runs)} runs the lock-in is layer {', '.join(map(show, layers))}."
    possible = [{run.value, *cells.near_ties(run)} for run in runs]
    if set.intersection(*possible) and len(set.union(*possible)) > 1:
        return "inconclusive", f"{evidence} But it nearly ties, so rounding decides whether the runs agree."
    return NO_WRITER if list(layers) == [None] else whether(len(layers) == 1, evidence)


def _claim(number: int, text: str, exhibits: str, rule: Callable[[Evidence], Outcome], **scope: Any) -> Claim:
    return Claim(
        "routing", number, text, ("routing",), tuple(f"routing-{name}" for name in exhibits.split()), rule, **scope
    )


CLAIMS = [
    _claim(
        1,
        "Some models fail P1 with a fixed wrong answer over a range of n.",
        "f2",
        attractor,
        some_models=FAILING_MODELS,
    ),
    _claim(2, "Tokenisation does not explain it.", "text", tokenisation),
    _claim(3, "Attention does not collapse.", "t2", attention),
    _claim(4, "The count is linearly decodable at every layer, the writer's included.", "f3 t8", decodable),
    _claim(5, "An MLP at 85–93 % depth writes the wrong answer.", "t3 t5 t8", writer),
    _claim(6, "Its input does not track n.", "t3 t5", input_is_blind),
    _claim(7, "Ablating it moves the output.", "t3 t6 t7 text", ablation),
    _claim(8, "Another delimiter disengages it.", "t3 f7", delimiter, exceptions=("llama-1b", "qwen-1.5b")),
    _claim(9, "Digits do not trigger it.", "t11", digits),
    _claim(10, "Models that count miss one intruder though they attend to it.", "t1 text", intruder),
    _claim(11, "The writer is the same in both precisions and all seeds.", "robustness", robust),
]
