"""A researcher's own checkpoint, through every experiment."""

import json

import pytest
import tiny

from artifact import api
from artifact.base.paths import DATA
from artifact.pipeline.selection import Selection
from artifact.report import remarks, run_files, wording
from artifact.store.results import Results, available_exhibits
from artifact.verify.review import Review

pytestmark = pytest.mark.filterwarnings("ignore::artifact.base.errors.Caution")


@pytest.mark.slow
@pytest.mark.parametrize(("family", "dtype"), [("gemma3_text", "fp32"), ("gpt2", "bf16"), ("gpt_neox", "bf16")])
def test_a_folder_gets_every_text_exhibit_and_claim_that_applies_and_no_verdict(family, dtype, tmp_path):
    folder = tiny.save(tiny.model(family), tmp_path / "my model")
    if family == "gpt2":
        (folder / "chat_template.jinja").unlink()
    params = tiny.edited_params(tmp_path / "edited.yaml", lambda _: None)
    flags = {"models": [str(folder)], "params": params, "answer_prefix": "It is ", "dtype": dtype}
    assert Selection("small", **flags).workspace().root.parent == DATA / "runs"
    workspace = tiny.measure_here(Selection("smoke", workdir=tmp_path / "run", **flags))
    review, parallel = Review.of(Results(workspace)), family == "gpt_neox"
    absent = {"countscope-t12", "countscope-t16", *(["routing-t4", "routing-t5", "routing-f7"] if parallel else [])}
    assert {cell.exhibit for cell in review.cells} == set(available_exhibits(workspace)) - absent
    assert len(review.claims) == 11 + 9 and "not-run" not in {
        status for each in review.claims for status in (each.papers_test, each.status)
    }
    assert not review.verdicts and not review.incomplete
    cautions = " ".join(remarks.cautions(review))
    assert "falls on any number" in cautions and ("no chat template" in cautions) == (family == "gpt2")
    assert ("routing-t4, routing-t5" in cautions) == parallel
    assert [claim.claim.number for claim in review.claims if "parallel" in wording.evidence(claim.ours)] == [
        5,
        6,
        7,
        8,
    ] * parallel
    if parallel:
        assert "do not apply" in run_files.rebuild(review).page.read_text()
        assert "does not apply to my model" in (workspace.tables / "routing-t4.md").read_text()


def test_no_code_from_a_checkpoint_runs(tmp_path):
    folder = tiny.save(tiny.model("llama"), tmp_path / "model")
    (folder / "custom.py").write_text("raise SystemExit('remote code ran')")
    config = json.loads((folder / "config.json").read_text())
    mapped = {"auto_map": {"AutoConfig": "custom.Config", "AutoModelForCausalLM": "custom.Model"}}
    (folder / "config.json").write_text(json.dumps(config | mapped))
    assert type(api.load(folder).model.network).__module__.startswith("transformers.models.llama")
