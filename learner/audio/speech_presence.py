"""Whether a clip holds any speech, from the recording alone, so that no model can change it."""

import numpy as np

from learner.audio.frontend import SPEECH_BAND_BINS, AudioFeatures
from learner.audio.mel import DECIBELS_PER_UNIT, SILENCE_THRESHOLD
from learner.audio.segmentation import analyze_segments
from trm.parameters import MIDDLE_C_HZ

MIN_VOICED_FRAMES = 6  # consecutive: 75 ms
MIN_PITCH_SEMITONES = 12 * np.log2(70 / MIDDLE_C_HZ)  # below 70 Hz, it may be mains hum
# Without voicing, as in a whisper, speech is a level that stays well above the clip's noise.
NOISE_PERCENTILE = 10
MIN_CONTRAST_DB = 12
MIN_LOUD_FRAMES = 16  # consecutive: 200 ms, longer than a click


def contains_speech(features: AudioFeatures) -> bool:
    """Return False for digital silence, steady noise, hum and isolated clicks."""
    if _has_run(features.is_voiced & (features.pitch > MIN_PITCH_SEMITONES), MIN_VOICED_FRAMES):
        return True
    mel = features.input_mel.astype(np.float32)
    has_signal = mel.max(axis=1) > SILENCE_THRESHOLD
    if not has_signal.any():
        return False
    levels_db = mel[:, SPEECH_BAND_BINS].mean(axis=1) * DECIBELS_PER_UNIT
    noise_db = np.percentile(levels_db[has_signal], NOISE_PERCENTILE)
    return _has_run(levels_db > noise_db + MIN_CONTRAST_DB, MIN_LOUD_FRAMES)


def recording_contains_speech(samples: np.ndarray) -> bool:
    """Return whether any segment of (samples,) audio at 16 kHz holds speech."""
    return any(contains_speech(segment.features) for segment in analyze_segments(samples))


def _has_run(flags: np.ndarray, length: int) -> bool:
    """Return whether `length` consecutive flags are set."""
    return bool((np.convolve(flags, np.ones(length)) == length).any())
