"""Hooks and edits. Each is a context manager, so none outlives its block, whatever is raised there."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

from artifact.base.errors import UsageError
from artifact.models.model import Model


@contextmanager
def on_input(module: nn.Module, visit: Callable[[Tensor], Tensor | None]) -> Iterator[None]:
    """Show `visit` the module's first input. What it returns, if anything, takes that input's place."""

    def hook(_: nn.Module, inputs: tuple) -> tuple | None:
        edited = visit(inputs[0])
        return None if edited is None else (edited, *inputs[1:])

    with module.register_forward_pre_hook(hook):
        yield


@contextmanager
def on_output(module: nn.Module, visit: Callable[[Any], Any]) -> Iterator[None]:
    """Show `visit` the module's output. What it returns, if anything, takes that output's place."""
    with module.register_forward_hook(lambda _module, _inputs, output: visit(output)):
        yield


@dataclass
class Tally:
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


def mlp(model: Model, layer: int) -> nn.Module:
    """Return the module whose output is what an MLP adds. Layers count from 1."""
    return part(model.layers[layer - 1], model.family.mlp_out)


@contextmanager
def zero_mlp(model: Model, layer: int) -> Iterator[None]:
    """Zero an MLP's output at every position."""
    with on_output(mlp(model, layer), torch.zeros_like):
        yield


@contextmanager
def replace_mlp(model: Model, layer: int, mlp_out: Float[Tensor, " d_model"]) -> Iterator[None]:
    """Replace an MLP's output at the last position."""

    def replace(output: Tensor) -> Tensor:
        output = output.clone()
        output[0, -1] = mlp_out.to(output.device)
        return output

    with on_output(mlp(model, layer), replace):
        yield
