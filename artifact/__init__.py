"""Reruns two papers on how language models count. `artifact.api` is the entry point for notebooks."""

import os

# Reviewers are anonymous: nothing that this package starts may report home.
os.environ.update(DVC_NO_ANALYTICS="1", HF_HUB_DISABLE_TELEMETRY="1", DO_NOT_TRACK="1")
