"""Two experiments on P3, the list of different words, which the paper's author ran and did not publish.

The paper shows the answer to P3 at ten words only. The first experiment asks it at other lengths. The second is
activation patching: it copies the last token's state from P3 into P1, the list of one repeated word, at one layer at a
time. Both follow the protocol in github.com/sohv/counting-failure at commit fe73684.
"""

from collections.abc import Iterator
from itertools import product

from artifact.base.layers import layer_index, layer_numbers
from artifact.base.near_ties import Reading
from artifact.base.progress import progress
from artifact.base.sites import RESID_POST
from artifact.models.prompts import Prompt
from artifact.papers.routing.measure.behaviour import answers
from artifact.papers.routing.measure.contrast import Logits, single_token_digits, top_digit
from artifact.papers.routing.measure.task import RepeatedTokenTask
from artifact.patching.engine import Row
from artifact.patching.runs import Run, Swap
from artifact.study.experiment import Job, Tables


def answers_by_length(task: RepeatedTokenTask, lengths: list[int]) -> Iterator[Row]:
    """Yield the generated answer to P3 at each length."""
    return answers(task, "different words", [task.cases.p3(n) for n in lengths], task.method.sweep_tokens)


def with_last_state_from(source: Prompt, target: Prompt, layer: int) -> Run:
    """Return the run of `target` in which the last token leaves this layer with the state that it has in `source`."""
    position, source_position = (len(target) - 1,), (len(source) - 1,)
    swap = Swap(position, (layer_index(layer),), Run(source), source_position, rescale=False, site=RESID_POST)
    return Run(target, (swap,))


def _top_digit(task: RepeatedTokenTask, logits: Logits) -> Reading:
    return top_digit(logits, single_token_digits(task.model, task.method.greatest_digit), task.tie_window)


def unpatched_digits(task: RepeatedTokenTask, lengths: list[int]) -> Iterator[Row]:
    """Yield the top digit on P1 at each length."""
    for case in map(task.cases.p1, lengths):
        yield task.labels(case) | _top_digit(task, task.trace(case).logits).columns()


def patched_digits(task: RepeatedTokenTask, lengths: list[int]) -> Iterator[Row]:
    """Yield the top digit on P1 at each length, with the last token's state from P3 patched in after each layer."""
    for n, layer in progress("patching", list(product(lengths, layer_numbers(len(task.model.layers))))):
        run = with_last_state_from(task.prompt(task.cases.p3(n)), task.prompt(task.cases.p1(n)), layer)
        with task.model.eager_attention():  # On its own, `trace` would run the source under the default attention.
            logits = task.runner.trace(run).logits
        yield {"n": n, "layer": layer} | task.record(patched=run) | _top_digit(task, logits).columns()


def measure(job: Job) -> Tables:
    """Run both experiments. Neither draws samples, so they run under the first seed only."""
    task, params = RepeatedTokenTask(job, job.profile.seeds[0]), job.params.routing.unique_controls
    tables = task.step("unique_answers", answers_by_length, params.lengths)
    tables |= task.step("unpatched_digits", unpatched_digits, params.patched_lengths)
    return tables | task.step("patched_digits", patched_digits, params.patched_lengths)
