"""The decisions that the paper's tests and ours have in common. Each reads its own prompts."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import median
from typing import Any

from artifact.base.near_ties import to_text
from artifact.papers.routing import rules
from artifact.study.claims import Evidence, NotRunError, Outcome, Status, all_of, whether

NO_WRITER = Outcome("not-applicable", "There is no writer: no wrong answer locks in.")
WRITTEN_BY = {"mlp": "the MLP", "attention": "attention"}


def answers(cells: Evidence) -> dict[int, int | None]:
    return {n: cells.optional(name) for n, name in cells.names("f2:n#.answer").items()}


def gives_numbers(cells: Evidence) -> str | None:
    """The model must answer with numbers, and either count some lengths or settle on a wrong number."""
    given = answers(cells)
    if 2 * sum(answer is not None for answer in given.values()) <= len(given):
        return "The model does not do the task: most of its replies hold no number."
    right = sum(answer == n for n, answer in given.items())
    if right < 2 and len(rules.settled(given)[1]) < cells.limits.attractor_lengths:
        return "The model does not do the task: its numbers neither follow the length nor settle."
    return None


def mostly(cells: Evidence, outcomes: Sequence[bool | None]) -> Status:
    """Return `holds` if most prompts bear a claim out, and `fails` if most speak against it. None does neither."""
    if outcomes.count(True) / len(outcomes) >= cells.limits.most_prompts:
        return "holds"
    return "fails" if outcomes.count(False) / len(outcomes) >= cells.limits.most_prompts else "inconclusive"


def listed(values: Iterable[Any], form: str = "") -> str:
    return ", ".join("no number" if value is None else format(value, form) for value in values)


def depth(cells: Evidence, layer: int) -> float:
    return 100 * layer / cells.params.models[cells.model].layers


def at_the_papers_depth(cells: Evidence, layer: int) -> bool:
    (low, high), slack = cells.limits.writer_depth, cells.tolerance("depth")
    return low - slack <= depth(cells, layer) <= high + slack


def written(cells: Evidence, layer: int | None, label: str | None) -> str:
    if layer is None:
        return "nowhere for good"
    return f"at layer {layer} ({depth(cells, layer):.0f} % depth) by {WRITTEN_BY.get(str(label), 'neither sublayer')}"


def attractor(cells: Evidence) -> Outcome:
    answer, lengths = rules.settled(answers(cells))
    if len(lengths) < cells.limits.attractor_lengths:
        return Outcome(
            "not-applicable", f"It is not such a model: no wrong answer lasts more than {len(lengths)} of the lengths."
        )
    span = f"n = {lengths[0]} to {lengths[-1]}"
    sentence = f"It is such a model: it answers {answer} at {len(lengths)} lengths in a row, {span}."
    return Outcome("holds", sentence, f"{answer} at {span}")


def tokenisation(cells: Evidence, tokens: int, where: str) -> Outcome:
    n = cells.params.routing.stimuli.n
    figure = f"{n} words are {tokens} tokens"
    if tokens == n:
        return Outcome("holds", f"{where}, {figure}.", figure)
    answer = answers(cells).get(n)
    return Outcome(
        "fails" if answer == tokens else "inconclusive", f"{where}, {figure}, and it answers {to_text(answer)}.", figure
    )


def input_is_blind(cells: Evidence, found: Sequence[tuple[int, int, int]]) -> Outcome:
    """Each of `found` is a length, the number that stands for it in the lens, and the number entering the writer."""
    if len({right for _, right, _ in found}) < 2:
        return Outcome("untestable", "The wrong answer comes at fewer than two lengths that the lens can tell apart.")
    entering = [digit for *_, digit in found]
    evidence = f"At n = {listed(n for n, *_ in found)}, the number entering the writer is {listed(entering)}."
    usual = max(entering, key=entering.count)
    figure = f"{usual} enters at {entering.count(usual)} of {len(found)} lengths"
    if mostly(cells, [digit == right for _, right, digit in found]) == "holds" or len(set(entering)) == len(found) > 2:
        return Outcome("fails", evidence, figure)
    same = mostly(cells, [digit == usual for digit in entering]) == "holds"
    return Outcome("holds" if same else "inconclusive", evidence, figure)


def delimiter(cells: Evidence, every: Sequence[Mapping[str, float]], mended: Sequence[bool]) -> Outcome:
    """For each prompt, `every` has the writer's push by delimiter, and `mended` whether all but spaces get it right."""
    engaged = [pushes for pushes in every if pushes["space"] > cells.tolerance("logit")]
    typical = ", ".join(f"{median(each[name] for each in engaged or every):+z.2f} with {name}s" for name in every[0])
    evidence = f"The writer's MLP adds to the wrong answer's lead, in logits: {typical}."
    if 2 * len(engaged) <= len(every):
        return Outcome("untestable", f"{evidence} With spaces it is not engaged, so nothing can switch it off.")
    shares = [max(push for name, push in pushes.items() if name != "space") / pushes["space"] for pushes in engaged]
    figure = f"{median(shares):z.0%} of its push is left"
    if mostly(cells, [share <= cells.limits.disengaged_share for share in shares]) == "holds":
        return Outcome("holds", evidence, figure)
    if mostly(cells, mended) != "holds":
        return Outcome("not-applicable", f"{evidence} But the other delimiters do not all mend its answer.", figure)
    still = mostly(cells, [share >= 2 * cells.limits.disengaged_share for share in shares]) == "holds"
    return Outcome(
        "fails" if still else "inconclusive", f"{evidence} Yet the other delimiters mend its answer.", figure
    )


