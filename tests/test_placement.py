"""Which cards a model goes onto."""

import json
import math

import pretend_gpus
import pytest
import tiny
import torch
import transformers
from safetensors import safe_open

from artifact.base.errors import CannotRunError
from artifact.models import devices, weights
from artifact.models.gpus import BYTES, WORKING_GB
from artifact.models.model import load
from artifact.models.weights import auto_class
from artifact.patching.pack_reading import PackReading
from artifact.patching.self_check import self_check
from artifact.pipeline.selection import Selection
from artifact.rehearsal import stand_ins
from artifact.rehearsal.shapes import MAKERS_FILES


@pytest.fixture(autouse=True)
def all_cards_are_visible(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.fixture(scope="module")
def as_llama_8b(tmp_path_factory):
    """Narrow, but placed as 16.9 GB of weights."""
    folder, spec = tmp_path_factory.mktemp("model") / "llama", tiny.PARAMS.models["llama3-8b"]
    stand_ins.write(folder, tiny.PARAMS, spec, "llama3-8b")
    return spec.model_copy(update={"repo": str(folder)})


@pytest.mark.parametrize(
    ("cards", "used"),
    [
        ("48,0.0001", ["0"]),
        ("24,48,24", ["1"]),
        ("busy,24", ["1"]),
        ("32@7.0,24", ["1"]),
        ("12,4,14", ["0", "2"]),
        ("9,9,9", ["0", "1", "2"]),
        ("dead", []),
    ],
)
def test_a_model_goes_onto_the_fewest_and_freest_cards_that_work(as_llama_8b, cards, used):
    with pretend_gpus.pretending(cards):
        model = load(as_llama_8b, "bf16")
        self_check(model)
        assert devices.facts(model.network)["cards"] == used
        assert {weight.device.type for weight in model.network.parameters()} == {"cuda" if used else "cpu"}


def test_the_manifest_names_a_card_as_the_user_did(as_llama_8b, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,0")
    with pretend_gpus.pretending("24,80,48"):
        assert devices.facts(load(as_llama_8b, "bf16").network)["cards"] == ["2"]


@pytest.mark.parametrize(
    ("cards", "cause"),
    [
        ("busy", "exclusive mode .*busy or unavailable"),
        ("0.5", "only 0.5 GB free"),
        ("32@7.0", "compute capability 7.0.*a T4"),
        ("10,10,busy", "needs 22.9 GB of GPU memory, and 20.0 are free. GPU 2"),
    ],
)
def test_no_model_is_offloaded_and_the_refusal_names_the_cause(as_llama_8b, cards, cause):
    with pretend_gpus.pretending(cards), pytest.raises(CannotRunError, match=cause):
        load(as_llama_8b, "bf16")


@pytest.mark.parametrize("cards", ["24,24", "16,16,16", "30,12.5"])
@pytest.mark.parametrize("key", ["llama3-8b", "qwen-7b", "qwen-vl-7b", "internvl-8b"])
def test_at_the_real_widths_each_weight_has_a_card_and_no_card_overflows(key, cards, tmp_path):
    spec = tiny.PARAMS.models[key]
    stand_ins.write(tmp_path / key, tiny.PARAMS, spec, key, None, with_weights=False)
    config = transformers.AutoConfig.from_pretrained(tmp_path / key)
    with torch.device("meta"):
        skeleton = auto_class(spec.family).from_config(config)
    with pretend_gpus.pretending(cards):
        placed = devices.device_map(skeleton, spec, "fp32")
    assert skeleton.num_parameters() / 1e9 == pytest.approx(spec.billions, abs=0.01)
    left = [float(free) - WORKING_GB for free in cards.split(",")]
    for name, weight in skeleton.named_parameters():
        (card,) = [card for module, card in placed.items() if name.startswith(f"{module}.")]
        left[card] -= weight.numel() * BYTES["fp32"] / 1e9
    assert min(left) > 0


@pytest.mark.parametrize("key", MAKERS_FILES)
def test_a_stand_in_has_its_makers_files_and_names_and_is_placed_by_its_true_size(key, tmp_path, monkeypatch):
    spec = tiny.PARAMS.models[key].model_copy(update={"repo": str(tmp_path / key), "layers": 2})
    stand_ins.write(tmp_path / key, tiny.PARAMS, spec, key)
    for name, content in MAKERS_FILES[key].items():
        assert json.loads((tmp_path / key / name).read_text()).keys() == content.keys()
    with safe_open(tmp_path / key / "model.safetensors", "pt") as file:
        stored = {name: math.prod(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
    tops = {"qwen-vl-7b": {"visual"}, "internvl-8b": {"vision_tower", "multi_modal_projector", "language_model"}}
    assert {name.partition(".")[0] for name in stored} - {"model", "lm_head"} == tops.get(key, set())
    sizes = []
    monkeypatch.setattr(weights, "device_map", lambda net, *_: sizes.append(net.num_parameters()) or {"": "cpu"})
    self_check(load(spec, "bf16"))
    assert sizes == [sum(stored.values())]


def test_a_fault_of_the_device_is_not_blamed_on_the_weights(as_llama_8b):
    with pretend_gpus.pretending("48", broken="empty"), pytest.raises(RuntimeError, match="no kernel image"):
        load(as_llama_8b, "bf16")


def test_the_manifest_says_when_packs_were_cut_for_want_of_memory(as_llama_8b, monkeypatch, tmp_path):
    real = PackReading.start

    def small_gpu(reading):
        if reading.size > 200:
            raise torch.OutOfMemoryError
        real(reading)

    monkeypatch.setattr(PackReading, "start", small_gpu)
    selection = Selection("smoke", models=[as_llama_8b.repo], dtype="fp32", workdir=tmp_path)
    workspace = tiny.measure_here(selection, ["lists-accuracy"])
    (task,) = workspace.tasks(["lists-accuracy"])
    assert any("packs were cut to" in said for said in workspace.manifest(task)["warnings"])


def test_weights_that_are_drawn_are_placed_as_those_that_are_read(tmp_path):
    spec = tiny.PARAMS.models["qwen-7b"].model_copy(update={"repo": str(tmp_path / "model"), "random_weights": True})
    stand_ins.write(tmp_path / "model", tiny.PARAMS, spec, "qwen-7b", with_weights=False)
    with pretend_gpus.pretending("12,12"):
        first, second = (load(spec, "bf16") for _ in range(2))
        self_check(first)
        assert devices.facts(first.network)["cards"] == ["0", "1"]
        assert torch.equal(*(model.layers[-1].mlp.up_proj.weight for model in (first, second)))
