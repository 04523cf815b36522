"""OLMo 2, which norms what each sublayer adds, and not what it reads."""

from artifact.models.families import Family

FAMILY = Family(after_attention="mlp", mlp_out="post_feedforward_layernorm", attn_norm="post_attention_layernorm")
