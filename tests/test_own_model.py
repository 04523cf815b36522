"""A researcher's own checkpoint, from the command line and from a notebook."""

import json
import re

import by_hand
import pytest
import tiny

from artifact import api
from artifact.base.errors import UsageError
from artifact.base.paths import DATA
from artifact.pipeline.selection import Selection
from artifact.store.results import Results, presentable
from artifact.verify.review import Review


@pytest.mark.parametrize("family", ["qwen3", "mistral", "gemma3_text"])
def test_a_folder_gets_every_text_exhibit_and_claim_and_no_verdict(family, tmp_path):
    folder = tiny.save(tiny.model(family), tmp_path / "my model")
    params = tiny.edited_params(tmp_path / "edited.yaml", lambda _: None)
    flags = {"models": [str(folder)], "params": params, "answer_prefix": "It is "}
    assert Selection("small", **flags).workspace().root.parent == DATA / "runs"
    workspace = tiny.measure_here(Selection("smoke", workdir=tmp_path / "run", **flags))
    review = Review.of(Results(workspace))
    assert {cell.exhibit for cell in review.cells} == set(presentable(workspace)) - {"countscope-t12", "countscope-t16"}
    assert len(review.claims) == 11 + 9 and "not-run" not in {finding.status for finding in review.claims}
    assert not review.verdicts and not review.incomplete


def test_no_code_from_a_checkpoint_runs(tmp_path):
    folder = tiny.save(tiny.model("llama"), tmp_path / "model")
    (folder / "custom.py").write_text("raise SystemExit('remote code ran')")
    config = json.loads((folder / "config.json").read_text())
    mapped = {"auto_map": {"AutoConfig": "custom.Config", "AutoModelForCausalLM": "custom.Model"}}
    (folder / "config.json").write_text(json.dumps(config | mapped))
    assert type(api.load(folder).model.network).__module__.startswith("transformers.models.llama")


def test_the_example_in_the_docs_runs(capsys):
    (example,) = re.findall(r"```python\n(.+?)```", (DATA / "docs" / "own-model.md").read_text(), re.DOTALL)
    exec(example, names := {})
    assert len(example.splitlines()) <= 10
    assert list(names["lens"].columns) == ["d0", "d1", "d2", "top_token"] and len(names["lens"]) == 32
    assert names["probe"]["r2"][0] == pytest.approx(1 - (7 / 6) ** 2)
    assert 0.5 < names["held"].sum() <= 1 and 0.5 < names["patched"].sum() <= 1


def test_patch_moves_the_items_that_it_is_told_to(tmp_path):
    counter = api.load(tiny.save(tiny.model("llama"), tmp_path / "model"), dtype="fp32")
    source, target = ["fig", "plum", "pear"], ["fig", "apple"]
    clean = api._prompt(counter._setting(), target).clean
    expected = [by_hand.probability(counter.model, clean, n) for n in range(1, 10)]
    assert list(counter.patch(source, target, {1: 1})) == pytest.approx(expected, rel=1e-4)
    assert list(counter.patch(source, target, {3: 1})) != pytest.approx(expected, rel=1e-3)
    with pytest.raises(UsageError, match="from 1 to 2"):
        counter.patch(source, target, {1: 3})
