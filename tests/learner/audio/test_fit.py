import numpy as np
import pytest

from learner.audio.fit import compute_fit_scores
from learner.audio.mel import DECIBELS_PER_UNIT, MEL_CENTERS_HZ, compute_log_mel
from tests.helpers.signals import make_vowel

ALL_FRAMES = np.ones(81, bool)


@pytest.fixture(scope="module")
def mel():
    return compute_log_mel(make_vowel(110, rms=0.1))


def test_level_and_energy_outside_the_telephone_band_do_not_count(mel):
    is_in_band = (MEL_CENTERS_HZ > 300) & (MEL_CENTERS_HZ < 3400)
    frame_fit, clip_fit = compute_fit_scores(mel * is_in_band, mel - 0.1, ALL_FRAMES, ALL_FRAMES)
    np.testing.assert_allclose(frame_fit, 1, atol=1e-3)
    assert clip_fit == pytest.approx(1, abs=1e-3)


def test_a_doubled_contrast_of_10_db_scores_one_over_e():
    ripple = np.tile([10, -10], (81, 40)) / DECIBELS_PER_UNIT
    _, clip_fit = compute_fit_scores(0.5 + ripple, 0.5 + 2 * ripple, ALL_FRAMES, ALL_FRAMES)
    assert clip_fit == pytest.approx(1 / np.e, abs=0.01)


def test_an_exact_imitation_of_mostly_unvoiced_sound_scores_low(mel):
    _, clip_fit = compute_fit_scores(mel, mel, ALL_FRAMES, np.arange(81) % 9 == 0)
    assert clip_fit == pytest.approx(1 / 9 / 0.7, abs=0.01)
