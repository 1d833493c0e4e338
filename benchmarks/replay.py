"""Measure the throughput of 1, 2 and 4 replay shards, each on its own test host.

Usage, as root on Linux with sshd installed: python benchmarks/replay.py

The hosts are network namespaces without an uplink, from tests/helpers/ssh_hosts.sh. Every shard has
the load of one GPU rank of `imitate`, without pauses: in each round it drops old rows, stores new
ones that arrive from another host, and serves a sample to a process on its own host. The hosts
share this machine's cores, so the figures for each CPU-second are the ones that scale.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from actors.ray_internals import RAY_CLI_COMMAND
from learner.config import BYTES_PER_MEGABYTE, ReplayConfig
from learner.processes.tube import make_babble_requests, synthesize_requests
from learner.simulation.records import encode_requests

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
HEAD_IP = "10.77.0.1"
HEAD_ADDRESS = f"{HEAD_IP}:6379"
WORKER_IPS = ("10.77.0.11", "10.77.0.12", "10.77.0.13")
SHARD_COUNTS = (1, 2, 4)
# One round of one GPU rank of `imitate`.
STORED_ROW_COUNT = 384
MAX_SERVED_ROW_COUNT = 1280
FRAMES_PER_ROW = 96
WARM_UP_ROUND_COUNT = 8  # brings a shard to 96% of its steady size
RAY_VARIABLES = {"RAY_AUTH_MODE": "disabled", "RAY_USAGE_STATS_ENABLED": "0"}
NODE_OPTIONS = ("--num-cpus=0", f"--object-store-memory={400 * BYTES_PER_MEGABYTE}")
STARTUP_TIMEOUT_SECONDS = 240


class ShardClient:
    """Stands in for a synthesis actor, by repeating one round's results, and for a rank."""

    def __init__(self, results):
        self._results = results

    def produce_results(self):
        return self._results

    def read_sample(self, shard, row_count):
        """Return the sample's size in bytes."""
        import ray

        return ray.get(shard.sample_batch.remote(0, 0, row_count)).nbytes


def start_cluster():
    """Start a Ray node here and on each host. They end with this process's PID namespace."""
    options = {
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.DEVNULL,
        "check": True,
        "timeout": STARTUP_TIMEOUT_SECONDS,
    }
    head_options = ("--head", f"--node-ip-address={HEAD_IP}", "--include-dashboard=false")
    subprocess.run([*RAY_CLI_COMMAND, "start", *head_options, *NODE_OPTIONS], **options)
    ssh_command = ["ssh", "-i", Path.home() / ".ssh/tubetalk-lab"]
    for option in ("StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "LogLevel=ERROR"):
        ssh_command += ["-o", option]
    variables = [f"{name}={value}" for name, value in RAY_VARIABLES.items()]
    start_command = [*variables, "tubetalk-env/bin/ray", "start", f"--address={HEAD_ADDRESS}"]
    # One at a time: a raylet aborts unless its agents start within 15 s.
    for ip in WORKER_IPS:
        subprocess.run([*ssh_command, f"root@{ip}", *start_command, *NODE_OPTIONS], **options)


def get_cluster_cpu_seconds():
    """Return the CPU time of all hosts' processes, which are all that this PID namespace shows."""
    total_seconds = 0.0
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total_seconds += times.user + times.system
    return total_seconds


def read_clocks(shards):
    """Return wall-clock time, the shards' CPU time and the cluster's CPU time, in seconds."""
    import ray

    refs = [shard.__ray_call__.remote(lambda _: time.process_time()) for shard in shards]
    shard_seconds = sum(ray.get(refs))
    return np.array([time.monotonic(), shard_seconds, get_cluster_cpu_seconds()])


def run_round(round_index, shards, clients):
    """Update every shard from the next host's client, and sample it. Return the bytes served."""
    import ray

    producers = [*clients[1:], clients[0]]
    update_refs = [
        shard.update.remote(round_index, producer.produce_results.remote())
        for shard, producer in zip(shards, producers)
    ]
    row_count = min(max(update.row_count for update in ray.get(update_refs)), MAX_SERVED_ROW_COUNT)
    sample_refs = [
        client.read_sample.remote(shard, row_count) for shard, client in zip(shards, clients)
    ]
    return sum(ray.get(sample_refs))


def measure_shards(shards, clients, round_bytes, seconds):
    """Return a row of the table. `round_bytes` is what one shard stores in a round."""
    for round_index in range(WARM_UP_ROUND_COUNT):
        run_round(round_index, shards, clients)
    start_clocks = read_clocks(shards)
    round_count = served_bytes = 0
    while time.monotonic() - start_clocks[0] < seconds:
        served_bytes += run_round(WARM_UP_ROUND_COUNT + round_count, shards, clients)
        round_count += 1
    wall_seconds, shard_seconds, cluster_seconds = read_clocks(shards) - start_clocks
    stored_bytes = round_count * len(shards) * round_bytes
    rates = [
        stored_bytes / wall_seconds,
        served_bytes / wall_seconds,
        stored_bytes / shard_seconds,
        stored_bytes / cluster_seconds,
    ]
    return f"| {len(shards)} | {' | '.join(f'{rate / BYTES_PER_MEGABYTE:.0f}' for rate in rates)} |"


def run_benchmark(seconds):
    os.environ.update(RAY_VARIABLES)  # Ray reads them on import
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    from actors.replay_actor import ReplayActor
    from actors.resources import build_runtime_env

    requests = make_babble_requests(np.random.default_rng(0), STORED_ROW_COUNT, FRAMES_PER_ROW)
    results = synthesize_requests(encode_requests(requests))
    start_cluster()
    packages = [str(REPOSITORY_ROOT / name) for name in ("actors", "learner", "trm")]
    runtime_env = build_runtime_env(thread_count=1) | {"py_modules": packages}
    ray.init(HEAD_ADDRESS, runtime_env=runtime_env, logging_level="ERROR", _node_ip_address=HEAD_IP)
    node_ids = [node["NodeID"] for node in ray.nodes()]

    def create_actor(actor_class, node_index, *arguments):
        strategy = NodeAffinitySchedulingStrategy(node_ids[node_index], soft=False)
        return ray.remote(num_cpus=0, scheduling_strategy=strategy)(actor_class).remote(*arguments)

    clients = [create_actor(ShardClient, index, results) for index in range(len(node_ids))]
    round_bytes = results.results.nbytes
    print(
        f"A shard stores {round_bytes / BYTES_PER_MEGABYTE:.1f} MB in a round. "
        f"A second of speech is {round_bytes / results.duration_seconds / 1e3:.1f} kB.\n\n"
        "| shards | stored, MB/s | served, MB/s | MB stored per CPU-second of a shard "
        "| the same, of all processes |\n|---|---|---|---|---|"
    )
    for count in SHARD_COUNTS:
        shards = [
            create_actor(ReplayActor, index, f"replay-{index}", ReplayConfig(), 0, index, count)
            for index in range(count)
        ]
        print(measure_shards(shards, clients, round_bytes, seconds), flush=True)
        for shard in shards:
            ray.kill(shard)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=6, help="timed for each shard count")
    parser.add_argument("--inside-test-hosts", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside_test_hosts:
        return run_benchmark(options.seconds)
    with tempfile.TemporaryDirectory() as scratch_directory:
        command = [
            *(REPOSITORY_ROOT / "tests/helpers/ssh_hosts.sh", scratch_directory),
            *(sysconfig.get_path("purelib"), os.path.realpath(sys.executable)),
            *(sys.executable, __file__, "--inside-test-hosts", f"--seconds={options.seconds}"),
        ]
        return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main())
