"""The seconds of `smoke` in fp32 that are not measuring, and those of the same command when it has nothing to do."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def seconds(clone: Path, folder: Path) -> float:
    flags = ["--profile", "smoke", "--dtype", "fp32", "--workdir", folder / "run"]
    env, started = os.environ | {"ARTIFACT_STORE": str(folder / "store"), "PYTHONPATH": str(clone)}, time.perf_counter()
    command = [sys.executable, "-m", "artifact", "reproduce", *flags]
    subprocess.run(command, cwd=clone, env=env, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clone", type=Path, default=Path(__file__).parents[1], help="another commit's checkout")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the run")
    chosen = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        where = (chosen.keep or Path(scratch)).resolve()
        whole, idle = (seconds(chosen.clone.resolve(), where) for _ in range(2))
        manifests = where.glob("run/results/smoke/*/*/manifest.json")
        measuring = sum(json.loads(path.read_bytes())["seconds"] for path in manifests)
    print(
        json.dumps({"measuring": round(measuring), "not_measuring": round(whole - measuring), "idle": round(idle, 1)})
    )
