"""The countscope paper's prompts and patches in plain transformers, with hooks. It uses none of the product's code."""

import io
from contextlib import ExitStack
from functools import cache, partial

import torch
import transformers
from PIL import Image

INSTRUCTION = "Answer the question with just a number only."
TOKEN_PX = 28


class Plain:
    def __init__(self, folder, vision):
        auto = transformers.AutoModelForImageTextToText if vision else transformers.AutoModelForCausalLM
        self.network = auto.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)
        self.processor = transformers.AutoProcessor.from_pretrained(folder, backend="torchvision") if vision else None
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.layers = self.network.get_decoder().layers
        self.digits = [index for text, index in self.tokenizer.get_vocab().items() if text[0] in "0123456789"]


class Prompt:
    """`edits` maps a position to a function of the layer, which gives the new state there, or None for no change."""

    def __init__(self, plain, text, image=None):
        self.plain, self.text, self.image = plain, text, image
        self.ids = self.inputs()["input_ids"][0].tolist()
        self.states = cache(lambda: self.forward()[0])

    def inputs(self, more=""):
        if self.image is None:
            return self.plain.tokenizer(self.text + more, add_special_tokens=False, return_tensors="pt")
        return self.plain.processor(images=[self.image], text=[self.text + more], return_tensors="pt")

    def forward(self, edits=None, offline=False, more=""):
        seen, clean = [], self.states() if offline else None

        def hook(layer, _, arguments):
            states = arguments[0][0].clone()
            for position in range(len(self.ids) - 1) if offline else ():
                if position not in edits or edits[position](layer) is None:
                    states[position] = clean[layer][position]
            for position, edit in (edits or {}).items():
                if (state := edit(layer)) is not None:
                    states[position] = state
            seen.append(states)
            return (states[None], *arguments[1:])

        with ExitStack() as hooks:
            for index, layer in enumerate(self.plain.layers):
                hooks.enter_context(layer.register_forward_pre_hook(partial(hook, index)))
            return seen, self.plain.network(**self.inputs(more), use_cache=False).logits[0]

    def p(self, n, edits=None, offline=False):
        """Of the digit n, and after 1 or 2 of a token that is no digit."""
        p = self.forward(edits, offline, str(n))[1][-2:].softmax(dim=-1)
        ends = 1 - p[1, self.plain.digits].sum() if n <= 2 else 1
        return float(p[0, self.plain.tokenizer.convert_tokens_to_ids(str(n))] * ends)

    def reply(self, tokens):
        generated = self.plain.network.generate(**self.inputs(), do_sample=False, max_new_tokens=tokens)
        return self.plain.tokenizer.decode(generated[0, len(self.ids) :], skip_special_tokens=True)

    def swap(self, moves, source_states, layers=None):
        """Edits that put the source's states at this prompt's norms. `moves` maps a position here to one there."""
        own = self.states()

        def state(here, there, layer):
            if layers is None or layer in layers:
                donor = source_states[layer][there]
                return donor * own[layer][here].norm() / donor.norm()
            return None

        return {here: partial(state, here, there) for here, there in moves.items()}

    def position_ending(self, characters):
        """The position of the token that ends the first so many characters of the text."""
        following = self.plain.tokenizer(self.text, add_special_tokens=False)["input_ids"]
        upto = self.plain.tokenizer(self.text[:characters], add_special_tokens=False)["input_ids"]
        return len(self.ids) - len(following) + len(upto) - 1

    def span(self, start, end):
        return list(range(self.position_ending(start) + 1, self.position_ending(end) + 1))


def zero(positions):
    return {position: lambda _: 0 for position in positions}


def of_list(plain, text, layout="first", noun="items"):
    message = {
        "first": f"{INSTRUCTION}\nQuestion: How many {noun} are there in the following sentence?\n{text}",
        "last": f"{INSTRUCTION}\n{text}\nQuestion: How many {noun} are there in the above sentence?",
    }[layout]
    turns = [{"role": "user", "content": message}]
    prompt = Prompt(plain, plain.tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True))
    start = prompt.text.index(f"\n{text}") + 1
    commas = [start + index for index, character in enumerate(text) if character == ","]
    prompt.items = [prompt.position_ending(end) for end in [*commas, start + len(text)]]
    prompt.separators = [prompt.position_ending(comma + 1) for comma in commas]
    prompt.context = prompt.span(start, start + len(text))
    prompt.question = prompt.span(prompt.text.index("Question"), prompt.text.index("?") + 1)
    return prompt


def of_image(plain, png, layout="last", noun="objects", closing=INSTRUCTION):
    """The objects are found by looking at the picture: they are the tokens that are not all white."""
    image = Image.open(io.BytesIO(png)).convert("RGB")
    content = [{"type": "image"}, {"type": "text", "text": f"How many {noun} are there in the image? {closing}"}]
    turns = [{"role": "user", "content": content}]
    if layout == "first":
        turns.insert(0, {"role": "system", "content": "Your task is to count the objects in the image."})
    prompt = Prompt(plain, plain.processor.apply_chat_template(turns, add_generation_prompt=True), image)
    prompt.context = [at for at, token in enumerate(prompt.ids) if token == plain.network.config.image_token_id]
    prompt.side = image.width // TOKEN_PX
    corners = [(x * TOKEN_PX, y * TOKEN_PX) for y in range(prompt.side) for x in range(prompt.side)]
    squares = [image.crop((x, y, x + TOKEN_PX, y + TOKEN_PX)) for x, y in corners]
    prompt.items = [at for at, square in zip(prompt.context, squares, strict=True) if len(square.getcolors()) > 1]
    prompt.background, prompt.separators = [at for at in prompt.context if at not in prompt.items], []
    prompt.question = prompt.span(prompt.text.index("How many"), prompt.text.index("?") + 1)
    return prompt


def with_ring(prompt, item):
    """An object's token and the background next to it. An item of a list has no ring."""
    if prompt.image is None:
        return [item]
    place = {at: torch.tensor(divmod(index, prompt.side)) for index, at in enumerate(prompt.context)}
    return [item, *(at for at in prompt.background if (place[at] - place[item]).abs().max() == 1)]


def countscope(source, positions, layers=None, states=None):
    """The target and its edits: a list of one apple, or a white image of the same size."""
    if source.image is None:
        target = of_list(source.plain, "apple")
        moves = dict(zip(target.items, positions, strict=True))
    else:
        Image.new("RGB", source.image.size, "white").save(png := io.BytesIO(), "PNG")
        target, moves = of_image(source.plain, png.getvalue()), {at: at for at in positions}
    return target, target.swap(moves, states or source.states(), layers)
