"""Evaluating and training edits that apply to any prompt.

Such an edit is a function from a prompt to an `Edited` prompt. Any tensor in it that requires gradients can be trained:

    vector = torch.zeros(model.width, requires_grad=True)
    edit = lambda prompt: model.at(prompt.items[1:], "resid_pre", 6).add(vector)
    model.fit(edit, prompts)
    model.evaluate(edit, other_prompts)

An interchange needs two prompts. Its function then takes both, and each example is a tuple of them.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.stats import binomtest
from torch import Tensor

from artifact.base.errors import UsageError
from artifact.base.progress import progress
from artifact.notebook import saved_edits
from artifact.notebook.edits import Edited, as_edited
from artifact.notebook.model import NotebookModel, in_eval_mode
from artifact.patching.engine import chunks
from artifact.patching.marked_prompts import Marked
from artifact.patching.runs import Answer, Readout, Reply, as_int, trainable_tensors, with_sources
from artifact.patching.tensor_patches import SubspaceSwap

EditFunction = Callable[..., Edited | Marked]
Loss = Callable[[list[Edited], list[Any]], Tensor]  # Of a batch's edited prompts and their answers.
STEPS_BETWEEN_VALIDATIONS = 5
SHARE_HELD_OUT = 0.25  # Of an interchange's examples, if no test prompts are given.


class Example(NamedTuple):
    """The arguments of an edit function, and the answer that the edited prompt should get."""

    prompts: tuple[Marked, ...]
    answer: Any

    @property
    def content(self) -> tuple:
        """What two copies of an example have in common."""
        return tuple(prompt.encoded for prompt in self.prompts)


@dataclass(frozen=True)
class Training:
    """What `fit` returns. The trained values themselves are in the edit's own tensors."""

    history: pd.DataFrame = field(repr=False)  # After each number of steps: `loss` and `validation_loss`.
    steps: int  # How many steps the values that were kept have had.
    test: pd.DataFrame | None  # The table of `evaluate` for the test prompts.

    def __repr__(self) -> str:
        losses = self.history["loss"].dropna()
        tested = "not tested" if self.test is None else f"on the test prompts, {self.test.columns.name}"
        return f"Training({self.steps} steps kept; loss {losses.iloc[0]:.3g} to {losses.iloc[-1]:.3g}; {tested})"


