import numpy as np
import pytest
from scipy.signal import iirpeak, lfilter

import trm
from learner.audio.augmentation.degradation import add_noise
from learner.audio.mel import DECIBELS_PER_UNIT, MEL_CENTERS_HZ, SAMPLE_RATE, compute_log_mel
from learner.audio.recording_model import fit_recording_model
from learner.audio.short_window import compute_short_window_levels
from trm.babble import generate_babble

PAUSE_FRAMES = 40


@pytest.fixture(scope="module")
def waveform():
    (babble,) = trm.synthesize([generate_babble(np.random.default_rng(0), 240)], SAMPLE_RATE)
    return np.pad(0.3 * babble, (200 * PAUSE_FRAMES, 0)).astype(np.float32)


def fit_model(recording, waveform):
    mel = compute_log_mel(recording)
    is_voiced = np.arange(len(mel)) >= PAUSE_FRAMES
    return fit_recording_model(mel, compute_log_mel(waveform), is_voiced)


def test_planted_coloring_and_noise_are_reproduced(waveform):
    colored = lfilter([1, -0.6], 1, waveform).astype(np.float32)
    recording = add_noise(colored, np.random.default_rng(0), 35)
    imitation = fit_model(recording, waveform).apply_to_waveform(waveform, np.random.default_rng(1))
    errors_db = DECIBELS_PER_UNIT * (compute_log_mel(imitation) - compute_log_mel(recording))
    assert abs(errors_db[: PAUSE_FRAMES - 2].mean(axis=0)).mean() < 1.2
    assert abs(errors_db[PAUSE_FRAMES:].mean(axis=0)).mean() < 1.2


def test_equalizer_cannot_make_a_formant(waveform):
    resonance = lfilter(*iirpeak(1500, 15, SAMPLE_RATE), waveform)
    equalizer = fit_model(np.float32(waveform + 9 * resonance), waveform).equalizer  # 20 dB
    peak_bin = abs(MEL_CENTERS_HZ - 1500).argmin()
    prominence = equalizer[peak_bin] - equalizer[[peak_bin - 4, peak_bin + 4]].mean()
    assert DECIBELS_PER_UNIT * prominence < 3


def test_digital_silence_gets_no_noise(waveform):
    imitation = fit_model(waveform, waveform).apply_to_waveform(waveform, np.random.default_rng(0))
    np.testing.assert_allclose(imitation, waveform, atol=1e-5)


def test_short_window_resolves_a_modulation_that_the_log_mel_window_hides():
    noise = np.random.default_rng(0).normal(0, 0.1, 4 * SAMPLE_RATE).astype(np.float32)
    modulated = noise * (1 + np.cos(np.pi * np.arange(len(noise)) / 200))  # peaks on even frames

    def measure_alternation_db(levels):
        return DECIBELS_PER_UNIT * (levels[10:-10:2].mean() - levels[11:-10:2].mean())

    assert abs(measure_alternation_db(compute_log_mel(modulated))) < 2
    assert measure_alternation_db(compute_short_window_levels(modulated)) > 10
