"""What `doctor` says of the Hub and of machines that this one is not."""

import mock_hub
import pytest
import tiny

from artifact.base.errors import CannotRunError, require_known
from artifact.models import hub
from artifact.models.gpus import Gpu
from artifact.pipeline import preflight, preparation
from artifact.pipeline.machine import Machine
from artifact.pipeline.selection import Selection
from artifact.pipeline.subprocesses import call_in_subprocess

CPU = Machine([], None, 64, 2)


def gpus(*free_gb):
    return Machine([Gpu(n, str(n), "GPU", free) for n, free in enumerate(free_gb)], "580.1", 64, 8)


@pytest.fixture
def diagnose(monkeypatch):
    monkeypatch.setattr(hub, "is_cached", lambda _: False)
    monkeypatch.setattr(hub, "weights_size", lambda *_: 10**6)
    workspace = Selection("paper").workspace()
    return lambda machine, by_name=False: preflight.diagnose(workspace, workspace.tasks(), machine, by_name)


def text(diagnosis):
    return "\n".join(f"{topic} {line}" for topic, line in diagnosis.lines)


def doctor(tmp_path, env, **repos):
    def edit(values):
        values["profiles"]["paper"]["models"] = {"routing": list(repos), "lists": [], "images": []}
        for key, repo in repos.items():
            values["models"][key] = values["models"]["smol-360m"] | {"repo": repo}
            values["routing"]["models"][key] = values["routing"]["models"]["smol-360m"]

    done = tiny.cli_process(
        "doctor", "--profile", "paper", "--params", tiny.edited_params(tmp_path / "p.yaml", edit), env=env
    )
    assert "secret" not in done.output
    return done.returncode, dict(line.split(maxsplit=1) for line in done.stdout.splitlines() if " " in line)


@pytest.mark.slow
def test_each_refusal_of_the_hub_has_its_own_fix(tmp_path):
    names = {name: f"mock/{name}" for name in ("gated", "moved", "absent", "huge", "open")}
    with mock_hub.serving(tmp_path / "home") as server:
        code, lines = doctor(tmp_path, server.env, **names)
    assert code == 3
    assert "there is no token" in lines["gated"] and "set HF_TOKEN" in lines["gated"]
    assert "has no revision" in lines["moved"]
    assert "not on the Hub" in lines["absent"]
    assert "Make room" in lines["huge"]
    assert lines["open"].endswith("0.2 GB to download")
    assert {method for method, _ in server.requests} == {"HEAD"}
    assert "the Hub cannot be reached" in doctor(tmp_path, server.env, open="mock/open")[1]["open"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("token", "code", "message"),
    [
        (mock_hub.UNGRANTED, 3, "not been granted its licence"),
        ("hf_secret", 3, "rejects"),
        (mock_hub.GRANTED, 0, "GB to"),
    ],
)
def test_a_gated_model_with_a_token(tmp_path, token, code, message):
    with mock_hub.serving(tmp_path / "home") as server:
        exit_code, lines = doctor(tmp_path, server.env | {"HF_TOKEN": token}, gated="mock/gated")
    assert exit_code == code and message in lines["gated"]


def test_an_unsupported_architecture_is_refused_by_name_before_any_weights_are_asked_for(tmp_path):
    with mock_hub.serving(tmp_path / "home") as server:
        done = tiny.cli_process("reproduce", "--model", "mock/mamba", env=server.env)
    assert done.returncode == 2 and "architecture 'mamba'" in done.stderr
    assert not any("safetensors" in path for _, path in server.requests)


def test_48_gb_hold_everything_and_24_hold_bf16(diagnose):
    assert not diagnose(gpus(47)).ruled_out
    ruled_out = diagnose(gpus(23.5)).ruled_out
    assert {(task.dtype, absence.excused) for task, absence in ruled_out.items()} == {("fp32", True)}
    assert not any(absence.excused for absence in diagnose(gpus(23.5), by_name=True).ruled_out.values())


@pytest.mark.parametrize(("memory_gb", "code"), [(8, 0), (5, 3)])
def test_small_needs_little_more_memory_in_fp32_than_in_bf16_and_is_incomplete_without_it(monkeypatch, memory_gb, code):
    monkeypatch.setattr(hub, "is_cached", lambda _: True)
    monkeypatch.setattr("artifact.pipeline.machine.inspect", lambda: Machine([], None, memory_gb, 2))
    monkeypatch.setattr("artifact.pipeline.trial.faults", lambda *_: {})
    assert preparation.doctor(Selection("small")) == code


def test_a_large_model_is_spread_or_refused_before_its_download(diagnose):
    assert "spread over the GPUs" in text(spread := diagnose(gpus(24, 24))) and not spread.ruled_out
    assert diagnose(gpus(12)).to_download == ["llama-1b", "llama-3b", "qwen-1.5b", "qwen-3b"]


def test_a_call_in_a_subprocess_gives_its_result_its_refusal_or_the_cause_of_its_crash():
    assert call_in_subprocess(print, "This is no answer.", failure="") is None
    assert call_in_subprocess(divmod, 7, 2, failure="") == (3, 1)
    with pytest.raises(CannotRunError, match=r"^There is no site 'x'"):
        call_in_subprocess(require_known, "site", "x", ["q"], failure="It crashed")
    with pytest.raises(CannotRunError, match=r"^It crashed \(ZeroDivisionError"):
        call_in_subprocess(divmod, 7, 0, failure="It crashed")


def test_an_old_driver_stops_everything(diagnose):
    diagnosis = diagnose(Machine([], "550.54", 64, 8))
    assert "needs 580 or later" in text(diagnosis) and not diagnosis.to_download


def test_a_card_with_a_fault_is_passed_over_and_alone_it_stops_everything(diagnose):
    old, good = Gpu(0, "0", "V100", 0, "is too old"), Gpu(1, "1", "A40", 47)
    beside, alone = (diagnose(Machine(cards, "580.1", 64, 8)) for cards in ([old, good], [old]))
    assert "V100 is too old, so it is passed over" in text(beside) and not beside.ruled_out
    assert not alone.to_download and all("(V100) is too old" in absence.reason for absence in alone.ruled_out.values())
    assert len(alone.ruled_out) == len(Selection("paper").workspace().tasks())


def test_a_container_says_what_it_lacks(diagnose, monkeypatch):
    assert "Container" not in text(diagnose(CPU))
    monkeypatch.setenv("ARTIFACT_CONTAINER", "1")
    monkeypatch.setattr("os.path.ismount", lambda _: False)
    assert all(words in text(diagnose(CPU)) for words in ("without --gpus", "outputs will be", "downloads will be"))
    monkeypatch.setattr("os.path.ismount", lambda _: True)
    assert "Container" not in text(diagnose(gpus(47)))


def test_a_cpu_without_bf16_is_told_its_faster_precision(diagnose):
    assert "--dtype fp32 is the faster" in text(diagnose(Machine([], None, 64, 2, {"bf16": 90, "fp32": 140}, True)))
