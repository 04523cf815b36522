"""Each site of each family as a plain hook, from the modules' names in transformers and nothing of ours."""

from contextlib import ExitStack, contextmanager

import torch

# The layers; then, in a layer, the last step of attention, its projection, the last step of the MLP and its projection.
LLAMA = "model.layers", "self_attn", "self_attn.o_proj", "mlp", "mlp.down_proj"
NORMED = "model.layers", "post_attention_layernorm", "self_attn.o_proj", "post_feedforward_layernorm", "mlp.down_proj"
PATHS = {
    "gpt2": ("transformer.h", "attn", "attn.c_proj", "mlp", "mlp.c_proj"),
    "gpt_neox": ("gpt_neox.layers", "attention", "attention.dense", "mlp", "mlp.dense_4h_to_h"),
    **dict.fromkeys(("gemma2", "gemma3_text", "olmo2"), NORMED),
    **dict.fromkeys(("qwen2_5_vl", "internvl"), ("model.language_model.layers", *LLAMA[1:])),
    "idefics3": ("model.text_model.layers", *LLAMA[1:]),
}


FUSED = {"gpt2": "attn.c_attn", "gpt_neox": "attention.query_key_value", "phi3": "self_attn.qkv_proj"}


def head_size(network):
    config = network.config.get_text_config()
    return getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads


def qkv_columns(network, site):
    """Where the queries, keys or values are in the output of a fused projection."""
    config, size, which = network.config, head_size(network), "qkv".index(site)
    heads, shared = config.num_attention_heads, getattr(config, "num_key_value_heads", config.num_attention_heads)
    if config.model_type == "gpt_neox":
        return [(3 * head + which) * size + offset for head in range(heads) for offset in range(size)]
    starts = [0, heads, heads + shared, heads + 2 * shared]
    return list(range(starts[which] * size, starts[which + 1] * size))


@contextmanager
def hooked(network, site, layer, change):
    """`change` maps a site's values, by position, to new ones. Layers count from 1."""
    layers, attention, heads, mlp, neurons = PATHS.get(network.config.model_type, LLAMA)
    block, entering = network.get_submodule(layers)[layer - 1], []

    def changed(values):
        return change(values[0].to("cpu", copy=True))[None].to(values.device)

    def before(_, inputs):
        return changed(inputs[0]), *inputs[1:]

    def after(_, __, output):
        first = output[0] if isinstance(output, tuple) else output
        new = changed(entering[-1] + first) - entering[-1] if site == "resid_mid" else changed(first)
        return (new, *output[1:]) if isinstance(output, tuple) else new

    def within_fused(_, __, output):
        columns, output = qkv_columns(network, site), output.clone()
        output[..., columns] = changed(output[..., columns])
        return output

    def on_mask(_, inputs, named):
        heads = network.config.get_text_config().num_attention_heads
        return inputs, named | {"attention_mask": changed(named["attention_mask"].expand(1, heads, -1, -1))}

    with ExitStack() as hooks:
        if site == "resid_mid":
            hooks.enter_context(block.register_forward_pre_hook(lambda _, inputs: entering.append(inputs[0])))
        if site == "mask":  # By head, query and key. Only eager attention always has one.
            hooks.callback(network.set_attn_implementation, network.config._attn_implementation)
            network.set_attn_implementation("eager")
            module = block.get_submodule(heads.rpartition(".")[0])
            hooks.enter_context(module.register_forward_pre_hook(on_mask, with_kwargs=True))
        elif site in ("q", "k", "v"):
            fused = FUSED.get(network.config.model_type)
            module = block.get_submodule(fused or f"self_attn.{site}_proj")
            hooks.enter_context(module.register_forward_hook(within_fused if fused else after))
        elif (name := {"resid_pre": "", "head": heads, "neuron": neurons}.get(site)) is not None:
            hooks.enter_context(block.get_submodule(name).register_forward_pre_hook(before))
        else:
            name = {"attn_out": attention, "resid_mid": attention, "mlp_out": mlp, "resid_post": ""}[site]
            hooks.enter_context(block.get_submodule(name).register_forward_hook(after))
        yield


def logits(network, ids, *edits, gradients=False):
    """At the last token. Each edit is a site, a layer and a change."""
    with ExitStack() as hooks, torch.set_grad_enabled(gradients):
        for edit in edits:
            hooks.enter_context(hooked(network, *edit))
        return network(input_ids=torch.tensor([ids], device=network.device), use_cache=False).logits[0, -1].cpu()


def values(network, ids, site, layer, *edits):
    seen = []
    logits(network, ids, *edits, (site, layer, lambda given: seen.append(given) or given))
    return seen[0]


def at(positions, new, columns=slice(None)):
    """A change of some positions and columns. `new` maps their values to others."""

    def change(given):
        given[positions, columns] = new(given[positions, columns].clone())
        return given

    return change
