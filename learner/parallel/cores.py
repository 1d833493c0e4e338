"""The number of CPU cores that this process may use."""

import os


def count_affinity_cores() -> int:
    """Return an upper bound on `count_available_cores`, without its 0.1 s import of joblib."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def count_available_cores() -> int:
    """Return the core count within the CPU affinity, the cgroup quota and any SLURM allocation."""
    import joblib

    core_count = joblib.cpu_count()
    # SLURM restricts the affinity only if its administrator has enabled a task plugin.
    allocation = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    return min(core_count, int(allocation)) if allocation else core_count
