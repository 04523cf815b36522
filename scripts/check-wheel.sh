#!/usr/bin/env bash
# Builds the wheel, installs it beside .venv's dependencies, and runs it in an empty folder with a space in its name:
# one exhibit from the recorded run, one of the smoke profile on real weights, and one of paper on random ones.
# The tests measure all the rest.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
source "$root/scripts/setup.sh"
set_up "$root" requirements.lock

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
packages='import sysconfig; print(sysconfig.get_path("purelib"))'
(cd "$root" && python -m hatchling build --target wheel --directory "$scratch")
python -m venv --without-pip "$scratch/venv"
python -m pip --python "$scratch/venv/bin/python" install --quiet --no-deps --no-index "$scratch"/*.whl
python -c "$packages" >"$("$scratch/venv/bin/python" -c "$packages")/dependencies.pth"

mkdir "$scratch/an empty folder"
cd "$scratch/an empty folder"
export XDG_DATA_HOME=$scratch/data
artifact=$scratch/venv/bin/artifact
"$artifact" report recorded/small --only routing-t4
cmp {runs/report-recorded-small,"$root"}/paper_tables/small/routing-t4.csv
"$artifact" reproduce --profile smoke --only routing-t4
test -s runs/smoke/paper_tables/smoke/routing-t4.tex
test -d "$XDG_DATA_HOME/counting-artifact/store/measurements"
"$artifact" rehearse --dtype bf16 --model llama-1b --only routing-f3
