"""Each countscope experiment's stored rows, against plain transformers with hooks on a tiny model."""

import hashlib
import re
from functools import cache, partial

import datasets
import numpy as np
import pandas as pd
import plain_counting as plain
import pytest
import scipy
import tiny
import torch
from sklearn.metrics.pairwise import cosine_similarity

from artifact.catalog.papers import EXHIBITS
from artifact.pipeline.selection import Selection
from artifact.report.rendering import Rendering
from artifact.store.results import Results

BOTH = pytest.mark.parametrize("run", ["lists", "images"], indirect=True)
LISTS, IMAGES = (pytest.mark.parametrize("run", [medium], indirect=True) for medium in ("lists", "images"))
ROWS_CHECKED = 8


class Measured:
    def __init__(self, medium, folder):
        model = tiny.build("qwen2" if medium == "lists" else "qwen2_5_vl", layers=8)
        # Digits are made likely, so that replies hold numbers.
        model.network.lm_head.weight.data[[model.number(n)[0] for n in range(10)]] *= 4
        checkpoint = tiny.save(model, folder / "model")
        groups = [f"{medium}-accuracy", f"{medium}-patching", *(["lists-reading"] if medium == "lists" else [])]
        workspace = tiny.measure_here(
            Selection("smoke", models=[str(checkpoint)], dtype="fp32", workdir=folder / "run"), groups
        )
        self.medium, self.plain = medium, plain.Plain(checkpoint, vision=medium == "images")
        self.files = {path.stem: path for task in workspace.tasks(groups) for path in workspace.folder(task).iterdir()}
        self.stimuli = {self.name(row): row for row in datasets.load_from_disk(workspace.stimuli_folder(medium))}
        self.types = [
            row
            for row in datasets.load_from_disk(workspace.stimuli_folder(medium))
            if row["set"] == "types" and row["n"] == 9
        ]
        self.prompt, self.results = cache(self.prompt), Results(workspace)

    def name(self, stimulus):
        return (
            stimulus["text"] if self.medium == "lists" else hashlib.sha256(stimulus["image"]["bytes"]).hexdigest()[:12]
        )

    def prompt(self, name, *how, **more):
        if self.medium == "lists":
            return plain.of_list(self.plain, name, *how, **more)
        return plain.of_image(self.plain, self.stimuli[name]["image"]["bytes"], *how, **more)

    def table(self, name):
        return pd.read_parquet(self.files[name])

    def rows(self, name, *kinds):
        """A seeded sample that holds every kind of row."""
        table = self.table(name).sample(frac=1, random_state=0)
        return list(
            pd.concat(
                [table.drop_duplicates(list(kinds) or "prompt").head(3 * ROWS_CHECKED), table.tail(ROWS_CHECKED)]
            ).itertuples()
        )

    def full_prompts(self):
        return [self.prompt(self.name(row)) for row in self.types]


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    return cache(lambda medium: Measured(medium, tmp_path_factory.mktemp(medium)))


@pytest.fixture
def run(request, measured):
    return measured(request.param)


def close(value):
    return pytest.approx(value, rel=2e-4)


def check_influence(row, clean, target, edits, expected, original, offline=False):
    assert (row.expected, row.original) == (expected, original)
    assert [row.clean_expected, row.clean_original] == close([clean(expected), clean(original)])
    assert [row.p_expected, row.p_original] == close([target.p(n, edits, offline) for n in (expected, original)])


def check_reading(row, target, edits):
    assert [getattr(row, f"p{n}") for n in (1, 4, 9)] == close([target.p(n, edits) for n in (1, 4, 9)])


def numbers(reply):
    return re.findall(r"\b\d+\b", reply) or ["none"]


@BOTH
def test_accuracy_by_question(run):
    plurals = tiny.PARAMS.countscope.lists.fruits | tiny.PARAMS.countscope.images.shapes
    rows = list(run.table("questions").itertuples())
    for row in rows:
        items = run.stimuli[row.prompt]["items"]
        if row.question == "general":
            asked = [(run.prompt(row.prompt, row.layout), len(items))]
        else:
            asked = [(run.prompt(row.prompt, row.layout, plurals[item]), items.count(item)) for item in set(items)]
        assert (row.value, row.count) in [(str_int(numbers(prompt.reply(8))[0]), count) for prompt, count in asked]
    assert {row.value for row in rows} != {"none"}


def str_int(text):
    return text if text == "none" else f"{int(text)}"


@LISTS
def test_accuracy_with_altered_separators(run):
    table = pd.read_parquet(run.files["questions"].with_name("separators.parquet"))
    for row in table.itertuples():
        assert row.value == str_int(numbers(run.prompt(row.prompt, row.layout).reply(8))[0])
        assert row.count == len(re.findall("[a-z]+", row.prompt))


