from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest

import trm
from learner.audio.mel import MEL_BIN_COUNT, SAMPLE_RATE
from learner.config import DEFAULT_SIMULATOR_NAME
from learner.processes.tube import make_babble_requests, synthesize_results
from learner.simulation.execution import simulate_requests
from learner.simulation.pool import InlineSynthesisPool, ProcessSynthesisPool
from learner.simulation.records import (
    FixedGain,
    SynthesisRequest,
    TargetPeak,
    TargetRms,
    decode_results,
    encode_requests,
)
from trm.babble import generate_babble


def test_invalid_request_is_skipped_and_counted():
    valid = generate_babble(np.random.default_rng(0), 30)
    invalid = valid.replace({"r5": np.nan})
    requests = [
        SynthesisRequest(invalid.voice, invalid.controls, TargetRms(0.1)),
        SynthesisRequest(valid.voice, valid.controls, FixedGain(np.inf)),
        SynthesisRequest(valid.voice, valid.controls, TargetRms(0.1)),
    ]
    shard = simulate_requests(encode_requests(requests, DEFAULT_SIMULATOR_NAME))
    (result,) = decode_results(shard.results)
    assert result.observation.shape == (30, 80)
    assert result.gain > 0
    assert (shard.skipped_count, shard.frame_count) == (2, 30)


def test_gain_reaches_the_requested_level():
    utterance = generate_babble(np.random.default_rng(0), 30)
    (waveform,) = trm.synthesize([utterance], SAMPLE_RATE, scale=False)
    levels = [TargetRms(0.1), TargetPeak(0.5), FixedGain(3), FixedGain(0)]
    by_rms, by_peak, fixed, muted = synthesize_results(
        [SynthesisRequest(utterance.voice, utterance.controls, level) for level in levels]
    )
    assert by_rms.gain * np.sqrt(np.mean(waveform**2)) == pytest.approx(0.1, rel=1e-2)
    assert by_peak.gain * abs(waveform).max() == pytest.approx(0.5, rel=1e-2)
    assert (fixed.gain, muted.gain) == (3, 0)


def test_babble_depends_only_on_its_seed():
    requests = make_babble_requests(np.random.default_rng(0), 3, frame_count=96)
    batched, (single,) = synthesize_results(requests), synthesize_results(requests[2:])
    assert single.observation.shape == (96, MEL_BIN_COUNT)
    assert len(single.labels) == 96
    assert np.array_equal(single.controls, batched[2].controls)
    assert not np.array_equal(single.controls, batched[1].controls)


def test_process_pool_returns_the_inline_results_in_order():
    babble = make_babble_requests(np.random.default_rng(0), 3, frame_count=20)
    requests = encode_requests(babble, DEFAULT_SIMULATOR_NAME)
    (expected,) = InlineSynthesisPool().submit(requests)
    with closing(ProcessSynthesisPool(2)) as pool:
        tables = [future.result(timeout=200).results for future in pool.submit(requests)]
    assert [len(table) for table in tables] == [2, 1]
    result_pairs = zip(
        decode_results(pa.concat_tables(tables)),
        decode_results(expected.result().results),
        strict=True,
    )
    for result, expected_result in result_pairs:
        np.testing.assert_array_equal(result.controls, expected_result.controls)
        np.testing.assert_allclose(result.observation, expected_result.observation, atol=1e-3)
