"""Forward hooks as context managers, so that none outlives its block, even after an exception."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from artifact.base.errors import UsageError


@contextmanager
def on_input(module: nn.Module, visit: Callable[[Tensor], Tensor | None], *, first: bool = False) -> Iterator[None]:
    """Call `visit` with the module's first input. If it returns a tensor, that replaces the input.

    With `first`, it runs before the hooks that the module already has.
    """

    def hook(_: nn.Module, inputs: tuple) -> tuple | None:
        edited = visit(inputs[0])
        return None if edited is None else (edited, *inputs[1:])

    with module.register_forward_pre_hook(hook, prepend=first):
        yield


@contextmanager
def on_output(module: nn.Module, visit: Callable[[Any], Any]) -> Iterator[None]:
    """Call `visit` with the module's output. If it returns anything but None, that replaces the output."""
    with module.register_forward_hook(lambda _module, _inputs, output: visit(output)):
        yield


@dataclass
class PassCounter:
    """A forward pre-hook for a layer, which counts forward passes and their tokens."""

    passes: int = 0
    tokens: int = 0

    def __call__(self, _: nn.Module, inputs: tuple) -> None:
        """Count one pass, and leave the input unchanged."""
        self.passes += 1
        self.tokens += inputs[0].shape[1]


def part(layer: nn.Module, name: str) -> nn.Module:
    """Return a submodule of a decoder layer, or raise a `UsageError` if a wrapper has hidden it."""
    try:
        return layer.get_submodule(name)
    except AttributeError:
        raise UsageError(
            f"One of the model's layers is a {type(layer).__name__}, which has no {name} to read. Put the layer that "
            "it wraps back, and make the change with a hook."
        ) from None
