"""Checkpoints as people save them. Each gives the values of plain transformers, or is refused with the cause."""

import json
import shutil
import warnings

import mock_hub
import peft
import plain_answers
import pytest
import tiny
import torch
import transformers
import unpacked
from safetensors.torch import load_file, save_file

from artifact import api
from artifact.base.errors import Caution, UsageError
from artifact.models import checkpoint, hub
from artifact.models.model import load
from artifact.pipeline.selection import Selection

pytestmark = pytest.mark.filterwarnings("ignore::artifact.base.errors.Caution")
MESSAGE = "How many are there: fig, fig, fig?"


@pytest.fixture
def folder(tmp_path):
    return tiny.save(tiny.model("llama"), tmp_path / "model")


def logits(name, **options):
    model = load(checkpoint.describe(str(name), **options), "fp32")
    return unpacked.trace(model, model.chat.prompt(MESSAGE)).logits


def plain_logits(network=None):
    built = tiny.model("llama")
    with torch.no_grad():
        return (
            (network or built.network)(torch.tensor([built.chat.prompt(MESSAGE).ids], device=built.device))
            .logits[0, -1]
            .cpu()
        )


def rewrite(path, edit):
    save_file(edit({name: tensor.clone() for name, tensor in load_file(path).items()}), path, {"format": "pt"})


def configure(folder, name="config.json", **settings):
    (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | settings))


def renamed(rename):
    return lambda folder: rewrite(folder / "model.safetensors", lambda all: {rename(n): t for n, t in all.items()})


