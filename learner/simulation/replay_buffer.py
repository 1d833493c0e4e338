"""The replay buffer of synthesis results, with Sun and Wu's historical dropping.

With several ranks, each has one shard of the buffer, which holds the results of its own requests.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from learner.simulation.records import SynthesisShard

ROUND_COLUMN = "round"  # the round in which a row was added


@dataclass(frozen=True)
class ReplayUpdate:
    """The buffer's size after an update, and what the update delivered."""

    shard_row_counts: tuple[int, ...]
    byte_count: int
    mean_age_rounds: float
    new_frame_count: int
    skipped_count: int
    pool_metrics: dict[str, float] = field(default_factory=dict)
    """Gauges of the synthesis pool, which a worker group may add."""

    @property
    def row_count(self) -> int:
        return sum(self.shard_row_counts)

    def to_metrics(self) -> dict[str, float]:
        """Return the size and the gauges under their metrics.jsonl keys."""
        return {
            "replay_pairs": self.row_count,
            "replay_bytes": self.byte_count,
            "replay_age": self.mean_age_rounds,
            **self.pool_metrics,
        }


def merge_replay_updates(updates: Sequence[ReplayUpdate]) -> ReplayUpdate:
    """Combine one round's updates of all shards, in rank order."""
    row_counts = tuple(update.row_count for update in updates)
    age_sum = sum(update.mean_age_rounds * update.row_count for update in updates)
    return ReplayUpdate(
        shard_row_counts=row_counts,
        byte_count=sum(update.byte_count for update in updates),
        mean_age_rounds=age_sum / max(sum(row_counts), 1),
        new_frame_count=sum(update.new_frame_count for update in updates),
        skipped_count=sum(update.skipped_count for update in updates),
    )


class ReplayBuffer:
    """One of `shard_count` shards, or by default the whole buffer. It stores Arrow record batches.

    Above its share of `max_bytes`, a shard evicts its oldest rows.
    """

    def __init__(
        self,
        drop_fraction: float,
        max_bytes: int,
        seed: int = 0,
        shard_index: int = 0,
        shard_count: int = 1,
    ) -> None:
        self.drop_fraction = drop_fraction
        self.max_bytes = max_bytes // shard_count
        self.last_round_index = -1
        self._seed = (seed, shard_index)
        self._rng = np.random.default_rng(self._seed)
        self._batches: list[pa.RecordBatch] = []  # oldest first, and none is empty

    def __len__(self) -> int:
        return sum(len(batch) for batch in self._batches)

    @property
    def byte_count(self) -> int:
        return sum(batch.nbytes for batch in self._batches)

    def update(self, round_index: int, *shards: SynthesisShard) -> ReplayUpdate:
        """Drop a random fraction of the rows, then add `shards` (the paper's Algorithm 2).

        Idempotent for each `round_index`, so that the call can be retried.
        """
        if round_index > self.last_round_index:
            self.last_round_index = round_index
            self._drop_random_rows()
            for shard in shards:
                for batch in filter(len, shard.results.to_batches()):
                    round_indices = pa.array(np.full(len(batch), round_index))
                    self._batches.append(batch.append_column(ROUND_COLUMN, round_indices))
            self._evict_oldest_rows()
        return ReplayUpdate(
            shard_row_counts=(len(self),),
            byte_count=self.byte_count,
            mean_age_rounds=self._compute_mean_age(),
            new_frame_count=sum(shard.frame_count for shard in shards),
            skipped_count=sum(shard.skipped_count for shard in shards),
        )

    def sample_batch(self, epoch: int, start: int, count: int) -> pa.Table:
        """Return `count` rows from index `start` of this epoch's permutation, wrapping around.

        The permutation depends only on the seed, shard, round and epoch.
        """
        rng = np.random.default_rng([*self._seed, self.last_round_index, epoch])
        row_indices = rng.permutation(len(self)).take(range(start, start + count), mode="wrap")
        offsets = self._get_batch_offsets()
        batch_indices = np.searchsorted(offsets, row_indices, side="right") - 1
        locations = zip(batch_indices, row_indices - offsets[batch_indices], strict=True)
        rows = [self._batches[batch_index].slice(row, 1) for batch_index, row in locations]
        return pa.Table.from_batches([pa.concat_batches(rows)])

    def _get_batch_offsets(self) -> np.ndarray:
        """Return the index of each batch's first row, and then the row count."""
        return np.cumsum([0, *map(len, self._batches)])

    def _compute_mean_age(self) -> float:
        if not self._batches:
            return 0.0
        round_sum = sum(batch[ROUND_COLUMN][0].as_py() * len(batch) for batch in self._batches)
        return self.last_round_index - round_sum / len(self)

    def _drop_random_rows(self) -> None:
        # With stochastic rounding, each row is dropped with probability `drop_fraction` exactly,
        # however small its shard is.
        drop_count = math.floor(self.drop_fraction * len(self) + self._rng.random())
        is_kept = self._rng.permutation(len(self)) >= drop_count
        masks = np.split(is_kept, self._get_batch_offsets()[1:])[:-1]
        self._batches = [
            _filter_rows(batch, mask)
            for batch, mask in zip(self._batches, masks, strict=True)
            if mask.any()
        ]

    def _evict_oldest_rows(self) -> None:
        excess_bytes = self.byte_count - self.max_bytes
        while excess_bytes > 0:
            oldest = self._batches.pop(0)
            evict_count = math.ceil(len(oldest) * excess_bytes / oldest.nbytes)
            excess_bytes -= oldest.nbytes
            if evict_count < len(oldest):
                self._batches.insert(0, _filter_rows(oldest, np.arange(len(oldest)) >= evict_count))
                excess_bytes += self._batches[0].nbytes


def _filter_rows(batch: pa.RecordBatch, mask: np.ndarray) -> pa.RecordBatch:
    """Copy the rows where `mask` is true, so that the memory of `batch` can be released.

    Arrow's `filter` and `take` copy a list column element by element, which is five times slower
    than concatenating the runs of kept rows.
    """
    runs = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
    return pa.concat_batches([batch.slice(start, end - start) for start, end in runs.tolist()])
