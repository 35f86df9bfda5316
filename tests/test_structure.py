"""Rules that keep the source easy to find one's way in."""

import ast
import re
from collections import Counter
from pathlib import Path

from importlinter.cli import lint_imports

ROOT = Path(__file__).parent.parent
MODULES = {path.relative_to(ROOT).as_posix(): ast.parse(path.read_text()) for path in ROOT.glob("streamnb/**/*.py")}

LONG_SIGNATURES = {
    "streamnb/cli/init.py:init": "Typer makes each parameter an option of the command.",
    "streamnb/cli/replay.py:replay": "Likewise.",
    "streamnb/jit/simd.py:_add_lanes": "An intrinsic also takes numba's typing context.",
}


def test_imports_keep_the_contracts_in_pyproject():
    assert lint_imports(config_filename=str(ROOT / "pyproject.toml"), no_cache=True) == 0


def type_names(tree):
    """Classes, and aliases: the names in CamelCase that a module assigns."""
    for node in tree.body:
        if isinstance(node, ast.ClassDef):
            yield node.name.lstrip("_")
        elif isinstance(node, ast.Assign) and re.match("_?[A-Z][a-z]", name := ast.unparse(node.targets[0])):
            yield name.lstrip("_")


def test_no_type_name_is_defined_twice():
    names = Counter(name for tree in MODULES.values() for name in type_names(tree))
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1] == []


def test_a_function_with_seven_parameters_has_a_reason():
    functions = [(path, node) for path, tree in MODULES.items() for node in ast.walk(tree)]
    long = {
        f"{path}:{node.name}"
        for path, node in functions
        if isinstance(node, ast.FunctionDef)
        and sum(each.arg not in ("self", "cls") for each in node.args.args + node.args.kwonlyargs) >= 7
    }
    assert long == set(LONG_SIGNATURES)
