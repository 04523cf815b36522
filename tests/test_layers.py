"""The shape of the package, as docs/architecture.md gives it."""

import ast
import re
import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter

from artifact.base.imports import imported_by, needed_modules, source_file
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


def test_no_modules_import_each_other_even_for_types():
    imports = {module: imported_by(module, for_types=True) - {module} for module in MODULES}
    TopologicalSorter(imports).prepare()  # It raises an error that lists the modules of a cycle.


def test_no_class_or_type_alias_is_defined_twice():
    """A type alias is recognised by its name, which is in CamelCase. Constants and type variables are in capitals."""
    defined_in = defaultdict(list)
    for module in MODULES:
        for node in ast.parse(source_file(module).read_bytes()).body:
            targets = node.targets if isinstance(node, ast.Assign) else [getattr(node, "target", ast.Pass())]
            names = [part.id for target in targets for part in ast.walk(target) if isinstance(part, ast.Name)]
            for name in [node.name] if isinstance(node, ast.ClassDef) else names:
                if re.match("[A-Z].*[a-z]", name):
                    defined_in[name].append(module)
    assert "Experiment" in defined_in and "Dtype" in defined_in
    assert {name: modules for name, modules in defined_in.items() if len(modules) > 1} == {}


def test_outside_the_papers_only_the_list_and_the_notebook_api_name_one():
    code = [path for path in FILES if path.suffix != ".csv" and PACKAGE / "papers" not in path.parents]
    naming = {
        path.relative_to(PACKAGE).as_posix() for path in code if re.search("(?i)routing|countscope", path.read_text())
    }
    assert naming == {"catalog/papers.py", "api/counting.py"}
    assert {*PAPERS} == {path.parent.name for path in PACKAGE.glob("papers/*/__init__.py")}


def test_neither_paper_imports_the_other():
    for paper, other in [("routing", "countscope"), ("countscope", "routing")]:
        needed = needed_modules(*(module for module in MODULES if f".papers.{paper}" in module))
        assert [module for module in needed if re.search(rf"\.papers\.({other}|followup)", module)] == []


def test_nothing_that_measures_or_derives_a_cell_can_read_an_expected_value():
    entries = [stimuli.entry for stimuli in STIMULI.values()]
    entries += [entry for experiment in EXPERIMENTS.values() for entry in experiment.entries]
    modules = [entry.partition(":")[0] for entry in entries]
    needed = needed_modules(*modules, "artifact.study.runner", *(exhibit.module for exhibit in EXHIBITS.values()))
    assert {module.split(".")[1] for module in needed} == set(LAYERS[:6])


def test_the_imports_that_are_read_are_those_that_python_makes():
    module = "artifact.study.runner"
    files = "(name for name, item in sys.modules.items() if name[:9] == 'artifact.' and not hasattr(item, '__path__'))"
    script = f"import sys, {module}; print(*{files})"
    loaded = {
        name
        for name in subprocess.check_output([sys.executable, "-c", script], text=True).split()
        if ".families." not in name
    }
    assert loaded == set(needed_modules(module)) - {"artifact.models.families"}
