"""Saving an edit function as a safetensors file, and loading it again.

A function cannot be stored safely. So it is called once on a `Recorded` stand-in for the prompt, which writes down what
is done with it. For `lambda p: model.at(p.items[1:], "resid_pre", 6).add(v)`, the file gets the tensor `resid_pre.6`,
and its metadata gets a JSON *expression* that says: take the role `items`, slice it, call `at`, and call `add`.
Loading follows that expression, and allows only the calls that choose tokens and make edits.
"""

import json
import operator
import warnings
from collections.abc import Callable, Iterable
from dataclasses import fields
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from artifact.base import files
from artifact.base.errors import Caution, UsageError, one_line
from artifact.notebook.edits import Edited, Site
from artifact.patching.conversions import copy_as_fp32
from artifact.patching.marked_prompts import Marked, Tokens

EXPRESSION, PROMPTS, MODEL = "edit", "prompts", "model"  # The keys of the file's metadata.
EDITS = ("zero", "swap", "mean", "put", "add", "add_low_rank", "scale", "set", "remove")
METHODS: dict[type, tuple[str, ...]] = {
    Tokens: ("onward", "find"),
    Site: (*EDITS, "bias_attention", "cut_attention"),
    Edited: ("offline",),
}
NOT_ROLES = ({field.name for field in fields(Marked)} | {*vars(Marked)}) - {"tokens", "count"}


class Recorded:
    """Stands for a prompt, or for something of the type `kind` that an operation has computed from one.

    `log` collects all those of one recording.
    """

    def __init__(self, log: list["Recorded"], kind: Any, operation: str, *operands: Any) -> None:
        self._log, self._kind, self._operation, self._operands = log, kind, operation, operands
        log.append(self)

    def __repr__(self) -> str:
        return "a stand-in for the prompt"

    def __getattr__(self, name: str) -> "Recorded":
        if name.startswith("_"):
            raise AttributeError(name)
        if self._kind is Marked and name not in NOT_ROLES:
            return Recorded(self._log, int if name == "count" else Tokens, "attribute", self, name)
        if name not in METHODS.get(self._kind, ()):
            raise TypeError(f"it uses `{name}`")
        return Recorded(self._log, "method", "attribute", self, name)

    def __getitem__(self, index: Any) -> "Recorded":
        return Recorded(self._log, Tokens, "index", self, index)

    def __call__(self, *arguments: Any, **named: Any) -> "Recorded":
        """Record a call of a method."""
        return Recorded(
            self._log, Tokens if self._operands[0]._kind is Tokens else Edited, "call", self, arguments, named
        )

    def __add__(self, other: Any) -> "Recorded":
        return Recorded(self._log, self._kind, "sum", self, other)

    def __radd__(self, other: Any) -> "Recorded":
        return self if isinstance(other, int) and other == 0 else Recorded(self._log, self._kind, "sum", other, self)

    def _refuse(self, *_: Any) -> NoReturn:
        raise TypeError("it branches on the prompt, loops over it or looks it up")

    __bool__ = __len__ = __iter__ = __eq__ = __hash__ = __index__ = __str__ = _refuse


def recorded_site(tokens: Recorded, site: str, layers: Any, **named: Any) -> Any:
    """Record a call of `at`."""
    return Recorded(tokens._log, Site, "at", tokens, site, layers, named)


def save(edit: Callable[..., Any], path: Path, model_name: str) -> None:
    """Write an edit function's tensors and its expression. Only an earlier saved edit is replaced."""
    tensors, log, used = dict[str, Tensor](), list[Recorded](), set[int]()
    try:
        count = sum(parameter.default is parameter.empty for parameter in signature(edit).parameters.values())
        edited = edit(*(Recorded(log, Marked, "prompt", index) for index in range(count)))
        if not (isinstance(edited, Recorded) and edited._kind is Edited):
            raise TypeError("it does not return an edit of the prompt that it is given")
        expression = json.dumps(_encode(edited, tensors, "tensor", used))
        if any(id(step) not in used for step in log if step._operation != "prompt"):  # As in `p.count is None`.
            raise TypeError("it reads something from the prompt that is no part of the edit, perhaps to branch on it")
    except (TypeError, ValueError, UsageError) as error:
        raise UsageError(
            f"This edit cannot be saved ({one_line(error)}). It may choose tokens of the prompts that it is given, and "
            "edit them with `at` and fixed numbers or tensors. For another prompt's values, `read` and `put` them."
        ) from None
    if path.exists():
        try:
            _read(path)
        except UsageError:
            files.refuse_to_replace(path)
    metadata = {EXPRESSION: expression, PROMPTS: str(count), MODEL: model_name}
    try:
        files.write(path, safetensors.torch.save(tensors, metadata))
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None


