import numpy as np
import pytest

from learner.simulation.records import SynthesisResult, SynthesisShard, encode_results
from learner.simulation.replay_buffer import ReplayBuffer, merge_replay_updates

UNLIMITED_BYTES = 10**9


def make_numbered_shard(row_ids, skipped_count=0):
    """Return a shard of rows that carry their id as their gain."""
    matrix = np.zeros((5, 16))
    results = [SynthesisResult(np.zeros(25), matrix, row_id, matrix) for row_id in row_ids]
    return SynthesisShard(encode_results(results, "f2"), skipped_count, 5 * len(results))


def get_replay_ids(buffer):
    return sorted(buffer.sample_batch(0, 0, len(buffer))["gain"].to_pylist())


def make_replay_shards(shard_count, drop_fraction, max_bytes=UNLIMITED_BYTES):
    return [
        ReplayBuffer(drop_fraction, max_bytes, 0, index, shard_count)
        for index in range(shard_count)
    ]


def update_replay_shards(buffers, round_index, results):
    return merge_replay_updates([buffer.update(round_index, results) for buffer in buffers])


def test_update_drops_a_fraction_of_old_rows_and_keeps_all_new_rows():
    buffer = ReplayBuffer(0.33, UNLIMITED_BYTES)
    buffer.update(1, make_numbered_shard(range(60)), make_numbered_shard(range(60, 100)))
    buffer.update(2, make_numbered_shard(range(100, 200)))
    buffer.update(2, make_numbered_shard(range(100, 200)))  # a retry
    row_ids = get_replay_ids(buffer)
    assert len(set(row_ids)) == len(buffer) == 167
    assert row_ids[67:] == list(range(100, 200))
    assert 10 < sum(row_id < 50 for row_id in row_ids) < 45


def test_oldest_rows_are_evicted_above_max_bytes():
    unlimited = ReplayBuffer(0, UNLIMITED_BYTES)
    max_bytes = unlimited.update(0, make_numbered_shard(range(150))).byte_count
    buffer = ReplayBuffer(0, max_bytes)
    for round_index in range(5):
        shard = make_numbered_shard(range(100 * round_index, 100 * round_index + 100))
        assert buffer.update(round_index, shard).byte_count <= max_bytes
    assert len(buffer) > 140
    assert get_replay_ids(buffer)[0] >= 300


def test_batches_partition_an_epoch_without_overlap():
    buffer = ReplayBuffer(0, UNLIMITED_BYTES)
    buffer.update(1, make_numbered_shard(range(7)), make_numbered_shard(range(7, 20)))
    batches = [buffer.sample_batch(3, start, 5)["gain"].to_pylist() for start in range(0, 20, 5)]
    assert sorted(row_id for batch in batches for row_id in batch) == list(range(20))


def test_update_reports_size_age_and_delivery():
    buffer = ReplayBuffer(0, UNLIMITED_BYTES)
    buffer.update(1, make_numbered_shard(range(3)))
    update = buffer.update(3, make_numbered_shard([3], 2), make_numbered_shard([], 4))
    assert update.to_metrics() == {
        "replay_pairs": 4,
        "replay_bytes": buffer.byte_count,
        "replay_age": 1.5,
    }
    assert (update.new_frame_count, update.skipped_count) == (5, 6)


@pytest.mark.parametrize("shard_count", [1, 2, 4, 12])
def test_any_shard_count_has_the_statistics_of_historical_dropping(shard_count):
    """A row reaches an age of n rounds with probability (1 - γ)^n, even in shards of a few rows."""
    drop_fraction, new_row_count, round_count, warm_up_round_count = 0.33, 12, 300, 20
    buffers = make_replay_shards(shard_count, drop_fraction)
    results = make_numbered_shard(range(new_row_count // shard_count))
    updates, ages = [], []
    for round_index in range(round_count):
        update = update_replay_shards(buffers, round_index, results)
        if round_index >= warm_up_round_count:
            updates.append(update)
            for buffer in buffers:
                ages += list(
                    round_index - buffer.sample_batch(0, 0, len(buffer))["round"].to_numpy()
                )

    survival = np.bincount(ages)[:8] / (new_row_count * len(updates))
    np.testing.assert_allclose(survival, (1 - drop_fraction) ** np.arange(8), atol=0.025)
    row_counts = [update.row_count for update in updates]
    assert np.mean(row_counts) == pytest.approx(new_row_count / drop_fraction, rel=0.03)
    mean_age = np.average([update.mean_age_rounds for update in updates], weights=row_counts)
    assert mean_age == pytest.approx(np.mean(ages))
    assert mean_age == pytest.approx((1 - drop_fraction) / drop_fraction, rel=0.06)


def test_shards_drop_independently():
    buffers = make_replay_shards(2, 0.5)
    update_replay_shards(buffers, 1, make_numbered_shard(range(400)))
    update = update_replay_shards(buffers, 2, make_numbered_shard([]))
    assert update.shard_row_counts == (200, 200)
    first_ids, second_ids = (set(get_replay_ids(buffer)) for buffer in buffers)
    assert 80 < len(first_ids & second_ids) < 120


def test_shards_share_max_bytes():
    results = make_numbered_shard(range(100))
    max_bytes = results.results.nbytes
    update = update_replay_shards(make_replay_shards(4, 0, max_bytes), 1, results)
    assert 0.9 * max_bytes < update.byte_count <= max_bytes
