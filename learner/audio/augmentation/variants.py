"""Augmented copies of a clip: other voices, whisper, isolated words and held vowels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from learner.audio.augmentation.degradation import add_noise, apply_random_speed
from learner.audio.augmentation.vocoder import (
    FREQUENCIES_HZ,
    estimate_envelopes,
    scale_formants,
    synthesize_envelopes,
)
from learner.audio.frontend import AudioFeatures
from learner.audio.levels import compute_frame_power
from learner.audio.mel import HOP_LENGTH, count_frames
from learner.audio.pitch import semitones_to_hz

NO_SOURCE_FRAME = -1  # marks added silence

# Each range is sampled uniformly.
MEDIAN_PITCH_RANGE_SEMITONES = (-21, 12)  # 78 to 523 Hz
LOG_FORMANT_SCALE_RANGE = (-0.15, 0.3)
WHISPER_CUTOFF_RANGE_HZ = (1, 900)  # of a second-order high-pass
WHISPER_VOWEL_GAIN_RANGE_DB = (-15, 0)  # relative to the voiceless consonants
WORD_HALF_DURATION_RANGE_FRAMES = (6, 28)
HELD_DURATION_RANGE_FRAMES = (40, 140)
HELD_SOURCE_FRAME_COUNT = 3
SILENCE_RANGE_FRAMES = (0, 24)  # before and after a word or a held vowel
BACKGROUND_SNR_RANGE_DB = (30, 65)
FADE_SAMPLES = 2 * HOP_LENGTH


class Variant(NamedTuple):
    samples: np.ndarray
    source_frames: np.ndarray
    """(frames,) the frame of the clip that each frame comes from, or NO_SOURCE_FRAME."""
    formant_scale: float
    """The factor on the clip's formant frequencies."""


def _change_speed(samples: np.ndarray, _: AudioFeatures, rng: np.random.Generator) -> Variant:
    """Resample, which scales pitch, formants and tempo together."""
    resampled, speed = apply_random_speed(samples, rng)
    source_frames = np.round(np.arange(count_frames(len(resampled))) * speed).astype(int)
    return Variant(resampled, source_frames.clip(max=count_frames(len(samples)) - 1), speed)


def _change_voice(
    samples: np.ndarray, features: AudioFeatures, rng: np.random.Generator
) -> Variant:
    """Draw pitch and formant scale independently, so that pitch does not predict tract length."""
    return _vocode_frames(samples, features, np.arange(len(features)), rng)


def _convert_to_whisper(
    samples: np.ndarray, features: AudioFeatures, rng: np.random.Generator
) -> Variant:
    pitch_hz = semitones_to_hz(features.pitch)
    envelopes = estimate_envelopes(samples, pitch_hz)
    cutoff_hz = rng.uniform(*WHISPER_CUTOFF_RANGE_HZ)
    power_gain = 10 ** (rng.uniform(*WHISPER_VOWEL_GAIN_RANGE_DB) / 10)
    highpass = FREQUENCIES_HZ**4 / (FREQUENCIES_HZ**4 + cutoff_hz**4)
    envelopes[features.is_voiced] *= power_gain * highpass
    whispered = synthesize_envelopes(envelopes, pitch_hz, np.zeros(len(features), bool), rng)
    return Variant(whispered, np.arange(len(features)), 1.0)


def _isolate_word(
    samples: np.ndarray, features: AudioFeatures, rng: np.random.Generator
) -> Variant:
    """Cut out a syllable or two, from which the speaker statistics must then be estimated."""
    variant = _change_speed(samples, features, rng)
    center = _sample_loud_frame(variant.samples, rng)
    before, after = rng.integers(*WORD_HALF_DURATION_RANGE_FRAMES, size=2)
    start, stop = max(center - before, 0), center + after
    excerpt = variant.samples[start * HOP_LENGTH : stop * HOP_LENGTH]
    source_frames = variant.source_frames[start : start + count_frames(len(excerpt))]
    return _surround_with_silence(Variant(excerpt, source_frames, variant.formant_scale), rng)


def _hold_vowel(samples: np.ndarray, features: AudioFeatures, rng: np.random.Generator) -> Variant:
    offsets = np.linspace(0, HELD_SOURCE_FRAME_COUNT - 1, rng.integers(*HELD_DURATION_RANGE_FRAMES))
    frames = _sample_loud_frame(samples, rng) + np.round(offsets).astype(int)
    variant = _vocode_frames(samples, features, frames.clip(max=len(features) - 1), rng)
    return _surround_with_silence(variant, rng)


def _vocode_frames(
    samples: np.ndarray, features: AudioFeatures, frames: np.ndarray, rng: np.random.Generator
) -> Variant:
    """Resynthesize the clip's `frames` at a random pitch and formant scale."""
    formant_scale = float(np.exp(rng.uniform(*LOG_FORMANT_SCALE_RANGE)))
    envelopes = estimate_envelopes(samples, semitones_to_hz(features.pitch))[frames]
    pitch = features.pitch[frames]
    pitch = pitch - np.median(pitch) + rng.uniform(*MEDIAN_PITCH_RANGE_SEMITONES)
    vocoded = synthesize_envelopes(
        scale_formants(envelopes, formant_scale),
        semitones_to_hz(pitch),
        features.is_voiced[frames],
        rng,
    )
    return Variant(vocoded, frames, formant_scale)


def _sample_loud_frame(samples: np.ndarray, rng: np.random.Generator) -> int:
    """Draw a frame with a probability proportional to its power, which favors vowels."""
    cumulative_power = np.cumsum(compute_frame_power(samples))
    return int(np.searchsorted(cumulative_power, rng.random() * cumulative_power[-1]))


def _surround_with_silence(variant: Variant, rng: np.random.Generator) -> Variant:
    indices = np.arange(len(variant.samples))
    fade = np.minimum(np.minimum(indices, indices[::-1]) / FADE_SAMPLES, 1).astype(np.float32)
    silent_frames = rng.integers(*SILENCE_RANGE_FRAMES, size=2) + 1
    samples = np.pad(variant.samples * fade, silent_frames * HOP_LENGTH)
    return Variant(
        add_noise(samples, rng, rng.uniform(*BACKGROUND_SNR_RANGE_DB)),
        np.pad(variant.source_frames, silent_frames, constant_values=NO_SOURCE_FRAME),
        variant.formant_scale,
    )


Transform = Callable[[np.ndarray, AudioFeatures, np.random.Generator], Variant]
TRANSFORM_PROBABILITIES: dict[Transform, float] = {
    _change_speed: 0.6,
    _change_voice: 0.2,
    _convert_to_whisper: 0.04,
    _isolate_word: 0.12,
    _hold_vowel: 0.04,
}


def sample_variant(
    samples: np.ndarray, features: AudioFeatures, rng: np.random.Generator
) -> Variant:
    """Apply one random transform to the 16 kHz `samples`, whose features are `features`."""
    transforms, probabilities = zip(*TRANSFORM_PROBABILITIES.items(), strict=True)
    return transforms[rng.choice(len(transforms), p=probabilities)](samples, features, rng)
