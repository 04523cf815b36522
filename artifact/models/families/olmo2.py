"""OLMo 2, which normalises the output of each sublayer instead of its input."""

from artifact.models.families import Family

FAMILY = Family(after_attention="mlp", mlp_out="post_feedforward_layernorm", attn_norm="post_attention_layernorm")
