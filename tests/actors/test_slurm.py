"""The batch scripts in slurm/, on a real SLURM whose nodes are namespaces of this machine."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers.driver_process import PROJECT_ROOT

SLURM_PROGRAMS = ("munged", "sbatch", "slurmctld", "slurmd")


@pytest.mark.slow
@pytest.mark.timeout(1300)
@pytest.mark.skipif(
    sys.platform != "linux" or os.geteuid() != 0, reason="needs root on Linux, for namespaces"
)
@pytest.mark.skipif(
    not all(map(shutil.which, SLURM_PROGRAMS)),
    reason="needs SLURM: apt-get install munge slurm-client slurmctld slurmd",
)
@pytest.mark.parametrize("scenario", ["single-node", "multi-node"])
def test_batch_script_trains_within_its_allocation(
    clips_directory, tmp_path, monkeypatch, scenario
):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("TUBETALK_CACHE", str(tmp_path / "cache"))
    shutil.copytree(clips_directory, tmp_path / "clips")
    command = [PROJECT_ROOT / "tests/helpers/slurm_hosts.sh", tmp_path]
    command += [sys.executable, "-m", "tests.actors.slurm_scenario", scenario, tmp_path]
    subprocess.run(command, cwd=PROJECT_ROOT, check=True, timeout=1200)
