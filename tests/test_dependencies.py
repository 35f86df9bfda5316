"""A package that is only installed because another needs it can disappear with that one's next release."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def requirements(*extras):
    lines = PROJECT["dependencies"] + [line for extra in extras for line in PROJECT["optional-dependencies"][extra]]
    return [requirement for requirement in map(Requirement, lines) if requirement.name != "streamnb"]


def imported_in(folder):
    """The top-level modules from outside the standard library and this repository."""
    modules = set()
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module)
    return {module.partition(".")[0] for module in modules} - {
        *sys.stdlib_module_names,
        "streamnb",
        "tests",
        "benchmarks",
    }


@pytest.mark.parametrize(
    ("folder", "extras"),
    [("streamnb", "demo embed msk protobuf"), ("tests", "test embed msk protobuf"), ("benchmarks", "benchmarks")],
)
def test_every_package_that_is_imported_is_declared(folder, extras):
    declared = {canonicalize_name(each.name) for extra in extras.split() for each in requirements(extra)}
    providers = packages_distributions()

    # The benchmarks' peers may not be installed. Each is named like its module.
    needed = {module: set(map(canonicalize_name, providers.get(module, [module]))) for module in imported_in(folder)}

    # Several packages share the namespace "google".
    assert [module for module, packages in needed.items() if not packages & declared] == []


def test_every_declared_package_is_pinned_at_a_release_that_is_allowed():
    lines = (line.split("==") for line in (ROOT / "constraints.txt").read_text().splitlines())
    pins = {canonicalize_name(name): version for name, version in lines}

    for requirement in requirements(*PROJECT["optional-dependencies"]):
        assert pins[canonicalize_name(requirement.name)] in requirement.specifier, requirement
