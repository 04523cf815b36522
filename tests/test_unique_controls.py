"""The routing author's two unpublished experiments on different words, and the values that he recorded for them."""

import csv
import json
import re
from dataclasses import replace

import pytest
import tiny
import torch
import transformers
from matplotlib.text import Text
from test_verify import first, published_rows, reviewed, saved

from artifact.calibration.repeated_words import RepeatedWordCounter
from artifact.catalog.papers import EXHIBITS
from artifact.catalog.params import AllParams
from artifact.models.numerics import cpu_multiplies_bf16
from artifact.papers.routing.controls.present import unique_words
from artifact.pipeline.selection import Selection
from artifact.report.rendering import Rendering
from artifact.report.tracing import CellTrace
from artifact.store.cells_file import read_cells
from artifact.store.expected import UNPUBLISHED
from artifact.store.results import Results

LENGTHS, PATCH = "control-unique-lengths", "control-unique-patch"
(JULY,) = UNPUBLISHED
WORDS = tiny.PARAMS.routing.stimuli.unique_words
ENDING = "Respond only with the integer, nothing else."


def measured(checkpoint, folder, dtype="fp32", edit=lambda _: None):
    params = tiny.edited_params(folder / "edited.yaml", edit)
    selection = Selection("smoke", models=[str(checkpoint)], dtype=dtype, params=params, workdir=folder / "run")
    return Results(tiny.measure_here(selection, [unique_words.STAGE]))


def cells(results, exhibit):
    return {cell.name: cell for cell in results.cells(EXHIBITS[exhibit])}


class PlainTransformers:
    """The author's prompts on a checkpoint, with none of the product's code."""

    def __init__(self, folder, **options):
        self.network = transformers.AutoModelForCausalLM.from_pretrained(folder, **options).to(tiny.DEVICE)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)

    def inputs(self, message):
        turns = [{"role": "user", "content": message}]
        return self.tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_tensors="pt").to(
            tiny.DEVICE
        )

    def repeated(self, n):
        return self.inputs(
            f'Count the number of times "apple" appears in this list: {" ".join(["apple"] * n)}. {ENDING}'
        )

    def unique(self, n):
        return self.inputs(f"Count the number of words in this list: {' '.join(WORDS[:n])}. {ENDING}")

    def answer(self, inputs):
        tokens = self.network.generate(**inputs, max_new_tokens=8, do_sample=False)[0, inputs["input_ids"].shape[1] :]
        number = re.search(r"\b\d+\b", self.tokenizer.decode(tokens, skip_special_tokens=True))
        return number and int(number[0])

    @torch.no_grad()
    def gaps(self, inputs):
        """Return how far the logit of each number from 1 to 19 lies below the highest of them."""
        tokens = self.tokenizer.convert_tokens_to_ids([str(n) for n in range(1, 20)])
        logits = self.network(**inputs, logits_to_keep=1).logits[0, -1, tokens].float()
        return dict(enumerate((logits.max() - logits).tolist(), start=1))

    def patched_gaps(self, n, layer):
        module, states = self.network.model.layers[layer - 1], []
        with module.register_forward_hook(lambda _, __, output: states.append(output[:, -1:])):
            self.gaps(self.unique(n))
        with module.register_forward_hook(lambda _, __, output: torch.cat([output[:, :-1], states[0]], dim=1)):
            return self.gaps(self.repeated(n))


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    """A random model that favours numbers, so that its replies have some."""
    model = tiny.build("llama")
    model.network.lm_head.weight.data[[model.number(n)[0] for n in range(1, 20)]] *= 2
    return tiny.save(model, tmp_path_factory.mktemp("unique") / "model")


def test_the_answers_are_those_that_transformers_generates(checkpoint, tmp_path):
    def edit(values):
        values["routing"]["method"]["sweep_tokens"] = 8
        values["routing"]["unique_controls"]["patched_lengths"] = [6]

    ours, plain = cells(measured(checkpoint, tmp_path, edit=edit), LENGTHS), PlainTransformers(checkpoint)
    lengths = tiny.PARAMS.routing.unique_controls.lengths
    answers = {f"n{n}.answer": plain.answer(plain.unique(n)) for n in lengths}
    assert {name: cell.value for name, cell in ours.items()} == answers
    assert len(set(answers.values())) > 1 and [*answers.values()] != [plain.answer(plain.repeated(n)) for n in lengths]


@pytest.mark.parametrize(("dtype", "torch_dtype"), [("fp32", torch.float32), ("bf16", torch.bfloat16)])
def test_the_patch_is_that_of_a_hook_on_plain_transformers(checkpoint, tmp_path, dtype, torch_dtype):
    """With a wide tie window, every other digit is stored as a near tie, so all their logits can be compared."""
    if dtype == "bf16" and tiny.DEVICE == "cpu" and not cpu_multiplies_bf16():
        pytest.skip("Without bf16 instructions, the product sums in another order than transformers does.")

    def edit(values):
        values["tie_window"] = 1000
        values["routing"]["unique_controls"] = {"lengths": [5], "patched_lengths": [6, 11]}

    results = measured(checkpoint, tmp_path, dtype, edit)
    ours, plain = cells(results, PATCH), PlainTransformers(checkpoint, dtype=torch_dtype, attn_implementation="eager")
    gaps = {f"n{n}.unpatched.digit": plain.gaps(plain.repeated(n)) for n in (6, 11)}
    gaps |= {f"n{n}.L{layer}.digit": plain.patched_gaps(n, layer) for n in (6, 11) for layer in range(1, 5)}
    assert ours.keys() == gaps.keys()
    for name, cell in ours.items():
        assert cell.reading.options == pytest.approx(gaps[name], rel=1e-3, abs=1e-4), name  # Gaps have four digits.
    assert gaps["n6.L4.digit"] == plain.gaps(plain.unique(6)) != gaps["n6.unpatched.digit"]
    ((run,),) = (row.runs for row in CellTrace(results, ours["n6.L2.digit"]).rows())
    assert "resid_post of layers 2 " in run.changes[0]
    assert "dog cat car red blue green." in "".join(text for text, _ in run.donors[0].pieces)


