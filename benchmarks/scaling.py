"""Time and peak memory of the measuring stages at the smoke profile's samples, and at ten times as many."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from artifact.base.paths import DATA
from artifact.base.yaml_io import yaml_text
from artifact.catalog import params_file
from artifact.pipeline.selection import Selection
from artifact.store.workspace import Task

# A series brings its own pairs and shifts, so scaling those too would be a hundredfold.
SCALED = {
    "lists": ("accuracy", "altered", "series", "grouped"),
    "images": ("accuracy", "sizes", "crowd", "series", "grouped"),
}


def manifests(folder: Path, factor: int, exhibits: list[str], models: list[str]) -> dict[Task, dict]:
    values = params_file.load(DATA / "params.yaml").model_dump(mode="json")
    for medium, names in SCALED.items():
        samples = values["profiles"]["smoke"][medium]
        samples |= {name: samples[name] * factor for name in names}
    params, workdir = folder / f"{factor}.yaml", folder / str(factor)
    params.write_text(yaml_text(values))
    flags = ["--profile", "smoke", "--params", params, "--workdir", workdir, "--only", *exhibits, "--model", *models]
    subprocess.run(
        [sys.executable, "-m", "artifact", "reproduce", *flags],
        env=os.environ | {"ARTIFACT_STORE": f"{workdir}-store"},
        check=True,
        stdout=subprocess.DEVNULL,
    )
    workspace = Selection("smoke", models=models, params=params, workdir=workdir).workspace()
    return {task: manifest for task in workspace.tasks() if (manifest := workspace.manifest(task))}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=["countscope-t3"], metavar="EXHIBIT")
    parser.add_argument("--model", nargs="+", default=["smol-360m"], metavar="KEY")
    chosen = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        few, many = (manifests(Path(scratch), factor, chosen.only, chosen.model) for factor in (1, 10))
    for task in few:
        print(task)
        for name in ("tokens", "seconds", "peak_memory_gb"):
            print(f"  {name:15}{few[task][name]:9} {many[task][name]:9}  {many[task][name] / few[task][name]:.2f}×")
