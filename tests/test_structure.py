"""Rules that keep the source easy to find one's way in."""

import ast
from collections import Counter
from pathlib import Path

from importlinter.cli import lint_imports

ROOT = Path(__file__).parent.parent
MODULES = {path.relative_to(ROOT).as_posix(): ast.parse(path.read_text()) for path in ROOT.glob("streamnb/**/*.py")}

LONG_SIGNATURES = {
    "streamnb/cli/init.py:init": "Typer makes each parameter an option of the command.",
    "streamnb/cli/replay.py:replay": "Likewise.",
    "streamnb/jit/simd.py:_add_lanes": "An intrinsic also takes numba's typing context, and cannot unpack a tuple.",
}


def test_imports_keep_the_contracts_in_pyproject():
    assert lint_imports(config_filename=str(ROOT / "pyproject.toml"), no_cache=True) == 0


def test_no_two_classes_share_a_name():
    names = Counter(node.name for tree in MODULES.values() for node in tree.body if isinstance(node, ast.ClassDef))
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
