"""Our tests of the routing paper's claims.

From some length on, a model tends to settle on one wrong answer, such as 10 for every list of 11 to 20 words. The paper
analyses one such prompt. We analyse several lengths and words, and compare the effect of ablating the *writer*, the
MLP at the lock-in layer, with that of ablating the other MLPs.

The wrong answer can depend on the word: a model may answer 10 for lists of "apple" and 2 for lists of "cat". Each word
is analysed for its own wrong answer.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import median

import numpy as np

from artifact.base.near_ties import Reading
from artifact.base.progress import progress
from artifact.papers.routing import rules
from artifact.papers.routing.controls.measure import probes
from artifact.papers.routing.controls.measure.task import ENOUGH_LENGTHS, ControlTask
from artifact.papers.routing.controls.measure.whole_number_lens import WholeNumberLens, differ_in_a_digit, shared_tokens
from artifact.papers.routing.measure.mechanism import ABLATIONS, with_mlps_zeroed
from artifact.papers.routing.params import LONGEST_ANALYSED, NAMED_FORMATS
from artifact.papers.routing.stimuli import Case
from artifact.patching.engine import Row
from artifact.patching.runs import Answer
from artifact.patching.unpacked import Trace
from artifact.study.experiment import Job, Tables

LENGTHS = 4  # How many lengths are analysed.
AS_MUCH = 0.5  # An MLP that contributes this fraction of the writer's share counts as a writer too.


def nearly_settled(answers: Mapping[int, Reading]) -> tuple[int | None, list[int]]:
    """Return the settled wrong answer and its lengths, which include those at which it lost only by a near tie."""
    wrong, _ = rules.settled({n: answer.value for n, answer in answers.items()})
    return rules.settled({n: wrong if wrong in answer.options else None for n, answer in answers.items()})


def chosen_lengths(task: ControlTask, wrong: int, lengths: Sequence[int]) -> list[int]:
    """Return a few lengths to analyse, which all first differ from the wrong answer at the same digit.

    An early digit is preferred, and so are lengths that differ from each other at that digit. Long lists are used only
    if the model fails on too few short ones.
    """
    usable = [n for n in lengths if differ_in_a_digit(task, wrong, n)]
    short = [n for n in usable if n <= LONGEST_ANALYSED]
    by_start: dict[tuple[int, ...], list[int]] = {}
    for n in short if len(short) >= ENOUGH_LENGTHS else usable:
        by_start.setdefault(shared_tokens(task, wrong, n), []).append(n)
    if not by_start:
        return []
    start, alike = max(by_start.items(), key=lambda item: (min(len(item[1]), ENOUGH_LENGTHS), -len(item[0])))
    distinct = sorted({task.model.number(n)[: len(start) + 1]: n for n in alike}.values())
    spread = [distinct[round(index)] for index in np.linspace(0, len(distinct) - 1, min(LENGTHS, len(distinct)))]
    return sorted([*spread, *(n for n in alike if n not in spread)][:LENGTHS])


def usual_wrong_answer(answers: Mapping[int, int | None]) -> int | None:
    """Return the most frequent wrong number among the answers at several lengths, or None if none is wrong."""
    counted = Counter(answer for n, answer in answers.items() if answer not in (n, None))
    return max(counted, key=counted.__getitem__, default=None)


def gives_the_count(lens: WholeNumberLens, zeroed: Trace, layer: int) -> bool:
    """Return whether the model answers with the right count once this layer's MLP is zeroed, as it is in `zeroed`.

    If the lens sees only the count's first digit, as the 1 of 14, the reply is generated, because 10 begins alike.
    """
    task, case = lens.task, lens.case
    if lens.top(zeroed.logits).value != lens.right:
        return False
    if lens.right == case.count:
        return True
    answer = task.runner.read(Answer(with_mlps_zeroed(task.prompt(case), [layer]), task.method.sweep_tokens))
    return answer.value == case.count


def causes(lens: WholeNumberLens, layer: int) -> Iterator[tuple[str, str, object, str]]:
    """Claims 5 and 7: yield the name, kind, value and intervention of each cell about the writer's causal effect.

    The writer is zeroed alone, and then together with every MLP that writes about as much or takes over from it. As
    the null, each other MLP is zeroed alone.
    """
    shares, writers = lens.shares(lens.trace), [layer]
    enough, zeroed = AS_MUCH * shares[layer], lens.zeroed(writers)
    yield "share", "logit", shares[layer], ""
    yield "delta", "logit", lens.moved(zeroed), ABLATIONS["zero"].format(layer)

    def further_writers(ablated: dict[int, float]) -> list[int]:
        return [mlp for mlp in ablated if mlp not in writers and max(ablated[mlp], shares[mlp]) >= enough]

    while more := further_writers(lens.shares(zeroed)):
        writers += more
        zeroed = lens.zeroed(writers)
    together = ABLATIONS["zero"].format(" and of MLP ".join(map(str, sorted(writers))))
    yield "writers", "exact", len(writers), together
    yield "joint_delta", "logit", lens.moved(zeroed), together
    null, corrupting = [], None
    for other in progress("other MLPs", [mlp for mlp in shares if mlp not in writers]):
        left = lens.shares(zeroed := lens.zeroed([other]))
        # An effect that passes through the writers is the one under test, so it is subtracted from the null.
        null.append(abs(lens.moved(zeroed) - sum(shares[mlp] - left[mlp] for mlp in writers)))
        if other < layer and left[layer] <= -enough and gives_the_count(lens, zeroed, other):
            corrupting = other
    yield "other_deltas", "logit", median(null or [0]), ""
    yield "corrupted_at", "exact", corrupting, ""


def writers(task: ControlTask, case: Case, wrong: int, thoroughly: bool) -> Iterator[Row]:
    """Claims 5 to 8 on one failing prompt. `thoroughly` adds the ablations and the other delimiters.

    The lock-in layer's MLP is ablated even if its attention writes the answer, as rounding can change which one does.
    """
    lens, name = WholeNumberLens(task, case, wrong), f"{case.word.replace('.', '_')}.n{case.n}"
    lock_in = lens.lock_in()
    yield task.row(case, f"{name}.layer", "exact", lock_in)
    if (layer := lock_in.value) is None:
        return
    digits = [*map(lens.top, lens.at(layer))]
    yield task.row(case, f"{name}.label", "exact", rules.label(lens.wrong, *digits))
    yield task.row(case, f"{name}.entering", "digit", digits[0])
    yield task.row(case, f"{name}.right", "exact", lens.right)
    if not thoroughly:
        return
    for part, kind, value, intervention in causes(lens, layer):
        yield task.row(case, f"{name}.{part}", kind, value, intervention)
    counted = [task.cases.p1(n) for n in task.counted if differ_in_a_digit(task, wrong, n)]
    right = WholeNumberLens(task, counted[-1], wrong) if counted else None
    share = right and right.shares(right.trace)[layer]
    yield task.row((right or lens).case, f"{name}.share_when_right", "logit", share)
    for style in NAMED_FORMATS:
        varied = replace(case, format=style)
        push = (lens if varied == case else WholeNumberLens(task, varied, wrong)).push(layer)
        yield task.row(varied, f"{name}.{style}_push", "logit", push)
        yield task.row(varied, f"{name}.{style}_answer", "answer", task.short_answer(varied))


def failures(task: ControlTask) -> Iterator[Row]:
    """Claims 5 to 9: at a few lengths where the paper's word gets its settled wrong answer, try each word and digit.

    A word's prompts are analysed where they get that word's usual wrong answer. The ablations cost a pass for each
    layer, so they are made on the first word that gets each wrong answer.
    """
    stimuli, (wrong, lengths) = task.cases.params, nearly_settled(task.readings)
    yield task.row(task.cases.p1(lengths[0] if lengths else None), "wrong_answer", "answer", wrong)
    if wrong is None:
        return
    words = task.words(task.samples.words)
    digits = [symbol for symbol in stimuli.symbols if symbol.isdigit()]
    lengths, wrong_of = chosen_lengths(task, wrong, lengths), dict[str, int | None]({stimuli.word: wrong})
    for word in words[1:] if lengths else []:
        cases = [replace(task.cases.p1(n), word=word) for n in lengths]
        wrong_of[word] = usual_wrong_answer({case.n: task.short_answer(case).value for case in cases})
        yield task.row(cases[0], f"{word.replace('.', '_')}.wrong_answer", "answer", wrong_of[word])
    ablated: dict[int, str] = {wrong: stimuli.word}  # The word on which each wrong answer's writer is ablated.
    for n in progress("failures", lengths):
        for word in [*words, *digits]:
            case = replace(task.cases.p1(n), word=word)
            answer = task.short_answer(case)
            yield task.row(case, f"{word.replace('.', '_')}.n{n}.answer", "answer", answer)
            usual = wrong_of.get(word)
            if usual is not None and answer.value == usual != n and differ_in_a_digit(task, usual, n):
                yield from writers(task, case, usual, thoroughly=ablated.setdefault(usual, word) == word)


def intruders(task: ControlTask) -> Iterator[Row]:
    """Claim 10: around the paper's length, wherever the model counts a plain list right, add one intruder."""
    stimuli = task.cases.params
    for n in range(max(stimuli.n - 2, stimuli.intruder_index + 1), stimuli.n + 3):
        counted, intruded = task.short_answer(task.cases.p1(n)).value == n, task.cases.p2(n)
        yield task.row(intruded, f"intruder{n}", "answer", task.short_answer(intruded) if counted else "untried")


def tokens(task: ControlTask) -> Iterator[Row]:
    """Claim 2: count the tokens that P1's list has in its prompt."""
    spans = task.stimulus(case := task.cases.p1())["spans"]
    yield task.row(case, "list_tokens", "exact", len(task.prompt(case).tokens(spans[0][0], spans[-1][1])))


def measure(job: Job) -> Tables:
    """Run the tests of all the routing claims."""
    task = ControlTask(job)
    tables = task.step("failures", failures) | task.step("intruders", intruders) | task.step("tokens", tokens)
    return tables | task.step("held", probes.held_count)  # Last, as it overwrites the weights.
