"""Scans and attribution, from Python and from the command line.

fixtures/gpt2-ioi.csv and its pairs are what TransformerLens's authors recorded in Activation_Patching_in_TL_Demo.ipynb
(github.com/TransformerLensOrg/TransformerLens at 4cd36aae, under the MIT licence).
"""

import json
from contextlib import nullcontext

import numpy as np
import pandas as pd
import plain_sites as plain
import pretend_gpus
import pytest
import tiny
import torch
from PIL import Image
from scipy.stats import bootstrap
from typer.testing import CliRunner

from artifact import api
from artifact.base.errors import Caution, UsageError
from artifact.base.paths import DATA
from artifact.base.sites import SITES
from artifact.commands.app import app
from artifact.models.families import FAMILIES
from artifact.patching import attribution, pairs_file, scans

pytestmark = pytest.mark.filterwarnings("ignore::artifact.base.errors.Caution")
FIXTURES = DATA / "tests" / "fixtures"
WORDS = [("fig", "dog"), ("cat", "pear"), ("cow", "apple"), ("red", "sun")]


@pytest.fixture(scope="module")
def gpt2(slow):
    model = api.load("gpt2", dtype="fp32")
    return model, model.pairs(FIXTURES / "gpt2-ioi-pairs.csv", raw=True)


def test_gpt2_gives_the_values_that_transformer_lens_recorded(gpt2):
    model, pairs = gpt2
    recorded = pd.read_csv(FIXTURES / "gpt2-ioi.csv", dtype={"head": "Int64", "position": "Int64"})
    found = pd.concat(
        [model.scan(pairs, "resid_pre", by_position=True), model.scan(pairs, "head"), model.scan(pairs, "v")]
    )
    both = recorded.merge(found, on=["site", "layer", "head", "position"])
    assert len(both) == 468 and (both["recovered_x"] - both["recovered_y"]).abs().max() < 0.001


def test_attribution_finds_gpt2s_strongest_heads(gpt2):
    model, pairs = gpt2
    confirmed = model.confirm(pairs, model.attribute(pairs, "head", steps=3), top=12)
    recorded = pd.read_csv(FIXTURES / "gpt2-ioi.csv").query("site == 'head'").sort_values("recovered", key=abs).tail(8)
    assert {*zip(recorded["layer"], recorded["head"], strict=True)} <= {
        *zip(confirmed["layer"], confirmed["head"], strict=True)
    }
    assert confirmed.attrs["agreement"]["pearson"] > 0.9


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny.save(tiny.model("qwen2"), tmp_path_factory.mktemp("qwen2"))


@pytest.fixture(scope="module")
def model(folder):
    return api.load(folder, dtype="fp32")


def rows_of(model, answers=("3", "7")):
    """Pairs in which the source favours the right answer."""
    rows = [(f"Count the {one} words:", f"Count the {other} words:", *answers) for one, other in WORDS]
    gaps = [np.subtract(*model.logit_difference([*map(model.text, row[:2])], *answers)) for row in rows]
    return [row if gap > 0 else (row[1], row[0], *answers) for row, gap in zip(rows, gaps, strict=True)]


def by_hand(model, pairs, site, layer, positions=slice(None), columns=slice(None)):
    """Each pair's patched score less its target's, and its source's less its target's."""
    network = model.model.network

    def score(pair, prompt, *edits):
        def log_p(answer):
            steps = [plain.logits(network, prompt.ids + answer[:at], *edits) for at in range(len(answer))]
            return sum(float(logits.log_softmax(0)[token]) for logits, token in zip(steps, answer, strict=True))

        return log_p(pair.rights[0]) - log_p(pair.wrongs[0])

    def effects(pair):
        donated, own = plain.values(network, pair.source.ids, site, layer), range(len(pair.target))[positions]
        edit = site, layer, plain.at(slice(own.start, own.stop), lambda _: donated[positions, columns], columns)
        return np.subtract([score(pair, pair.target, edit), score(pair, pair.source)], score(pair, pair.target))

    return np.array([*map(effects, pairs)]).T


