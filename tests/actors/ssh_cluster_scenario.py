"""A cluster's life cycle over SSH, from `ray up` to `ray down`.

`tests/helpers/ssh_hosts.sh` runs this in a copy of the project. Each host has its own PID and
network namespaces, so commands that kill by name reach only that host's processes.
"""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

from tests.helpers.driver_process import (
    TINY_MODEL_OPTIONS,
    read_metrics,
    run_driver,
    start_driver,
    wait_until,
)

CONFIG_PATH = Path("cluster-lab.yaml")
HEAD_IP = "10.77.0.11"
WORKER_IPS = ("10.77.0.12", "10.77.0.13")
HOST_IPS = (HEAD_IP, *WORKER_IPS)
RUN_DIRECTORY = Path("runs/a $b")  # The space and the dollar sign test shell quoting.
RUN_OPTIONS = ("--out", RUN_DIRECTORY)
SSH_TIMEOUT_SECONDS = 60
CLUSTER_TIMEOUT_SECONDS = 600
SIGINT_EXIT_STATUS = 130


def run_over_ssh(host_ip, command):
    """Return the command's stdout, which is empty if the host is unreachable."""
    ssh_command = ["ssh", "-i", Path.home() / ".ssh/tubetalk-lab"]
    for option in ("StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "LogLevel=ERROR"):
        ssh_command += ["-o", option]
    return subprocess.run(
        [*ssh_command, f"root@{host_ip}", command],
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        timeout=SSH_TIMEOUT_SECONDS,
    ).stdout


def run_ray_cli(*arguments):
    subprocess.run(["ray", *arguments], check=True, timeout=CLUSTER_TIMEOUT_SECONDS)


def read_metrics_on_head():
    path = shlex.quote(f"tubetalk-cluster/{RUN_DIRECTORY}/metrics.jsonl")
    return [json.loads(line) for line in run_over_ssh(HEAD_IP, f"cat {path}").splitlines()]


def has_active_synthesis_actor(host_ip):
    """Return whether a synthesis actor on the host has a nonzero count in its process title."""
    return re.search(r"ray::synth-\d+: [1-9]", run_over_ssh(host_ip, "ps -eo args")) is not None


def has_ray_processes(host_ip):
    return bool(run_over_ssh(host_ip, "pgrep -x raylet; pgrep -x gcs_server"))


def launch_cluster():
    replacements = {
        "FILL-IN-THE-HEAD": HEAD_IP,
        "FILL-IN-A-WORKER": ", ".join(WORKER_IPS),
        "FILL-IN-THE-USER": "root",
        "~/.ssh": f"{Path.home()}/.ssh",  # ssh ignores $HOME when it expands ~.
    }
    config_text = CONFIG_PATH.read_text()
    for placeholder, value in replacements.items():
        config_text = config_text.replace(placeholder, value)
    CONFIG_PATH.write_text(config_text)
    wait_until(lambda: all(run_over_ssh(host_ip, "hostname") for host_ip in HOST_IPS))
    run_ray_cli("up", "-y", "--disable-usage-stats", CONFIG_PATH)


def check_job_survives_node_failure_and_stops_on_sigterm():
    with start_driver("--iters", 9999, *RUN_OPTIONS, *TINY_MODEL_OPTIONS) as driver:
        driver.wait_until(lambda: len(read_metrics_on_head()) > 1, CLUSTER_TIMEOUT_SECONDS)
        for host_ip in WORKER_IPS:
            driver.wait_until(lambda ip=host_ip: has_active_synthesis_actor(ip), 400)
        replacement_count = read_metrics_on_head()[-1]["synth_actors_replaced"]
        run_over_ssh(WORKER_IPS[0], "pkill -9 -x raylet; pkill -9 -f '^ray::'")
        driver.wait_until(
            lambda: read_metrics_on_head()[-1]["synth_actors_replaced"] > replacement_count
        )
        driver.process.terminate()
        assert driver.wait_for_exit() == SIGINT_EXIT_STATUS
        output = driver.read_output()
    assert CONFIG_PATH.name in output
    assert "--resume" in output
    assert not Path("runs").exists(), "the client must not train"


def download_metrics():
    run_ray_cli("rsync-down", CONFIG_PATH, "~/tubetalk-cluster/runs/", "runs")
    return read_metrics(RUN_DIRECTORY)


def check_metrics(rows):
    assert [row["iteration"] for row in rows] == list(range(len(rows)))
    # Every iteration synthesizes the same duration, so a lost or duplicated shard would show.
    assert len({row["spoken_seconds"] for row in rows[2:]}) == 1
    assert rows[-1]["valid_snr"] > rows[0]["valid_snr"]


def check_job_resumes_with_wandb(final_iteration):
    os.environ["WANDB_MODE"] = "offline"
    exit_status, _ = run_driver(
        "--iters",
        final_iteration,
        *RUN_OPTIONS,
        "--resume",
        "--wandb",
        timeout_seconds=CLUSTER_TIMEOUT_SECONDS,
    )
    assert exit_status == 0
    assert read_metrics_on_head()[-1]["iteration"] == final_iteration
    assert run_over_ssh(HEAD_IP, "find tubetalk-cluster/runs -name 'offline-run-*'")


def check_changed_code_reaches_running_workers():
    marker = "# changed after the launch"
    with open("actors/__init__.py", "a") as file:
        print(marker, file=file)
    run_ray_cli("up", "-y", "--no-restart", "--disable-usage-stats", CONFIG_PATH)
    read_command = "cat tubetalk-cluster/actors/__init__.py"
    wait_until(lambda: all(marker in run_over_ssh(host_ip, read_command) for host_ip in HOST_IPS))


def check_driver_rejects_stopped_cluster():
    run_ray_cli("down", "-y", CONFIG_PATH)
    wait_until(lambda: not any(has_ray_processes(host_ip) for host_ip in HOST_IPS))
    exit_status, output = run_driver("--cluster", CONFIG_PATH)
    assert exit_status == 1
    assert "is down" in output


def main():
    launch_cluster()
    check_job_survives_node_failure_and_stops_on_sigterm()
    rows = download_metrics()
    check_metrics(rows)
    check_job_resumes_with_wandb(final_iteration=rows[-1]["iteration"] + 3)
    check_changed_code_reaches_running_workers()
    check_driver_rejects_stopped_cluster()


if __name__ == "__main__":
    main()
