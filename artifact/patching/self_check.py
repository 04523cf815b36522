"""A quick test, on the loaded checkpoint, of the assumptions that every experiment makes.

The hooks rely on how a model family is built. A checkpoint or a version of transformers that differs would give wrong
numbers without any error. So one short prompt is run with and without the hooks, and the results are compared.
"""

from collections.abc import Iterator
from io import BytesIO

import torch
from PIL import Image
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from artifact.base.errors import CannotRunError
from artifact.models.model import Model
from artifact.patching.engine import Engine, can_pack
from artifact.patching.runs import Run, States
from artifact.patching.unpacked import UnpackedRunner

ITEMS = ("peach", "fig")
MESSAGE = "Count:\n" + ", ".join(ITEMS)
# Relative errors of the logits. A wrong mask, position or norm gives about 1, and rounding to bf16 about 0.02.
ERRORS_ALLOWED = {torch.float32: 1e-3, torch.bfloat16: 0.15}
FINITE, SPANS = "its states are finite", "its tokenizer gives a word back from that word's tokens"
FIXES = {
    FINITE: "run it in fp32, or take a checkpoint from before its training diverged",
    SPANS: "name another tokenizer with --tokenizer",
}
ONE_ROUNDING = 0.01  # The last lens repeats the model's own last step, so only that step's rounding can differ.


def self_check(model: Model) -> None:
    """Raise a `CannotRunError` that names the first assumption which does not hold for this model."""
    with model.eval_mode():
        for assumption, holds in _checks(model):
            if not holds:
                fix = FIXES.get(assumption, "compare its layers with its file in artifact/models/families")
                raise CannotRunError(
                    f"The self-check failed on this checkpoint: it is not true that {assumption}, so {fix}."
                )


def _checks(model: Model) -> Iterator[tuple[str, bool]]:
    """Yield each assumption, and whether it holds. A check may rely on those before it."""

    def same(logits: Tensor, plain: Tensor, at_most: float = 1) -> bool:
        allowed = min(at_most, ERRORS_ALLOWED[model.network.dtype])
        return bool((logits.cpu() - plain).norm() <= allowed * plain.norm())

    if vision := model.family.vision:
        image = _picture(vision.token_px * (vision.grid or 4), vision.token_px)
        prompt = model.images.prompt(image, MESSAGE)
        inputs = model.images.inputs(image, model.chat.render(MESSAGE, with_image=True))
    else:
        prompt = model.chat.prompt(MESSAGE)
        inputs = {"input_ids": torch.tensor([prompt.ids], device=model.device)}
    if not vision and can_pack(model):  # Otherwise the user's hooks or modules may change what a layer does.
        trace = UnpackedRunner(model).trace(Run(prompt))
        yield FINITE, bool(trace.logits.isfinite().all())
        yield "the hooks fire once in each layer", len(trace.resid_mid) == len(trace.mlp_out) == len(model.layers)
        yield "attention rows sum to 1", bool((trace.attention.float().sum(dim=-1) - 1).abs().max() < 0.05)
        lens = model.lens(trace.resid_post[-1])
        yield "the last layer's lens equals the logits", same(lens, trace.logits, ONE_ROUNDING)
        last = trace.resid_mid[-1] + trace.mlp_out[-1]
        yield "an MLP's output is what it adds to the stream", same(model.lens(last), trace.logits)
    for item in ITEMS:
        start = MESSAGE.index(item)
        tokens = [prompt.ids[position] for position in prompt.tokens(start, start + len(item))]
        yield SPANS, model.chat.decode(tokens).strip() == item
    last_token = States.at_end(Run(prompt))

    def packed() -> Tensor:
        return torch.from_numpy(Engine(model, len(prompt)).read([last_token])[last_token])

    yield FINITE, bool(packed().isfinite().all())
    # Attention kernels round Qwen's large scores differently, and CUDA picks the kernel by whether there is a mask.
    # So both passes are forced to use the same one. The trace's logits are no reference, as it uses eager attention.
    with sdpa_kernel(SDPBackend.MATH):
        with model.inference():
            output = model.network(**inputs, use_cache=False, logits_to_keep=1)
        states = packed()
    yield "the hooks see the input of each layer", len(states) == len(model.layers) + 1
    if can_pack(model):
        logits = output.logits[0, -1].float().cpu()
        yield "a packed run equals a plain one", same(model.unembed(states[-1].to(model.dtype)), logits)


def _picture(side: int, square: int) -> bytes:
    """Return a white PNG with a red square in its corner."""
    image = Image.new("RGB", (side, side), "white")
    image.paste("red", (0, 0, square, square))
    image.save(png := BytesIO(), "PNG")
    return png.getvalue()