@pytest.mark.parametrize("answers", [("3", "7"), ("25", "7")], ids=["single tokens", "several"])
@pytest.mark.parametrize("site", SITES)
def test_a_scan_is_a_hook_at_a_time(model, site, answers):
    pairs = model.pairs(rows_of(model, answers), raw=True, last=3)
    row = model.scan(pairs, site, 2, by_position=True).query("position == -3").iloc[-1]
    size = (dict.fromkeys(["q", "k", "v", "head"], plain.head_size(model.network)) | {"neuron": 1}).get(site, 0)
    moved, gaps = by_hand(model, pairs, site, 2, slice(-3, -2), slice(-size, None))
    assert row["recovered"] == pytest.approx(moved.sum() / gaps.sum(), abs=2e-4) and abs(moved).max() > 1e-4


def test_the_interval_is_a_bootstrap_of_whole_pairs_and_copies_do_not_narrow_it(model):
    pairs = model.pairs(rows_of(model), raw=True)
    found, copied = (model.scan(each, "mlp_out", 1).iloc[0] for each in (pairs, pairs * 3))
    moved, gaps = by_hand(model, pairs, "mlp_out", 1)
    theirs = bootstrap((moved, gaps), lambda a, b: a.sum() / b.sum(), paired=True, method="percentile", rng=0)
    low, high = theirs.confidence_interval
    assert [found["low"], found["high"]] == pytest.approx([low, high], abs=0.15 * (high - low))
    assert [copied["low"], copied["high"]] == pytest.approx([found["low"], found["high"]])
    assert model.scan(pairs[:1], "mlp_out", 1)["low"].isna().all()


@pytest.mark.parametrize("gpu", [False, True])
def test_one_step_is_a_derivative_and_many_add_up_to_the_gap(folder, gpu):
    with pretend_gpus.pretending("48") if gpu and not torch.cuda.is_available() else nullcontext():
        model = api.load(folder, dtype="fp32")
        pair = model.pairs(rows_of(model)[:1], raw=True)
        found = model.attribute(pair, steps=1).query("site == 'mlp_out' and layer == 2")["estimate"].item()
        network, (source, target), (right,), (wrong,) = (
            model.model.network,
            (pair[0].source.ids, pair[0].target.ids),
            pair[0].rights[0],
            pair[0].wrongs[0],
        )
        change = plain.values(network, source, "mlp_out", 2) - plain.values(network, target, "mlp_out", 2)
        ends = [plain.logits(network, target, ("mlp_out", 2, lambda x, by=by: x + by * change)) for by in (0.01, -0.01)]
        slope, gap = (ends[0] - ends[1]) / 0.02, plain.logits(network, source) - plain.logits(network, target)
        assert found == pytest.approx(
            float((slope[right] - slope[wrong]) / (gap[right] - gap[wrong])), rel=0.02, abs=0.002
        )
        if not gpu:  # The last layer's input decides the score, so its integrated gradient is the whole gap.
            many = model.attribute(pair, "resid_pre", steps=64).query("layer == 4")["estimate"].item()
            assert many == pytest.approx(1, abs=0.1)
    assert all(weight.grad is None for weight in network.parameters())


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (("Count the fig words:", "Count the words:", 3, 7), "row 1: The source has 5 tokens and the target 4"),
        (("Count the fig words:", "Count the fig words:", 3, 7), "row 1: The source and the target are the same"),
        (("Count the fig words:", "Count the dog words:", 3, 3), "row 1: The answer '3' is given twice"),
        (("Count the fig words:", "Count the dog words:", 3, ""), "row 1: `wrong` is missing"),
    ],
)
def test_a_pair_that_cannot_be_scanned_is_named(model, row, cause):
    with pytest.raises(UsageError, match=cause):
        model.pairs([rows_of(model)[0], row], raw=True)