@dataclass(frozen=True, repr=False)
class TrainableModel(NotebookModel):
    """A `NotebookModel` that also evaluates, trains, saves and loads edit functions."""

    @in_eval_mode
    def evaluate(
        self, edit: EditFunction | None, prompts: Any, answers: Any = None, *, max_tokens: int = 16
    ) -> pd.DataFrame:
        """Apply an edit, or None, to each prompt. Return a table of the greedy answers, with the accuracy in `attrs`.

        `answers` is a list or a function like the edit's, and by default each prompt's `count`. A number is right if it
        is the reply's first integer, and a text is right if the reply begins with it.
        """
        return self._evaluate(edit, _examples(prompts, answers, "`prompts`"), _at_least_one(max_tokens, "`max_tokens`"))

    @in_eval_mode
    def fit(
        self,
        edit: EditFunction,
        prompts: Any,
        answers: Any = None,
        *,
        steps: int = 100,
        learning_rate: float = 0.1,
        decay: bool = False,
        batch_size: int = 32,
        shuffle: bool = True,
        validation: Any = None,
        patience: int = 20,
        test: Any = None,
        loss: Loss | None = None,
        seed: int = 0,
    ) -> Training:
        """Train, in place and with Adam, the edit's tensors that require gradients. The model stays as it is.

        Args:
            edit: A function from a prompt, or from each prompt of a tuple, to an edited prompt.
            prompts: The training examples.
            answers: As in `evaluate`. If it is a list, give `validation` and `test` as dicts from prompt to answer.
            steps: The most steps to take.
            learning_rate: About how far one step moves each entry of a tensor.
            decay: Whether the learning rate falls linearly to zero over `steps`, which makes a short run less noisy.
            batch_size: The examples in one step.
            shuffle: Whether examples are dealt to the batches at random. If not, neighbours share a batch.
            validation: Examples on which to choose the step whose values are kept.
            patience: Training stops after this many steps without a lower validation loss.
            test: Examples to score once, at the end. A trained interchange overfits easily, so without these a quarter
                of its examples are held out.
            loss: Your own `loss(edits, answers)`, of a batch's edited prompts and their answers. The
                default is the mean of −log P(answer).
            seed: Chooses the batches, their order and any held-out examples.
        """
        steps, batch_size = _at_least_one(steps, "`steps`"), _at_least_one(batch_size, "`batch_size`")
        patience, rng = _at_least_one(patience, "`patience`"), np.random.default_rng(abs(as_int(seed, "`seed`")))
        if not (isinstance(learning_rate, Real) and 0 < float(learning_rate) < np.inf):
            raise UsageError(f"`learning_rate` must be a positive number, not {learning_rate!r}.")
        training = _examples(prompts, answers, "`prompts`")
        has_own_answers = answers is not None or isinstance(prompts, Mapping)
        validating, testing = (
            [] if given is None else _examples(given, answers if callable(answers) else None, name, has_own_answers)
            for name, given in (("`validation`", validation), ("`test`", test))
        )
        _require_disjoint(training, validating, testing)

        def loss_of(batch: Sequence[Example]) -> Tensor:
            edits, wanted = _edits(edit, batch), [example.answer for example in batch]
            value = torch.as_tensor(loss(edits, wanted) if loss else self._negative_log_likelihood(edits, wanted))
            if value.numel() != 1:
                raise UsageError("The loss must be one number for the whole batch. Take its `mean()`.")
            return value

        def validation_loss() -> float:  # Gradients stay on, so that a user's loss gets tensors here too.
            return sum(len(batch) * loss_of(batch).item() for batch in chunks(validating, batch_size)) / len(validating)

        with torch.inference_mode(False), torch.enable_grad():
            parameters = self._parameters(edit, training)
            if not testing and _trains_an_interchange(_edits(edit, training)):
                training, testing = _hold_out(training, rng)
            # The batches stay the same from epoch to epoch, so that each one's clean states are computed only once.
            dealt = [training[index] for index in rng.permutation(len(training))] if shuffle else training
            rates = [float(learning_rate) * (1 - decay * step / steps) for step in range(steps)]
            descent = _descend(parameters, loss_of, _shuffled_forever([*chunks(dealt, batch_size)], rng), rates)
            history, kept = _train(descent, parameters, steps, patience, validation_loss if validating else None)
        self.model.clean_states.clear()  # An outer `eval_mode` block would keep those of every `fit` inside it.
        return Training(history, kept, self._evaluate(edit, testing) if testing else None)

    def save_edit(self, edit: EditFunction, path: str | PathLike) -> None:
        """Save an edit function as a safetensors file, which has its tensors and says where they apply."""
        saved_edits.save(edit, Path(path), self.name)

    def load_edit(self, path: str | PathLike) -> EditFunction:
        """Return the edit function that `save_edit` saved. The file holds no code."""
        return saved_edits.load(Path(path), self.at, self.name)

    def _negative_log_likelihood(self, edits: list[Edited], answers: list[Any]) -> Tensor:
        return -torch.as_tensor(self.probability(edits, answers)).log().mean()

    def _parameters(self, edit: EditFunction, examples: Sequence[Example]) -> list[Tensor]:
        """Return the tensors to train: those from which the edit's are computed, apart from the model's weights."""
        once, twice = (_graph(_edits(edit, examples)) for _ in range(2))
        weights = set(self.network.parameters())
        leaves = [node for node in once if hasattr(node, "variable") and node.variable not in weights]
        if not (parameters := [leaf.variable for leaf in leaves]):
            raise UsageError(
                "The edit has nothing to train. Give it a tensor that requires gradients, such as "
                "`torch.zeros(model.width, requires_grad=True)`."
            )
        if coarse := [parameter.dtype for parameter in parameters if parameter.element_size() < 4]:
            raise UsageError(
                f"Steps in {coarse[0]} would be rounded away. Keep trained tensors in fp32, for any model."
            )
        computed_once = _behind(node for node in once if node in twice and not hasattr(node, "variable"))
        if any(leaf in computed_once or leaf not in twice for leaf in leaves):
            raise UsageError(
                "Training would not change this edit. Make each trained tensor once, outside the edit's function, and "
                "compute anything from it inside. For a computed start, use `value.detach().requires_grad_()`."
            )
        return parameters

    def _reply_readout(self, chance: Any, answer: Any, max_tokens: int) -> Readout:
        if isinstance(answer, Integral):
            return Answer(chance.run, max_tokens)
        most = min(len(answer.encode()), max_tokens) if isinstance(answer, str) else 0  # It may be spelled otherwise.
        return Reply(chance.run, max(len(chance.tokens), most))

    @torch.no_grad()
    def _evaluate(self, edit: EditFunction | None, examples: Sequence[Example], max_tokens: int = 16) -> pd.DataFrame:
        edits, expected = _edits(edit, examples), [example.answer for example in examples]
        chances: list[Any] = [self._probability_readout(*pair) for pair in zip(edits, expected, strict=True)]
        replies = [self._reply_readout(*pair, max_tokens) for pair in zip(chances, expected, strict=True)]
        results = self._engine.read([readout for pair in zip(chances, replies, strict=True) for readout in pair])
        rows = []
        for answer, chance, reply in zip(expected, chances, map(results.__getitem__, replies), strict=True):
            if isinstance(answer, Integral):
                given, is_right = reply.value, reply.value == answer
            else:
                given, wanted = (self.tokenizer.decode(list(tokens)) for tokens in (reply, chance.tokens))
                is_right = given.startswith(wanted) if isinstance(answer, str) else reply == answer
            rows.append({"expected": answer, "answer": given, "right": is_right, "probability": results[chance]})
        table = pd.DataFrame(rows, dtype=object).astype({"right": bool, "probability": float})
        is_copy = pd.Series([(example.content, example.answer) for example in examples]).duplicated()
        return _with_accuracy(table, table[~is_copy], self.params.statistics.confidence)


