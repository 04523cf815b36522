"""One pass of a plain transformers decoder over a pack, with its edits made at each layer's input."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

from artifact.models.hooks import on_input, on_output
from artifact.models.model import Model
from artifact.patching.pack import Edit, Node, Pack


def forward(
    model: Model,
    pack: Pack,
    *,
    start: int = 0,
    cache: Any = None,
    watch: Sequence[int] = (),
    read: Iterable[int] | None = None,
) -> tuple[Float[Tensor, "node d_model"], Float[Tensor, "watched layer d_model"]]:
    """Compute the nodes from `start` on. Returns their normed final states, and the watched nodes' hidden states.

    Given `read`, only those nodes and the watched ones have a valid final state.
    """
    nodes = list(pack.nodes)[start:]
    rounds = _rounds(nodes)
    watched: list[Tensor] = []

    def visit(layer: int, states: Tensor) -> Tensor:
        for edits in rounds:
            if waiting := {node: edit.clean for node, edit in edits.items() if layer < edit.first_patched_layer}:
                states[0, list(waiting)] = states[0, list(waiting.values())]
            _apply({node: edit for node, edit in edits.items() if layer in edit.layers}, layer, states[0])
        watched.append(states[0, list(watch)].cpu())
        return states

    with ExitStack() as hooks, model.running():
        for index, layer in enumerate(model.layers):
            hooks.enter_context(on_input(layer, partial(visit, index)))
            if layer is model.layers[-1]:
                needed = sorted({*watch, *(range(len(nodes)) if read is None else read)})
            else:
                needed = [at for at, node in enumerate(nodes) if not (node.edit and node.edit.overwrites(index + 1))]
            if len(needed) < len(nodes):
                hooks.enter_context(_only_rows(layer.mlp, needed, len(nodes)))
        embeddings = _embed(model, nodes)
        hidden = ~pack.mask(start).to(model.device)
        mask = embeddings.new_zeros(hidden.shape).masked_fill(hidden, torch.finfo(embeddings.dtype).min)
        positions = torch.tensor([node.position for node in nodes], device=model.device).T
        output = model.decoder(
            inputs_embeds=embeddings[None],
            attention_mask=mask[None, None],
            position_ids=positions if pack.axes == 1 else positions[:, None],
            cache=cache,
            use_cache=cache is not None,
        )
    final = output.last_hidden_state[0]
    return final, torch.stack([*watched, final[list(watch)].cpu()], dim=1)


@contextmanager
def _only_rows(mlp: nn.Module, rows: list[int], count: int) -> Iterator[None]:
    """Spare the MLP, which is most of a layer's work, the nodes whose next state will be overwritten or not read."""

    def widen(output: Tensor) -> Tensor:
        whole = output.new_zeros(1, count, output.shape[-1])
        whole[:, rows] = output
        return whole

    with on_input(mlp, lambda states: states[:, rows]), on_output(mlp, widen):
        yield


def _embed(model: Model, nodes: list[Node]) -> Float[Tensor, "node d_model"]:
    ids = [node.token if isinstance(node.token, int) else 0 for node in nodes]
    embeddings = model.network.get_input_embeddings()(torch.tensor(ids, device=model.device))
    visual = {index: node.token for index, node in enumerate(nodes) if isinstance(node.token, tuple)}
    if visual:
        features = [model.images.features(image)[token] for image, token in visual.values()]
        embeddings[list(visual)] = torch.stack(features).to(embeddings)
    return embeddings


def _rounds(nodes: list[Node]) -> list[dict[int, Edit]]:
    """Group the edits so that a donor that is itself patched is edited before it is copied."""
    depth: dict[int | None, int] = {}
    rounds: dict[int, dict[int, Edit]] = defaultdict(dict)
    for index, node in enumerate(nodes):
        if node.edit:
            depth[index] = depth.get(node.edit.donor, -1) + 1
            rounds[depth[index]][index] = node.edit
    return [rounds[level] for level in sorted(rounds)]


def _apply(edits: dict[int, Edit], layer: int, states: Float[Tensor, "node d_model"]) -> None:
    if zeroed := [node for node, edit in edits.items() if edit.donor is None and edit.shift is None]:
        states[zeroed] = 0
    if donors := {node: edit.donor for node, edit in edits.items() if edit.donor is not None}:
        states[list(donors)] = states[list(donors.values())]
    if norms := {node: edit.clean for node, edit in edits.items() if edit.rescale}:
        donated, clean = states[list(norms)].float(), states[list(norms.values())].float()
        scale = clean.norm(dim=-1, keepdim=True) / donated.norm(dim=-1, keepdim=True).clamp(min=1e-12)
        states[list(norms)] = (donated * scale).to(states.dtype)
    if shifts := {node: edit.shift.vectors[layer] for node, edit in edits.items() if edit.shift is not None}:
        states[list(shifts)] = (states[list(shifts)] + torch.stack([*shifts.values()]).to(states.device)).to(
            states.dtype
        )
