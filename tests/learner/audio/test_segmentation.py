import numpy as np
import pytest

import trm
from learner.audio.frontend import extract_features
from learner.audio.levels import compute_frame_power
from learner.audio.mel import SAMPLE_RATE, frame_signal
from learner.audio.segmentation import analyze_segments, find_segments
from trm.babble import generate_babble


@pytest.mark.parametrize(("gain", "segment_count"), [(1, 1), (0.45, 1), (0.1, 2)])
def test_analyses_equal_the_features_of_each_segment(gain, segment_count):
    (turn,) = trm.synthesize([generate_babble(np.random.default_rng(0), 400)], SAMPLE_RATE)
    samples = np.concatenate([turn, gain * turn])
    spans = find_segments(samples)
    assert len(spans) == segment_count
    for span, analysis in zip(spans, analyze_segments(samples), strict=True):
        np.testing.assert_array_equal(analysis.samples, samples[span])
        expected = extract_features(samples[span]).to_arrays()
        np.testing.assert_equal(analysis.features.to_arrays(), expected)


@pytest.mark.parametrize("sample_count", [1, 199, 200, 801, 5000])
def test_frame_power_is_each_frames_mean_square(sample_count):
    samples = np.random.default_rng(0).standard_normal(sample_count, np.float32)
    expected = np.square(frame_signal(samples), dtype=float).mean(axis=1)
    np.testing.assert_allclose(compute_frame_power(samples), expected, rtol=1e-5, strict=True)
