"""The routing paper's experiments. Nothing here reads a published value."""
