"""The `paper` profile on random weights, to find faults without the checkpoints."""