def test_pairs_that_score_alike_are_named_and_refused_if_nothing_is_left_to_recover(model):
    first, *others = rows_of(model)
    turned = (first[1], first[0], *first[2:])
    with pytest.warns(Caution, match="row 4"):
        model.pairs([first, *others, turned], raw=True)
    with pytest.raises(UsageError, match=r"score alike.*row 1"):
        model.pairs([first, turned], raw=True)


def test_an_answer_without_its_space_is_refused_with_the_right_spelling(gpt2):
    row = pd.read_csv(FIXTURES / "gpt2-ioi-pairs.csv").iloc[0]
    with pytest.raises(UsageError, match="write it as ' Mary'"):
        gpt2[0].pairs([(row["source"], row["target"], "Mary", "John")], raw=True)


@pytest.fixture
def scan(model, folder, tmp_path):
    """Run the command in this process, which spares the imports."""
    table = pd.DataFrame(rows_of(model), columns=["source", "target", "right", "wrong"])
    table.to_csv(tmp_path / "pairs.csv", index=False)
    table.to_json(tmp_path / "pairs.jsonl", orient="records", lines=True)
    table.to_csv(tmp_path / "excel.csv", index=False, sep=";", encoding="utf-8-sig", lineterminator="\r\n")

    def run(*flags, file="pairs.csv", out="out"):
        words = [tmp_path / file, "--model", folder, "--site", "head", "--raw", "--workdir", tmp_path / out, *flags]
        CliRunner().invoke(app, ["scan", *map(str, words)], catch_exceptions=False)
        return json.loads((tmp_path / out / "manifest.json").read_text())["pieces"]

    return run


def test_the_command_writes_the_apis_table_and_reuses_the_store_however_the_file_is_saved(model, scan, tmp_path):
    assert scan() == {"measured": 4, "from_the_store": 0}
    written = pd.read_csv(tmp_path / "out" / "scan.csv")
    assert [*written] == ["site", "layer", "head", "position", "recovered", "low", "high"]
    expected = model.scan(model.pairs(tmp_path / "pairs.csv", raw=True), "head")
    assert written.iloc[:, 4:].to_numpy() == pytest.approx(expected.iloc[:, 4:].to_numpy(), abs=1e-5)
    assert written["position"].isna().all() and (written["layer"].min(), written["head"].min()) == (1, 0)
    assert (
        Image.open(tmp_path / "out" / "scan.png").width > 800 and "tabular" in (tmp_path / "out/scan.tex").read_text()
    )
    for file in ("pairs.jsonl", "excel.csv"):
        assert scan(file=file, out=file[:-3]) == {"measured": 0, "from_the_store": 4}
        assert (tmp_path / file[:-3] / "scan.csv").read_bytes() == (tmp_path / "out" / "scan.csv").read_bytes()
    assert scan("--force")["measured"] == scan("--dtype", "bf16", out="bf16")["measured"] == 4


def test_a_scan_with_other_flags_or_pairs_leaves_the_earlier_one(folder, scan, tmp_path, monkeypatch):
    scan()
    with pytest.raises(UsageError, match="holds a scan with other flags"):
        scan("--layer", "2")
    monkeypatch.setattr("artifact.commands.scan.CLONE", tmp_path)
    (tmp_path / "other").mkdir()
    pd.read_csv(tmp_path / "pairs.csv", dtype=str)[:3].to_csv(tmp_path / "other/pairs.csv", index=False)
    for file, layer in [("pairs.csv", 1), ("pairs.csv", 2), ("other/pairs.csv", 1), ("pairs.csv", 2)]:
        words = [tmp_path / file, "--model", folder, "--site", "mlp_out", "--raw", "--layer", layer]
        CliRunner().invoke(app, ["scan", *map(str, words)], catch_exceptions=False)
    assert [pd.read_csv(path)["layer"][0] for path in tmp_path.glob("runs/*/scan.csv")].count(1) == 2
    assert len(list(tmp_path.glob("runs/*"))) == 3


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("typed.csv", "source, target, right, wrong\na b, a c, 3, 2\n", "line 1: the spaces after separators"),
        ("titled.csv", "My pairs\nsource,target,right,wrong\na b,a c,3,2\n", "must be the first line"),
        ("noted.jsonl", '# Mine\n{"source": "a b", "target": "a c", "right": 3, "wrong": 2}\n', "line 1: .* JSON"),
    ],
)
def test_a_file_that_could_be_misread_is_refused_with_the_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(UsageError, match=cause):
        pairs_file.read(tmp_path / name)