def _with_accuracy(table: pd.DataFrame, distinct: pd.DataFrame, confidence: float) -> pd.DataFrame:
    """Add the accuracy on the distinct examples, its Wilson interval, and the accuracy of the best constant answer."""
    right, n = int(distinct["right"].sum()), len(distinct)
    low, high = map(float, binomtest(right, n).proportion_ci(confidence, "wilson"))
    chance = int(distinct["expected"].value_counts().max()) / n
    table.attrs = {"accuracy": right / n, "low": low, "high": high, "n": n, "chance": chance}
    return table.rename_axis(columns=f"{right} of {n} right ({low:.0%} to {high:.0%}; chance {chance:.0%})")


def _at_least_one(value: Any, name: str) -> int:
    if (number := as_int(value, name)) < 1:
        raise UsageError(f"{name} must be 1 or more.")
    return number


def _examples(given: Any, answers: Any, name: str, needs_answers: bool = False) -> list[Example]:
    """Read a list of prompts or of tuples of them, or a dict from those to their answers."""
    listed = [given] if isinstance(given, Marked) or not np.iterable(given) else list(given)
    arguments = [tuple(entry) if isinstance(entry, tuple | list) else (entry,) for entry in listed]
    if not arguments or not all(prompts and all(isinstance(one, Marked) for one in prompts) for prompts in arguments):
        raise UsageError(f"{name} must be one or more prompts, or tuples of them. `prompt` and `list_prompt` make one.")
    if isinstance(given, Mapping):
        wanted = list(given.values())
    elif callable(answers):
        wanted = [answers(*prompts) for prompts in arguments]
    elif answers is not None:
        wanted = _listed(answers, len(arguments))
    elif needs_answers or any(len(prompts) > 1 or prompts[0].count is None for prompts in arguments):
        raise UsageError(
            f"The answers to {name} are not known. Give `answers` as a function, such as `lambda source, target: "
            f"source.count`, or {name} as a dict from each prompt to its answer."
        )
    else:
        wanted = [prompts[0].count for prompts in arguments]
    if len(wanted) != len(arguments):
        raise UsageError(f"There are {len(arguments)} prompts and {len(wanted)} answers. Give one for each.")
    if unusable := [answer for answer in wanted if not isinstance(answer, Integral | str | tuple)]:
        raise UsageError(f"An answer is an integer, a text or a tuple of token ids, and not {unusable[0]!r:.60}.")
    return [*map(Example, arguments, wanted)]


def _listed(answers: Any, count: int) -> list[Any]:
    """Return a list of answers, given one for all the examples or one for each."""
    if isinstance(answers, tuple) and all(isinstance(entry, Integral) for entry in answers):
        raise UsageError(
            "A tuple of numbers could be an answer for each prompt, or the token ids of one answer. For the first, "
            "pass `list(answers)`. For the second, pass a list with that tuple for each prompt."
        )
    answers = answers.tolist() if hasattr(answers, "tolist") else answers
    return [answers] * count if isinstance(answers, str) or not np.iterable(answers) else list(answers)


