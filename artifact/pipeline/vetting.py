"""Trying a researcher's own checkpoint before any stage starts, in a process that then gives its memory back."""

import json
import sys
import warnings
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from artifact.base.errors import CannotRunError, Caution, UsageError
from artifact.base.process import set_up
from artifact.catalog import params_file
from artifact.catalog.papers import PAPERS
from artifact.pipeline.subprocesses import ask
from artifact.store.workspace import Task, Workspace


def vet(workspace: Workspace, task: Task) -> list[str]:
    """Load and check the model of a prepared workspace. Return the cautions, or raise with why it is refused."""
    failure = f"{workspace.params.models[task.model].repo} does not load and run"
    found = ask(__name__, failure, task.model, task.dtype, cwd=workspace.root)
    if "refusal" in found:
        raise CannotRunError(found["refusal"])
    return found["cautions"]


def _try(key: str, dtype: Any) -> dict[str, Any]:
    from artifact.study.runner import checked

    params = params_file.load(Path("params.yaml"))
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            model = checked(params.models[key], dtype, params.completion)
            for entry in filter(None, (paper.vet for paper in PAPERS.values())):
                resolve_name(entry)(model, params, key)
    except UsageError as error:
        return {"refusal": str(error)}
    return {"cautions": [str(each.message) for each in caught if each.category is Caution]}


if __name__ == "__main__":
    set_up()
    print(json.dumps(_try(*sys.argv[1:])))
