"""How `python run` treats an existing .venv. Each test uses a copy, and installs nothing."""

import ast
import os
import runpy
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

PROJECT_ROOT = Path(__file__).resolve().parents[1]
OTHER_VERSION = [3, 12] if sys.version_info[:2] == (3, 11) else [3, 11]

pytestmark = pytest.mark.skipif(os.name == "nt", reason="uses a shell script as an interpreter")


@pytest.fixture
def install_commands(monkeypatch):
    """Record the pip commands instead of running them, and create environments without pip."""
    commands = []
    monkeypatch.setattr(subprocess, "call", lambda command, cwd: commands.append(command))
    monkeypatch.setattr(venv.EnvBuilder, "_setup_pip", lambda *_: None)
    return commands


def install_environment(directory):
    for name in ("run", "pyproject.toml"):
        shutil.copy(PROJECT_ROOT / name, directory)
    runpy.run_path(str(directory / "run"))["install_environment"]()


def write_environment(directory, version, packages):
    """Write a .venv whose interpreter reports `version` and `packages`, and return a file in it."""
    python_path = directory / ".venv/bin/python"
    python_path.parent.mkdir(parents=True)
    if version is None:
        python_path.symlink_to(directory / "uninstalled-python")
    else:
        report = str([version, packages]).replace("'", '"')
        python_path.write_text(f"#!/bin/sh\necho '{report}'\n")
        python_path.chmod(0o755)
    (directory / ".venv/pyvenv.cfg").touch()
    old_file = directory / ".venv/old-package"
    old_file.touch()
    return old_file


@pytest.mark.parametrize(
    ("version", "packages"),
    [
        ([3, 10], ["pip"]),
        ([3, 10], ["pip", "torch"]),
        (OTHER_VERSION, ["pip"]),  # Its installation failed.
        (list(sys.version_info[:2]), []),  # ensurepip failed.
        (None, []),
    ],
)
def test_unusable_environment_is_replaced(tmp_path, install_commands, version, packages):
    old_file = write_environment(tmp_path, version, packages)
    install_environment(tmp_path)
    assert not old_file.exists()
    assert (tmp_path / ".venv/bin/python").resolve() == Path(sys.executable).resolve()
    assert len(install_commands) == 1


def test_working_environment_of_another_python_is_kept(tmp_path, install_commands):
    old_file = write_environment(tmp_path, OTHER_VERSION, ["pip", "torch"])
    install_environment(tmp_path)
    install_environment(tmp_path)
    assert old_file.exists()
    assert len(install_commands) == 1


@pytest.mark.parametrize("version", [(3, 10, 0), (3, 15, 0)])
def test_unsupported_python_changes_nothing(tmp_path, install_commands, monkeypatch, version):
    old_file = write_environment(tmp_path, list(version[:2]), ["pip"])
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match=r"Python 3\.11 to 3\.14"):
        patch.setattr(sys, "version_info", version)
        install_environment(tmp_path)
    assert old_file.exists()
    assert install_commands == []


def test_script_parses_on_python_3_6():
    assert ast.parse((PROJECT_ROOT / "run").read_text(), feature_version=(3, 6)).body
