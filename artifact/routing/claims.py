"""The routing paper's claims, as rules over one model's cells. docs/claims.md gives the thresholds' grounds."""

from itertools import groupby

from artifact.readings import show
from artifact.routing.params import NAMED_FORMATS
from artifact.verify.evidence import Claim, Evidence, NotRunError, Outcome, whether

NO_WRITER: Outcome = ("not-applicable", "There is no writer: no wrong answer locks in.")


def attractor(cells: Evidence) -> Outcome:
    answers = cells.series("f2:n#.answer")
    wrong = {n: answer for n, answer in answers.items() if answer not in (n, None)}
    if all(answer == n for n, answer in answers.items()):
        return "not-applicable", "It counts every length right."
    runs = [(answer, list(lengths)) for answer, lengths in groupby(answers, wrong.get) if answer is not None]
    if not runs:
        return "fails", "Its wrong replies hold no number."
    answer, lengths = max(runs, key=lambda run: len(run[1]))
    evidence = f"It answers {answer} at {len(lengths)} lengths in a row, n = {lengths[0]} to {lengths[-1]}."
    return whether(len(lengths) >= cells.limits.attractor_lengths, evidence)


def tokenisation(cells: Evidence) -> Outcome:
    tokens, n = cells["text:payload_tokens"], cells.params.routing.stimuli.n
    return whether(tokens == n, f"{n} words are {tokens} tokens.")


def attention(cells: Evidence) -> Outcome:
    p1, p2 = cells["t2:p1.entropy"], cells["t2:p2.entropy"]
    spread = p1 >= cells.limits.least_entropy and abs(p1 - p2) <= cells.limits.entropy_change
    return whether(spread, f"Entropy over the list is {p1:.2f} nats in P1 and {p2:.2f} in P2.")


def decodable(cells: Evidence) -> Outcome:
    r2 = {layer: value for layer, value in cells.series("f3:repeated.L#.r2").items() if layer}
    worst, at_writer = min(r2, key=r2.__getitem__), cells["t8:writer.r2"]
    evidence = f"R² is least at L{worst}, {r2[worst]:.3f}"
    if at_writer is None:
        return whether(r2[worst] >= cells.limits.least_r2, f"{evidence}; there is no writer.")
    holds = r2[worst] >= cells.limits.least_r2 and at_writer >= cells.limits.least_writer_r2
    return whether(holds, f"{evidence}, and {at_writer:.3f} at the writer.")


def writer(cells: Evidence) -> Outcome:
    if cells["t3:wrong_answer"] is None:
        return "not-applicable", "It gives no wrong number."
    layer, depth, label = (cells[f"t8:writer.{part}"] for part in ("layer", "depth", "label"))
    if layer is None and cells["t5:wrong_digit"] is None:
        return "not-applicable", "The wrong and the right number begin with the same token."
    if layer is None:
        return "fails", "The wrong answer never locks in."
    low, high = cells.limits.writer_depth
    evidence = f"It locks in at L{layer}, {depth:.1f} % depth, with the label {show(label)}."
    return whether(label == "mlp" and low <= depth <= high, evidence)


def input_is_blind(cells: Evidence) -> Outcome:
    if cells["t5:layer"] is None:
        return NO_WRITER
    after, before = cells.series("t5:n#.d2"), cells.series("t5:n#.d0")
    entering = {n: before[n] for n in after if after[n] == cells["t5:wrong_digit"]}
    if len(entering) < 2:
        return "not-applicable", "The wrong answer leaves this layer at fewer than two lengths."
    listed = ", ".join(f"{digit} at n = {n}" for n, digit in entering.items())
    return whether(len(set(entering.values())) == 1, f"Where the wrong answer leaves the writer, d0 is {listed}.")


def ablation(cells: Evidence) -> Outcome:
    if cells["t6:layer"] is None or cells["t3:wrong_answer"] is None:
        return NO_WRITER
    n = cells["text:failing_n"]
    normal, ablated, delta = cells[f"t6:n{n}.normal"], cells[f"t6:n{n}.ablated"], cells[f"t7:n{n}.zero.delta"]
    evidence = f"At n = {n} zeroing turns the top digit {normal} into {ablated}, with Δ = {show(delta)}."
    return whether(ablated != normal or (delta or 0) > 0, evidence)


def delimiter(cells: Evidence) -> Outcome:
    pushes = {name: cells[f"f7:{name}.mlp_contribution"] for name in NAMED_FORMATS}
    if None in pushes.values() or cells["t3:wrong_answer"] is None:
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
    if not cells["t1:p1_space.accuracy"]:
        return "not-applicable", "It fails P1."
    misses, layers = not cells["t1:p2_space.accuracy"], cells["text:over_attended_layers"]
    evidence = (
        f"It answers {show(cells['t1:p2_space.answer'])} to P2, and over-attends the intruder in {layers} layers."
    )
    return whether(misses and layers >= cells.limits.over_attended_layers, evidence)


def robust(cells: Evidence) -> Outcome:
    runs = cells.every.get("robustness:writer.layer", [])
    if len({run.dtype for run in runs}) < 2:
        raise NotRunError("robustness")
    layers = dict.fromkeys(run.value for run in runs)
    if list(layers) == [None]:
        return NO_WRITER
    return whether(len(layers) == 1, f"Over {len(runs)} runs the lock-in is layer {', '.join(map(show, layers))}.")


CLAIMS = [
    Claim("routing", number, text, ("routing",), tuple(f"routing-{name}" for name in exhibits.split()), rule)
    for number, (text, exhibits, rule) in enumerate(
        [
            ("Some models fail P1 with a fixed wrong answer over a range of n.", "f2", attractor),
            ("Tokenisation does not explain it.", "text", tokenisation),
            ("Attention does not collapse.", "t2", attention),
            ("The count is linearly decodable at every layer, the writer's included.", "f3 t8", decodable),
            ("An MLP at 85–93 % depth writes the wrong answer.", "t3 t5 t8", writer),
            ("Its input does not track n.", "t5", input_is_blind),
            ("Ablating it moves the output.", "t3 t6 t7 text", ablation),
            ("Another delimiter disengages it.", "t3 f7", delimiter),
            ("Digits do not trigger it.", "t11", digits),
            ("Models that count miss one intruder though they attend to it.", "t1 text", intruder),
            ("The writer is the same in both precisions and all seeds.", "robustness", robust),
        ],
        start=1,
    )
]
