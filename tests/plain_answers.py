"""P(n) from plain transformers, with none of the product's code."""

import math

import torch


def chat_ids(tokenizer, message):
    turns = [{"role": "user", "content": message}]
    return tokenizer.apply_chat_template(turns, add_generation_prompt=True)["input_ids"]


@torch.no_grad()
def chance(network, tokenizer, ids, tokens, **inputs):
    """Of these tokens in turn, and then of no digit. Each is read at the end of a pass of its own."""

    def following(written):
        batch = torch.tensor([[*ids, *written]], device=network.device)
        return network(input_ids=batch, use_cache=False, **inputs).logits[0, -1].float().softmax(-1)

    digits = [index for text, index in tokenizer.get_vocab().items() if text[0] in "0123456789"]
    each = [float(following(tokens[:index])[token]) for index, token in enumerate(tokens)]
    return math.prod(each) * (1 - float(following(tokens)[digits].sum()))


def chances(network, tokenizer, ids, counts, **inputs):
    spelt = [tokenizer.encode(str(n), add_special_tokens=False) for n in counts]
    return [chance(network, tokenizer, ids, tokens, **inputs) for tokens in spelt]
