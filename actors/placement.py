"""Allocating a cluster's CPUs and GPUs to actors, and rejecting requests that cannot fit."""

import logging
import os
import sys
import time
from dataclasses import dataclass

import ray
import torch

from actors.resources import get_cpu_node_ids, get_current_node_cpu_count, get_max_resource
from actors.session import find_cluster_address
from learner.config import HardwareResources, RuntimeConfig
from learner.nn.precision import CUDA_INSTALL_ADVICE
from learner.training.errors import WorkerError
from trm.errors import InputError

logger = logging.getLogger(__name__)

DEFAULT_CPU_WORLD_SIZE = 2
MAX_THREADS_PER_GPU_RANK = 2
# The ranks reserve at most this fraction of their node's CPUs, so that synthesis actors fit too.
RANK_CPU_FRACTION = 0.5
MIN_CPUS_PER_RANK = 0.25
# On a cluster, whole CPUs tell the autoscaler how many nodes to add.
CLUSTER_CPUS_PER_SYNTHESIS_ACTOR = 1.0
LOCAL_CPUS_PER_SYNTHESIS_ACTOR = 0.1
# The time that nodes unknown to the autoscaler get to join before a request is rejected.
NODE_JOIN_TIMEOUT_SECONDS = 30
# A batch script sets this to the number of nodes that it starts, and the driver waits for them.
NODE_COUNT_VARIABLE = "TUBETALK_NODE_COUNT"
NODE_STARTUP_TIMEOUT_SECONDS = 300
POLL_INTERVAL_SECONDS = 1
RESOURCE_TOLERANCE = 1e-6  # for rounding in sums of fractional CPUs


@dataclass(frozen=True)
class Placement:
    """The number of ranks, and the Ray resources that each actor reserves."""

    hardware: HardwareResources
    world_size: int
    threads_per_rank: int
    cpus_per_rank: float
    cpus_per_synthesis_actor: float
    """The first synthesis actor is an exception: it reserves nothing, so it always fits."""

    @property
    def gpus_per_rank(self) -> int:
        return 1 if self.hardware.gpu_count else 0

    def describe_ranks(self) -> str:
        if self.gpus_per_rank:
            device = "a GPU"
        elif self.threads_per_rank == 1:
            device = "a core"
        else:
            device = f"{self.threads_per_rank} CPU threads"
        return f"Trainer: {self.world_size} ranks, each with {device}"


def plan_placement(runtime: RuntimeConfig) -> Placement:
    """Plan one rank for each GPU or, without GPUs, split this node's cores between the ranks.

    Raises InputError if the cluster cannot provide the resources, even after scaling up.
    """
    is_cluster = find_cluster_address() is not None
    if is_cluster:
        _wait_for_nodes(int(os.environ.get(NODE_COUNT_VARIABLE, 0)))
    hardware = HardwareResources(
        gpu_count=_count_usable_gpus(is_cluster), core_count=get_current_node_cpu_count()
    )
    core_count = hardware.core_count
    world_size = runtime.world_size or hardware.gpu_count or _count_cpu_ranks(core_count)
    thread_count = max(1, core_count // world_size)
    if hardware.gpu_count:
        thread_count = min(thread_count, MAX_THREADS_PER_GPU_RANK)
    cpus_per_rank = min(thread_count, RANK_CPU_FRACTION * core_count / world_size)
    placement = Placement(
        hardware=hardware,
        world_size=world_size,
        threads_per_rank=thread_count,
        cpus_per_rank=max(MIN_CPUS_PER_RANK, cpus_per_rank),
        cpus_per_synthesis_actor=(
            CLUSTER_CPUS_PER_SYNTHESIS_ACTOR if is_cluster else LOCAL_CPUS_PER_SYNTHESIS_ACTOR
        ),
    )
    _check_capacity(
        placement,
        synthesis_actor_count=runtime.synthesis_worker_count or 1,
        timeout_seconds=NODE_JOIN_TIMEOUT_SECONDS if is_cluster else 0,
    )
    return placement


def _wait_for_nodes(expected_count: int) -> None:
    deadline = time.monotonic() + NODE_STARTUP_TIMEOUT_SECONDS
    while (node_count := len(get_cpu_node_ids())) < expected_count:
        if time.monotonic() >= deadline:
            raise WorkerError(
                f"only {node_count} of {NODE_COUNT_VARIABLE}={expected_count} nodes joined the "
                f"cluster within {NODE_STARTUP_TIMEOUT_SECONDS} s"
            )
        time.sleep(POLL_INTERVAL_SECONDS)


def _count_cpu_ranks(core_count: int) -> int:
    # One rank needs no process group. torch's Windows build has no libuv store, and its gloo
    # backend often finds no network device.
    return 1 if sys.platform == "win32" else min(DEFAULT_CPU_WORLD_SIZE, core_count)


def _count_usable_gpus(is_cluster: bool) -> int:
    if sys.platform == "darwin":  # Ray counts the Apple GPU, which training does not support.
        return 0
    gpu_count = int(ray.cluster_resources().get("GPU", 0))
    if gpu_count == 0 or torch.backends.cuda.is_built():
        return gpu_count
    if is_cluster:
        raise InputError(
            f"the cluster has {gpu_count} GPU(s), but this torch build has no CUDA. "
            f"{CUDA_INSTALL_ADVICE}"
        )
    logger.warning("This torch build has no CUDA, so the GPU is not used. %s", CUDA_INSTALL_ADVICE)
    return 0


def _check_capacity(
    placement: Placement, synthesis_actor_count: int, timeout_seconds: float
) -> None:
    """Wait until the cluster's maximum size fits all actors, or raise InputError on timeout."""
    synthesis_cpus = (synthesis_actor_count - 1) * placement.cpus_per_synthesis_actor
    required_amounts = {
        "GPU": placement.world_size * placement.gpus_per_rank,
        "CPU": placement.world_size * placement.cpus_per_rank + synthesis_cpus,
    }
    deadline = time.monotonic() + timeout_seconds
    for resource, required_amount in required_amounts.items():
        while required_amount > (max_amount := get_max_resource(resource)) + RESOURCE_TOLERANCE:
            if time.monotonic() >= deadline:
                raise InputError(
                    f"{placement.world_size} ranks and {synthesis_actor_count} synthesis actors "
                    f"need {required_amount:g} {resource}, and there can be at most "
                    f"{max_amount:g}: lower `ranks` or `synth_actors`"
                )
            time.sleep(POLL_INTERVAL_SECONDS)
