"""Tests of whether the routing paper's own evidence was reproduced. They read its exhibits as the paper does."""

import math
from functools import partial

from artifact.papers.routing.claims import criteria
from artifact.papers.routing.params import NAMED_FORMATS
from artifact.study.claims import Decision, Evidence, NotRunError, decide, holds_if, unless
from artifact.study.keys import LAYER, LENGTH


def tokenisation(cells: Evidence) -> Decision:
    """Claim 2, on the list when it is tokenised alone."""
    return criteria.tokenisation(cells, cells.number("text", "payload_tokens"), in_prompt=False)


def attention(cells: Evidence) -> Decision:
    """Claim 3: attention over the list has a high entropy, which an intruder hardly changes (Table 2)."""
    p1, p2 = (cells.number("t2", phase, "entropy", kind="attention") for phase in ("p1", "p2"))
    uniform = math.log(cells.params.routing.stimuli.n)
    high = p1 >= cells.limits.least_entropy - cells.tolerance("attention")
    unchanged = abs(p1 - p2) <= cells.limits.entropy_change
    status = holds_if(high and unchanged, fails_if=p1 < cells.limits.collapsed_share * uniform)
    return decide(status, "list_entropy", p1=p1, p2=p2, uniform=uniform)


def decodable(cells: Evidence) -> Decision:
    """Claim 4: the probe of Figure 3 works at every layer after the embeddings, and very well at the writer."""
    keys = cells.along("f3", "repeated", LAYER, "r2")
    r2 = {layer: cells.number(*key, kind="r2") for layer, key in keys.items() if layer}
    if not r2:
        raise NotRunError("missing_exhibit", exhibit="routing-f3")
    worst = min(r2, key=r2.__getitem__)
    at_writer = cells.optional("t8", "writer", "r2", kind="r2")
    everywhere = r2[worst] >= cells.limits.least_r2 - cells.tolerance("r2")
    writer_too = at_writer is None or at_writer >= cells.limits.least_writer_r2 - cells.tolerance("r2")
    return decide(holds_if(everywhere and writer_too), "probe_by_layer", layer=worst, r2=r2[worst], at_writer=at_writer)


def _no_wrong_answer(cells: Evidence) -> Decision | None:
    return decide("not-applicable", "no_wrong_answer") if cells.optional("t3", "wrong_answer") is None else None


@unless(_no_wrong_answer)
def _lens_cannot_tell(cells: Evidence) -> Decision | None:
    if cells.optional("t3", "lock_in", "layer") is None and cells.optional("t5", "wrong_digit") is None:
        return decide("untestable", "same_first_token")
    return None


@unless(_lens_cannot_tell)
def _no_mlp_writer(cells: Evidence) -> Decision | None:
    if cells.optional("t3", "lock_in", "layer") is None:
        return criteria.NO_WRITER
    return decide("not-applicable", "writer_is_no_mlp") if cells.value("t8", "writer", "label") != "mlp" else None


def _not_at_the_writer(exhibit: str, cells: Evidence) -> Decision | None:
    """Rule out an exhibit unless its intervention was made at an MLP that writes the wrong answer."""
    if obstacle := _no_mlp_writer(cells):
        return obstacle
    layer, lock_in = cells.optional(exhibit, "layer"), cells.optional("t3", "lock_in", "layer")
    return decide("untestable", "other_layer_edited", layer=layer, lock_in=lock_in) if layer != lock_in else None


@unless(_lens_cannot_tell)
def writer(cells: Evidence) -> Decision:
    """Claim 5: an MLP at the paper's depth writes the wrong answer (Table 8)."""
    layer, label = cells.optional("t8", "writer", "layer"), cells.value("t8", "writer", "label")
    status = holds_if(label == "mlp" and layer is not None and criteria.at_the_papers_depth(cells, layer))
    wrong = cells.value("t3", "wrong_answer")
    return decide(status, "writer", wrong=wrong, layer=layer, label=label, n_layers=criteria.n_layers(cells))


@unless(_no_mlp_writer)
def constant_input(cells: Evidence) -> Decision:
    """Claim 6, on the lengths in Table 5 that get the wrong answer. If digits are split, its lens shows 12 as 1."""
    wrong, answers = cells.value("t3", "wrong_answer"), criteria.answers(cells)
    split_digits = cells.number("t5", "ten_digit") != 10
    failing = {n: key for n, key in cells.along("t5", LENGTH, "d0").items() if answers.get(n) == wrong != n}
    prompts = [(n, int(str(n)[0]) if split_digits else n, cells.number(*key)) for n, key in failing.items()]
    return criteria.constant_input(cells, prompts)


@unless(partial(_not_at_the_writer, "t6"))
def ablation(cells: Evidence) -> Decision:
    """Claim 7: zeroing the writer changes an output (Table 6), or else moves the logit margin (Table 7)."""
    ablated = cells.along("t6", LENGTH, "ablated")
    if changed := [n for n, key in ablated.items() if cells.value(*key) != cells.value("t6", LENGTH(n), "normal")]:
        return decide("holds", "ablation_changes_output", lengths=changed)
    delta = cells.number("t7", LENGTH(cells.number("text", "failing_n")), "zero", "delta", kind="logit")
    least = cells.tolerance("logit")
    return decide(holds_if(delta > least), "ablation_moves_margin", delta=delta, least=least)


@unless(partial(_not_at_the_writer, "f7"))
def delimiter(cells: Evidence) -> Decision:
    """Claim 8, on the prompt of Figure 7."""
    pushes = {name: cells.number("f7", name, "mlp_contribution", kind="logit") for name in NAMED_FORMATS}
    fixed = all(cells.number("text", name, "accuracy") for name in NAMED_FORMATS[1:])
    return criteria.delimiter(cells, [pushes], [fixed])


@unless(_no_wrong_answer)
def digits(cells: Evidence) -> Decision:
    """Claim 9, on the lists of Table 11."""
    replies = {digit: [cells.optional("t11", digit, "answer")] for digit in criteria.digit_symbols(cells)}
    return criteria.digits(cells, cells.value("t3", "wrong_answer"), replies)


@unless(criteria.miscounts_plain_lists)
def intruder(cells: Evidence) -> Decision:
    """Claim 10, on the paper's prompt P2."""
    replies = {cells.params.routing.stimuli.n: cells.optional("t1", "p2_space", "answer")}
    return criteria.intruder(cells, replies, cells.number("text", "over_attended_layers"), controlled=False)
