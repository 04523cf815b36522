#!/usr/bin/env bash
# Makes .venv from the lock if need be, then runs `artifact reproduce` with these flags.
set -euo pipefail
root=$(cd "$(dirname "$0")" && pwd)
source "$root/scripts/setup.sh"
set_up "$root" requirements.lock
exec python -m artifact reproduce "$@"
