"""Runs Python code or a command in a fresh interpreter, to observe its imports."""

import subprocess
import sys
from pathlib import Path

ROOT_DIRECTORY = Path(__file__).resolve().parents[2]
TIMEOUT_SECONDS = 240


def run_python(code, *arguments):
    """Assert that `code` succeeds, and return its standard output."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    process = subprocess.run(
        command, cwd=ROOT_DIRECTORY, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def run_cli_without_importing(module_names, *arguments):
    """Assert that a command succeeds and imports none of `module_names`. Return its output."""
    code = f"""
import sys
from tubetalk.commands.main import main
try:
    main()
finally:
    imported = sys.modules.keys() & {set(module_names)!r}
    assert not imported, f"imported {{imported}}"
"""
    return run_python(code, *arguments)
