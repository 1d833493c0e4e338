import numpy as np
import pytest

from learner.audio.snr import (
    compute_baseline_spectrogram,
    compute_local_snr,
    compute_sentence_snr,
)


def test_an_error_of_one_tenth_is_20_db():
    mel = np.full((10, 80), 0.5)
    assert compute_sentence_snr(mel, mel + 0.05) == pytest.approx(20)
    np.testing.assert_allclose(compute_local_snr(mel, mel + 0.05), 20)


def test_baseline_reproduces_a_fixed_spectrum_at_a_varying_level():
    rng = np.random.default_rng(0)
    mel = rng.random(80) + rng.random((10, 1))
    np.testing.assert_allclose(compute_baseline_spectrogram(mel), mel)
