#!/usr/bin/env bash
# Builds the image as `artifact`, with docker or else buildah, and runs the smoke profile in it as a user id that
# has no passwd entry. BASE_IMAGE replaces the CUDA base. MODELS names a cache to mount, which that user must be
# able to write, or to read if it holds the models. Arguments go to `artifact reproduce`.
set -euo pipefail
cd "$(dirname "$0")/.."

scratch=$(mktemp -d)
install -d -m 777 "$scratch/work" "$scratch/models"
chmod 755 "$scratch"
build=(--tag artifact ${BASE_IMAGE:+--build-arg "BASE_IMAGE=$BASE_IMAGE"})
run=(--user 54321:54321 --volume "$scratch/work:/work" --volume "${MODELS:-$scratch/models}:/models")
for name in "${!HF_HUB_@}"; do
  run+=(--env "$name=${!name}")
done

if docker info >/dev/null 2>&1; then
  docker build "${build[@]}" .
  docker run --rm "${run[@]}" artifact reproduce --profile smoke "$@"
elif command -v buildah >/dev/null; then
  buildah bud --isolation chroot "${build[@]}" .
  container=$(buildah from --pull-never artifact)
  trap 'buildah rm "$container" >/dev/null' EXIT
  buildah run --isolation chroot "${run[@]}" "$container" -- artifact reproduce --profile smoke "$@"
else
  echo "Error: this needs a running Docker engine, or buildah." >&2
  exit 3
fi
echo "The image works. Its outputs are in $scratch/work."
