import numpy as np
import pytest

import trm
from learner.audio.augmentation.degradation import add_noise
from learner.audio.frontend import (
    SPEAKER_STATISTICS_SIZE,
    AudioFeatures,
    extract_features,
)
from learner.audio.mel import compute_log_mel
from tests.helpers.signals import make_buzz
from trm.babble import generate_babble


@pytest.fixture(scope="module")
def samples():
    rng = np.random.default_rng(3)
    (waveform,) = trm.synthesize([generate_babble(rng, 160)], 16000)
    return add_noise(waveform / 2, rng, 45).astype(np.float32)


def test_features_do_not_depend_on_the_level(samples):
    loud, quiet = extract_features(samples), extract_features(samples / 64)
    np.testing.assert_allclose(quiet.input_mel, loud.input_mel, atol=1e-3)
    np.testing.assert_allclose(quiet.pitch, loud.pitch, atol=1e-3)
    assert quiet.gain == pytest.approx(64 * loud.gain)


def test_unnormalized_mel_is_the_recordings_own(samples):
    mel = extract_features(samples).get_unnormalized_mel()
    np.testing.assert_allclose(mel, compute_log_mel(samples), atol=2e-3)


def test_features_round_trip_through_arrays(samples):
    features = extract_features(samples)
    restored = AudioFeatures.from_arrays(features.to_arrays())
    assert restored.speaker_statistics.shape == (SPEAKER_STATISTICS_SIZE,)
    np.testing.assert_equal(vars(restored), vars(features))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_features_are_finite_at_any_length_and_level(samples, dtype):
    rng = np.random.default_rng(0)
    noisy = samples + make_buzz(60, len(samples) / 16000, 0.01)
    for length in (1, 199, 200, 799, 1600, 4000, 4801, 9000, len(samples)):
        for gain in (0, 1e-9, 1, 3e4):
            start = rng.integers(len(samples) - length + 1)
            features = extract_features((gain * noisy[start : start + length]).astype(dtype))
            assert len(features) == 1 + length // 200
            assert all(np.isfinite(array).all() for array in features.to_arrays().values())
