"""Saving an edit function as a safetensors file, and loading it again.

A function cannot be stored safely. So it is called once on a `Recorded` stand-in for the prompt, which writes down what
is done with it. For `lambda p: model.at(p.items[1:], "resid_pre", 6).add(v)`, the file gets the tensor `resid_pre.6`,
and its metadata gets a JSON *expression* that says: take the role `items`, slice it, call `at`, and call `add`.
Loading follows that expression, and allows only the calls that choose tokens and make edits.
"""

import inspect
import json
import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from artifact.base import files
from artifact.base.errors import UsageError, one_line
from artifact.notebook.edits import Edited, Site
from artifact.patching.conversions import copy_as_fp32
from artifact.patching.marked_prompts import Marked, Tokens

EXPRESSION = "edit"  # The key of the file's metadata.
EDITS = (
    "zero",
    "swap",
    "mean",
    "put",
    "add",
    "add_low_rank",
    "scale",
    "set",
    "remove",
    "bias_attention",
    "cut_attention",
)
ATTRIBUTES = {Marked: ("tokens", "count"), Tokens: ("onward", "find"), Site: EDITS, Edited: ("offline",)}


class Recorded:
    """Stands for a prompt, or for anything that is computed from one: an operation and its operands."""

    def __init__(self, operation: str, *operands: Any) -> None:
        self._operation, self._operands = operation, operands

    def __getattr__(self, name: str) -> "Recorded":
        if name.startswith("_"):
            raise AttributeError(name)
        return Recorded("attribute", self, name)

    def __getitem__(self, index: Any) -> "Recorded":
        return Recorded("index", self, index)

    def __call__(self, *arguments: Any, **named: Any) -> "Recorded":
        """Record a call of a method."""
        return Recorded("call", self, arguments, named)

    def __add__(self, other: Any) -> "Recorded":
        return Recorded("sum", self, other)

    def __radd__(self, other: Any) -> "Recorded":
        return self if isinstance(other, int) and other == 0 else Recorded("sum", other, self)

    def _refuse(self, *_: Any) -> NoReturn:
        raise TypeError("it branches on the prompt, loops over it or looks it up")

    __bool__ = __len__ = __iter__ = __eq__ = __hash__ = __index__ = __str__ = _refuse


def save(edit: Callable[..., Any], path: Path, model_name: str) -> None:
    """Write an edit function's tensors and its expression. Only an earlier saved edit is replaced."""
    tensors = dict[str, Tensor]()
    try:
        required = [p for p in inspect.signature(edit).parameters.values() if p.default is p.empty]
        edited = edit(*(Recorded("prompt", index) for index in range(len(required))))
        expression = json.dumps(_encode(edited, tensors, "tensor"))
    except (TypeError, ValueError, UsageError) as error:
        raise UsageError(
            f"This edit cannot be saved ({one_line(error)}). It may choose tokens of the prompts that it is given, and "
            "edit them with fixed numbers and tensors. For another prompt's values, `read` them first and `put` them."
        ) from None
    if path.exists():
        try:
            _read(path)
        except UsageError:
            files.refuse_to_replace(path)
    try:
        files.write(path, safetensors.torch.save(tensors, {EXPRESSION: expression, "model": model_name}))
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None


def load(path: Path, at: Callable[..., Site]) -> Callable[..., Edited]:
    """Return the function that a file describes. `at` is the method of the model to which it will apply."""
    expression, tensors = _read(path)

    def edit(*prompts: Marked) -> Edited:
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

    return edit


def _attribute(owner: Any, name: str) -> Any:
    if name in ATTRIBUTES.get(type(owner), ()):
        return getattr(owner, name)
    if isinstance(owner, Marked):
        return owner[name]
    raise TypeError(f"a saved edit cannot use `{name}` of {type(owner).__name__}")


def _read(path: Path) -> tuple[Any, dict[str, Tensor]]:
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            return json.loads((file.metadata() or {})[EXPRESSION]), tensors
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        raise UsageError(f"{path} is not a file that `save_edit` wrote ({one_line(error)}).") from None


def _encode(value: Any, tensors: dict[str, Tensor], name: str) -> Any:
    """Return a value as JSON. Each tensor goes into `tensors`, named for the site and layers that it is used at."""
    if isinstance(value, Recorded):
        if value._operation == "attribute" and value._operands[1] in ("read", "values_at", "cut", "positions"):
            raise TypeError(f"it uses `{value._operands[1]}`")
        return {value._operation: [_encode(operand, tensors, _place(value) or name) for operand in value._operands]}
    if isinstance(value, np.generic | range) or (isinstance(value, np.ndarray) and value.dtype.kind == "i"):
        return np.asarray(value).tolist()
    if isinstance(value, Tensor | np.ndarray):
        name = f"{name}.{len(tensors)}" if name in tensors else name
        tensors[name] = copy_as_fp32(value).detach().contiguous()
        return {"tensor": [name]}
    if isinstance(value, slice):
        return {"slice": _encode([value.start, value.stop, value.step], tensors, name)}
    if isinstance(value, dict):
        return {"named": [[[key, _encode(entry, tensors, f"{name}.{key}")] for key, entry in value.items()]]}
    if isinstance(value, tuple | list):
        return [_encode(entry, tensors, name) for entry in value]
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