def load(path: Path, at: Callable[..., Site], model_name: str) -> Callable[..., Edited]:
    """Return the function that a file describes. `at` is the method of the model to which it will apply."""
    expression, count, made_for, tensors = _read(path)
    if made_for != model_name:
        warnings.warn(f"The edit in {path} was saved from {made_for}, and this is {model_name}.", Caution, stacklevel=3)

    def edit(*prompts: Marked) -> Edited:
        if len(prompts) != count:
            raise UsageError(f"The edit in {path} takes {count} prompt{'s' * (count > 1)}, and not {len(prompts)}.")
        operations: dict[str, Callable[..., Any]] = {
            "prompt": prompts.__getitem__,
            "tensor": tensors.__getitem__,
            "slice": slice,
            "named": dict,
            "at": lambda tokens, site, layers, named: at(tokens, site, layers, **named),
            "attribute": _attribute,
            "index": operator.getitem,
            "call": lambda method, arguments, named: method(*arguments, **named),
            "sum": operator.add,
        }

        def evaluate(part: Any) -> Any:
            if isinstance(part, dict):
                ((operation, operands),) = part.items()
                return operations[operation](*map(evaluate, operands))
            return [*map(evaluate, part)] if isinstance(part, list) else part

        try:
            return evaluate(expression)
        except (KeyError, IndexError, TypeError) as error:
            raise UsageError(
                f"The edit in {path} does not apply here ({one_line(error)}). Give it the prompts that it was made for."
            ) from None

    vars(edit)["__signature__"] = Signature([Parameter(f"prompt{n}", Parameter.POSITIONAL_ONLY) for n in range(count)])
    return edit


def _attribute(owner: Any, name: str) -> Any:
    if isinstance(owner, Marked):
        return getattr(owner, name) if name in ("tokens", "count") else owner[name]
    if name in METHODS.get(type(owner), ()) or (isinstance(owner, Recorded) and not name.startswith("_")):
        return getattr(owner, name)
    raise TypeError(f"a saved edit cannot use `{name}` of {type(owner).__name__}")


def _read(path: Path) -> tuple[Any, int, str, dict[str, Tensor]]:
    """Return a file's expression, its number of prompts, the name of its model and its tensors."""
    try:
        with safe_open(path, "pt") as file:
            metadata, names = file.metadata() or {}, file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}
        return json.loads(metadata[EXPRESSION]), int(metadata[PROMPTS]), metadata[MODEL], tensors
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        raise UsageError(f"{path} is not a file that `save_edit` wrote ({one_line(error)}).") from None


def _encode(value: Any, tensors: dict[str, Tensor], name: str, used: set[int]) -> Any:
    """Return a value as JSON. Each tensor goes into `tensors`, named for the site and layers that it is used at."""

    def encode(parts: Iterable[Any], name: str = name) -> list[Any]:
        return [_encode(part, tensors, name, used) for part in parts]

    if isinstance(value, Recorded):
        used.add(id(value))
        return {value._operation: encode(value._operands, _place(value) or name)}
    if isinstance(value, np.generic | range):
        return np.asarray(value).tolist()
    if isinstance(value, Tensor | np.ndarray):
        if not torch.as_tensor(value).is_floating_point():  # Such as heads or neurons.
            return value.tolist()
        name = f"{name}_{len(tensors)}" if name in tensors else name
        tensors[name] = copy_as_fp32(value).detach().contiguous()
        return {"tensor": [name]}
    if isinstance(value, slice):
        return {"slice": encode([value.start, value.stop, value.step])}
    if isinstance(value, dict):
        return {"named": [[encode(entry, f"{name}.{entry[0]}") for entry in value.items()]]}
    if isinstance(value, tuple | list):
        return encode(value)
    if isinstance(value, int | float | str | None):
        return value
    raise TypeError(f"it holds a {type(value).__name__}")


def _place(value: Recorded) -> str | None:
    """Return a name such as `resid_pre.6` for the call of `at` on which an edit's method is called."""
    while value._operation in ("call", "attribute"):
        value = value._operands[0]
    if value._operation != "at":
        return None
    _, site, layers, _ = value._operands
    return site if layers is None else f"{site}.{'-'.join(map(str, np.ravel(layers)))}"