def test_the_patch_cannot_tell_overwriting_a_right_count_from_reading_out_a_wrong_one(tmp_path):
    """docs/claims.md says so. Both models answer 8 to ten apples, and count only five of the different words."""

    def edit(values):
        values["routing"]["unique_controls"] = {"lengths": [10], "patched_lengths": [10]}

    mechanisms = {"overwrites": {"writers": (7,)}, "reads out": {"corrupted_at": 3, "answers_at": 7}}
    for name, options in mechanisms.items():
        (folder := tmp_path / name).mkdir()
        RepeatedWordCounter(("apple", *WORDS[:5]), "banana", layers=8, **options).write(tiny.PARAMS, folder / "model")
        digits = [cell.value for cell in cells(measured(folder / "model", folder, edit=edit), PATCH).values()]
        assert digits == [8, *[5] * 8], name


def test_a_parameter_file_without_their_lengths_gets_the_authors():
    values = tiny.PARAMS.model_dump(mode="json")
    del values["routing"]["unique_controls"]
    assert AllParams.model_validate(values) == tiny.PARAMS


def test_the_july_file_has_exactly_the_cells_that_paper_measures_on_two_models():
    params, wanted = tiny.PARAMS.routing.unique_controls, set()
    for model in ("llama-1b", "llama-3b"):
        columns = ["unpatched", *(f"L{layer}" for layer in range(1, tiny.PARAMS.models[model].layers + 1))]
        wanted |= {(LENGTHS, model, f"n{n}.answer") for n in params.lengths}
        wanted |= {(PATCH, model, f"n{n}.{column}.digit") for n in params.patched_lengths for column in columns}
    assert {(cell.exhibit, cell.model, cell.name) for cell in read_cells(JULY).values()} == wanted


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("only", [(), ("routing-t1", PATCH)])
def test_a_recorded_value_that_differs_or_is_missing_is_reported_and_never_sets_the_exit_code(tmp_path, strict, only):
    rows = published_rows()
    first(rows, exhibit=PATCH)["value"] = 19
    rows.remove(first(rows, exhibit=PATCH, model="llama-3b"))
    review = reviewed(saved(tmp_path / "cells.csv", rows), only=only, strict=strict)
    others = [verdict for verdict in review.verdicts if verdict.status != "match"]
    assert [verdict.status for verdict in others] == ["differs", "not-run"] and review.exit_code == 0
    assert "not published" in others[0].note


def test_recorded_values_alone_are_no_pass():
    done = tiny.cli("verify", "--cells", JULY, "--only", LENGTHS, PATCH, "--json")
    printed = json.loads(done.stdout)
    assert done.returncode == 3 and printed["counts"]["control"]["supporting"]["bf16"]["match"] == 342
    assert [caveat for caveat in printed["caveats"] if "exit code" in caveat] == [
        f"The values expected in {LENGTHS}, {PATCH} are recorded, not published, and never set the exit code."
    ]


def test_both_figures_are_drawn_from_the_july_file_without_torch_and_credit_the_author(tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    flags = ["--cells", JULY, "--only", LENGTHS, PATCH, "--workdir", (out := tmp_path / "out")]
    done = tiny.cli_process("report", *flags, env={"PYTHONPATH": str(tmp_path)})
    assert done.stdout.endswith("Exit 3: nothing that sets the exit code was compared.\n")
    assert {path.stem for path in out.glob("figures/paper/*.png")} == {LENGTHS, PATCH}
    for page in (out / "results/paper/report.html", out / "paper_tables/paper/results-routing.md"):
        text = page.read_text()
        assert "sohv/counting-failure" in text and "Expected (published)" not in text and "| Paper |" not in text
    assert {row["decisive"] for row in csv.DictReader((out / "paper_tables/paper/verdicts.csv").open())} == {"no"}


def test_the_figures_state_what_their_cells_show():
    def texts(exhibit, change=lambda cell: [cell]):
        recorded = (cell for cell in read_cells(JULY).values() if (cell.exhibit, cell.model) == (exhibit, "llama-1b"))
        changed = [new for cell in recorded for new in change(cell)]
        figure = EXHIBITS[exhibit].figure(Rendering(Selection("paper").workspace(), EXHIBITS[exhibit], changed).view)
        return " ".join(text.get_text() for text in figure.findobj(Text)).replace("\n", " ")

    assert "correctly at 2 of 10 lengths" in texts(LENGTHS)
    assert "From layer 12 on" in texts(PATCH) and "at 4 of 7 lengths" in texts(PATCH)
    always_one = texts(PATCH, lambda cell: [replace(cell, value=1)])
    assert "the patch shows nothing" in always_one and "may begin a longer number" in always_one
    without_last_layer = texts(PATCH, lambda cell: [] if "L16" in cell.key else [cell])
    assert "?" in without_last_layer and "shows nothing" not in without_last_layer
