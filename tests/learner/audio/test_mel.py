import dataclasses
import json

import librosa
import numpy as np
import pytest

from learner.audio.mel import (
    FEATURE_CONFIG,
    FeatureConfig,
    apply_gain_to_mel,
    compute_log_mel,
    count_frames,
)


def test_log_mel_matches_its_definition():
    samples = np.random.default_rng(0).normal(0.05, 0.1, 4000)
    frames = librosa.util.frame(np.pad(samples, 400), frame_length=800, hop_length=200).T
    frames = frames - frames.mean(axis=1, keepdims=True)
    frames = frames - 0.97 * np.column_stack([frames[:, 0], frames[:, :-1]])
    power = abs(np.fft.rfft(frames * np.hamming(800), 1024)) ** 2
    filters = librosa.filters.mel(
        sr=16000, n_fft=1024, n_mels=80, fmin=12, fmax=7600, htk=True, norm=None
    )
    expected = (np.log(power @ filters.T) + 16) / 26
    np.testing.assert_allclose(compute_log_mel(samples), expected, atol=1e-4)


@pytest.mark.parametrize("sample_count", [1, 199, 200, 201, 30000])
def test_count_frames_matches_the_spectrogram(sample_count):
    assert len(compute_log_mel(np.ones(sample_count))) == count_frames(sample_count)


def test_gain_on_the_spectrogram_equals_gain_on_the_samples():
    samples = np.random.default_rng(0).normal(0, 0.1, 4000)
    np.testing.assert_allclose(
        apply_gain_to_mel(compute_log_mel(samples), 0.25), compute_log_mel(samples / 4), atol=1e-5
    )


def test_feature_config_round_trips_through_json():
    stored = json.loads(json.dumps(dataclasses.asdict(FEATURE_CONFIG)))
    assert FeatureConfig(**stored) == FEATURE_CONFIG
