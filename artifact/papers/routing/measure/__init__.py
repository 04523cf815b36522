"""The routing paper's experiments. None of them reads a published value."""
