"""Cluster resource queries, and the actors' environment and compilation lock. Imports no torch."""

from typing import Any

import ray
import yaml
from filelock import BaseFileLock, FileLock

from actors.ray_internals import HEAD_CONFIG_PATH
from actors.session import find_cluster_address
from learner.storage.cache_directory import get_cache_directory

# By default glibc returns large blocks to the kernel at once, and the page faults that map them
# again at every step cost more than the arithmetic on them.
MALLOC_VARIABLES = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**30)}


def build_runtime_env(thread_count: int) -> dict[str, Any]:
    """Return the `runtime_env` of an actor whose torch may use `thread_count` threads."""
    thread_variables = {
        "OMP_NUM_THREADS": str(thread_count),
        "OPENBLAS_NUM_THREADS": "1",
        "NUMBA_NUM_THREADS": "1",
    }
    return {"env_vars": MALLOC_VARIABLES | thread_variables | {"TORCH_CPP_LOG_LEVEL": "ERROR"}}


def get_current_node_id() -> str:
    return ray.get_runtime_context().get_node_id()


def get_current_node_cpu_count() -> int:
    node_id = get_current_node_id()
    node = next(node for node in ray.nodes() if node["NodeID"] == node_id)
    return int(node["Resources"].get("CPU", 1))


def get_cpu_node_ids() -> set[str]:
    """Return the IDs of the live nodes that have CPUs."""
    return {
        node["NodeID"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")
    }


def get_max_resource(resource: str) -> float:
    """Return the amount of `resource` ("CPU" or "GPU") that the cluster has or can scale to."""
    current_amount = ray.cluster_resources().get(resource, 0)
    if find_cluster_address() is None or not HEAD_CONFIG_PATH.is_file():
        return current_amount
    config = yaml.safe_load(HEAD_CONFIG_PATH.read_bytes())
    max_workers = config.get("max_workers", 0)
    if config["provider"]["type"] == "local":
        # These nodes report their resources only on joining, so extrapolate from the live ones.
        live_node_count = sum(1 for node in ray.nodes() if node["Alive"])
        return max(current_amount, current_amount * (1 + max_workers) / live_node_count)
    max_amount = 0
    for name, node_type in config["available_node_types"].items():
        max_node_count = node_type.get("max_workers", max_workers)
        if name == config["head_node_type"]:
            max_node_count += 1
        max_amount += max_node_count * node_type.get("resources", {}).get(resource, 0)
    return max(current_amount, max_amount)


def lock_kernel_cache() -> BaseFileLock:
    """Return the lock to hold while compiling. Concurrent compilation can corrupt numba's cache."""
    return FileLock(get_cache_directory() / "compile.lock")
