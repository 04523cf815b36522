#!/usr/bin/env bash
# Makes .venv from the locks if need be, then runs the tests. Arguments go to pytest.
# With --quick, it leaves out the tests that are marked `slow`, and runs the rest on two cores without the Hub.
set -euo pipefail
cd "$(dirname "$0")"
source scripts/setup.sh
set_up "$PWD" requirements.lock requirements-dev.lock requirements-vocabularies.lock
arguments=()
for argument in "$@"; do
  if [[ $argument == --quick ]]; then
    export HF_HUB_OFFLINE=1 OMP_NUM_THREADS=1
    arguments+=(-m "not slow" --numprocesses 2 --dist loadfile --no-loadscope-reorder)
  else
    arguments+=("$argument")
  fi
done
exec python -m pytest "${arguments[@]}"
