"""The general notebook calls, which know neither paper. `artifact.api` adds the papers' own prompts and readings."""
