"""A Hub that falters."""

import mock_hub
import pytest
import tiny

from artifact.base.errors import CannotRunError
from artifact.models import hub
from artifact.models.spec import Repository


@pytest.fixture
def served(tmp_path):
    with mock_hub.serving(tmp_path / "home", model=tiny.save(tiny.model("llama"), tmp_path / "model")) as server:
        yield server


def fetch(server):
    return tiny.cli_process("fetch", "--profile", "smoke", "--model", "mock/model", env=server.env)


def test_one_429_for_each_file_costs_no_model(served):
    served.refuse = lambda request: "/resolve/" in request[1] and served.requests.count(request) == 1 and 429
    done = fetch(served)
    assert done.returncode == 0, done.output
    assert sum(method == "GET" and path.endswith("model.safetensors") for method, path in served.requests) == 2


@pytest.mark.slow
def test_a_download_that_the_hub_refuses_midway_resumes(served):
    served.refuse = lambda request: request[1].startswith("/api/") and 429
    done = fetch(served)
    assert done.returncode == 3 and "the same command resumes" in done.output, done.output
    served.refuse = lambda _: None
    assert fetch(served).returncode == 0


@pytest.mark.parametrize("status", [402, 403])
def test_the_hubs_own_reason_for_a_refusal_is_passed_on(served, status):
    served.refuse, served.reason = lambda _: status, "Please enable access to public gated repositories."
    done = fetch(served)
    assert done.returncode == 3 and served.reason in done.output and "proxy or mirror" not in done.output, done.output


def test_an_error_of_xet_is_a_sentence(monkeypatch):
    def fetch(*_, cached_only=False):
        raise FileNotFoundError if cached_only else RuntimeError("Data processing error: CAS service error")

    monkeypatch.setattr(Repository, "fetch", fetch)
    with pytest.raises(CannotRunError, match=r"broke off \(Data processing error.*the same command resumes"):
        hub.download(tiny.PARAMS.models["qwen-7b"])
