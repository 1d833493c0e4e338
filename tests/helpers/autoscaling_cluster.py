"""Runs Ray's autoscaler with fake nodes: a head with 1 CPU, and up to two workers with 2 each.

Usage, in new mount and PID namespaces: python -m tests.helpers.autoscaling_cluster READY_PATH
It creates READY_PATH once the cluster is up, and exits when stdin is closed.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from ray.autoscaler._private import fake_multi_node
from ray.cluster_utils import AutoscalingCluster

PROVIDER_TEMPLATE = {
    "cluster_name": "fake",
    "max_workers": 2,
    "head_node_type": "ray.head.default",
    "auth": {},
    "provider": {
        "type": "fake_multinode",
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
    },
    "file_mounts": {},
    "cluster_synced_files": [],
    "idle_timeout_minutes": 5,
    "upscaling_speed": 1,
    "initialization_commands": [],
    "setup_commands": [],
    "head_setup_commands": [],
    "worker_setup_commands": [],
    "head_start_ray_commands": [],
    "worker_start_ray_commands": [],
}
WORKER_NODE_TYPES = {
    "synth": {"resources": {"CPU": 2}, "node_config": {}, "min_workers": 0, "max_workers": 2}
}


def mount_provider_template():
    """Add the fake provider's template, which Ray's wheel lacks, in this mount namespace only."""
    (package_directory,) = fake_multi_node.__path__
    package_copy = shutil.copytree(package_directory, Path.home() / "fake_multi_node")
    (package_copy / "example.yaml").write_text(json.dumps(PROVIDER_TEMPLATE))
    subprocess.run(["mount", "--bind", package_copy, package_directory], check=True, timeout=30)


def main():
    mount_provider_template()
    cluster = AutoscalingCluster(
        {"CPU": 1}, WORKER_NODE_TYPES, autoscaler_v2=True, enable_token_auth=False
    )
    # `ray up` writes this file on the head node.
    (Path.home() / "ray_bootstrap_config.yaml").write_text(json.dumps(cluster._config))
    cluster.start()
    Path(sys.argv[1]).touch()
    sys.stdin.read()


if __name__ == "__main__":
    main()
