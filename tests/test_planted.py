"""The truth of each planted case, found with plain transformers and hooks, and none of the product's measuring."""

import io
from collections import defaultdict
from functools import cache

import numpy as np
import plain_counting as plain
import pytest
import torch
from PIL import Image, ImageDraw

from artifact.calibration.runner import CASES, build
from artifact.catalog.papers import CLAIMS

MODELS = [name for name, (_, case) in CASES.items() if case.mechanism]
U, E = "untestable", "elsewhere"


class Words:
    """The routing claims. `claim1` gives a truth, and `shown1` the paper's evidence where that can be another."""

    def __init__(self, folder, word="apple"):
        self.folder, self.word, self.plain = folder, word, plain.Plain(folder, vision=False)
        self.network, self.tokenizer = self.plain.network, self.plain.tokenizer
        self.network.set_attn_implementation("eager")
        self.answers = {n: self.answer([word] * n) for n in (*range(5, 13), 30, 35, 40)}
        self.lengths = (9, 10, 13) if self.answers[9] == 8 else (12, 13, 14) if self.answers[12] == 10 else (30, 35, 40)
        settled = {self.answers[n] for n in (30, 35, 40)}
        self.wrong, self.n = settled.pop() if len(settled) == 1 else None, self.lengths[-1]
        self.first_failure = next((n for n in range(5, 13) if self.answers[n] != n), None)  # The paper's prompt.
        self.does_task = self.wrong is not None or self.answers[5] in (5, 10)
        self.never_counts = len(set(self.answers.values())) == 1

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
        logits = self.run(self.prompt([self.word] * n), "".join(begun)).logits[0, -1]
        for hook in hooks:
            hook.remove()
        return float(logits[self.tokenizer.convert_tokens_to_ids(last)]), self.tokenizer.decode(logits.argmax())

    def outputs(self, start):
        """The output projections of the sublayers from this one on, where attention comes before the MLP."""
        return [part for layer in self.plain.layers for part in (layer.self_attn.o_proj, layer.mlp.down_proj)][start:]

    @cache  # noqa: B019
    def writer(self):
        """The index of the first sublayer that suffices, with all later ones silenced, for the wrong answer."""
        said = self.logits(self.n)[1]
        return next(i for i in range(2 * len(self.plain.layers)) if self.logits(self.n, self.outputs(i + 1))[1] == said)

    def by_mlp(self):
        return self.wrong is not None and self.writer() % 2 == 1

    def at_its_depth(self, truth):
        return truth and (0.85 <= (self.writer() // 2 + 1) / len(self.plain.layers) <= 0.93 or E)

    def at_the_papers_prompt(self, truth):
        """Its lens sees no failure that starts late, and cannot tell numbers that begin alike."""
        if self.wrong is None or not self.first_failure:
            return U
        first_tokens = {self.tokenizer.tokenize(str(n))[0] for n in (self.wrong, self.first_failure)}
        return truth if len(first_tokens) == 2 else U

    def follows(self, prompts):
        """Whether at every layer some feature of the last token rises in step with these prompts."""
        states = np.stack([torch.stack(self.run(self.prompt(items)).hidden_states)[1:, 0, -1] for items in prompts])
        return all(
            any(each.std() > 0.1 and abs(np.corrcoef(each, range(len(each)))[0, 1]) > 0.98 for each in layer.T)
            for layer in states.transpose(1, 0, 2)
        )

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

    def shown3(self):
        weights = self.attention(["apple"] * 10)
        return float((weights / weights.sum(dim=2, keepdim=True)).mean(dim=1).max(dim=1).values.mean()) < 0.5

    def claim4(self):
        return self.follows([["apple"] * n + ["dog"] * (self.n + 2 - n) for n in range(self.n - 3, self.n + 2)])

    def shown4(self):
        return self.follows([["apple"] * n for n in range(3, 16)])

    def claim5(self):
        """The writer must matter, right answers must not need it, and an MLP must write another word's answer too."""
        if self.wrong is None:
            return U
        only_writes = self.answers[5] != 5 or self.logits(5, self.outputs(self.writer())[:1])[1] == self.logits(5)[1]
        for_cat = Words(self.folder, "cat").by_mlp()
        return self.at_its_depth(self.by_mlp() and bool(self.claim7()) and only_writes and for_cat)

    def shown5(self):
        return self.at_the_papers_prompt(self.by_mlp() and self.at_its_depth(True) is True)

    def claim6(self):
        if not self.by_mlp():
            return U
        return self.at_its_depth(len({self.logits(n, self.outputs(self.writer()))[1] for n in self.lengths}) == 1)

    def shown6(self):
        return self.at_the_papers_prompt(self.claim6())

    def lost(self, mlps):
        return self.logits(self.n)[0] - self.logits(self.n, self.outputs(self.writer())[: 2 * mlps : 2])[0]

    def claim7(self):
        """The writer and the next MLP give most of the wrong answer's logit."""
        return self.at_its_depth(self.lost(2) > self.logits(self.n)[0] / 2) if self.by_mlp() else U

    def shown7(self):
        return self.at_the_papers_prompt(self.lost(1) > 1 if self.by_mlp() else U)

    def claim8(self):
        joiners = (", ", " \n ", " | ")
        if not self.by_mlp() or any(self.answer(["apple"] * self.n, joiner) != self.n for joiner in joiners):
            return U
        outputs = []
        with self.outputs(self.writer())[0].register_forward_hook(lambda _, __, output: outputs.append(output[0, -1])):
            for joiner in (" ", *joiners):
                self.run(self.prompt(["apple"] * self.n, joiner))
        return all(each.norm() < outputs[0].norm() / 4 for each in outputs[1:])

    def shown8(self):
        return self.at_the_papers_prompt(self.claim8())

    def claim9(self, n=None):
        return U if self.wrong is None else all(self.answer([digit] * (n or self.n)) != self.wrong for digit in "107")

    def shown9(self):
        return self.claim9(self.first_failure) if self.first_failure else U

    def claim10(self, plain_too=True):
        def attended(items):
            weights = self.attention(items).sum(dim=1)
            return bool((weights[:, 4] > 2 * weights[:, 3]).any())

        if any(self.answers[n] != n for n in (9, 10, 11)):
            return U
        intruded = ["apple"] * 4 + ["banana"] + ["apple"] * 5
        return self.answer(intruded) != 9 and attended(intruded) and not (plain_too and attended(["apple"] * 10))

    def shown10(self):
        return self.claim10(plain_too=False)

    def claim11(self):
        if self.wrong is None:
            return U
        in_bf16 = Words(self.folder)
        in_bf16.network.bfloat16()
        return in_bf16.writer() == self.writer()


class Counts:
    """The countscope claims, in the same way. A score of the paper's is large wherever a patch changes the answer."""

    def __init__(self, folder, vision):
        self.plain, self.vision = plain.Plain(folder, vision), vision
        self.of = cache(self.of)
        self.does_task = all(self.says(self.of("f" * n)) == n for n in (2, 3, 4, 5))

    def by_role(self, holds):
        """True in the items, or else elsewhere in the other tokens."""
        return holds(0) or (holds(1) and E)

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
        image = Image.new("RGB", (280, 280), "white")
        for row, column in (divmod(index * (21 if len(kinds) < 6 else 11) + 1, 10) for index in range(len(kinds))):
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
        return self.by_role(
            lambda role: self.moved(self.of("f" * 6, "last"), self.of("f" * 3, "last"), role, {3: 6}) == 6
        )

    def shown2(self):
        prompt = self.of("f" * 5, "last")
        final, other = (self.says(prompt, plain.zero([prompt.items[i]]), offline=True) for i in (4, 2))
        return final != 5 == other

    def claim3(self):
        source = self.of("f" * 4, "last")
        objects, ground = (
            self.says(*plain.countscope(source, at), offline=True) for at in (source.items, source.background[-4:])
        )
        return ground == 4 != objects

    def shown3(self):
        source = self.of("f" * 4, "last")
        objects, ground = (self.says(*plain.countscope(source, at)) for at in (source.items, source.background))
        return ground == 4 != objects

    def claim4(self):
        return self.by_role(lambda role: self.role() == role)

    def shown4(self):
        source = self.of("f" * 5)
        return all(
            self.says(*plain.countscope(source, plain.with_ring(source, at))) == i
            for i, at in enumerate(source.items, 1)
        )

    def claim5(self):
        def goes_on(layout):
            source, target = self.of("f" * 3, layout), self.of("f" * 4, layout)
            return any(self.moved(source, target, role, {2: 3}) == 5 for role in (0, 1))

        return goes_on("first") and not goes_on("last")

    def ending(self, source_n, target_n, span):
        """The answer with some of the last tokens from another list. Each of `span` is a role and a step back."""
        source, target = self.of("f" * source_n), self.of("f" * target_n)
        moves = {at: source.roles[r][source_n - k][0] for r, k in span for at in target.roles[r][target_n - k]}
        return self.says(target, target.swap(moves, source.states()))

    def spans(self):
        return [(0, 0), (0, 1), *[(1, 0)] * (not self.vision)], [(1, 0), (1, 1)]

    def claim6(self):
        """In the paper's span, a separator that is not patched would keep its count."""
        most = 5 if self.says(self.of("f" * 8)) != 8 else 8
        return self.by_role(
            lambda role: (
                (self.ending(most, 4, self.spans()[role]), self.ending(2 + role, 5 + role, self.spans()[role]))
                == (most, 3 + role)
            )
        )

    def shown6(self):
        return self.ending(5, 4, self.spans()[0]) != 4 and self.ending(2, 5, self.spans()[0]) != 5

    def claim7(self):
        if self.role() is None:
            return U
        return (self.read(self.of("ppfff"), self.role(), 5), self.read(self.of("fffppff"), self.role(), 7)) == (3, 2)

    def shown7(self):
        return self.read(self.of("ppfff"), 0, 5) == 3 and self.read(self.of("fffppff"), 0, 7) in (2, 5)

    def shown8(self):
        source, stops = self.of("f" * 9), range(1, len(self.plain.layers) + 1)
        read = [self.read(source, 0, 9, layers=range(stop)) for stop in stops]
        return len(set(read)) > 4 and read == sorted(read)

    def claim8(self):
        if self.role() is None:
            return U
        stops = range(1, len(self.plain.layers) + 1)
        depths = [
            next(stop for stop in stops if self.read(self.of("f" * n), self.role(), n, layers=range(stop)) == n)
            for n in (2, 3, 5)
        ]
        return depths[0] < depths[1] < depths[2]

    def shifts(self, role, kinds, layers):
        fruit, own = self.of("f" * 9), self.of(kinds)
        (three, *_), (six, *_), (at, *_) = fruit.roles[role][3], fruit.roles[role][6], own.roles[role][3]
        states = {
            each: own.states()[each][at] + fruit.states()[each][six] - fruit.states()[each][three] for each in layers
        }
        return self.read(own, role, 3, states=own.forward({at: states.get})[0]) == 6

    def claim9(self):
        if (role := self.role()) is None:
            return U
        if role == 0 and self.shown9():
            return True
        return any(self.shifts(role, "c" * 8, [layer]) for layer in range(len(self.plain.layers))) and E

    def shown9(self):
        depth = len(self.plain.layers)
        return self.shifts(0, "c" * 8, range(round(21 * depth / 28), min(round(26 * depth / 28) + 1, depth)))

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

    def truth(number, *names):
        method = next(getattr(model, f"{name}{number}") for name in names if hasattr(model, f"{name}{number}"))
        nothing_to_overwrite = paper.name == "routing" and number > 3 and model.never_counts
        return str(method() if model.does_task and not nothing_to_overwrite else U).lower()

    assert {number: truth(number, "shown", "claim") for number in case.truths} == {
        number: case.papers_truth(number) for number in case.truths
    }
    assert {number: truth(number, "claim") for number in case.truths} == case.truths


def test_every_claim_has_a_case_of_each_truth_and_most_have_all_three_on_models():
    every, on_models = defaultdict(set), defaultdict(set)
    for paper, case in CASES.values():
        for number, truth in ((number, each) for number, each in case.truths.items() if each != E):
            every[paper.name, number].add(truth)
            on_models[paper.name, number] |= {truth} if case.mechanism else set()
    assert [len(every[claim.paper, claim.number]) for claim in CLAIMS] == [3] * 23
    assert [key for key, truths in on_models.items() if len(truths) < 3] == [("routing", 11), ("countscope", 12)]
