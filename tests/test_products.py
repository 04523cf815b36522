"""Products with bf16 weights, against fp64, plain transformers, and themselves without their savings."""

from unittest.mock import Mock

import pytest
import tiny
import torch
import unpacked

from artifact.base.memory import container_limit
from artifact.models import checkpoint, matmul
from artifact.models.families import FAMILIES
from artifact.models.hooks import on_output
from artifact.models.matmul import CpuMatmul
from artifact.models.model import Model, load
from artifact.models.numerics import cpu_sums_bf16_rows_alike
from artifact.models.weights import auto_class
from artifact.papers.routing.measure.mechanism import with_mlp_replaced, with_mlps_zeroed
from artifact.patching.engine import Engine
from artifact.patching.runs import Run, States
from artifact.study.runner import checked

MESSAGE = 'Count the number of times "apple" appears in this list: apple apple apple. Respond only with the integer.'


@pytest.mark.parametrize(("rows", "biased"), [(1, False), (1, True), (3, False), (9, False), (9, True)])
def test_a_widened_product_is_the_true_one_rounded_to_bf16(rows, biased):
    torch.manual_seed(0)
    states, weight, bias = (torch.randn(shape).bfloat16() for shape in [(1, rows, 2048), (1100, 2048), (1100,)])
    with CpuMatmul(widened=True):
        product = torch.nn.functional.linear(states, weight, bias if biased else None)
    true = (states.double() @ weight.double().T + bias.double() * biased).bfloat16()
    assert product.dtype == torch.bfloat16
    assert (product == true).float().mean() > 0.999
    torch.testing.assert_close(product, true, atol=1e-3, rtol=2**-7)


@pytest.mark.skipif(not matmul.ONEDNN, reason="Rows are reused only with oneDNN.")
@pytest.mark.parametrize(("dtype", "widened"), [("bf16", True), ("bf16", False), ("fp32", True)])
def test_reusing_rows_and_holding_weights_change_no_bit(dtype, widened, smol_spec, monkeypatch):
    if not widened and not cpu_sums_bf16_rows_alike():
        pytest.skip("This CPU's bf16 kernels run without these savings.")
    loaded = load(smol_spec, dtype, compact=True)
    model, multiplied = Model(loaded.network.cpu(), loaded.chat), []
    model.compact = True  # On a GPU it was not loaded so, and would keep torch's own products in fp32.
    mode = CpuMatmul(widened=widened)
    multiply = mode._multiply
    monkeypatch.setattr("artifact.models.model.matmul_mode_for", lambda *_: mode if widened else None)
    monkeypatch.setattr(mode, "_multiply", lambda rows, *w: multiplied.append(len(rows)) or multiply(rows, *w))
    prompts = [model.chat.prompt(MESSAGE.replace("apple.", end)) for end in ("apple.", "fig fig.", ".", ".")]

    def states():
        multiplied.clear()
        traces = [unpacked.trace(model, prompt) for prompt in prompts]
        traces.append(unpacked.trace(model, with_mlp_replaced(prompts[-1], 10, torch.zeros(576))))  # One row changes.
        traces.append(unpacked.trace(model, with_mlps_zeroed(prompts[-1], [20])))
        steps = []
        with on_output(model.network.lm_head, lambda logits: steps.append(logits.clone())):
            unpacked.generate(model, prompts[0], 3, 1.0)
        return torch.stack([trace.hidden_states for trace in traces]), torch.stack(steps), sum(multiplied)

    plain, plain_steps, _ = states()  # Unless widened, by torch alone.
    monkeypatch.setattr("artifact.models.model.matmul_mode_for", lambda *_: mode)
    monkeypatch.setattr(matmul, "MAX_BYTES_HELD", 1e8)
    with model.fixed_weights():
        reused, steps, fewer_rows = states()
        assert 0 < len(model.matmul_mode._held) < 7 * len(model.layers)
    assert torch.equal(reused, plain) and not torch.equal(plain[-1], plain[-2])
    assert torch.equal(steps, plain_steps)
    assert fewer_rows < 0.6 * states()[2]


@pytest.mark.parametrize("family", tiny.TEXT_FAMILIES)
def test_fp32_activations_from_bf16_weights_are_those_of_an_fp32_model(family):
    narrow, wide = tiny.build(family), tiny.build(family)
    for ours, theirs in zip(narrow.network.parameters(), wide.network.parameters(), strict=True):
        ours.data = ours.data.bfloat16()
        theirs.data = ours.data.float()
    narrow, prompt = Model(narrow.network, narrow.chat), wide.chat.prompt(MESSAGE)
    last, true = States(Run(prompt), len(prompt) - 1), unpacked.trace(wide, prompt).hidden_states.numpy()
    with matmul.Fp32Activations():
        error = abs(Engine(narrow, 500).read([last])[last] - true).max()
    # Gemma rounds its embedding's scale to the weights' precision.
    assert (
        error
        < (5e-3 if family.startswith("gemma") else 1e-4)
        < abs(Engine(narrow, 500).read([last])[last] - true).max()
    )


