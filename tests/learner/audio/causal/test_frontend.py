"""The causal front end, on signals whose pitch and level are known."""

import dataclasses

import numpy as np
import pytest

from learner.audio.causal.frontend import CausalFrontEnd, get_padding_length
from learner.audio.frontend import extract_features
from learner.audio.mel import (
    DECIBELS_PER_UNIT,
    FRAME_RATE,
    HOP_LENGTH,
    SAMPLE_RATE,
    SILENCE_VALUE,
    WINDOW_LENGTH,
    count_frames,
)
from learner.audio.pitch import semitones_to_hz


def make_vowel(pitch_hz, seconds, amplitude=0.1):
    phase = 2 * np.pi * pitch_hz * np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    harmonics = sum(np.sin(number * phase) / number for number in range(1, 12))
    noise = np.random.default_rng(0).normal(0, 0.01, len(phase))
    return (amplitude * (harmonics + noise)).astype(np.float32)


def extract_causal_features(samples):
    return CausalFrontEnd().push_samples(samples, get_padding_length(0))


@pytest.mark.parametrize("pitch_hz", [65, 120, 240, 500])
def test_pitch_is_tracked_from_a_cold_start(pitch_hz):
    features = extract_causal_features(make_vowel(pitch_hz, 0.5))
    assert features.is_voiced[3:-3].all()
    np.testing.assert_allclose(semitones_to_hz(features.pitch[3:-3]), pitch_hz, rtol=0.01)


def test_running_estimates_converge_to_the_whole_clip_estimates():
    samples = make_vowel(140, 2)
    causal, whole = extract_causal_features(samples), extract_features(samples)
    assert len(causal.pitch) == count_frames(len(samples))
    difference = causal.input_mel[FRAME_RATE:-3] - whole.input_mel[FRAME_RATE:-3]
    assert abs(difference).mean() * DECIBELS_PER_UNIT < 0.2
    np.testing.assert_allclose(causal.speaker_statistics[-1], whole.speaker_statistics, atol=0.02)


def test_no_feature_depends_on_samples_after_its_window():
    samples = make_vowel(140, 1)
    changed = samples.copy()
    changed[40 * HOP_LENGTH + WINDOW_LENGTH // 2 :] *= 30
    tracks = (dataclasses.astuple(extract_causal_features(x)) for x in (samples, changed))
    for expected, actual in zip(*tracks):
        np.testing.assert_array_equal(actual[:41], expected[:41])


def test_level_and_offset_do_not_change_the_features():
    samples = make_vowel(140, 1)
    expected = extract_causal_features(samples)
    actual = extract_causal_features(samples * np.float32(0.01) + np.float32(0.02))
    np.testing.assert_allclose(actual.input_mel, expected.input_mel, atol=1e-3)
    np.testing.assert_allclose(actual.pitch, expected.pitch, atol=1e-2)


def test_level_recovers_after_a_much_louder_speaker():
    syllable = np.pad(make_vowel(140, 0.4, amplitude=0.02), (SAMPLE_RATE // 10, 0))
    quiet = np.tile(syllable, 14)
    samples = np.concatenate([make_vowel(200, 2, amplitude=0.5), quiet])
    actual = extract_causal_features(samples).input_mel[-20:-4].mean()
    expected = extract_causal_features(quiet).input_mel[-20:-4].mean()
    assert abs(actual - expected) * DECIBELS_PER_UNIT < 0.5


def test_noise_before_the_first_word_is_not_raised_to_the_speech_level():
    noise = np.random.default_rng(0).normal(0, 1e-3, SAMPLE_RATE).astype(np.float32)
    excess = (
        extract_features(noise).input_mel.mean() - extract_causal_features(noise).input_mel.mean()
    )
    assert excess * DECIBELS_PER_UNIT > 15


def test_digital_silence_gives_finite_features():
    features = extract_causal_features(np.zeros(4000, np.float32))
    np.testing.assert_allclose(features.input_mel, SILENCE_VALUE, atol=1e-6)
    assert np.isfinite(features.speaker_statistics).all() and not features.is_voiced.any()
