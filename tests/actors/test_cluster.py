"""The cluster configs, an SSH cluster, the autoscaler and Prometheus."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import sysconfig
import tomllib
import urllib.parse
import urllib.request
from pathlib import Path

import psutil
import pytest
import yaml

from tests.helpers.driver_process import (
    PROJECT_ROOT,
    SMALL_MODEL_OPTIONS,
    read_metrics,
    run_driver,
    start_driver,
    start_process,
)

CONFIG_NAMES = ("cluster.yaml", "cluster-lab.yaml")
# Runs in a subprocess, because Ray reads its environment variables on the first import.
PREPARE_CONFIG_SCRIPT = """
import json, sys, yaml
from ray.autoscaler._private import util
config = util.prepare_config(yaml.safe_load(open(sys.argv[1])))
util.validate_config(config)
print(json.dumps(config))
"""
PROMETHEUS_PORT = 9090
EXPECTED_METRICS = {
    "ray_tubetalk_valid_snr",
    "ray_tubetalk_steps_per_second",
    "ray_tubetalk_spoken_per_second",
    "ray_tubetalk_queue_depth",
    "ray_tubetalk_replay_pairs",
    "ray_tubetalk_replay_age",
    "ray_tubetalk_spectrogram_loss",
}

requires_root = pytest.mark.skipif(
    sys.platform != "linux" or os.geteuid() != 0, reason="needs root on Linux, for namespaces"
)


def read_config(name):
    return yaml.safe_load((PROJECT_ROOT / name).read_text())


@pytest.fixture
def environment_scripts_on_path(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pytest.mark.parametrize("name", CONFIG_NAMES)
def test_ray_accepts_config_and_adds_no_default_commands(name):
    command = [sys.executable, "-c", PREPARE_CONFIG_SCRIPT, name]
    prepared_config = subprocess.check_output(command, cwd=PROJECT_ROOT, text=True, timeout=120)
    assert "0.0.0.0" not in prepared_config
    assert "ray-wheels" not in prepared_config
    assert "--dashboard-host=127.0.0.1" in prepared_config


@pytest.mark.parametrize("name", CONFIG_NAMES)
def test_config_mounts_every_package_and_only_existing_files(name):
    sources = set(read_config(name)["file_mounts"].values())
    packages = {path.parent.name for path in PROJECT_ROOT.glob("*/__init__.py")}
    assert packages - {"tests", "benchmarks"} <= sources
    assert [source for source in sources if not (PROJECT_ROOT / source).exists()] == []


def test_cloud_head_declares_its_gpus_and_installs_a_torch_build_for_them():
    config = read_config("cluster.yaml")
    head = config["available_node_types"][config["head_node_type"]]
    (accelerator,) = head["node_config"]["guestAccelerators"]
    assert accelerator["acceleratorCount"] == head["resources"]["GPU"]
    assert accelerator["acceleratorType"] == "nvidia-tesla-v100"
    assert any(re.search("torch==.*cu126", line) for line in config["head_setup_commands"])


@pytest.mark.parametrize(
    ("name", "expected_calls"),
    [
        ("cluster.yaml", ["check_cuda()", "terminate_worker_nodes()"]),
        ("cluster-lab.yaml", ["terminate_worker_nodes()"]),
    ],
)
def test_head_setup_calls_existing_functions(name, expected_calls):
    commands = read_config(name)["head_setup_commands"]
    scripts = [shlex.split(line)[2] for line in commands if line.startswith("python -c")]
    for script, expected_call in zip(scripts, expected_calls, strict=True):
        import_statement, _, call = script.partition("; ")
        namespace = {}
        exec(import_statement, namespace)
        assert call == expected_call
        assert callable(namespace[call.removesuffix("()")])


@pytest.mark.parametrize("name", ["cluster.yaml", "cluster-lab.yaml"])
def test_head_installs_the_extras_of_every_guide(name):
    commands = "\n".join(read_config(name)["head_setup_commands"])
    extras = set(re.search(r"tubetalk[\w-]*\[(.*?)\]", commands)[1].split(","))
    project = tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text())["project"]
    assert {"align", "teachers"} <= extras <= project["optional-dependencies"].keys()


def test_preempted_cloud_workers_are_deleted_with_their_disks():
    node_config = read_config("cluster.yaml")["available_node_types"]["synth"]["node_config"]
    assert node_config["scheduling"]["provisioningModel"] == "SPOT"
    assert node_config["scheduling"]["instanceTerminationAction"] == "DELETE"
    assert all(disk["autoDelete"] for disk in node_config["disks"])


def test_failed_grafana_download_does_not_fail_the_setup_and_is_retried(tmp_path):
    commands = read_config("cluster.yaml")["head_setup_commands"]
    (command,) = (line for line in commands if "grafana" in line)
    (tmp_path / "release/bin").mkdir(parents=True)

    def run_with_curl(curl_body):
        script = f"curl() {{ {curl_body}; }}; {command}"
        subprocess.run(["bash", "-c", script], env=os.environ | {"HOME": str(tmp_path)}, check=True)

    run_with_curl("return 22")
    assert not (tmp_path / "grafana").exists()
    run_with_curl("tar -cz -C ~ release")
    assert (tmp_path / "grafana/bin").is_dir()


@pytest.mark.slow
@pytest.mark.timeout(1600)
@requires_root
@pytest.mark.usefixtures("environment_scripts_on_path")
def test_ssh_cluster_from_ray_up_to_ray_down(tmp_path):
    if not (Path("/usr/sbin/sshd").exists() and shutil.which("rsync")):
        pytest.skip("needs sshd and rsync")
    project_copy = tmp_path / "project"
    shutil.copytree(
        PROJECT_ROOT, project_copy, ignore=shutil.ignore_patterns(".*", "runs", "*.egg-info")
    )
    command = [
        PROJECT_ROOT / "tests/helpers/ssh_hosts.sh",
        tmp_path,
        sysconfig.get_path("purelib"),
        os.path.realpath(sys.executable),
        *("python", "-m", "tests.actors.ssh_cluster_scenario"),
    ]
    subprocess.run(command, cwd=project_copy, check=True, timeout=1500)


@pytest.mark.slow
@pytest.mark.timeout(1200)
@requires_root
@pytest.mark.usefixtures("environment_scripts_on_path")
def test_autoscaler_adds_nodes_for_synthesis_actors_up_to_its_limit(
    clips_directory, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    ready_path = tmp_path / "cluster-ready"
    run_directory = tmp_path / "run"
    # Ray's test cluster calls `ray stop`, which kills by name, so it gets its own PID namespace.
    command = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    command += [sys.executable, "-m", "tests.helpers.autoscaling_cluster", ready_path]
    options = ("--data", clips_directory, "--out", run_directory, "--iters", 9999)
    options += tuple(SMALL_MODEL_OPTIONS)

    with start_process(*command, cwd=PROJECT_ROOT, stdin=subprocess.PIPE) as cluster:
        with cluster.process.stdin:  # The cluster runs until its stdin is closed.
            cluster.wait_until(ready_path.exists)
            (init_process,) = psutil.Process(cluster.pid).children()
            prefix = ("nsenter", "--pid", "--mount", "--target", init_process.pid)

            exit_status, output = run_driver(*options, "--synth-actors", 9, command_prefix=prefix)
            assert exit_status == 1
            assert "need 8.5 CPU, and there can be at most 5" in output

            with start_driver(*options, "--synth-actors", 5, command_prefix=prefix) as driver:
                driver.wait_for_iteration(run_directory, 1)
                driver.wait_until(
                    lambda: read_metrics(run_directory)[-1]["synth_actors"] == 5,
                    timeout_seconds=300,
                )


def query_prometheus():
    """Return the current value of each tubetalk metric, or None until all expected ones exist."""
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", PROMETHEUS_PORT)) != 0:
            return None
    query = urllib.parse.quote('{__name__=~"ray_tubetalk.*"}')
    url = f"http://127.0.0.1:{PROMETHEUS_PORT}/api/v1/query?query={query}"
    with urllib.request.urlopen(url, timeout=30) as response:
        series = json.load(response)["data"]["result"]
    values = {row["metric"]["__name__"]: float(row["value"][1]) for row in series}
    return values if EXPECTED_METRICS <= values.keys() else None


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.skipif(not shutil.which("prometheus"), reason="needs Prometheus")
def test_prometheus_command_of_cloud_head_collects_run_metrics(clips_directory, tmp_path):
    start_commands = read_config("cluster.yaml")["head_start_ray_commands"]
    (line,) = (line for line in start_commands if line.startswith("setsid -f prometheus"))
    foreground_line = line.removeprefix("setsid -f ").partition(">")[0]
    prometheus_command = shlex.split(foreground_line.replace("$HOME", str(tmp_path)))
    run_directory = tmp_path / "run"
    options = ("--data", clips_directory, "--out", run_directory, "--iters", 9999)

    with start_driver(*options, *SMALL_MODEL_OPTIONS) as driver:
        driver.wait_for_iteration(run_directory, 1)
        (tmp_path / ".ray").mkdir()
        (tmp_path / ".ray/auth_token").symlink_to(Path.home() / ".ray/auth_token")
        shutil.copy(PROJECT_ROOT / "prometheus.yml", tmp_path / ".ray")
        with start_process(*prometheus_command) as prometheus:
            driver.wait_for_iteration(run_directory, 3)
            values = prometheus.wait_until(query_prometheus, timeout_seconds=120)

    logged_snrs = [row["valid_snr"] for row in read_metrics(run_directory)]
    assert min(abs(snr - values["ray_tubetalk_valid_snr"]) for snr in logged_snrs) < 1e-4


def test_head_setup_terminates_workers_and_keeps_the_head(tmp_path):
    """Runs the set-up command on a state file of Ray's local provider, which uses no network."""
    provider = {"type": "local", "head_ip": "127.0.0.1", "worker_ips": ["127.0.0.2"]}
    config = {"cluster_name": "lab", "provider": provider}
    (tmp_path / "ray_bootstrap_config.yaml").write_text(json.dumps(config))
    nodes = {
        ip: {"tags": {"ray-node-type": kind}, "state": "running"}
        for ip, kind in [("127.0.0.1", "head"), ("127.0.0.2", "worker")]
    }
    state_path = tmp_path / "ray/cluster-lab.state"
    state_path.parent.mkdir()
    state_path.write_text(json.dumps(nodes))
    *_, line = read_config("cluster-lab.yaml")["head_setup_commands"]
    environment = os.environ | {"HOME": str(tmp_path), "RAY_TMPDIR": str(tmp_path)}
    command = [sys.executable, *shlex.split(line)[1:]]
    subprocess.run(command, cwd=PROJECT_ROOT, env=environment, check=True, timeout=120)
    states = {ip: node["state"] for ip, node in json.loads(state_path.read_text()).items()}
    assert states == {"127.0.0.1": "running", "127.0.0.2": "terminated"}
