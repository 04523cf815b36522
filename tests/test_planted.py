"""The truth of each planted case, found with plain transformers and hooks, and none of the product's measuring."""

import io
from collections import defaultdict
from functools import cache

import numpy as np
import plain_counting as plain
import pytest
import torch
from PIL import Image, ImageDraw

from artifact.calibration.running import CASES, build
from artifact.catalog.papers import CLAIMS

MODELS = [name for name, (_, case) in CASES.items() if case.mechanism]
U = "untestable"


class Words:
    """The routing claims. Each method returns True, False or U."""

    def __init__(self, folder):
        self.plain = plain.Plain(folder, vision=False)
        self.network, self.tokenizer = self.plain.network, self.plain.tokenizer
        self.network.set_attn_implementation("eager")
        self.answers = {n: self.answer(["apple"] * n) for n in range(5, 16)}
        settled = {self.answers[n] for n in (12, 13, 14, 15)}
        self.wrong = settled.pop() if len(settled) == 1 else None
        self.does_task = self.wrong is not None or self.answers[5] in (5, 10)

    def prompt(self, items, joiner=" "):
        message = f'Count the number of times "{items[0]}" appears in this list: {joiner.join(items)}. '
        message += "Respond only with the integer, nothing else."
        turns = [{"role": "user", "content": message}]
        return plain.Prompt(
            self.plain, self.tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
        )

    def answer(self, items, joiner=" "):
        reply = self.prompt(items, joiner).reply(3)
        return int(reply) if reply.isascii() and reply.isdigit() else None

    def run(self, prompt, more=""):
        return self.network(**prompt.inputs(more), output_hidden_states=True, output_attentions=True)

    def attention(self, items):
        prompt = self.prompt(items)
        listed = prompt.span(prompt.text.index("list:") + 5, prompt.text.index(". Respond"))
        return torch.stack(self.run(prompt).attentions)[:, 0, :, -1, listed]

    def logits(self, n, silenced=()):
        """The wrong answer's last token's logit, and the top token's text, with some sublayers' outputs at zero."""
        *begun, last = self.tokenizer.tokenize(str(self.wrong))
        hooks = [part.register_forward_hook(lambda _, __, output: output * 0) for part in silenced]
        logits = self.run(self.prompt(["apple"] * n), "".join(begun)).logits[0, -1]
        for hook in hooks:
            hook.remove()
        return float(logits[self.tokenizer.convert_tokens_to_ids(last)]), self.tokenizer.decode(logits.argmax())

    def outputs(self, start):
        """The output projections of the sublayers from this one on, where attention comes before the MLP."""
        return [part for layer in self.plain.layers for part in (layer.self_attn.o_proj, layer.mlp.down_proj)][start:]

    @cache  # noqa: B019
    def writer(self):
        """The index of the first sublayer that suffices, with all later ones silenced, for the wrong answer."""
        return next(i for i in range(2 * len(self.plain.layers)) if self.logits(13, self.outputs(i + 1))[0] > 20)

    def by_mlp(self):
        return self.wrong is not None and self.writer() % 2 == 1

    def claim1(self):
        return self.wrong is not None

    def claim2(self):
        return (
            self.answers[10] != len(self.tokenizer.tokenize(" apple" * 10))
            or len(self.tokenizer.tokenize(" apple")) == 1
        )

    def claim3(self):
        weights = self.attention(["apple"] * 10).sum(dim=1)
        return float((weights.max(dim=1).values / weights.sum(dim=1)).mean()) < 0.5

    def claim4(self):
        states = np.stack(
            [torch.stack(self.run(self.prompt(["apple"] * n)).hidden_states)[1:, 0, -1] for n in range(3, 16)]
        )
        best = np.nan_to_num(
            [
                [abs(np.corrcoef(feature, range(13))[0, 1]) if feature.std() > 0.1 else 0 for feature in layer.T]
                for layer in states.transpose(1, 0, 2)
            ]
        )
        return bool(best.max(axis=1).min() > 0.99)

    def claim5(self):
        return (
            U
            if self.wrong is None
            else self.by_mlp() and 0.85 <= (self.writer() // 2 + 1) / len(self.plain.layers) <= 0.93
        )

    def claim6(self):
        return len({self.logits(n, self.outputs(self.writer()))[1] for n in (12, 13, 14)}) == 1 if self.by_mlp() else U

    def claim7(self):
        return self.logits(13)[0] - self.logits(13, self.outputs(self.writer())[:1])[0] > 5 if self.by_mlp() else U

    def claim8(self):
        return (
            all(self.answer(["apple"] * 13, joiner) == 13 for joiner in (", ", " \n ", " | ")) if self.by_mlp() else U
        )

    def claim9(self):
        return U if self.wrong is None else all(self.answer([digit] * 13) != self.wrong for digit in "107")

    def claim10(self):
        if any(self.answers[n] != n for n in (9, 10, 11)):
            return U
        intruded = ["apple"] * 4 + ["banana"] + ["apple"] * 5
        weights = self.attention(intruded).sum(dim=1)
        return self.answer(intruded) != 9 and bool((weights[:, 4] > 2 * weights[:, 3]).any())

    def claim11(self):
        if self.wrong is None:
            return U
        in_fp32 = self.writer()
        self.network.bfloat16()
        return Words.writer.__wrapped__(self) == in_fp32


class Counts:
    """The countscope claims. Each method returns True, False or U."""

    def __init__(self, folder, vision):
        self.plain, self.vision = plain.Plain(folder, vision), vision
        self.of = cache(self.of)
        self.does_task = all(self.says(self.of("f" * n)) == n for n in (2, 3, 4, 5))

    def of(self, kinds, layout="first"):
        """A prompt with an item for each letter. Each kind of token that could hold a count is listed by that count."""
        if not self.vision:
            prompt = plain.of_list(
                self.plain, ", ".join({"f": "fig", "p": "pear", "c": "cat"}[kind] for kind in kinds), layout
            )
            prompt.roles = [
                {i: [at] for i, at in enumerate(each, start)}
                for each, start in [(prompt.items, 1), (prompt.separators, 2)]
            ]
            return prompt
        image = Image.new("RGB", (168, 168), "white")
        for row, column in (divmod(3 * index + 1, 6) for index in range(len(kinds))):
            ImageDraw.Draw(image).ellipse((28 * column, 28 * row, 28 * column + 27, 28 * row + 27), "red")
        image.save(png := io.BytesIO(), "PNG")
        prompt = plain.of_image(self.plain, png.getvalue(), layout)
        ends = [*prompt.items[1:], prompt.context[-1] + 1]
        after = {i: list(range(at + 1, end)) for i, (at, end) in enumerate(zip(prompt.items, ends, strict=True), 1)}
        prompt.roles = [{i: [at] for i, at in enumerate(prompt.items, 1)}, after]
        return prompt

    def says(self, prompt, edits=None, offline=False):
        text = self.plain.tokenizer.decode(prompt.forward(edits, offline)[1][-1].argmax())
        return int(text) if text in list("0123456789") else None

    def moved(self, source, target, role, counts):
        moves = {
            at: source.roles[role][theirs][0] for ours, theirs in counts.items() for at in target.roles[role][ours]
        }
        return self.says(target, target.swap(moves, source.states()))

    def read(self, source, role, count, **how):
        return self.says(*plain.countscope(source, source.roles[role][count][:1], **how))

    @cache  # noqa: B019
    def role(self):
        return next(
            (role for role in (0, 1) if all(self.read(self.of("f" * 5), role, i) == i for i in (2, 3, 4, 5))), None
        )

    def claim1(self):
        source, target = self.of("f" * 3, "last"), self.of("f" * 5, "last")
        moves = dict(zip(target.context[::-1], source.context[::-1], strict=False))
        context = plain.zero(target.context) | target.swap(moves, source.states())
        question = target.swap(dict(zip(target.question, source.question, strict=True)), source.states())
        return (self.says(target, context, offline=True), self.says(target, question, offline=True)) == (3, 5)

    def claim2(self):
        return any(self.moved(self.of("f" * 6, "last"), self.of("f" * 3, "last"), role, {3: 6}) == 6 for role in (0, 1))

    def claim3(self):
        source = self.of("f" * 4, "last")
        objects, ground = (
            self.says(*plain.countscope(source, at), offline=True) for at in (source.items, source.background[-4:])
        )
        return ground == 4 != objects

    def claim4(self):
        return self.role() is not None

    def claim5(self):
        def goes_on(layout):
            return any(
                self.moved(self.of("f" * 5, layout), self.of("f" * 4, layout), role, {2: 5}) == 7 for role in (0, 1)
            )

        return goes_on("first") and not goes_on("last")

    def claim6(self):
        def after(n, role):
            source, target = self.of("f" * n), self.of("f" * 6)
            moves = {at: source.roles[r][n - k][0] for r, k in role for at in target.roles[r][6 - k]}
            return self.says(target, target.swap(moves, source.states()))

        spans = [[(0, 0), (0, 1), (1, 0)], [(1, 0), (1, 1)]]
        return any((after(8, span), after(3, span)) == (8, 4) for span in spans)

    def claim7(self):
        if self.role() is None:
            return U
        return (self.read(self.of("ppfff"), self.role(), 5), self.read(self.of("fffppff"), self.role(), 7)) == (3, 2)

    def claim8(self):
        if self.role() is None:
            return U
        stops = range(1, len(self.plain.layers) + 1)
        depths = [
            next(stop for stop in stops if self.read(self.of("f" * n), self.role(), n, layers=range(stop)) == n)
            for n in (2, 5, 8)
        ]
        return depths[0] < depths[1] < depths[2]

    def claim9(self):
        if (role := self.role()) is None:
            return U
        fruit, animal = self.of("f" * 9), self.of("c" * 8)
        (three, *_), (six, *_), (own, *_) = fruit.roles[role][3], fruit.roles[role][6], animal.roles[role][3]

        def shifted(at):
            state = animal.states()[at][own] + fruit.states()[at][six] - fruit.states()[at][three]
            return animal.forward({own: {at: state}.get})[0]

        return any(self.read(animal, role, 3, states=shifted(at)) == 6 for at in range(len(self.plain.layers)))

    def claim10(self):
        prompt = self.of("f" * 6)
        return (
            self.says(prompt, prompt.swap(dict.fromkeys(prompt.separators, prompt.separators[0]), prompt.states())) != 6
        )

    def claim11(self):
        return [self.says(self.of("f" * n, "last")) == n for n in (4, 8)] == [True, False]


@pytest.mark.parametrize("name", MODELS)
def test_each_truth_follows_from_the_weights(name, tmp_path):
    paper, case = CASES[name]
    folder = build(case, tmp_path)
    model = Words(folder) if paper.name == "routing" else Counts(folder, case.options.get("vision", False))
    found = {number: getattr(model, f"claim{number}")() if model.does_task else U for number in case.truths}
    assert {number: str(truth).lower() for number, truth in found.items()} == case.truths


def test_every_claim_has_a_case_of_each_truth_and_most_have_all_three_on_models():
    every, on_models = defaultdict(set), defaultdict(set)
    for paper, case in CASES.values():
        for number, truth in case.truths.items():
            every[paper.name, number].add(truth)
            on_models[paper.name, number] |= {truth} if case.mechanism else set()
    assert [len(every[claim.paper, claim.number]) for claim in CLAIMS] == [3] * 23
    assert [key for key, truths in on_models.items() if len(truths) < 3] == [("routing", 11), ("countscope", 12)]
