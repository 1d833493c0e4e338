"""Finding the cluster that `ray up` launched. No provider is contacted."""

import json
import shlex
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from actors import jobs
from tests.helpers.driver_process import PROJECT_ROOT
from trm.errors import InputError

CLOUD_CONFIG_PATH = PROJECT_ROOT / "cluster.yaml"
LAB_CONFIG_PATH = PROJECT_ROOT / "cluster-lab.yaml"


@pytest.fixture
def queried_paths(tmp_path, monkeypatch):
    """Empty the home and temporary directories, and report every queried cluster as up."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    paths = []

    def record_query(path):
        paths.append(path)
        return True

    monkeypatch.setattr(jobs, "is_cluster_up", record_query)
    return paths


def write_gcp_ssh_key(home_directory):
    project_id = jobs.read_cluster_config(CLOUD_CONFIG_PATH)["project_id"]
    (home_directory / ".ssh").mkdir()
    (home_directory / f".ssh/ray-autoscaler_gcp_us-central1_{project_id}_ubuntu_0.pem").touch()


def write_cached_lab_config(temporary_directory):
    config = yaml.safe_load(LAB_CONFIG_PATH.read_text())
    (temporary_directory / "ray-config-0").write_text(json.dumps({"config": config}))


def test_cluster_that_was_never_launched_is_not_queried(queried_paths):
    assert jobs.find_active_cluster_config([PROJECT_ROOT]) is None
    assert queried_paths == []


@pytest.mark.parametrize(
    ("write_launch_files", "expected_path"),
    [(write_gcp_ssh_key, CLOUD_CONFIG_PATH), (write_cached_lab_config, LAB_CONFIG_PATH)],
)
def test_only_the_launched_cluster_is_queried(
    queried_paths, tmp_path, write_launch_files, expected_path
):
    write_launch_files(tmp_path)
    assert jobs.find_active_cluster_config([PROJECT_ROOT]) == expected_path
    assert queried_paths == [expected_path]


@pytest.mark.usefixtures("queried_paths")
def test_two_active_clusters_are_rejected(tmp_path):
    write_gcp_ssh_key(tmp_path)
    write_cached_lab_config(tmp_path)
    with pytest.raises(InputError, match=r"cluster-lab\.yaml and .*cluster\.yaml"):
        jobs.find_active_cluster_config([PROJECT_ROOT])


@pytest.mark.usefixtures("queried_paths")
def test_config_of_another_program_is_ignored(tmp_path):
    write_cached_lab_config(tmp_path)
    shutil.copy(LAB_CONFIG_PATH, tmp_path)
    (tmp_path / "cluster-other.yaml").write_text("kind: Cluster\n")
    assert jobs.find_active_cluster_config([tmp_path]) == tmp_path / LAB_CONFIG_PATH.name


@pytest.mark.parametrize("node_state", ["running", "terminated"])
def test_head_with_a_failed_setup_is_down_only_once_terminated(tmp_path, monkeypatch, node_state):
    """Runs Ray's own command on a state file of its local provider, which uses no network."""
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    config_path = tmp_path / "cluster.yaml"
    provider = {"type": "local", "head_ip": "127.0.0.1", "worker_ips": []}
    config_path.write_text(json.dumps({"cluster_name": "lab", "provider": provider}))
    tags = {"ray-node-type": "head", "ray-node-status": "update-failed"}
    (tmp_path / "ray").mkdir()
    (tmp_path / "ray/cluster-lab.state").write_text(
        json.dumps({"127.0.0.1": {"tags": tags, "state": node_state}})
    )
    if node_state == "terminated":
        assert not jobs.is_cluster_up(config_path)
    else:
        with pytest.raises(InputError, match="is running.*update-failed.*ray down"):
            jobs.is_cluster_up(config_path)


@pytest.mark.parametrize(
    ("config_path", "project_name", "arguments", "expected_key"),
    [
        (CLOUD_CONFIG_PATH, "tubetalk", ["--wandb"], "secret '$key"),
        (LAB_CONFIG_PATH, "tubetalk-cluster", [], "None"),
    ],
)
def test_job_receives_the_wandb_key_only_with_wandb_and_never_in_a_command(
    tmp_path, monkeypatch, config_path, project_name, arguments, expected_key
):
    """Replaces Ray's command line with a head node whose home is `tmp_path`."""
    project_directory = tmp_path / project_name
    project_directory.mkdir()
    (project_directory / "driver.py").write_text(
        "import os; open('key', 'w').write(str(os.environ.get('WANDB_API_KEY')))"
    )
    head_environment = {"HOME": str(tmp_path), "PATH": f"{Path(sys.executable).parent}:/bin"}

    def run_ray_cli(subcommand, _, *operands, capture_output=False):
        assert "secret" not in " ".join(operands)
        if subcommand == "rsync-up":
            source, target = operands
            assert stat.S_IMODE(Path(source).stat().st_mode) == 0o600
            return subprocess.run(["cp", source, target.replace("~", str(tmp_path))])
        job_arguments = shlex.split(operands[0])
        return subprocess.run(job_arguments[job_arguments.index("--") + 1 :], env=head_environment)

    monkeypatch.setattr(jobs, "_run_ray_cli", run_ray_cli)
    monkeypatch.setenv("WANDB_API_KEY", "secret '$key")
    assert jobs.submit_job(config_path, arguments) == 0
    assert (project_directory / "key").read_text() == expected_key
    assert list(tmp_path.iterdir()) == [project_directory]
