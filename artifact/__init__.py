"""Reproduces two papers on how language models count. In a notebook, start from `artifact.api`."""

import os

# Reviewers are anonymous: no library that this package starts may send telemetry.
os.environ.update(DVC_NO_ANALYTICS="1", HF_HUB_DISABLE_TELEMETRY="1", DO_NOT_TRACK="1")
