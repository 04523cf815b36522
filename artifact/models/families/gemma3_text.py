"""Gemma 3 without vision."""

from artifact.models.families import Family

FAMILY = Family(
    after_attention="pre_feedforward_layernorm",
    mlp_out="post_feedforward_layernorm",
    attn_norm="post_attention_layernorm",
    slides=True,
)
