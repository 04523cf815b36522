"""Where the code and its data are, in a clone and in an installed package."""

from pathlib import Path

PACKAGE = Path(__file__).parents[1]
CLONE = None if (PACKAGE / "data").is_dir() else PACKAGE.parent  # The repository's root, or None if installed.
DATA = CLONE or PACKAGE / "data"  # Holds params.yaml, the lock file and the expected values.
