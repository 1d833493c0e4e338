"""The actor that hosts one shard of the replay buffer. It imports no torch."""

import pyarrow as pa
import ray

from actors.monitoring import start_title_updates
from learner.config import ReplayConfig
from learner.simulation.records import SynthesisShard
from learner.simulation.replay_buffer import ReplayBuffer, ReplayUpdate


class ReplayActor:
    """See `ReplayBuffer` for the methods."""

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
