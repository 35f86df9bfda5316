import ast
from collections import Counter
from pathlib import Path

PACKAGE = Path(__file__).parent.parent / "streamnb"


def type_names(path):
    """Classes, and aliases: the names in CamelCase that a module assigns."""
    for node in ast.parse(path.read_bytes()).body:
        if isinstance(node, ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name):
            name = target.id
            if name.lstrip("_")[:1].isupper() and not name.isupper():
                yield name


def test_no_type_name_is_defined_twice():
    counts = Counter(name for path in PACKAGE.rglob("*.py") for name in type_names(path))
    assert [name for name, count in counts.items() if count > 1] == []