def test_a_scan_that_is_cut_resumes(scan, monkeypatch):
    calls, measure = [], scans.measure

    def failing(*arguments):
        calls.append(1)
        if len(calls) == 3:
            raise OSError("cut")
        return measure(*arguments)

    monkeypatch.setattr(scans, "measure", failing)
    monkeypatch.setattr(scans, "RUNS_IN_A_PIECE", 2 * tiny.LAYERS)  # The heads of one pair.
    with pytest.raises(OSError, match="cut"):
        scan()
    assert scan() == {"measured": 2, "from_the_store": 2}


def test_a_file_of_the_users_is_never_replaced(folder, scan, tmp_path):
    (tmp_path / "scan.csv").write_text("mine")
    done = tiny.cli("scan", tmp_path / "pairs.csv", "--model", folder, "--site", "head", "--workdir", tmp_path)
    assert done.returncode == 2 and "scan.csv" in done.output and (tmp_path / "scan.csv").read_text() == "mine"


def patched_logits(model, pair, written=()):
    """For the source, the target, and the target with the source's second MLP."""
    donated = plain.values(model.network, pair.source.ids, "mlp_out", 2)
    edit = "mlp_out", 2, plain.at(slice(len(donated)), lambda _: donated)
    runs = [(pair.source,), (pair.target,), (pair.target, edit)]
    return torch.stack([plain.logits(model.network, prompt.ids + written, *edits) for prompt, *edits in runs])


def test_sets_of_answers_and_a_metric_are_their_definitions(model):
    prompts = rows_of(model)[0][:2]
    (of_sets,) = model.pairs([(*prompts, [[40], [41, 42]], [[43], [44]])], raw=True, token_ids=True)
    p, then = (patched_logits(model, of_sets, written).softmax(-1) for written in [(), (41,)])
    by_sets = ((p[:, 40] + p[:, 41] * then[:, 42]) / (p[:, 43] + p[:, 44])).log()

    def metric(logits, right, wrong):
        return logits.softmax(-1)[right].sum() - logits.softmax(-1)[wrong].sum()

    (of_metric,) = model.pairs([(*prompts, [40, 41], 43)], raw=True, token_ids=True, metric=metric)
    (of_entropy,) = model.pairs(
        [prompts], raw=True, metric=lambda logits, *_: torch.special.entr(logits.softmax(-1)).sum()
    )
    scores = {of_sets: by_sets, of_metric: p[:, 40] + p[:, 41] - p[:, 43], of_entropy: torch.special.entr(p).sum(-1)}
    for pair, (source, target, patched) in scores.items():
        share = float((patched - target) / (source - target))
        assert model.scan([pair], "mlp_out", 2)["recovered"].item() == pytest.approx(share, rel=0.01, abs=1e-3)
    (of_tokens,) = model.pairs([(*prompts, [40, 41], [43, 44])], raw=True, token_ids=True)
    for pair in (of_tokens, of_metric):  # The last layer's input decides the score, so it is given the whole gap.
        whole = model.attribute([pair], "resid_pre", steps=64).query("layer == 4")["estimate"].item()
        assert whole == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("site", ["q", "k", "v"])