@IMAGES
def test_accuracy_by_size_and_in_crowds(run):
    prompts = tiny.PARAMS.countscope.prompts
    closings = {"cot": prompts.image_steps, "partitioned": prompts.image_bands.format(bands=4)}
    for row in [*run.table("sizes").itertuples(), *run.table("crowds").itertuples()]:
        reply = run.prompt(row.prompt, closing=closings.get(row.condition, plain.INSTRUCTION)).reply(8)
        assert row.value == str_int(numbers(reply)[-1 if row.condition == "cot" else 0])
        assert row.count == len(run.stimuli[row.prompt]["corners"])


@BOTH
def test_zeroing(run):
    for row in run.rows("zeroing", "part"):
        prompt = run.prompt(row.prompt, "last")
        parts = {"context": [prompt.context], "question": [prompt.question], "final_item": [prompt.items[-1:]]}
        options = parts.get(row.part, [[item] for item in prompt.items[:-1]])
        assert (row.n, row.clean) == (len(prompt.items), close(prompt.p(row.n)))
        assert row.patched in [close(prompt.p(row.n, plain.zero(positions), offline=True)) for positions in options]


@BOTH
def test_swapping(run):
    for row in run.rows("swapping", "part"):
        source, target = (run.prompt(name, "last") for name in row.prompt.split(" → "))
        moves = dict(zip(getattr(target, row.part)[::-1], getattr(source, row.part)[::-1], strict=False))
        edits = plain.zero(getattr(target, row.part)) | target.swap(moves, source.states())
        check_influence(row, target.p, target, edits, len(source.items), len(target.items), offline=True)


@LISTS
def test_separators(run):
    for row in run.rows("separators", "category"):
        prompt = run.prompt(row.prompt)
        edits = prompt.swap(dict.fromkeys(prompt.separators[1:], prompt.separators[0]), prompt.states())
        assert [row.clean, row.patched] == close([prompt.p(len(prompt.items)), prompt.p(len(prompt.items), edits)])


@BOTH
@pytest.mark.parametrize("table", ["continued", "maximum"])
def test_continued_counting_and_the_maximum_count(run, table):
    for row in run.rows(table, "layout", "k", "span"):
        source, target = (run.prompt(name, row.layout) for name in row.prompt.split(" → "))
        ns, nt, k, moves = len(source.items), len(target.items), row.k, {}
        start = 0 if table == "continued" else nt - k
        if row.span != "separators":
            moves |= zip(target.items[start : start + k], source.items[ns - k :], strict=True)
        if row.span != "elements":
            moves |= zip(target.separators[start : start + k - 1], source.separators[ns - k :], strict=True)
        expected = ns + nt - k if table == "continued" else max(ns, nt - k)
        check_influence(row, target.p, target, target.swap(moves, source.states()), expected, nt)


@LISTS
def test_the_item_after_a_continued_count(run):
    for row in run.rows("next_item", "k"):
        source, target = map(run.prompt, row.prompt.split(" → "))
        k, item = row.k, [target.items[row.k]]
        moves = dict(zip(target.items[:k], source.items[-k:], strict=True))
        moves |= zip(target.separators[: k - 1], source.separators[len(source.items) - k :], strict=True)
        reader, clean = plain.countscope(target, item)
        _, edits = plain.countscope(target, item, states=target.forward(target.swap(moves, source.states()))[0])
        check_influence(row, partial(reader.p, edits=clean), reader, edits, len(source.items) + 1, k + 1)


@LISTS
def test_the_four_metrics(run):
    for row in run.rows("metrics"):
        source, target = (run.prompt(name, "last") for name in row.prompt.split(" → "))
        moves = dict(zip(target.context[::-1], source.context[::-1], strict=False))
        edits = plain.zero(target.context) | target.swap(moves, source.states())
        logits = [
            output[1][-1].double() for output in (source.forward(), target.forward(), target.forward(edits, True))
        ]
        of_source, of_target, patched = (scores.softmax(dim=0).numpy() for scores in logits)
        r, rival = (run.plain.tokenizer.convert_tokens_to_ids(str(len(prompt.items))) for prompt in (source, target))
        gain, loss = patched[r] - of_target[r], of_target[rival] - patched[rival]
        assert [row.probability, row.indirect_effect, row.logit_difference, row.kl_divergence] == pytest.approx(
            [
                patched[r],
                (gain / of_target[r] + loss / patched[rival]) / 2,
                float(logits[2][r] - logits[2][rival]),
                scipy.stats.entropy(patched, of_source),
            ],
            rel=1e-3,
        )


@IMAGES
def test_regions_and_windows(run):
    for row in run.rows("regions", "region", "grid"):
        source = run.prompt(row.prompt)
        target, edits = plain.countscope(source, source.items if row.region == "foreground" else source.background)
        assert (row.grid, row.p) == (source.side, close(target.p(len(source.items), edits)))
    assert len(run.table("windows").groupby(["grid", "layer"])) == 3 * (8 - 4 + 1)
    for row in run.rows("windows", "grid", "layer"):
        source = run.prompt(row.prompt)
        positions = source.items if row.region == "foreground" else source.background
        target, edits = plain.countscope(source, positions, range(row.layer, row.layer + 4))
        assert (row.grid, row.p) == (source.side, close(target.p(len(source.items), edits, offline=True)))


