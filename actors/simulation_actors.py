"""The actors that simulate requests and store the results. Without torch, they start quickly."""

from contextlib import suppress

import pyarrow as pa
import ray

from actors.monitoring import start_title_updates
from actors.resources import get_current_node_id, lock_kernel_cache
from learner.config import ReplayConfig
from learner.simulation.execution import simulate_midpoint, simulate_requests
from learner.simulation.records import SynthesisShard, select_shard
from learner.simulation.replay_buffer import ReplayBuffer, ReplayUpdate
from trm.errors import InputError


class SynthesisActor:
    def __init__(self, name: str) -> None:
        self._request_count = 0
        start_title_updates(name, lambda: f"{self._request_count} trajectories synthesized")

    @ray.method
    def warm_up(self, process_name: str) -> str:
        """Compile the forward process, and return the ID of this actor's node."""
        with lock_kernel_cache(), suppress(InputError):  # the first task reports such an error
            simulate_midpoint(process_name)
        return get_current_node_id()

    @ray.method(num_returns=2)
    def synthesize(
        self, requests: pa.Table, shard_index: int, shard_count: int
    ) -> tuple[SynthesisShard, None]:
        """Synthesize one shard of `requests`.

        The second return value is an empty completion marker. The driver fetches it to learn the
        task's outcome without fetching the results.
        """
        shard_requests = select_shard(requests, shard_index, shard_count)
        self._request_count += len(shard_requests)
        return simulate_requests(shard_requests), None


class ReplayActor:
    """Hosts one shard of the replay buffer. `ReplayBuffer` documents the methods."""

    def __init__(
        self, name: str, config: ReplayConfig, seed: int, shard_index: int, shard_count: int
    ) -> None:
        self._buffer = ReplayBuffer(
            config.drop_fraction, config.max_bytes, seed, shard_index, shard_count
        )
        start_title_updates(name, self._get_status)

    @ray.method
    def update(self, round_index: int, *shards: SynthesisShard) -> ReplayUpdate:
        return self._buffer.update(round_index, *shards)

    @ray.method
    def sample_batch(self, epoch: int, start: int, count: int) -> pa.Table:
        return self._buffer.sample_batch(epoch, start, count)

    def _get_status(self) -> str:
        return f"{len(self._buffer)} pairs, round {self._buffer.last_round_index}"
