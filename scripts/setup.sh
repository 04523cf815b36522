# Sourced by the entry scripts: makes .venv hold what these lock files pin, and puts it on the PATH.
# shellcheck shell=bash

find_python() {
  local python
  for python in "${PYTHON:-python3}" python3.12 python3.11; do
    if "$python" -c 'import ensurepip, sys; sys.exit(sys.version_info[:2] not in [(3, 11), (3, 12)])' 2>/dev/null; then
      echo "$python"
      return
    fi
  done
  echo "Error: this needs Python 3.11 or 3.12 with venv. Install one (python3-venv on Debian), or set PYTHON." >&2
  return 3
}

set_up() {
  local root=$1 venv=$1/.venv lock python stamp
  shift
  if [[ ! -x $venv/bin/pip ]]; then
    python=$(find_python)
    "$python" -m venv "$venv"
  fi
  for lock in "$@" pyproject.toml; do
    stamp="$root $(cksum <"$root/$lock")"
    if [[ $(cat "$venv/installed-$lock" 2>/dev/null) != "$stamp" ]]; then
      echo "Installing $lock into .venv" >&2
      local what=(--requirement "$root/$lock")
      [[ $lock == pyproject.toml ]] && what=(--no-build-isolation --editable "$root")
      if ! "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps "${what[@]}" >&2; then
        echo "Error: pip failed. It needs the network and 7 GB of disk. Fix that, and run this again." >&2
        return 3
      fi
      echo "$stamp" >"$venv/installed-$lock"
    fi
  done
  export PATH=$venv/bin:$PATH
}
