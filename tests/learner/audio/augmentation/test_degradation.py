import numpy as np
import pytest

from learner.audio.augmentation.degradation import (
    add_noise,
    add_reverberation,
    apply_telephone_filter,
)
from learner.audio.levels import compute_rms


def make_tone(frequency_hz):
    return np.sin(2 * np.pi * frequency_hz * np.arange(16000) / 16000).astype(np.float32)


def test_noise_has_the_requested_snr():
    tone = make_tone(200)
    noise = add_noise(tone, np.random.default_rng(0), snr_db=20) - tone
    assert compute_rms(noise) == pytest.approx(compute_rms(tone) / 10, rel=1e-3)


def test_reverberation_has_the_requested_direct_to_reverberant_ratio():
    impulse = np.eye(1, 16000, dtype=np.float32)[0]
    response = add_reverberation(impulse, np.random.default_rng(0), direct_to_reverberant_db=10)
    assert response[0] == pytest.approx(1, abs=1e-4)
    assert np.square(response[1:]).sum() == pytest.approx(0.1, rel=1e-3)


@pytest.mark.parametrize(("frequency_hz", "expected_gain"), [(100, 0), (1000, 1), (5000, 0)])
def test_telephone_filter_passes_only_its_band(frequency_hz, expected_gain):
    tone = make_tone(frequency_hz)
    gain = compute_rms(apply_telephone_filter(tone)) / compute_rms(tone)
    assert gain == pytest.approx(expected_gain, abs=0.02)
