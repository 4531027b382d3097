"""pyproject.toml against what the package imports."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions, version
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def name_of(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def imported_packages():
    for file in (ROOT / "ifscale").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


def test_every_imported_package_is_declared():
    extras = [one for extra in PROJECT["optional-dependencies"].values() for one in extra]
    declared = set(map(name_of, [*PROJECT["dependencies"], *extras]))
    providers = packages_distributions()
    foreign = set(imported_packages()) - sys.stdlib_module_names - {"ifscale"}
    assert {"numba", "polars"} <= foreign
    assert not {name for name in foreign if declared.isdisjoint(map(name_of, providers[name]))}


def test_libraries_whose_internals_are_used_stop_at_the_version_tested():
    for name in ("numba", "llvmlite", "pynndescent"):
        major, minor = map(int, version(name).split(".")[:2])
        assert f"{name}>={major}.{minor},<{major}.{minor + 1}" in PROJECT["dependencies"]
