"""The countscope paper's experiments, each written once for lists and images. None reads a published value."""
