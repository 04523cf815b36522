import gc

import pytest
from hypothesis import HealthCheck, settings
from tiny import PARAMS, edited_params, measure_here, planted, save

from artifact.models.model import load
from artifact.pipeline.selection import Selection
from artifact.rehearsal.plan import Rehearsal

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=30, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
gc.set_threshold(200_000)  # As in the commands, which else search the libraries' objects for garbage too often.


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that use a slow fixture, and group the tests for a parallel run.

    One worker takes a whole file, and one takes all the files that need the rehearsal, so that it is measured once.
    """
    needing = {item.path for item in items if "rehearsed" in item.fixturenames}
    for item in items:
        item.add_marker(pytest.mark.xdist_group("rehearsed" if item.path in needing else item.path.stem))
        if "slow" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def slow():
    """A fixture that is slow or downloads a model requests this one, which marks every test that uses it as `slow`."""


@pytest.fixture(autouse=True)
def store(tmp_path_factory, monkeypatch):
    """No test reuses another's measurements, or adds to the clone's."""
    monkeypatch.setenv("ARTIFACT_STORE", str(folder := tmp_path_factory.mktemp("store")))
    return folder


@pytest.fixture(scope="session")
def smol_spec(slow):
    found = {"repo": "HuggingFaceTB/SmolLM2-135M-Instruct", "revision": "12fd25f77366fa6b3b4b768ec3050bf629380bac"}
    return PARAMS.models["smol-360m"].model_copy(update=found | {"layers": 30})


@pytest.fixture(scope="session")
def smol(smol_spec):
    return load(smol_spec, "fp32")


@pytest.fixture(scope="session")
def rehearsed(slow, tmp_path_factory):
    """The paper profile, measured on narrow stand-ins of all eight checkpoints. No value names a layer of two."""
    shallow, folder = ["models.internvl-8b.layers=4", "models.llama3-8b.layers=4"], tmp_path_factory.mktemp("paper")
    return measure_here(Selection("paper", dtype="fp32", settings=shallow, rehearsal=Rehearsal(), workdir=folder))


@pytest.fixture(scope="session")
def two_models(slow, tmp_path_factory):
    """The flags of a quick run of two tiny models, from two training steps."""
    folder = tmp_path_factory.mktemp("models")
    models = [save(planted({1: "5", layer: "8"}), folder / f"step{layer}00") for layer in (3, 5)]
    params = edited_params(folder / "params.yaml", lambda _: None)
    return ["--profile", "smoke", "--params", params, "--dtype", "fp32", "--only", "countscope-f7", "--model", *models]
