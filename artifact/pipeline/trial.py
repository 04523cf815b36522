"""Trying a narrow stand-in of each architecture on this machine's devices, before the checkpoints are downloaded."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from artifact.base.errors import CannotRunError, one_line
from artifact.base.interrupts import scratch_folder
from artifact.base.process import set_up
from artifact.base.schema import Dtype
from artifact.catalog import params_file
from artifact.models.spec import ModelSpec
from artifact.pipeline.subprocesses import ask
from artifact.rehearsal.shapes import REAL_HEADS
from artifact.store.workspace import Task, Workspace

LAYERS = 4


def faults(workspace: Workspace, tasks: Sequence[Task]) -> dict[Task, str]:
    """Return the tasks whose stand-in fails, with why. Each is placed as the largest model of its kind will be."""
    specs = {task: workspace.params.models[task.model] for task in tasks}
    largest = {
        (spec.family, task.dtype): task for task, spec in sorted(specs.items(), key=lambda pair: pair[1].billions)
    }
    asked = json.dumps([(task.model, specs[task].model_dump(), task.dtype) for task in largest.values()])
    with scratch_folder() as scratch:
        try:
            found = ask(__name__, "The trial of the stand-ins broke off", asked, str(scratch))
        except CannotRunError as error:
            return dict.fromkeys(tasks, str(error))
    by_kind = dict(zip(largest, found, strict=True))
    return {task: fault for task, spec in specs.items() if (fault := by_kind[spec.family, task.dtype])}


def _fault(key: str, real: ModelSpec, dtype: Dtype, scratch: Path) -> str | None:
    from artifact.rehearsal import stand_ins
    from artifact.study.runner import checked

    params, folder = params_file.load(params_file.SHIPPED), scratch / real.family
    spec = real.model_copy(update={"repo": str(folder), "layers": LAYERS, "adapter": None, "tokenizer": None})
    try:
        if not folder.exists():
            stand_ins.write(folder, params, spec, key, REAL_HEADS)
        checked(spec, dtype, params.completion)
    except Exception as error:
        return (
            f"A stand-in of the {spec.family} architecture fails on this machine in {dtype} "
            f"({type(error).__name__}: {one_line(error)}). No checkpoint is at fault. Check the device and its "
            "driver, and that requirements.lock is installed."
        )
    return None


if __name__ == "__main__":
    set_up()
    kinds = [(key, ModelSpec.model_validate(spec), dtype) for key, spec, dtype in json.loads(sys.argv[1])]
    print(json.dumps([_fault(*kind, Path(sys.argv[2])) for kind in kinds]))
