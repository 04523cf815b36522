#!/usr/bin/env bash
# Makes .venv from the locks if need be, then runs the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")"
source scripts/setup.sh
set_up "$PWD" requirements.lock requirements-dev.lock requirements-vocabularies.lock
exec python -m pytest "$@"
