"""`artifact rehearse`: the `paper` profile on random weights, to find faults without the real checkpoints.

Each checkpoint is replaced by a *stand-in*: a model of the same class and depth, with random weights and a small
tokenizer. It is saved as a folder, so that it goes through the same loading code as the real one.
"""
