"""Where the code and its data are, in a clone and in an installed package."""

from pathlib import Path

PACKAGE = Path(__file__).parents[1]
CLONE = None if (PACKAGE / "data").is_dir() else PACKAGE.parent
DATA = CLONE or PACKAGE / "data"  # Holds params.yaml, the lock and the expected values, laid out alike in both.
