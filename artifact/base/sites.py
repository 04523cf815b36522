"""The names of the activations in a layer that can be read or edited, in the order of the forward pass."""

SITES = {
    "resid_pre": "each layer's input",
    "q": "each head's query, before any norm or rotation",
    "k": "each key-value head's key, before any norm or rotation",
    "v": "each key-value head's value",
    "head": "each head's output, before the output projection",
    "attn_out": "what each layer's attention adds",
    "resid_mid": "the state after each layer's attention",
    "neuron": "each MLP's activations, before its last projection",
    "mlp_out": "what each MLP adds",
    "resid_post": "each layer's output",
}
RESID_PRE, QUERY, KEY, VALUE, HEAD, ATTN_OUT, RESID_MID, NEURON, MLP_OUT, RESID_POST = SITES
SITES_WITH_HEADS = (QUERY, KEY, VALUE, HEAD)
