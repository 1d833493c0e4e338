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


@pytest.mark.skipif(sys.platform != "linux", reason="runs the scripts with bash")
@pytest.mark.parametrize("script_name", ["single-node", "multi-node"])
@pytest.mark.parametrize(
    ("options", "run_directory"),
    [([], "runs/slurm-7"), (["--out", "my run", "--iters", "1"], "my run"), (["--out=a/b"], "a/b")],
)
def test_job_that_is_requeued_before_it_starts_has_a_directory_to_resume(
    tmp_path, script_name, options, run_directory
):
    # Shell functions stand for the programs, so neither SLURM nor Ray runs.
    script = """
    python() { printf '%s\\n' "$@" > arguments; rm -f ray_current_cluster; }
    exec() { "$@"; }
    ray() { [ "$1" != start ] || { echo address > ray_current_cluster; builtin exec sleep 9; }; }
    mktemp() { pwd; }
    source "$0" "$@"
    """
    environment = {"PATH": os.defpath, "SLURM_JOB_ID": "7", "SLURMD_NODENAME": "node"}
    environment |= {"SLURM_CPUS_PER_TASK": "1", "SLURM_JOB_NUM_NODES": "1"}
    command = ["bash", "-c", script, PROJECT_ROOT / f"slurm/{script_name}.sbatch", *options]
    for variables in ({}, {"SLURM_RESTART_COUNT": "1"}):
        subprocess.run(command, cwd=tmp_path, env=environment | variables, check=True, timeout=30)
        arguments = (tmp_path / "arguments").read_text().splitlines()
        assert ("--resume" in arguments) == (tmp_path / run_directory).is_dir() == bool(variables)
        assert set(options) <= set(arguments)
