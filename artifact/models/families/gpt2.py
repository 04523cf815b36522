"""GPT-2."""

from artifact.models.families import Family

FAMILY = Family(
    "transformer",
    after_attention="ln_2",
    layers="h",
    norm="ln_f",
    attention="attn",
    qkv=("attn.c_attn",),
    after_heads="attn.c_proj",
    after_neurons="mlp.c_proj",
    per_token_modules=("attn.c_proj", "mlp"),
)