def _edits(edit: EditFunction | None, examples: Iterable[Example]) -> list[Edited]:
    """Apply the edit to each example. Without one, a tuple stands for its last prompt."""
    if not (edit is None or callable(edit)):
        raise UsageError("Give the edit as a function of a prompt, such as `lambda p: model.at(p.items).zero()`.")
    return [as_edited(edit(*example.prompts) if edit else example.prompts[-1]) for example in examples]


def _require_disjoint(*groups: Sequence[Example]) -> None:
    contents = [{example.content for example in group} for group in groups]
    if len(set().union(*contents)) < sum(map(len, contents)):
        raise UsageError(
            "An example is in two of `prompts`, `validation` and `test`, so it is not held out. Remove it."
        )


def _hold_out(examples: list[Example], rng: np.random.Generator) -> tuple[list[Example], list[Example]]:
    distinct = list(dict.fromkeys(example.content for example in examples))
    if not (size := int(SHARE_HELD_OUT * len(distinct))):
        raise UsageError("A trained interchange needs a held-out score. Give `test`, or four or more examples.")
    held = {distinct[index] for index in rng.choice(len(distinct), size, replace=False)}
    return [one for one in examples if one.content not in held], [one for one in examples if one.content in held]


def _trains_an_interchange(edits: Iterable[Edited]) -> bool:
    patches = (patch for edited in edits for patch in edited.patches)
    return any(isinstance(patch, SubspaceSwap) and patch.basis.requires_grad for patch in patches)


def _graph(edits: Iterable[Edited]) -> dict[Any, None]:
    """Return autograd's nodes behind these edits' tensors. A node with a `variable` stands for a leaf."""
    return _behind(tensor.grad_fn for tensor in trainable_tensors(with_sources(edited.run for edited in edits)))


def _behind(outputs: Iterable[Any]) -> dict[Any, None]:
    nodes, waiting = dict[Any, None](), list(outputs)
    while waiting:
        if (node := waiting.pop()) is not None and node not in nodes:
            nodes[node] = None
            waiting += [earlier for earlier, _ in node.next_functions]
    return nodes


def _shuffled_forever(batches: Sequence[Any], rng: np.random.Generator) -> Iterator[Any]:
    while True:
        yield from (batches[index] for index in rng.permutation(len(batches)))


def _descend(
    parameters: list[Tensor], loss_of: Callable[[Any], Tensor], batches: Iterable[Any], rates: Iterable[float]
) -> Iterator[float]:
    """Take one step of Adam for each batch and learning rate, and yield the loss from before that step."""
    optimiser = torch.optim.Adam(parameters)
    for rate, batch in zip(rates, batches, strict=False):
        optimiser.param_groups[0]["lr"] = rate
        loss = loss_of(batch)
        if not loss.requires_grad:
            raise UsageError("Nothing in the loss depends on the edit. Check the edit's tokens and its layers.")
        optimiser.zero_grad()
        loss.backward(inputs=parameters)
        if not all(value.isfinite().all() for value in (loss, *(p.grad for p in parameters if p.grad is not None))):
            raise UsageError("The loss or its gradient is not finite. Try a lower `learning_rate`, or fp32.")
        optimiser.step()
        optimiser.zero_grad()
        yield loss.item()


def _train(
    descent: Iterator[float],
    parameters: list[Tensor],
    steps: int,
    patience: int,
    validation_loss: Callable[[], float] | None,
) -> tuple[pd.DataFrame, int]:
    """Take the steps. Given a `validation_loss`, stop early and go back to the best step. Return that step too."""
    history: dict[str, dict[int, float]] = {"loss": {}, "validation_loss": {}}
    validated, best, best_values = history["validation_loss"], steps, list[Tensor]()
    start = [parameter.detach().clone() for parameter in parameters]
    for step in progress("fit", range(steps + 1)):
        if validation_loss and (step % STEPS_BETWEEN_VALIDATIONS == 0 or step == steps):
            validated[step] = validation_loss()
            if step == 0 or validated[step] < validated[best]:
                best, best_values = step, [parameter.detach().clone() for parameter in parameters]
            elif step - best >= patience:
                break
        if step < steps:
            history["loss"][step] = next(descent)
    if all(map(torch.equal, parameters, start)):
        raise UsageError("Every gradient was zero, so nothing was learned. In a product, start one factor at random.")
    for parameter, value in zip(parameters, best_values, strict=False):
        parameter.detach().copy_(value)
    return pd.DataFrame(history, dtype=float).sort_index().rename_axis("step"), best
