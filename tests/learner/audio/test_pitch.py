import numpy as np
import pytest

import trm
from learner.audio.augmentation.degradation import add_noise
from learner.audio.pitch import semitones_to_hz, track_pitch
from tests.helpers.signals import make_sentence, make_vowel


@pytest.mark.parametrize(("pitch", "length"), [(-20, 19), (-13, 17.5), (-4, 15), (7, 10)])
def test_tracker_recovers_a_synthesized_contour(pitch, length):
    expected = pitch + 2 * np.sin(np.arange(160) / 15)
    controls = trm.make_controls(160, pitch=expected, glottal_volume=55)
    utterance = trm.Utterance(trm.make_voice(control_rate=80, length=length), controls)
    tracked, is_voiced = track_pitch(trm.synthesize([utterance], 16000)[0])
    assert is_voiced[3:157].all()
    assert abs(tracked[3:157] - expected[3:157]).max() < 0.3


@pytest.mark.parametrize("noise_std", [0, 1])
def test_silence_and_noise_are_unvoiced(noise_std):
    samples = np.random.default_rng(0).normal(0, noise_std, 8000).astype(np.float32)
    pitch, is_voiced = track_pitch(samples)
    assert is_voiced.mean() < 0.05
    assert np.isfinite(pitch).all()


def compute_correct_fraction(samples, expected_hz):
    pitch, is_voiced = track_pitch(samples)
    return (is_voiced & (abs(semitones_to_hz(pitch) / expected_hz - 1) < 0.03))[3:-3].mean()


@pytest.mark.parametrize("f0_hz", [50, 55, 440, 660, 880, 1046])
def test_tracker_covers_creak_to_soprano(f0_hz):
    assert compute_correct_fraction(make_vowel(f0_hz), f0_hz) > 0.95
    controls = trm.make_controls(80, pitch=12 * np.log2(f0_hz / 261.63), glottal_volume=55)
    (waveform,) = trm.synthesize([trm.Utterance(trm.make_voice(control_rate=80), controls)], 16000)
    assert compute_correct_fraction(waveform, f0_hz) > 0.95


@pytest.mark.parametrize("f0_hz", [25, 35, 40])
def test_a_voice_below_the_range_does_not_read_as_its_formant(f0_hz):
    pitch, is_voiced = track_pitch(make_vowel(f0_hz))
    assert (is_voiced & (semitones_to_hz(pitch) > 100)).mean() < 0.05


def test_a_sung_leap_of_two_octaves_is_followed():
    notes = [make_vowel(220), make_vowel(880, seconds=0.5), make_vowel(220)]
    pitch, _ = track_pitch(np.concatenate(notes))
    np.testing.assert_allclose(semitones_to_hz(pitch[84:116]), 880, rtol=0.02)


def test_a_fade_of_25_db_keeps_the_pitch():
    samples = np.tile(make_sentence(1), 3)
    expected_pitch, is_expected = track_pitch(samples)
    gains = np.geomspace(1, 10 ** (-25 / 20), len(samples), dtype=np.float32)
    pitch, is_voiced = track_pitch(samples * gains)
    assert (is_voiced & (abs(pitch - expected_pitch) < 0.5))[is_expected].mean() > 0.95


@pytest.mark.parametrize("slope", [0.5, 1])
def test_pink_noise_and_rumble_are_unvoiced(slope):
    noise = add_noise(np.ones(160000, np.float32), np.random.default_rng(0), 0, slope) - 1
    assert track_pitch(noise)[1].mean() < 0.02
