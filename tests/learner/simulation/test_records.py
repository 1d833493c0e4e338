import pickle

import numpy as np
import pyarrow as pa
import pytest

from learner.simulation.records import (
    BabbleRequest,
    FixedGain,
    SynthesisRequest,
    SynthesisResult,
    TargetPeak,
    TargetRms,
    decode_requests,
    decode_results,
    encode_requests,
    encode_results,
    select_shard,
)

NAME = "package.module:Process"


def test_requests_round_trip_with_zero_values_and_large_seeds():
    controls = np.arange(6.0).reshape(2, 3)
    babble = [BabbleRequest(0, 5, TargetRms(0.5)), BabbleRequest(2**40 + 1, 7, TargetPeak(0.25))]
    table = encode_requests([babble[0], SynthesisRequest(np.ones(4), controls, FixedGain(0))], NAME)
    first, explicit, last = decode_requests(
        pa.concat_tables([table, encode_requests(babble[1:], NAME)])
    )
    assert [first, last] == babble
    assert explicit.level == FixedGain(0)
    np.testing.assert_array_equal(explicit.controls, controls)
    np.testing.assert_array_equal(explicit.constants, np.ones(4))


def test_results_round_trip_from_a_slice_for_any_width():
    results = [
        SynthesisResult(np.ones(2), np.ones((3, 1)), 1.0, np.full((3, width), 0.5), labels)
        for width, labels in [(2, None), (5, np.array([0, 1, 2])), (7, None)]
    ]
    babble, explicit = decode_results(encode_results(results, "f2").slice(1))
    assert babble.is_babble
    assert babble.labels.tolist() == [0, 1, 2]
    assert not explicit.is_babble
    np.testing.assert_array_equal(explicit.observation, np.full((3, 7), 0.5))


def test_empty_tables_round_trip():
    assert decode_requests(encode_requests([], NAME)) == []
    assert decode_results(encode_results([], "f2")) == []


@pytest.mark.parametrize("shard_count", [1, 3, 12])
def test_shards_partition_the_rows_in_order(shard_count):
    table = pa.table({"id": range(10)})
    shards = [select_shard(table, index, shard_count) for index in range(shard_count)]
    assert pa.concat_tables(shards) == table
    assert max(map(len, shards)) - min(map(len, shards)) <= 1


def test_pickled_shard_excludes_the_other_rows():
    table = pa.table({"id": range(100_000)})
    assert len(pickle.dumps(select_shard(table, 0, 10))) < table.nbytes / 5
