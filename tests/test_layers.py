"""The shape of the package, as docs/architecture.md gives it."""

import re
import subprocess
import sys

from artifact.base.imports import imported_by, needed_modules
from artifact.base.paths import PACKAGE
from artifact.catalog.papers import EXHIBITS, EXPERIMENTS, PAPERS, STIMULI

LAYERS = [
    "base",
    "models",
    "patching",
    "study",
    "notebook",
    "papers",
    "catalog",
    "store",
    "verify",
    "report",
    "rehearsal",
]
LAYERS += ["pipeline", "calibration", "commands", "api", "cli", "__main__"]
FILES = [path for path in PACKAGE.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
MODULES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in FILES
    if path.suffix == ".py" and path != PACKAGE / "__init__.py"
]


def test_each_layer_imports_only_those_before_it():
    def rank(module):
        return LAYERS.index(module.split(".")[1])

    imports = [(module, other) for module in MODULES for other in imported_by(module, for_types=True)]
    assert len(imports) > 300
    assert [(module, other) for module, other in imports if rank(other) > rank(module)] == []


def test_outside_the_papers_only_the_list_and_the_notebook_api_name_one():
    code = [path for path in FILES if path.suffix != ".csv" and PACKAGE / "papers" not in path.parents]
    naming = {
        path.relative_to(PACKAGE).as_posix() for path in code if re.search("(?i)routing|countscope", path.read_text())
    }
    assert naming == {"catalog/papers.py", "api/counting.py"}
    assert {*PAPERS} == {"control", *(path.parent.name for path in PACKAGE.glob("papers/*/__init__.py"))}


def test_neither_paper_imports_the_other():
    for own, other in [("routing", "countscope"), ("countscope", "routing")]:
        needed = needed_modules(*(module for module in MODULES if f".papers.{own}" in module))
        assert [module for module in needed if re.search(rf"\.papers\.({other}|followup)", module)] == []


def test_nothing_that_measures_or_derives_a_cell_can_read_an_expected_value():
    entries = [stage.entry.partition(":")[0] for stage in [*STIMULI.values(), *EXPERIMENTS.values()]]
    needed = needed_modules(*entries, "artifact.study.runner", *(exhibit.module for exhibit in EXHIBITS.values()))
    assert {module.split(".")[1] for module in needed} == set(LAYERS[:6])


def test_the_imports_that_are_read_are_those_that_python_makes():
    module = "artifact.study.runner"
    files = "(name for name, each in sys.modules.items() if name[:9] == 'artifact.' and not hasattr(each, '__path__'))"
    script = f"import sys, {module}; print(*{files})"
    loaded = {
        name
        for name in subprocess.check_output([sys.executable, "-c", script], text=True).split()
        if ".families." not in name
    }
    assert loaded == set(needed_modules(module)) - {"artifact.models.families"}
