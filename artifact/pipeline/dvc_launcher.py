"""DVC's own command line, parsing params.yaml once. By itself it does so for each stage, which doubles an idle run."""

import sys
from copy import deepcopy
from functools import lru_cache
from typing import Any
from unittest.mock import patch

from dvc.cli import main
from dvc.utils.serialize import parse_yaml

_parsed = lru_cache(4)(parse_yaml)


def _parse_once(text: str, path: str, typ: str = "safe") -> Any:
    return deepcopy(_parsed(text, path, typ)) if typ == "safe" else parse_yaml(text, path, typ)


if __name__ == "__main__":
    with patch("dvc.utils.serialize._yaml.parse_yaml", _parse_once):
        sys.exit(main(sys.argv[1:]))
