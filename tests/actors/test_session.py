"""The choice and sizing of a Ray session on each platform. No Ray process is started."""

import json
import os
import socket
import subprocess
import sys

import pytest

from actors import ray_internals, session
from tests.helpers.driver_process import PROJECT_ROOT
from trm.errors import InputError

# Runs in a subprocess, because Ray reads its environment variables on the first import.
PLATFORM_SCRIPT = """
import json, os, sys
from unittest import mock
from actors import ray_internals, session

session.configure_ray_environment(is_local=True)
import ray
from ray._common.utils import get_ray_address_file
from ray._private.services import determine_plasma_store_config
from actors import placement
from learner.config import RuntimeConfig

def plan_placement(gpu_count):
    with (
        mock.patch.object(ray, "cluster_resources", lambda: {"CPU": 8, "GPU": gpu_count}),
        mock.patch.object(placement, "get_current_node_cpu_count", lambda: 8),
        mock.patch.object(placement, "logger") as logger,
    ):
        plan = placement.plan_placement(RuntimeConfig())
    return {"world_size": plan.world_size, "has_warning": logger.warning.called}

def start_session(**init_options):
    with mock.patch.object(ray, "init", **init_options) as init, mock.patch.object(ray, "shutdown"):
        with session.ray_session(0, force_local=True):
            return [*init.call_args.args, init.call_args.kwargs["num_cpus"],
                    session.find_cluster_address()]

results = {}
with mock.patch.dict(os.environ, RAY_ADDRESS="127.0.0.1:6379", SLURM_CPUS_PER_TASK="1"):
    results["forced_local"] = start_session()
try:
    start_session(side_effect=Exception("The current node timed out."))
except Exception as error:
    results["startup_error"] = f"{type(error).__name__}: {error}"

del os.environ["RAY_TMPDIR"]
for platform in ("linux", "darwin", "win32"):
    with mock.patch.object(sys, "platform", platform):
        paths = [str(ray_internals.get_cluster_address_path()), get_ray_address_file(None)]
        plan = plan_placement(gpu_count=int(platform == "darwin"))
        results[platform] = {"address_paths": paths} | plan

with (
    mock.patch.object(sys, "platform", "darwin"),
    mock.patch("ray._common.utils.get_system_memory", lambda: 16 * 2**30),
):
    results["macos_store_bytes"] = [
        determine_plasma_store_config(session.compute_object_store_bytes(size), "/tmp")[-1]
        for size in (14 * 10**8, 10**11)
    ]
print(json.dumps(results))
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="simulates platforms on Linux")


@pytest.fixture(scope="module")
def platform_results(tmp_path_factory):
    environment = os.environ | {"TMPDIR": str(tmp_path_factory.mktemp("tmp"))}
    output = subprocess.check_output(
        [sys.executable, "-c", PLATFORM_SCRIPT], cwd=PROJECT_ROOT, env=environment, timeout=280
    )
    return json.loads(output)


@pytest.mark.parametrize("platform", ["linux", "darwin", "win32"])
def test_cluster_address_is_read_where_ray_writes_it(platform_results, platform):
    path, expected_path = platform_results[platform]["address_paths"]
    assert path == expected_path


def test_windows_defaults_to_one_rank(platform_results):
    assert platform_results["win32"]["world_size"] == 1
    assert platform_results["linux"]["world_size"] == 2


def test_apple_gpu_is_ignored_without_cuda_advice(platform_results):
    assert platform_results["darwin"]["world_size"] == 2
    assert not platform_results["darwin"]["has_warning"]


def test_macos_accepts_the_object_store_for_ljspeech_and_larger_corpora(platform_results):
    assert platform_results["macos_store_bytes"] == [47 * 10**8, 8 * 2**30]


def test_forced_local_session_ignores_ray_address_and_uses_the_allocated_cores(platform_results):
    assert platform_results["forced_local"] == ["local", 1, None]


def test_startup_failure_is_a_worker_error(platform_results):
    assert platform_results["startup_error"].startswith("WorkerError: Ray failed to start (The cur")


def test_only_a_live_cluster_of_this_user_is_found(tmp_path, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    address_path = ray_internals.get_cluster_address_path()
    address_path.parent.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        address_path.write_text(address)
        assert session.find_cluster_address() == address
        with monkeypatch.context() as patch:
            patch.setattr(os, "getuid", lambda: address_path.stat().st_uid + 1)
            assert session.find_cluster_address() is None
    assert session.find_cluster_address() is None


def test_tmpdir_is_replaced_only_if_socket_paths_would_be_too_long(monkeypatch):
    monkeypatch.delenv("RAY_TMPDIR", raising=False)
    max_length = ray_internals.MAX_TEMPORARY_DIRECTORY_BYTES
    longest_directory = "/".ljust(max_length, "a")
    monkeypatch.setenv("TMPDIR", longest_directory)
    assert session.select_temporary_directory() == longest_directory
    monkeypatch.setenv("TMPDIR", longest_directory[:-1] + "é")  # one byte longer
    assert session.select_temporary_directory() == "/tmp"
    monkeypatch.setenv("RAY_TMPDIR", longest_directory + "a")
    with pytest.raises(InputError, match=f"RAY_TMPDIR=.*{max_length} bytes"):
        session.select_temporary_directory()
