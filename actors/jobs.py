"""Finding a cluster that `ray up` launched from this machine, and submitting a run to it."""

import logging
import os
import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from actors import ray_internals
from trm.errors import InputError

logger = logging.getLogger(__name__)

HEAD_DASHBOARD_URL = "http://127.0.0.1:8265"
DEFAULT_PROJECT_DIRECTORY = "~/tubetalk"
CONFIG_PATTERN = "cluster*.yaml"
WANDB_VARIABLES = ("WANDB_API_KEY", "WANDB_BASE_URL", "WANDB_ENTITY", "WANDB_MODE", "WANDB_PROJECT")


def read_cluster_config(path: Path) -> dict[str, Any]:
    """Return the `provider` section of a Ray cluster config, plus its `cluster_name`."""
    try:
        return _get_cluster_identity(yaml.safe_load(path.read_bytes()))
    except (OSError, yaml.YAMLError, KeyError, TypeError) as error:
        raise InputError(f"{path}: is not a Ray cluster config ({error})") from None


def is_cluster_up(config_path: Path) -> bool:
    """Query the cluster's provider for a head node. This contacts the provider.

    Raises InputError if the query fails, or if the head node is running but not ready.
    """
    result = _run_ray_cli("get-head-ip", str(config_path), capture_output=True)
    if result.returncode == 0:
        return True
    # Ray also reports a head node as "not found!" while its set-up is running or has failed.
    if match := ray_internals.HEAD_STATE_PATTERN.search(result.stdout + result.stderr):
        raise InputError(
            f"{config_path}: the head node is running, and a cloud bills for it, but its set-up "
            f"is in state {match[1]}: let ray up finish or run it again, or stop the cluster "
            "with ray down; pass `local` to train on this machine"
        )
    if "not found!" in result.stderr:
        return False
    raise InputError(
        f"{config_path}: cannot tell if this cluster is up ({_get_last_output_line(result)}); "
        "pass `local` to train on this machine"
    )


def find_active_cluster_config(directories: Iterable[Path]) -> Path | None:
    """Return the `cluster*.yaml` in `directories` whose cluster is up, or None.

    Only the providers of clusters that were launched from this machine are contacted.
    """
    config_paths: set[Path] = set()
    for directory in directories:
        config_paths.update(path.resolve() for path in directory.glob(CONFIG_PATTERN))
    active_paths = []
    for path in sorted(config_paths):
        try:
            identity = read_cluster_config(path)
        except InputError:  # The file belongs to another program.
            continue
        if not _was_launched(identity):
            continue
        if is_cluster_up(path):
            active_paths.append(path)
        else:
            logger.info("The cluster of %s is down.", path.name)
    if len(active_paths) > 1:
        names = " and ".join(map(str, active_paths))
        raise InputError(f"more than one cluster is up ({names}): select one with `cluster`")
    return active_paths[0] if active_paths else None


def submit_job(config_path: Path, driver_arguments: Sequence[str]) -> int:
    """Run `driver.py` on the head node as a Ray job, stream its log, and return its exit status.

    A KeyboardInterrupt stops the job and is raised again.
    """
    job_id = time.strftime("tubetalk-%Y%m%d-%H%M%S")
    project_directory = get_project_directory(config_path)
    logger.info(
        "Training on the cluster of %s, as job %s. Pass `local` to train on this machine instead.",
        config_path.name,
        job_id,
    )
    logger.info(
        "Paths are on the head node, relative to %s. If the connection is lost, the job continues. "
        'To follow it again:\n  ray exec %s "ray job logs --follow %s"',
        project_directory,
        shlex.quote(str(config_path)),
        job_id,
    )
    commands = [f"cd {project_directory}"]
    variables = {name: os.environ[name] for name in WANDB_VARIABLES if name in os.environ}
    if variables and "--wandb" in driver_arguments:
        remote_path = f"~/.{job_id}.env"
        _upload_variables(config_path, variables, remote_path)
        commands = [f"source {remote_path}", f"rm {remote_path}", *commands]
    entrypoint = " && ".join(
        [*commands, f"exec python -u driver.py {shlex.join(driver_arguments)}"]
    )
    try:
        return _run_job_command(
            config_path, "submit", "--submission-id", job_id, "--", "bash", "-c", entrypoint
        )
    except KeyboardInterrupt:
        _run_job_command(config_path, "stop", job_id)
        raise


def get_project_directory(config_path: Path) -> str:
    """Return the directory on the head node to which the config's `file_mounts` copy driver.py."""
    file_mounts = yaml.safe_load(config_path.read_bytes()).get("file_mounts") or {}
    for remote_path in map(PurePosixPath, file_mounts):
        if remote_path.name == "driver.py":
            return str(remote_path.parent)
    return DEFAULT_PROJECT_DIRECTORY


def _upload_variables(config_path: Path, variables: Mapping[str, str], remote_path: str) -> None:
    """Write a shell script that exports `variables` to the head node, readable by its owner only.

    Secrets in a job's command line or `runtime_env` would show in `ps`, logs and the dashboard.
    """
    script = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
    with tempfile.NamedTemporaryFile() as file:  # mode 0600, which rsync preserves
        file.write(script.encode())
        file.flush()
        result = _run_ray_cli(
            "rsync-up", str(config_path), file.name, remote_path, capture_output=True
        )
    if result.returncode != 0:
        raise InputError(
            f"{config_path}: cannot copy {', '.join(variables)} to the head node "
            f"({_get_last_output_line(result)})"
        )


def _get_last_output_line(result: subprocess.CompletedProcess[str]) -> str:
    return (result.stderr.strip() or result.stdout.strip()).rpartition("\n")[2]


def _get_cluster_identity(config: dict[str, Any]) -> dict[str, Any]:
    return {"cluster_name": config["cluster_name"], **config["provider"]}


def _was_launched(identity: dict[str, Any]) -> bool:
    """Return whether `ray up` has written local files for this cluster. Uses no network."""
    # The SSH key survives a reboot, which may clear the cached configs.
    if identity.get("type") == "gcp":
        if ray_internals.has_gcp_ssh_key(str(identity.get("project_id"))):
            return True
    identity_keys = ("cluster_name", "project_id", "head_ip")
    for cached_config in ray_internals.iterate_cached_cluster_configs():
        cached_identity = _get_cluster_identity(cached_config)
        if all(cached_identity.get(key) == identity.get(key) for key in identity_keys):
            return True
    return False


def _run_job_command(config_path: Path, subcommand: str, *arguments: str) -> int:
    """Run `ray job SUBCOMMAND` on the head node, and return its exit status."""
    command = shlex.join(["ray", "job", subcommand, "--address", HEAD_DASHBOARD_URL, *arguments])
    return _run_ray_cli("exec", str(config_path), command).returncode


def _run_ray_cli(*arguments: str, capture_output: bool = False) -> subprocess.CompletedProcess[str]:
    # A subprocess, because Ray reads its environment variables on import and a local run, which
    # sets them, may follow in this process.
    return subprocess.run(
        [*ray_internals.RAY_CLI_COMMAND, *arguments],
        env=os.environ | {"RAY_USAGE_STATS_ENABLED": "0"},
        stdin=subprocess.DEVNULL,
        capture_output=capture_output,
        text=True,
    )
