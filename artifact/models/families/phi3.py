"""Phi-3 and Phi-4, which compute queries, keys and values in one product."""

from artifact.models.families import Family

FAMILY = Family(qkv=("self_attn.qkv_proj",), per_token_modules=("self_attn.o_proj", "mlp"), slides=True)
