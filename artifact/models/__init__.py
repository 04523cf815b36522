"""Finding and loading checkpoints, and running one prompt at a time exactly as plain transformers does."""
