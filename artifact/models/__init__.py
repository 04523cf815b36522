"""Finding, downloading and loading checkpoints, and turning text and images into their tokens.

Start at `model.py`, whose `Model` gives every architecture in `families/` the same few names. `prompts.py` and
`vision.py` build a model's inputs, and `sites.py` hooks its activations. `checkpoint.py` and `hub.py` find a
checkpoint's files without importing torch, and `weights.py` loads them.
"""
