"""GPT-NeoX and Pythia."""

from artifact.models.families import Family

FAMILY = Family(
    "gpt_neox",
    norm="final_layer_norm",
    attention="attention",
    qkv=("attention.query_key_value",),
    qkv_by_head=True,
    after_heads="attention.dense",
    after_neurons="mlp.dense_4h_to_h",
    per_token_modules=("attention.dense", "mlp"),
    parallel_unless_off="use_parallel_residual",
)
