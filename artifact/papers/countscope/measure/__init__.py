"""The countscope paper's experiments, each written once for lists and images. Nothing here reads a published value."""