def as_bin(folder, more=None):
    torch.save(load_file(folder / "model.safetensors") | (more or {}), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()


def sharded(folder):
    (folder / "model.safetensors").rename(folder / "consolidated.safetensors")
    tiny.model("llama").network.save_pretrained(folder, max_shard_size="100KB")


HARMLESS = {
    "compiled": renamed(lambda name: f"_orig_mod.{name}"),
    "compiled layer by layer": renamed(lambda name: name.replace(".self_attn", "._orig_mod.self_attn")),
    "data parallel and compiled": renamed(lambda name: f"module._orig_mod.{name}"),
    "bin": as_bin,
    "shards beside a consolidated copy": sharded,
    "flash": lambda folder: configure(folder, attn_implementation="flash_attention_2"),
    "private flash": lambda folder: configure(folder, _attn_implementation="flash_attention_2"),
    "null quantisation": lambda folder: configure(folder, quantization_config=None),
    "value head": lambda folder: rewrite(
        folder / "model.safetensors", lambda all: all | {"v_head.weight": torch.ones(2)}
    ),
}


@pytest.mark.parametrize("edit", HARMLESS)
def test_another_way_to_save_the_same_weights_gives_the_same_values_and_size(folder, edit):
    HARMLESS[edit](folder)
    torch.testing.assert_close(logits(folder), plain_logits(), atol=1e-4, rtol=0)
    count = tiny.model("llama").network.num_parameters()
    assert checkpoint.describe(str(folder)).billions * 1e9 == pytest.approx(count, rel=0.1)


class Planted:
    def __reduce__(self):
        return print, ("the pickle ran",)


def without(part, file="model.safetensors"):
    return lambda folder: rewrite(folder / file, lambda all: {n: t for n, t in all.items() if part not in n})


REFUSED = {
    "lacks tensors.*layers.2.mlp.up_proj": without("layers.2.mlp.up_proj"),
    "lacks tensors.*lm_head": without("lm_head"),
    "lacks tensors.* and 35 more": renamed(lambda name: f"policy.{name}"),
    "no place for.*layers.3": lambda folder: configure(folder, num_hidden_layers=3),
    "other shapes.*mlp": lambda folder: configure(folder, intermediate_size=48),
    "Git LFS": lambda folder: (folder / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n"),
    "tokenizer.json is only a Git LFS": lambda folder: (folder / "tokenizer.json").write_text(
        "version https://git-lfs.g"
    ),
    "cannot be read": lambda folder: (folder / "model.safetensors").write_bytes(b"cut"),
    "more than tensors": lambda folder: as_bin(folder, {"extra": Planted()}),
    "lacks the shard": lambda folder: sharded(folder) or next(folder.glob("model-00002*")).unlink(),
    "no tokenizer. Give --tokenizer": lambda folder: [file.unlink() for file in folder.glob("tokenizer*")],
    "quantised": lambda folder: configure(folder, quantization_config={"quant_method": "gptq"}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_loaded_rightly_is_refused_by_name(folder, message, capsys):
    REFUSED[message](folder)
    with pytest.raises(UsageError, match=message):
        logits(folder)
    assert "the pickle ran" not in capsys.readouterr().out


@pytest.mark.parametrize(("family", "part"), [("internvl", "multi_modal_projector"), ("qwen2_5_vl", "merger")])
def test_a_vision_model_without_its_projector_is_refused(family, part, tmp_path):
    folder = tiny.save(tiny.model(family), tmp_path)
    assert api.load(folder).image_prompt(3).count == 3
    without(part)(folder)
    with pytest.raises(UsageError, match=f"lacks tensors.*{part}"):
        api.load(folder)


def test_a_tokenizer_can_come_from_elsewhere(folder, tmp_path):
    other = shutil.copytree(folder, tmp_path / "checkpoint-500", ignore=shutil.ignore_patterns("tokenizer*", "*.jinja"))
    torch.testing.assert_close(logits(other, tokenizer=str(folder)), plain_logits(), atol=1e-4, rtol=0)
    assert checkpoint.describe(str(other), tokenizer=str(folder)).step == 500


def adapted(base, into, **settings):
    torch.manual_seed(1)
    config = peft.LoraConfig(r=2, init_lora_weights=False, target_modules=["q_proj", "down_proj"], **settings)
    network = peft.get_peft_model(transformers.AutoModelForCausalLM.from_pretrained(base), config)
    for name, weight in network.named_parameters():
        if "modules_to_save" in name:
            weight.data *= 2
    network.save_pretrained(into)
    return network.eval().to(tiny.DEVICE)


@pytest.mark.parametrize("beside", [False, True])
@pytest.mark.parametrize("settings", [{}, {"use_dora": True, "modules_to_save": ["lm_head", "embed_tokens"]}])
def test_an_adapter_gives_the_values_of_peft(folder, tmp_path, beside, settings):
    where = folder if beside else tmp_path / "adapter"
    expected = plain_logits(network := adapted(folder, where, **settings))
    assert (expected - plain_logits()).abs().max() > 0.1
    torch.testing.assert_close(logits(where), expected, atol=1e-4, rtol=0)
    for counter in (api.load(where, dtype="fp32"), api.load(network, tiny.model("llama").chat.tokenizer)):
        p = counter.answer(counter.prompt(MESSAGE), [7])[7]
        assert p == pytest.approx(float(expected.softmax(-1)[counter.model.number(7)[0]]), rel=0.3)


@pytest.mark.parametrize(
    ("added", "settings"),
    [
        (1, {"modules_to_save": ["embed_tokens", "lm_head"]}),
        (1, {}),
        (1, {"trainable_token_indices": [5]}),
        (1, {"target_modules": ["q_proj", "embed_tokens"]}),
        (64, {}),
        (0, {"use_rslora": True, "rank_pattern": {"q_proj": 4}, "bias": "all"}),
        (0, {"layer_replication": [(0, 3), (2, 4)]}),
        (0, {"kind": peft.IA3Config, "init_ia3_weights": False}),
        (0, {"kind": peft.VeraConfig, "save_projection": False, "init_weights": False}),
    ],
)
def test_what_peft_has_trained_and_saved_gives_its_values_in_a_notebook(folder, tmp_path, added, settings):
    """Rows beyond the first added one are padding, which no token has."""
    base, tokenizer = (
        kind.from_pretrained(folder) for kind in (transformers.AutoModelForCausalLM, transformers.AutoTokenizer)
    )
    if added:
        tokenizer.add_tokens(["<|turn|>"], special_tokens=True)
        tokenizer.chat_template = f"<|turn|>{tokenizer.chat_template}"
        base.resize_token_embeddings(len(tokenizer) - 1 + added, mean_resizing=False)
    settings = settings if "kind" in settings else {"r": 2, "init_lora_weights": False} | settings
    config = settings.get("kind", peft.LoraConfig)(
        task_type="CAUSAL_LM", **{k: v for k, v in settings.items() if k != "kind"}
    )
    network = peft.get_peft_model(base, config).eval()
    for part in (network, tokenizer):
        part.save_pretrained(tmp_path / "adapter")
    counter = api.load(tmp_path / "adapter", dtype="fp32")
    expected = plain_answers.chances(network, tokenizer, plain_answers.chat_ids(tokenizer, MESSAGE), [3, 12])
    assert list(counter.answer(counter.prompt(MESSAGE), [3, 12])) == pytest.approx(expected, rel=1e-3)


@pytest.mark.slow
def test_a_hub_adapter_on_bin_weights_is_fetched_whole_and_then_needs_no_hub(folder, tmp_path):
    expected = plain_logits(adapted(folder, tmp_path / "adapter"))
    configure(tmp_path / "adapter", "adapter_config.json", base_model_name_or_path="mock/base")
    shutil.copy(folder / "model.safetensors", folder / "consolidated.safetensors")
    as_bin(folder)
    with mock_hub.serving(tmp_path / "home", base=folder, lora=tmp_path / "adapter") as server:
        fetched = tiny.cli_process("fetch", "--profile", "smoke", "--model", "mock/lora@v1", env=server.env)
    assert fetched.returncode == 0 and not any("consolidated" in path for _, path in server.requests), fetched.output
    (tmp_path / "offline.py").write_text(
        "import torch; from artifact import api; from artifact.patching.unpacked import Run, UnpackedRunner\n"
        "model = api.load('mock/lora@v1', dtype='fp32').model\n"
        f"torch.save(UnpackedRunner(model).trace(Run(model.chat.prompt({MESSAGE!r}))).logits, 'logits')"
    )
    tiny.cli_process(module="offline", cwd=tmp_path, env=server.env | {"HF_HUB_OFFLINE": "1"})
    torch.testing.assert_close(torch.load(tmp_path / "logits"), expected, atol=1e-4, rtol=0)


def test_an_entry_of_params_that_its_folder_contradicts_is_refused(folder):
    entry = {"repo": str(folder), "layers": 9}
    with pytest.raises(UsageError, match="layers: 4"):
        api.load("smol-360m", params={"models": {"smol-360m": entry}})
    adapted(folder, folder)
    with pytest.raises(UsageError, match="holds an adapter"):
        api.load("smol-360m", params={"models": {"smol-360m": entry | {"layers": 4}}})


def test_the_manifest_names_the_adapter_and_another_adapter_is_another_model(folder, tmp_path):
    adapted(folder, tmp_path / "one")
    adapted(folder, tmp_path / "other" / "one", lora_alpha=1)
    names = [str(tmp_path / "one"), str(tmp_path / "other" / "one")]
    params = tiny.edited_params(tmp_path / "p.yaml", lambda _: None)
    workspace = tiny.measure_here(
        Selection("smoke", models=names, params=params, workdir=tmp_path / "run"), ["lists-accuracy"]
    )
    assert [workspace.manifest(task)["adapter"]["repo"] for task in workspace.tasks(["lists-accuracy"])] == names


@pytest.mark.parametrize(
    ("message", "edit"),
    [
        ("lacks tensors of its adapter.*layers.1", without("layers.1.mlp", "adapter_model.safetensors")),
        ("no place for.*down_proj", lambda folder: configure(folder, "adapter_config.json", target_modules=["q_proj"])),
        ("peft cannot load.*size mismatch", lambda folder: configure(folder, "adapter_config.json", r=4)),
        ("adapts the prompt", lambda folder: configure(folder, "adapter_config.json", num_virtual_tokens=4)),
        ("lacks tensors.*lm_head", without("lm_head")),
    ],
)
def test_an_adapter_does_not_hide_a_fault(folder, message, edit):
    adapted(folder, folder)
    edit(folder)
    with pytest.raises(UsageError, match=message):
        logits(folder)


@pytest.mark.parametrize("opening", ["<think>\n", "<think>", "<think>\n\n</think>\n\n", ""])
def test_an_open_thinking_block_is_closed_and_that_is_said(folder, opening):
    template = folder / "chat_template.jinja"
    template.write_text(f"{template.read_text()}{{{{ {opening!r} }}}}")
    with warnings.catch_warnings(record=True, action="always") as caught:
        rendered = load(checkpoint.describe(str(folder)), "fp32").chat.render("Use <think> first.")
    reply = rendered.rpartition("assistant\n")[2]
    assert reply.count("<think>") == reply.count("</think>") == bool(opening)
    assert any(warning.category is Caution for warning in caught) == (opening in ("<think>\n", "<think>"))


def test_little_probability_on_numbers_is_said_with_a_prefix_that_works(smol):
    with pytest.warns(Caution, match=r'Only 0\.0\d of the probability.*--answer-prefix "(.+)" it is') as caught:
        api.load(smol.network, smol.chat.tokenizer)
    with warnings.catch_warnings(action="error", category=Caution):
        counter = api.load(smol.network, smol.chat.tokenizer, answer_prefix=str(caught[0].message).split('"')[1])
    assert counter.answer(counter.list_prompt(4), range(21)).sum() > 0.5


@pytest.mark.slow
def test_a_base_model_under_a_bare_hub_id_scores_the_token_that_it_would_write():
    counter = api.load("gpt2", dtype="fp32", params={"completion": "{message} Answer: "})
    tokenizer, network = counter.model.chat.tokenizer, counter.model.network
    with torch.no_grad():
        p = network(torch.tensor([tokenizer.encode("2 + 2? Answer: 4")], device=network.device)).logits[0].softmax(-1)
    ends = 1 - p[-1, counter.model.starts_with_digit].sum()
    assert counter.answer(counter.prompt("2 + 2?"), [4])[4] == pytest.approx(
        float(p[-2, tokenizer.encode(" 4")[0]] * ends), rel=1e-3
    )
    assert hub.is_cached(spec := checkpoint.describe("gpt2@main")) and spec.billions == pytest.approx(0.13, abs=0.01)
    with pytest.raises(UsageError, match="takes 1024"):
        counter.answer(counter.list_prompt(600))


@pytest.mark.slow
def test_a_refusal_is_one_sentence_before_any_stage(folder, tmp_path):
    without("lm_head")(folder)
    done = tiny.cli_process("reproduce", "--profile", "smoke", "--model", folder, "--workdir", tmp_path / "run")
    assert done.returncode == 3 and "Running" not in done.stdout
    assert done.stderr.count("\n") == 1 and "lm_head.weight" in done.stderr