def test_attribution_reaches_the_parts_of_a_fused_projection(site, tmp_path):
    model = api.load(tiny.save(tiny.model("gpt_neox"), tmp_path), dtype="fp32")
    (pair,) = model.pairs(rows_of(model)[:1], raw=True, metric=lambda logits, *_: logits[40])
    source, target = (plain.values(model.network, prompt.ids, site, 2) for prompt in (pair.source, pair.target))
    step = torch.zeros((), requires_grad=True)
    moved = plain.logits(
        model.network, pair.target.ids, (site, 2, lambda x: x + step * (source - target)), gradients=True
    )
    slope = torch.autograd.grad(moved[40], step)[0] / (plain.logits(model.network, pair.source.ids)[40] - moved[40])
    estimate = model.attribute([pair], site, steps=1).query("layer == 2")["estimate"].sum()
    assert estimate == pytest.approx(slope.item(), rel=0.01) and abs(estimate) > 1e-4


@pytest.mark.parametrize("family", FAMILIES)
def test_attribution_gives_the_same_for_a_batch_of_steps_as_for_one_at_a_time(family, monkeypatch):
    built = tiny.model(family)
    model = api.load(built.network, built.chat.processor or built.chat.tokenizer)
    images = [Image.new("RGB", (56, 56), colour) if built.family.vision else None for colour in ("red", "blue")]
    source, target = (model.prompt(f"Count: {word} cat", image) for word, image in zip(WORDS[0], images, strict=True))
    for module in ("attribution", "pairs"):  # Random weights tell no pair apart.
        monkeypatch.setattr(f"artifact.patching.{module}.require_gap", lambda *_: None)
    pairs = model.pairs([(source, target, "12", "3")])
    together = model.attribute(pairs, ["head", "resid_pre"], steps=3, by_position=True)
    monkeypatch.setattr(attribution, "TOKENS_IN_A_BATCH", 1)
    apart = model.attribute(pairs, ["head", "resid_pre"], steps=3, by_position=True)
    both = together.merge(apart, on=["site", "layer", "head", "position"])
    assert both["estimate_x"].abs().max() > 0.01
    assert both["estimate_x"].to_numpy() == pytest.approx(both["estimate_y"].to_numpy(), abs=1e-3)


def test_a_file_may_name_its_columns_and_give_token_ids(model, scan, tmp_path):
    scan(out="text")
    table = pd.DataFrame(rows_of(model), columns=["Clean", "corrupted", "correct_idx", "wrong"])
    for column in ("correct_idx", "wrong"):
        table[column] = table[column].map(model.tokenizer.convert_tokens_to_ids)
    table.to_csv(tmp_path / "ids.csv")
    names = "source=clean", "target=corrupted", "right=correct_idx"
    for _ in range(2):
        scan(*(f"--column={name}" for name in names), "--token-ids", file="ids.csv")
    assert (tmp_path / "out" / "scan.csv").read_text() == (tmp_path / "text" / "scan.csv").read_text()


def test_a_list_of_answers_that_became_text_is_refused(tmp_path):
    pd.DataFrame([("a", "b", ["3", "4"], "2")], columns=pairs_file.COLUMNS).to_csv(tmp_path / "pairs.csv")
    with pytest.raises(UsageError, match="JSON Lines"):
        pairs_file.read(tmp_path / "pairs.csv")


def test_gpt2s_late_mlps_compute_greater_than(gpt2):
    """As Hanna et al. found (arXiv 2305.00586). They count layers from 0, and name MLPs 8 to 11."""
    model, text = gpt2[0], "The war lasted from the year 17{:02} to the year 17"
    years = [f"{year:02}" for year in range(100)]
    rows = [(text.format(start), text.format(1), years[start + 1 :], years[: start + 1]) for start in (32, 45, 63)]
    table = model.scan(model.pairs(rows, raw=True, last=1), "mlp_out")
    assert {*table.nlargest(3, "recovered")["layer"]} <= {9, 10, 11, 12}


def test_answers_that_could_be_read_in_two_ways_or_are_not_found_are_refused(model):
    with pytest.raises(UsageError, match="is a tuple"):
        model.pairs([("a b", "a c", (33, 34), 2)])
    with pytest.raises(UsageError, match="`goood` is missing"):
        model.pairs([{"source": "a b", "target": "a c", "good": 3, "wrong": 2}], columns={"right": "goood"}, metric=max)
