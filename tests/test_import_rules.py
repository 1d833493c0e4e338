"""The import contracts of pyproject.toml, and rules that need the source text or a subprocess."""

import ast
import graphlib
import re

import grimp
import numpy as np
import pytest

import trm
from tests.helpers.python_process import ROOT_DIRECTORY, run_cli_without_importing, run_python
from trm.babble import generate_babble

PACKAGES = ("trm", "learner", "actors", "tubetalk")


def iterate_library_trees():
    """Yield the path and syntax tree of each source file outside tubetalk/commands."""
    for package in PACKAGES:
        for path in (ROOT_DIRECTORY / package).rglob("*.py"):
            if path.parent.name != "commands":
                yield path, ast.parse(path.read_text(encoding="utf-8"))


def test_import_contracts_hold():
    code = "from importlinter.cli import lint_imports_command; lint_imports_command()"
    assert ", 0 broken" in run_python(code, "--no-cache")


def test_no_module_cycle_and_no_import_from_the_top_level_package():
    """Imports inside functions and under TYPE_CHECKING count."""
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    graphlib.TopologicalSorter(imports).prepare()  # raises CycleError, which lists the modules
    assert graph.find_modules_that_directly_import("tubetalk") == set()


def test_only_commands_print():
    locations = [
        f"{path}:{node.lineno}"
        for path, tree in iterate_library_trees()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("print", "tqdm.write")
    ]
    assert locations == []


def test_library_errors_name_no_flag():
    locations = [
        f"{path}:{node.lineno}"
        for path, tree in iterate_library_trees()
        for node in ast.walk(tree)
        if isinstance(node, ast.Raise) and re.search(r" --[a-z{]", ast.unparse(node))
    ]
    assert locations == []


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"]])
def test_help_imports_no_heavy_library(arguments):
    heavy_modules = ["torch", "ray", "numba", "matplotlib"]
    assert "usage:" in run_cli_without_importing(heavy_modules, *arguments)


def test_synth_imports_neither_torch_nor_ray(tmp_path):
    trm.write(generate_babble(np.random.default_rng(0), 20), tmp_path / "a.trm")
    run_cli_without_importing(["torch", "ray"], "synth", tmp_path / "a.trm", "--out", tmp_path)
    assert (tmp_path / "a.wav").read_bytes().startswith(b"RIFF")
