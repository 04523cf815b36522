"""Whether the routing paper's own evidence came out again: its prompt and its exhibits, read as it reads them."""

import math

from artifact.base.near_ties import to_text
from artifact.papers.routing.claims import shared
from artifact.papers.routing.params import NAMED_FORMATS
from artifact.study.claims import Evidence, NotRunError, Outcome, whether

NO_FAILURE = Outcome("not-applicable", "It gives no wrong number at the prompt that the tables analyse.")


def tokenisation(cells: Evidence) -> Outcome:
    return shared.tokenisation(cells, cells.number("text:payload_tokens"), "Tokenised alone")


def attention(cells: Evidence) -> Outcome:
    p1, p2 = (cells.number(f"t2:{phase}.entropy", "attention") for phase in ("p1", "p2"))
    even = math.log(cells.params.routing.stimuli.n)
    evidence = (
        f"Entropy over the list is {p1:.2f} nats in P1 and {p2:.2f} in P2, where even attention gives {even:.2f}."
    )
    if p1 >= cells.limits.least_entropy - cells.tolerance("attention") and abs(p1 - p2) <= cells.limits.entropy_change:
        return Outcome("holds", evidence)
    return Outcome("fails" if p1 < cells.limits.collapsed_share * even else "inconclusive", evidence)


def decodable(cells: Evidence) -> Outcome:
    r2 = {layer: cells.number(name, "r2") for layer, name in cells.names("f3:repeated.L#.r2").items() if layer}
    if not r2:
        raise NotRunError("It needs routing-f3.")
    worst, at_writer = min(r2, key=r2.__getitem__), cells.optional("t8:writer.r2", "r2")
    everywhere = r2[worst] >= cells.limits.least_r2 - cells.tolerance("r2")
    evidence = f"The probe's R² is least at layer {worst}, where it is {r2[worst]:.3f}."
    if at_writer is None:
        return whether(everywhere, f"{evidence} There is no writer.")
    holds = everywhere and at_writer >= cells.limits.least_writer_r2 - cells.tolerance("r2")
    return whether(holds, f"{evidence} At the writer it is {at_writer:.3f}.")


def no_lens(cells: Evidence) -> Outcome | None:
    if cells.optional("t3:wrong_answer") is None:
        return NO_FAILURE
    if cells.optional("t3:lock_in.layer") is None and cells.optional("t5:wrong_digit") is None:
        return Outcome(
            "untestable",
            "The wrong and the right number begin with the same token, so the paper's lens cannot tell them apart.",
        )
    return None


def no_mlp(cells: Evidence, exhibit: str | None = None) -> Outcome | None:
    """Return why there is no MLP to ask about, or why an exhibit was not made there."""
    if reason := no_lens(cells):
        return reason
    if (lock_in := cells.optional("t3:lock_in.layer")) is None:
        return shared.NO_WRITER
    if cells["t8:writer.label"] != "mlp":
        return Outcome("not-applicable", "It is no MLP that writes the wrong answer.")
    if exhibit and (layer := cells.optional(f"{exhibit}:layer")) != lock_in:
        sentence = f"The layer intervened on is {to_text(layer)}, but the wrong answer locks in at layer {lock_in}."
        return Outcome("untestable", sentence)
    return None


def writer(cells: Evidence) -> Outcome:
    if reason := no_lens(cells):
        return reason
    layer, label = cells.optional("t8:writer.layer"), cells["t8:writer.label"]
    evidence = f"The wrong answer {cells['t3:wrong_answer']} is written {shared.written(cells, layer, label)}."
    return whether(label == "mlp" and layer is not None and shared.at_the_papers_depth(cells, layer), evidence)


def input_is_blind(cells: Evidence) -> Outcome:
    """Table 5, at the lengths that get the wrong answer. Where digits are split, its lens shows 12 as 1."""
    if reason := no_mlp(cells):
        return reason
    wrong, given, split = cells["t3:wrong_answer"], shared.answers(cells), cells.number("t5:ten_digit") != 10
    entering = {n: cells.number(name) for n, name in cells.names("t5:n#.d0").items() if given.get(n) == wrong != n}
    return shared.input_is_blind(cells, [(n, int(str(n)[0]) if split else n, digit) for n, digit in entering.items()])


def ablation(cells: Evidence) -> Outcome:
    """The paper accepts either sign: another output, as in Table 6, or a move of the margin, as in Table 7."""
    if reason := no_mlp(cells, "t6"):
        return reason
    lengths = cells.names("t6:n#.ablated")
    if changed := [n for n in lengths if cells[f"t6:n{n}.ablated"] != cells[f"t6:n{n}.normal"]]:
        return Outcome("holds", f"Zeroing the writer's MLP changes the output at n = {shared.listed(changed)}.")
    delta, least = cells.number(f"t7:n{cells.number('text:failing_n')}.zero.delta", "logit"), cells.tolerance("logit")
    evidence = (
        f"Zeroing the writer's MLP changes no output, and moves the margin toward the right count by {delta:+z.2f} "
        f"logits. More than {least:g} counts as a move."
    )
    return whether(delta > least, evidence)


def delimiter(cells: Evidence) -> Outcome:
    if reason := no_mlp(cells, "f7"):
        return reason
    pushes = {name: cells.number(f"f7:{name}.mlp_contribution", "logit") for name in NAMED_FORMATS}
    return shared.delimiter(cells, [pushes], [all(cells.number(f"text:{name}.accuracy") for name in NAMED_FORMATS[1:])])


def digits(cells: Evidence) -> Outcome:
    if (wrong := cells.optional("t3:wrong_answer")) is None:
        return NO_FAILURE
    given = {digit: [cells.optional(f"t11:{digit}.answer")] for digit in shared.digit_symbols(cells)}
    return shared.digits(cells, wrong, given)


def intruder(cells: Evidence) -> Outcome:
    if reason := shared.counts_no_plain_list(cells):
        return reason
    replies = {cells.params.routing.stimuli.n: cells.optional("t1:p2_space.answer")}
    return shared.intruder(cells, replies, cells.number("text:over_attended_layers"))
