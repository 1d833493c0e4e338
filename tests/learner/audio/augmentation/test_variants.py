import numpy as np
import pytest

import trm
from learner.audio.augmentation.variants import NO_SOURCE_FRAME, TRANSFORM_PROBABILITIES
from learner.audio.augmentation.vocoder import (
    FREQUENCIES_HZ,
    estimate_envelopes,
    scale_formants,
    synthesize_envelopes,
)
from learner.audio.frontend import extract_features
from learner.audio.mel import SAMPLE_RATE, count_frames
from learner.audio.pitch import semitones_to_hz
from trm.babble import say


def synthesize_phones(phones):
    utterance = say(phones, np.random.default_rng(0), frames_each=20).replace({"pitch": -14})
    return trm.synthesize([utterance], SAMPLE_RATE)[0]


def test_vocoder_sets_pitch_and_formants_independently():
    frame_count, rng = 60, np.random.default_rng(0)
    resonance = 1 / (1 + ((FREQUENCIES_HZ - 2000) / 300) ** 2) ** 2
    envelopes = scale_formants(np.tile(1e-2 * resonance, (frame_count, 1)), 1.25)
    pitch_hz = np.full(frame_count, 150.0)
    samples = synthesize_envelopes(envelopes, pitch_hz, np.ones(frame_count, bool), rng)
    measured = estimate_envelopes(samples, pitch_hz)[5:-5].mean(axis=0)
    assert FREQUENCIES_HZ[measured.argmax()] == pytest.approx(2500, abs=100)
    assert measured.sum() == pytest.approx(envelopes[0].sum(), rel=0.2)

    flat_samples = synthesize_envelopes(envelopes**0.1, pitch_hz, np.ones(frame_count, bool), rng)
    tracked_pitch = np.median(extract_features(flat_samples).pitch)
    assert semitones_to_hz(tracked_pitch) == pytest.approx(150, rel=0.01)


@pytest.mark.parametrize("transform", TRANSFORM_PROBABILITIES)
def test_source_frames_locate_the_vowel_of_the_clip(transform):
    samples = synthesize_phones("pau pau aa aa pau pau pau")
    features = extract_features(samples)
    for seed in range(3):
        variant = transform(samples, features, np.random.default_rng(seed))
        assert len(variant.source_frames) == count_frames(len(variant.samples))
        loudness = extract_features(variant.samples).input_mel.astype(float).mean(axis=1)
        loud_sources = variant.source_frames[loudness > loudness.max() - 0.05]
        assert loud_sources.min() >= 38 and loud_sources.max() <= 82


@pytest.mark.parametrize("transform", TRANSFORM_PROBABILITIES)
@pytest.mark.parametrize("sample_count", [1, 450])
def test_transforms_accept_short_silent_clips(transform, sample_count):
    samples = np.zeros(sample_count, np.float32)
    variant = transform(samples, extract_features(samples), np.random.default_rng(0))
    assert np.isfinite(variant.samples).all()
    assert len(variant.source_frames) == count_frames(len(variant.samples))
    assert NO_SOURCE_FRAME <= variant.source_frames.min()
    assert variant.source_frames.max() < count_frames(sample_count)
