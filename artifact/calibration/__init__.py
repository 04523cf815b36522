"""Checks the tests of the papers' claims on models whose mechanism is known.

On a trained model nobody knows whether a claim such as "one MLP overwrites the count" is true, so a faulty test would
go unnoticed. Here we *plant* a mechanism: we set a small transformer's weights by formula, so that the truth of each
claim follows from the construction. The ordinary pipeline then measures that model, and each verdict is compared with
the truth. Each paper lists its cases in its `planted.py`, and docs/calibration.md has the results.

Read `circuit.py` first, which has the building blocks. `repeated_words.py` and `latent_counter.py` build one family of
models for each paper, in the empty networks of `checkpoints.py`. `runner.py` measures them.
"""
