"""One pass of a plain transformers decoder over a pack, with its edits made at each layer's input."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from inspect import signature
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

from artifact.models.hooks import on_input, on_output
from artifact.models.model import Model
from artifact.patching.pack import Edit, Node, Pack
from artifact.patching.schedule import schedule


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
    model.require_room(1 + max(max(node.position) for node in nodes))
    wanted = range(len(nodes)) if read is None else read
    # Tokens that go on from a cache have no patches or twins, and their `sees` reach back into that cache.
    alone = [node._replace(sees=0, instead=()) for node in nodes] if start else nodes
    steps = schedule(alone, len(model.layers), wanted, watch, keep_keys=cache is not None)
    rounds = _rounds(nodes)
    watched: list[Tensor] = []

    def visit(layer: int, states: Tensor) -> Tensor:
        if twins := {at: node.twin for at, node in enumerate(nodes) if 0 < layer <= node.parts_at}:
            states[0, list(twins)] = states[0, list(twins.values())]
        for edits in rounds:
            _apply({node: now for node, edit in edits.items() if (now := edit.at(layer))}, layer, states[0])
        watched.append(states[0, list(watch)].cpu())
        return states

    with ExitStack() as hooks, model.running():
        embeddings = _embed(model, nodes)
        mask_at = _masks(model, pack, start, embeddings)
        for index, (layer, step) in enumerate(zip(model.layers, steps, strict=True)):
            hooks.enter_context(on_input(layer, partial(visit, index)))
            hooks.enter_context(_only_nodes(layer, step.present or [0], partial(mask_at, index)))
            if len(step.computed) < len(step.present):
                rows = torch.searchsorted(torch.tensor(step.present), torch.tensor(step.computed, dtype=torch.long))
                for part in model.family.own_token:
                    hooks.enter_context(_only_rows(layer.get_submodule(part), rows.tolist() or [0], len(step.present)))
        positions = torch.tensor([node.position for node in nodes], device=model.device).T
        output = model.decoder(
            inputs_embeds=embeddings[None],
            attention_mask=mask_at(0),
            position_ids=positions if pack.axes == 1 else positions[:, None],
            cache=cache,
            use_cache=cache is not None,
        )
    final = output.last_hidden_state[0]
    return final, torch.stack([*watched, final[list(watch)].cpu()], dim=1)


def _masks(model: Model, pack: Pack, start: int, like: Tensor) -> Callable[[int], Float[Tensor, "1 1 new all"]]:
    """Return a function that gives each layer's mask. A layer that attends as the last of its kind did reuses that."""
    nodes = list(pack.nodes)
    varying = list({layers for node in nodes[start:] for layers, _ in node.instead})
    kept: dict[int | None, tuple[list[bool], Tensor]] = {}

    def mask_at(layer: int) -> Tensor:
        window, flipped = model.windows[layer], [layer in layers for layers in varying]
        if window not in kept or kept[window][0] != flipped:
            hidden = ~pack.mask(start, layer).to(like.device)
            if window:
                place = torch.tensor([node.sees.bit_count() for node in nodes], device=like.device)
                hidden |= place <= place[start:, None] - window
            kept[window] = flipped, like.new_zeros(hidden.shape).masked_fill(hidden, torch.finfo(like.dtype).min)
        return kept[window][1][None, None]

    return mask_at


@contextmanager
def _only_nodes(layer: nn.Module, rows: list[int], its_mask: Callable[[], Tensor]) -> Iterator[None]:
    """Run a layer under its own mask, on these nodes alone. The others keep the state with which they came."""
    names, whole = list(signature(type(layer).forward).parameters)[1:], []

    def narrow(_: nn.Module, inputs: tuple, named: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
        mask = its_mask()
        named = dict(zip(names[1:], inputs[1:], strict=False)) | named | {"attention_mask": mask}
        if len(rows) == inputs[0].shape[1]:
            return inputs[:1], named
        whole.append(inputs[0])
        at = torch.tensor(rows, device=mask.device)
        named["attention_mask"] = mask.index_select(2, at).index_select(3, at)
        if named.get("position_ids") is not None:
            named["position_ids"] = named["position_ids"][..., rows]
        if named.get("position_embeddings"):
            named["position_embeddings"] = tuple(each[..., rows, :] for each in named["position_embeddings"])
        return (inputs[0][:, rows],), named

    def widen(output: Tensor) -> Tensor:
        if not whole:
            return output
        states = whole.pop().to(output.device)
        states[:, rows] = output
        return states

    with layer.register_forward_pre_hook(narrow, with_kwargs=True), on_output(layer, widen):
        yield


@contextmanager
def _only_rows(part: nn.Module, rows: list[int], count: int) -> Iterator[None]:
    """Spare a part of a layer the nodes that are there only as keys and values."""

    def widen(output: Tensor) -> Tensor:
        whole = output.new_zeros(1, count, output.shape[-1])
        whole[:, rows] = output
        return whole

    with on_input(part, lambda states: states[:, rows]), on_output(part, widen):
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
    if shifts := {node: edit.shift.at(layer) for node, edit in edits.items() if edit.shift is not None}:
        states[list(shifts)] = (states[list(shifts)] + torch.stack([*shifts.values()]).to(states.device)).to(
            states.dtype
        )