@pytest.mark.skipif(torch.cuda.is_available(), reason="On a GPU, fp32 weights are loaded as they are.")
@pytest.mark.parametrize("stored", [torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_compact_model_gives_the_logits_and_gradients_of_plain_transformers_in_fp32(family, stored, tmp_path):
    (built := tiny.build(family)).network.to(stored)
    spec = checkpoint.describe(str(tiny.save(built, tmp_path / family)))
    model = checked(spec, "fp32", tiny.PARAMS.completion)
    prompt = model.chat.prompt(MESSAGE)
    plain = auto_class(family).from_pretrained(spec.repo, dtype=torch.float32, attn_implementation="eager")
    true = plain(torch.tensor([prompt.ids])).logits[0, -1].detach()
    last = States.at_end(Run(prompt))
    with model.fixed_weights():
        ours = model.unembed(torch.from_numpy(Engine(model, 500).read([last])[last][-1]))
    torch.testing.assert_close(ours, true, atol=1e-4, rtol=0)
    assert model.compact == (stored == torch.bfloat16 and not family.startswith("gemma"))

    def gradient(network):
        embedded = network.get_input_embeddings()(torch.tensor([prompt.ids])).detach().requires_grad_()
        return torch.autograd.grad(network(inputs_embeds=embedded).logits[0, -1, 40], embedded)

    with model.differentiable():
        ours = gradient(model.network)
    torch.testing.assert_close(ours, gradient(plain), atol=1e-4, rtol=1e-4)


def test_a_model_that_cannot_be_compact_is_loaded_only_once(tmp_path, monkeypatch):
    (built := tiny.build("gemma2")).network.bfloat16()
    spec = checkpoint.describe(str(tiny.save(built, tmp_path)))
    loader = Mock(wraps=type(built.network).from_pretrained)
    monkeypatch.setattr(type(built.network), "from_pretrained", loader)
    assert not load(spec, "fp32", compact=True).compact
    assert loader.call_count == 1


@pytest.mark.skipif(torch.cuda.is_available(), reason="On a GPU, fp32 weights are loaded as they are.")
def test_a_compact_model_takes_little_more_than_half_the_memory(smol, smol_spec):
    compact = load(smol_spec, "fp32", compact=True)
    assert compact.network.get_memory_footprint() < 0.62 * smol.network.get_memory_footprint()


@pytest.mark.skipif(not matmul.ONEDNN, reason="The operations are oneDNN's.")
def test_the_private_torch_operations_are_as_they_were_when_they_were_measured():
    schemas = [
        str(torch.ops.mkldnn._linear_pointwise.default._schema),
        str(torch.ops.mkldnn._reorder_linear_weight.default._schema),
    ]
    assert schemas == [
        "mkldnn::_linear_pointwise(Tensor X, Tensor W, Tensor? B, str attr, Scalar?[] scalars, "
        "str? algorithm) -> Tensor Y",
        "mkldnn::_reorder_linear_weight(Tensor self, int? batch_size=None) -> Tensor Y",
    ]
    rows, weight = torch.randn(9, 64), torch.randn(48, 64)
    held = torch.ops.mkldnn._reorder_linear_weight(weight, 64)
    torch.testing.assert_close(matmul._product(rows, held, None), rows @ weight.T)


@pytest.mark.parametrize(
    ("membership", "files", "limit"),
    [
        ("0::/", {"memory.max": "4000"}, 4000),
        ("0::/slurm/job/step", {"slurm/job/memory.max": "3000", "slurm/job/step/memory.max": "max"}, 3000),
        ("3:cpu:/x\n4:memory:/docker/abc", {"memory/memory.limit_in_bytes": "2000"}, 2000),
        ("0::/", {}, float("inf")),
    ],
)
def test_a_containers_memory_limit_is_found(tmp_path, membership, files, limit):
    for name, text in {"proc/self/cgroup": membership, **{f"sys/fs/cgroup/{n}": t for n, t in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert container_limit(tmp_path) == limit


@pytest.mark.skipif(not matmul.ONEDNN, reason="Weights are held only with oneDNN.")
@pytest.mark.parametrize(("limit", "held"), [(1e9, 0), (float("inf"), 1)])
def test_no_weight_is_held_beyond_a_containers_limit(monkeypatch, limit, held):
    monkeypatch.setattr(matmul, "container_limit", lambda: limit)
    mode = CpuMatmul(widened=True)
    with mode.saving_work(0), mode:
        torch.nn.functional.linear(torch.ones(9, 64).bfloat16(), torch.ones(48, 64).bfloat16())
        assert len(mode._held) == held


def test_a_product_in_fp32_is_the_true_one_whatever_its_shape():
    torch.manual_seed(0)
    layer = torch.nn.Linear(300, 70).requires_grad_(False)
    for states in (torch.randn(1, 9, 300), torch.randn(300, 5).T, torch.randn(1, 300)):
        with CpuMatmul(widened=False):
            product = layer(states)
        torch.testing.assert_close(product, (states.double() @ layer.weight.double().T + layer.bias).float())
