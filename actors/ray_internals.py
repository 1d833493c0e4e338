"""Every use of Ray's private APIs and undocumented files. Check these when upgrading Ray.

Ray is imported inside the functions, because this module is used before `ray_session` has set
the environment variables that Ray reads on import.
"""

import json
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

if TYPE_CHECKING:
    from ray import ObjectRef
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

# The `ray` command of this interpreter, which works even if its scripts are not on PATH.
RAY_CLI_COMMAND = (sys.executable, "-m", "ray.scripts.scripts")
# Where `ray up` copies the cluster config on the head node.
HEAD_CONFIG_PATH = Path.home() / "ray_bootstrap_config.yaml"
# The longest socket path that Ray creates in its temporary directory, with a 7-digit process ID.
LONGEST_SOCKET_SUFFIX = (
    "/ray/session_2000-01-01_00-00-00_000000_4194304/sockets/dash_TaskEventsHead"
)
MAX_SOCKET_PATH_BYTES = 103 if sys.platform == "darwin" else 107
MAX_TEMPORARY_DIRECTORY_BYTES = MAX_SOCKET_PATH_BYTES - len(LONGEST_SOCKET_SUFFIX)
# What `ray get-head-ip` prints for a running head node that is not `up-to-date`.
HEAD_STATE_PATTERN = re.compile(r"Head node \(.*\) is in state ([\w-]+)")


def get_temporary_directory() -> str:
    """Return the parent of the `ray` directory, as `get_default_system_temp_dir` in Ray does."""
    if "RAY_TMPDIR" in os.environ:
        return os.environ["RAY_TMPDIR"]
    if sys.platform == "linux":
        return os.environ.get("TMPDIR", "/tmp")
    return "/tmp" if sys.platform == "darwin" else tempfile.gettempdir()


def get_cluster_address_path() -> Path:
    """Return the file in which `ray start` records its `host:port`. It may be stale or absent."""
    return Path(get_temporary_directory(), "ray", "ray_current_cluster")


def get_system_memory_bytes() -> int:
    """Return the memory of this machine or container, which limits the object store's size."""
    from ray._common.utils import get_system_memory

    return get_system_memory()


def terminate_worker_nodes() -> None:
    """On the head node, terminate every worker node. The autoscaler then sets up new ones.

    The cluster configs call this during `ray up`, which uploads changed code to the head only.
    """
    from ray.autoscaler._private.providers import _get_node_provider
    from ray.autoscaler.tags import NODE_KIND_WORKER, TAG_RAY_NODE_KIND

    config = yaml.safe_load(HEAD_CONFIG_PATH.read_bytes())
    provider = _get_node_provider(config["provider"], config["cluster_name"])
    provider.terminate_nodes(provider.non_terminated_nodes({TAG_RAY_NODE_KIND: NODE_KIND_WORKER}))


def iterate_cached_cluster_configs() -> Iterator[dict[str, Any]]:
    """Yield the cluster configs that `ray up` has cached in the temporary directory."""
    for path in Path(tempfile.gettempdir()).glob("ray-config-*"):
        try:
            yield json.loads(path.read_bytes())["config"]
        except (OSError, ValueError, KeyError):
            continue


def has_gcp_ssh_key(project_id: str) -> bool:
    """Return whether `ray up` has generated an SSH key for this Google Cloud project."""
    return any(Path.home().glob(f".ssh/ray-autoscaler_gcp_*_{project_id}_*"))


def make_node_affinity(node_id: str, reserved_cpus: float) -> "NodeAffinitySchedulingStrategy":
    """Return a strategy that prefers `node_id`, and uses another node if it is dead or full.

    An actor with `reserved_cpus=0` always fits, and is bound to the node: Ray would ignore a soft
    affinity for it, and choose a node at random.
    """
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    if reserved_cpus == 0:
        return NodeAffinitySchedulingStrategy(node_id, soft=False)
    return NodeAffinitySchedulingStrategy(node_id, soft=True, _spill_on_unavailable=True)


def get_ready_ref(actor: Any) -> "ObjectRef[bool]":
    """Return a reference that resolves once `actor` is scheduled and constructed."""
    return actor.__ray_ready__.remote()


def set_process_title(title: str) -> None:
    """Set the title that `ps` and the dashboard's Cluster tab show for this process."""
    from ray._raylet import setproctitle  # type: ignore[attr-defined]

    setproctitle(title)
