"""The real `artifact reproduce --profile paper`, with a narrow stand-in on the mock Hub for each checkpoint.

The product takes them for the checkpoints: it downloads them, places them by the checkpoints' sizes, and judges them
against the published values, from which they differ. The samples are those of `smoke`. To run the whole profile:

    python tests/paper_on_stand_ins.py CARDS FOLDER [FLAG ...]

CARDS are pretend GPUs, such as 48 or 24,24. An empty list takes this machine as it is.
"""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import mock_hub
import pretend_gpus
import tiny

from artifact.rehearsal import stand_ins
from artifact.rehearsal.plan import Rehearsal
from artifact.rehearsal.shapes import MAKERS_FILES


def params(folder, specs, repo, change):
    def edit(values):
        change(values)
        Rehearsal().edit(values, profile := values["profiles"]["paper"], folder)
        profile["expected"] = "published"
        for key, spec in specs.items():
            values["models"][key] = spec.model_dump() | {"repo": repo(key), "revision": mock_hub.COMMIT}

    return tiny.edited_params(folder / f"{len(list(folder.glob('*.yaml')))}.yaml", edit)


@contextmanager
def serving(folder, specs, change=lambda values: None, planted=None):
    """Yields the server. Its `flags` select the stand-ins on it, and `local_params` names their folders."""
    for key, spec in specs.items():
        if key in (planted or {}):
            planted[key](tiny.PARAMS, folder / key)
        else:
            stand_ins.write(folder / key, tiny.PARAMS, spec, key)
    with mock_hub.serving(folder / "home", **{key: folder / key for key in specs}) as server:
        server.flags = ["--profile", "paper", "--params", params(folder, specs, "mock/{}".format, change)]
        server.local_params = params(folder, specs, lambda key: str(folder / key), change)
        yield server


if __name__ == "__main__":
    cards, where, *flags = sys.argv[1:]
    with serving(root := Path(where).resolve(), {key: tiny.PARAMS.models[key] for key in MAKERS_FILES}) as hub:
        changes = hub.env | {"ARTIFACT_STORE": str(root / "store")} | (pretend_gpus.environment(cards) if cards else {})
        env = {name: value for name, value in (os.environ | changes).items() if value is not None}
        command = [sys.executable, "-m", "artifact", "reproduce", *hub.flags, "--workdir", root / "run", *flags]
        sys.exit(subprocess.call(command, env=env))