@BOTH
def test_each_position_and_each_depth(run):
    def tokens(row):
        source = run.prompt(row.prompt)
        if row.role == "item":
            return source, plain.with_ring(source, source.items[row.position - 1])
        return source, [source.separators[row.position - 1]]

    for row in run.rows("positions", "role", "category") + (run.rows("rings", "n") if run.medium == "images" else []):
        check_reading(row, *plain.countscope(*tokens(row)))
    if run.medium == "lists":
        for row in run.rows("held", "role", "layer"):
            check_reading(row, *plain.countscope(*tokens(row), range(row.layer + 1)))
    for row in run.rows("depth", "layer"):
        source = run.prompt(row.prompt)
        check_reading(row, *plain.countscope(source, plain.with_ring(source, source.items[8]), range(row.layer + 1)))


@IMAGES
def test_figure_3s_five_bars_are_the_last_row_of_figure_4(run):
    bars, heat = ({cell.name: cell.value for cell in run.results.cells(EXHIBITS[f"countscope-f{n}"])} for n in (3, 4))
    means = run.table("positions").groupby("position")[["p1", "p2", "p3", "p4", "p5"]].mean()
    assert (
        [bars[f"n5.position{i}.p"] for i in range(1, 6)]
        == [heat[f"monotypic.position{i}.decoded5.p"] for i in range(1, 6)]
        == pytest.approx(list(means["p5"] / means.sum(axis=1)), abs=1e-4)
    )


@LISTS
def test_figure_2_has_the_answer_tokens_of_nine_counts_of_nine_types(run):
    lists = [", ".join([fruit] * n) for fruit in tiny.PARAMS.countscope.lists.fruits for n in range(1, 10)]
    states = np.stack([run.prompt(text).states()[6][-1] for text in lists])  # Layer 22 of 28 is 6 of 8.
    variances = np.linalg.svd(states - states.mean(axis=0), compute_uv=False) ** 2
    exhibit = EXHIBITS["countscope-f2"]
    view = Rendering.of(run.results, exhibit).view
    assert view.panels[0]["answer.L6.variance"] == pytest.approx(variances[:2].sum() / variances.sum(), abs=1e-4)
    (points,) = exhibit.figure(view).axes[0].collections
    assert np.unique(points.get_facecolors(), axis=0, return_counts=True)[1].tolist() == [9] * 9


@BOTH
def test_type_counters(run):
    for row in run.rows("groups", "arrangement"):
        source, items = run.prompt(row.prompt), run.stimuli[row.prompt]["items"]
        target, edits = plain.countscope(source, source.items[-1:])
        in_last_group = len(items) - max(
            (index + 1 for index, item in enumerate(items) if item != items[-1]), default=0
        )
        counts = (len(items), items.count(items[-1]), in_last_group)
        assert [row.total, row.type, row.last_group] == close([target.p(n, edits) for n in counts])


@BOTH
def test_additivity(run):
    means = torch.stack([torch.stack(prompt.states())[:, prompt.items] for prompt in run.full_prompts()]).mean(dim=0)
    for row in run.rows("additivity", "items", "k"):
        name, i = row.prompt.split(" at ")
        source, i, j = run.prompt(name), int(i), int(i) + row.k
        item = source.items[i - 1]
        # Layers 21 to 26 of 28 are 6 and 7 of 8.
        shifted = {layer: source.states()[layer][item] + means[layer, j - 1] - means[layer, i - 1] for layer in (6, 7)}
        target, unshifted = plain.countscope(source, [item])
        _, edits = plain.countscope(source, [item], states=source.forward({item: shifted.get})[0])
        check_influence(row, lambda n, target=target, unshifted=unshifted: target.p(n, unshifted), target, edits, j, i)


@BOTH
def test_principal_components_and_cosines(run):
    states = np.stack([prompt.states()[5][prompt.items] for prompt in run.full_prompts()])
    flat = states.reshape(-1, states.shape[-1])
    variances = np.linalg.svd(flat - flat.mean(axis=0), compute_uv=False) ** 2
    stored = run.table("components").query("role == 'item' and layer == 5")
    assert list(stored["variance"]) == close([variances[:2].sum() / variances.sum()] * len(flat))
    moved = states[:, 1:] - states[:, :1]
    across = [cosine_similarity(a, b) for x, a in enumerate(moved) for y, b in enumerate(moved) if x != y]
    stored = run.table("cosines").query("role == 'item' and layer == 5").pivot(index="i", columns="j", values="cosine")
    np.testing.assert_allclose(stored, np.mean(across, axis=0), atol=1e-4)
