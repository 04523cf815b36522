"""One pass of a plain transformers decoder over a pack, with its edits made at their sites."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from inspect import signature
from typing import Any, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn

from artifact.base.sites import RESID_PRE, SITES
from artifact.models import sites
from artifact.models.hooks import on_input, on_output
from artifact.models.model import Model
from artifact.patching import pack_edits
from artifact.patching.pack import Node, Pack
from artifact.patching.schedule import Spot, schedule

Mask = Float[Tensor, "1 1 new all"]


class Computed(NamedTuple):
    final: Float[Tensor, "node d_model"]  # Normed.
    watched: Float[Tensor, "watched layer d_model"]  # As transformers' hidden states.
    values: dict[Spot, Float[Tensor, " width"]]


def forward(
    model: Model,
    pack: Pack,
    *,
    start: int = 0,
    cache: Any = None,
    watch: Sequence[int] = (),
    read: Iterable[int] | None = None,
    spots: Collection[Spot] = (),
) -> Computed:
    """Compute the nodes from `start` on. Given `read`, only those and the watched ones have a valid final state."""
    nodes = list(pack.nodes)[start:]
    model.require_context_length(1 + max(max(node.position) for node in nodes))
    wanted = range(len(nodes)) if read is None else read
    # Tokens that go on from a cache have no donors or twins, and their `sees` reach back into that cache.
    alone = [node._replace(sees=0, instead=()) for node in nodes] if start else nodes
    steps = schedule(alone, len(model.layers), wanted, watch, spots, keep_keys=cache is not None)
    rounds, asked = pack_edits.rounds(nodes), defaultdict[tuple[int, str], list[Spot]](list)
    for spot in spots:
        asked[spot.layer, spot.site].append(spot)
    watched, found = list[Tensor](), dict[Spot, Tensor]()

    def edit_and_read(layer: int, site: str, values: Tensor, held: Sequence[int], valid: Collection[int]) -> None:
        row = {node: index for index, node in enumerate(held)}
        for edits in rounds[site]:
            now = {node: made for node, edit in edits.items() if node in valid and (made := edit.at(layer))}
            pack_edits.apply(model, now, layer, values[0], row)
        if here := asked[layer, site]:
            found.update(zip(here, values[0, [row[spot.node] for spot in here]].cpu(), strict=True))

    def enter(layer: int, states: Tensor) -> None:
        if twins := {at: node.twin for at, node in enumerate(nodes) if 0 < layer <= node.parts_at}:
            states[0, list(twins)] = states[0, list(twins.values())]
        edit_and_read(layer, RESID_PRE, states, range(len(nodes)), range(len(nodes)))
        watched.append(states[0, list(watch)].cpu())

    def inside(layer: int, site: str, values: Tensor) -> None:
        present, computed = steps[layer]
        edit_and_read(layer, site, values, present if values.shape[1] == len(present) else computed, set(computed))

    with ExitStack() as hooks, model.inference(packed=True):
        embeddings = _embed(model, nodes)
        mask_at = _masks(model, pack, start, embeddings)
        for index, (layer, step) in enumerate(zip(model.layers, steps, strict=True)):
            hooks.enter_context(on_input(layer, partial(enter, index)))
            for site in (site for site in SITES if site != RESID_PRE and (rounds[site] or asked[index, site])):
                hooks.enter_context(sites.on_site(model, layer, site, partial(inside, index, site)))
            present = step.present or [0]
            hooks.enter_context(_only_nodes(layer, present, partial(mask_at, index, present)))
            if len(step.computed) < len(step.present):
                rows = torch.searchsorted(torch.tensor(step.present), torch.tensor(step.computed, dtype=torch.long))
                for part in model.family.per_token_modules:
                    hooks.enter_context(_only_rows(layer.get_submodule(part), rows.tolist() or [0], len(step.present)))
        positions = torch.tensor([node.position for node in nodes], device=model.device).T
        output = model.decoder(
            inputs_embeds=embeddings[None],
            attention_mask=mask_at(0, [*range(len(nodes))]),
            position_ids=positions if pack.axes == 1 else positions[:, None],
            cache=cache,
            use_cache=cache is not None,
        )
    final = output.last_hidden_state[0]
    return Computed(final, torch.stack([*watched, final[list(watch)].cpu()], dim=1), found)


def _masks(model: Model, pack: Pack, start: int, like: Tensor) -> Callable[[int, list[int]], Mask]:
    """Return a function that gives a layer's mask for some nodes. The latest masks are reused where they are alike."""
    nodes = list(pack.nodes)
    varying = list({layers for node in nodes[start:] for layers, _ in node.instead})
    first_like: dict[tuple, int] = {}

    @lru_cache(2)  # Layers with and without a window may take turns.
    def whole(layer: int) -> Tensor:
        hidden = ~pack.mask(start, layer).to(like.device)
        if window := model.windows[layer]:
            place = torch.tensor([node.sees.bit_count() for node in nodes], device=like.device)
            hidden |= place <= place[start:, None] - window
        return hidden

    @lru_cache(2)
    def narrowed(layer: int, rows: tuple[int, ...]) -> Mask:
        hidden = whole(layer)
        if len(rows) < len(hidden):
            at = torch.tensor(rows, device=like.device)
            hidden = hidden.index_select(0, at).index_select(1, at)
        return like.new_zeros(hidden.shape).masked_fill_(hidden, torch.finfo(like.dtype).min)[None, None]

    def mask_at(layer: int, rows: list[int]) -> Mask:
        kind = model.windows[layer], *(layer in layers for layers in varying)
        return narrowed(first_like.setdefault(kind, layer), tuple(rows))

    return mask_at


@contextmanager
def _only_nodes(layer: nn.Module, rows: list[int], its_mask: Callable[[], Tensor]) -> Iterator[None]:
    """Run a layer under its own mask, on these nodes alone. The others keep the state with which they came."""
    names, whole = list(signature(type(layer).forward).parameters)[1:], []

    def narrow(_: nn.Module, inputs: tuple, named: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
        named = dict(zip(names[1:], inputs[1:], strict=False)) | named | {"attention_mask": its_mask()}
        if len(rows) == inputs[0].shape[1]:
            return inputs[:1], named
        whole.append(inputs[0])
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
