"""Hooks. Each is a context manager, so none outlives its block, whatever is raised there."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from artifact.base.errors import UsageError


@contextmanager
def on_input(module: nn.Module, visit: Callable[[Tensor], Tensor | None], *, first: bool = False) -> Iterator[None]:
    """Show `visit` the module's first input. What it returns, if anything, takes that input's place."""

    def hook(_: nn.Module, inputs: tuple) -> tuple | None:
        edited = visit(inputs[0])
        return None if edited is None else (edited, *inputs[1:])

    with module.register_forward_pre_hook(hook, prepend=first):
        yield


@contextmanager
def on_output(module: nn.Module, visit: Callable[[Any], Any]) -> Iterator[None]:
    """Show `visit` the module's output. What it returns, if anything, takes that output's place."""
    with module.register_forward_hook(lambda _module, _inputs, output: visit(output)):
        yield


@dataclass
class PassCounter:
    """A hook on a layer's input that counts, and changes nothing."""

    passes: int = 0
    tokens: int = 0

    def __call__(self, _: nn.Module, inputs: tuple) -> None:
        self.passes += 1
        self.tokens += inputs[0].shape[1]


def part(layer: nn.Module, name: str) -> nn.Module:
    try:
        return layer.get_submodule(name)
    except AttributeError:
        raise UsageError(
            f"One of the model's layers is a {type(layer).__name__}, which has no {name} to read. Put the layer that "
            "it wraps back, and make the change with a hook."
        ) from None
