"""Submits a batch script and checks its job. `tests/helpers/slurm_hosts.sh` runs this.

Usage: python -m tests.actors.slurm_scenario {single-node,multi-node} SCRATCH
"""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

import psutil

from tests.helpers.driver_process import TINY_MODEL_OPTIONS, read_metrics, wait_until

JOB_TIMEOUT_SECONDS = 900
FINAL_STATES = ("COMPLETED", "FAILED", "CANCELLED")
STARTUP_LINES = re.compile(r"Dashboard: http://127\.0\.0\.1:[1-9]\d+\s+Trainer: 1 ranks?, .*a core")


class BatchJob:
    """A job with one CPU on each node, and a `TMPDIR` that is too long for Ray's sockets."""

    def __init__(self, script_name, scratch_directory, *training_options):
        self.run_directory = scratch_directory / "run"
        self.log_path = scratch_directory / "job.log"
        temporary_directory = scratch_directory / ("job-scratch-" * 5)
        temporary_directory.mkdir()
        command = ["sbatch", "--parsable", "--cpus-per-task=1", f"--output={self.log_path}"]
        command += [f"slurm/{script_name}.sbatch", *training_options, *TINY_MODEL_OPTIONS]
        command += ["--data", scratch_directory / "clips", "--out", self.run_directory]
        environment = os.environ | {"TMPDIR": str(temporary_directory)}
        self.job_id = subprocess.check_output(command, env=environment, text=True).strip()

    def get_state(self):
        command = ["squeue", "--noheader", "--states=all", "--format=%T", "--job", self.job_id]
        return subprocess.check_output(command, text=True).strip()

    def wait_for_final_state(self):
        wait_until(lambda: self.get_state() in FINAL_STATES, JOB_TIMEOUT_SECONDS)
        return self.get_state()

    def wait_until(self, condition):
        wait_until(lambda: condition() or self.get_state() in FINAL_STATES, JOB_TIMEOUT_SECONDS)
        assert self.get_state() == "RUNNING"


def list_ray_processes():
    """Return the command line and the network namespace, which identifies the host, of each."""
    processes = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            command = " ".join(process.cmdline())
            if re.search(r"^ray::|/ray/|/ray start", command):
                processes.append((command, os.readlink(f"/proc/{process.pid}/ns/net")))
    return processes


def count_synthesizing_hosts():
    active_title = re.compile(r"ray::synth-\d+: [1-9]")
    return len({host for command, host in list_ray_processes() if active_title.match(command)})


def check_single_node_job_completes(scratch_directory):
    job = BatchJob("single-node", scratch_directory, "--iters", "1")
    assert job.wait_for_final_state() == "COMPLETED"
    assert STARTUP_LINES.search(job.log_path.read_text())
    initial_metrics, final_metrics = read_metrics(job.run_directory)
    assert final_metrics["valid_snr"] > initial_metrics["valid_snr"]


def check_multi_node_job_uses_both_nodes_and_stops_on_scancel(scratch_directory):
    job = BatchJob("multi-node", scratch_directory, "--iters", "9999")
    job.wait_until(lambda: count_synthesizing_hosts() == 2)
    job.wait_until(lambda: len(read_metrics(job.run_directory)) > 1)
    subprocess.run(["scancel", job.job_id], check=True)
    assert job.wait_for_final_state() == "CANCELLED"
    output = job.log_path.read_text()
    assert STARTUP_LINES.search(output)
    assert "--resume" in output
    assert "Traceback" not in output


SCENARIOS = {
    "single-node": check_single_node_job_completes,
    "multi-node": check_multi_node_job_uses_both_nodes_and_stops_on_scancel,
}


def main():
    scratch_directory = Path(sys.argv[2])
    try:
        SCENARIOS[sys.argv[1]](scratch_directory)
        wait_until(lambda: not list_ray_processes(), timeout_seconds=60)
    finally:
        with contextlib.suppress(FileNotFoundError):
            print((scratch_directory / "job.log").read_text())


if __name__ == "__main__":
    main()
