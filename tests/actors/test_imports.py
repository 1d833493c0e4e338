"""What the actor modules load on import, which determines how fast an actor starts."""

import subprocess
import sys

import pytest

from tests.helpers.driver_process import PROJECT_ROOT


@pytest.mark.parametrize(
    ("modules", "forbidden_module"),
    [
        ("actors.synthesis_pool, actors.simulation_actors, actors.trainer_actor", "torch"),
        ("actors.factory, actors.jobs", "ray"),
    ],
)
def test_import_does_not_load_module(modules, forbidden_module):
    script = f"import sys, {modules}; print({forbidden_module!r} in sys.modules)"
    output = subprocess.check_output(
        [sys.executable, "-c", script], cwd=PROJECT_ROOT, text=True, timeout=120
    )
    assert output.strip() == "False"