def digit_symbols(cells: Evidence) -> list[str]:
    return [symbol for symbol in cells.params.routing.stimuli.symbols if symbol.isdigit()]


def digits(cells: Evidence, wrong: int, given: Mapping[str, Sequence[int | None]]) -> Outcome:
    evidence = f"Words get {wrong}. " + " ".join(
        f"Lists of {digit} get {listed(each)}." for digit, each in given.items()
    )
    # A reply that repeats the digit, or holds no number, is not an attempt to count.
    tried = [
        [answer != wrong for answer in each if answer is not None and set(str(answer)) != {digit}]
        for digit, each in given.items()
    ]
    if not any(tried):
        return Outcome("untestable", f"{evidence} These only echo the digit, or hold no number.")
    status = all_of(*(Outcome(mostly(cells, each), "") for each in tried if each)).status
    return Outcome(
        status, evidence, f"{sum(each.count(False) for each in tried)} of {sum(map(len, tried))} get {wrong}"
    )


def counts_no_plain_list(cells: Evidence) -> Outcome | None:
    n, given = cells.params.routing.stimuli.n, answers(cells)
    around = [answer == length for length, answer in given.items() if abs(length - n) <= 2]
    if not any(around) or given.get(n, n) != n:
        return Outcome("not-applicable", f"It does not count a plain list of {n}.")
    if mostly(cells, around) != "holds":
        right = f"{sum(around)} of the {len(around)} lengths around {n}"
        return Outcome("untestable", f"It is right at only {right}, so its {n} need not be a count.")
    return None


def intruder(cells: Evidence, replies: Mapping[int, int | None], layers: int, beyond: str = "") -> Outcome:
    missed = [answer != length - 1 for length, answer in replies.items()]
    evidence = f"With one intruder among {listed(replies)} words it answers {listed(replies.values())}."
    attended = f"It over-attends the intruder{beyond} in {layers} layers."
    return all_of(
        Outcome(mostly(cells, missed) if missed else "untestable", evidence, f"{sum(missed)} of {len(missed)} missed"),
        whether(layers >= cells.limits.over_attended_layers, attended, f"{layers} layers attend to it"),
    )


def robust(cells: Evidence) -> Outcome:
    runs = cells.every.get("robustness:writer.layer", [])
    if len({run.dtype for run in runs}) < 2:
        raise NotRunError("It needs routing-robustness in both precisions.")
    layers = dict.fromkeys(run.value for run in runs)
    figure = f"layer {', '.join(map(to_text, layers))}"
    evidence = f"Over {len(runs)} runs the lock-in is {figure}."
    possible = [{run.value, *cells.near_ties(run)} for run in runs]
    if set.intersection(*possible) and len(set.union(*possible)) > 1:
        return Outcome(
            "inconclusive", f"{evidence} But it nearly ties, so rounding decides whether the runs agree.", figure
        )
    return NO_WRITER if list(layers) == [None] else whether(len(layers) == 1, evidence, figure)
