"""Measures of an imitation's sound that its log-mel SNR cannot show."""

from collections.abc import Sequence

import numpy as np

import trm
from learner.audio.mel import (
    DECIBELS_PER_UNIT,
    MEL_CENTERS_HZ,
    SAMPLE_RATE,
    compute_log_mel,
    compute_mel_power,
    frame_signal,
)
from learner.audio.recording_model import fit_recording_model
from learner.audio.short_window import compute_short_window_levels
from learner.audio.snr import compute_sentence_snr
from learner.labels.intervals import Interval, label_frames
from trm.postures import MANNERS
from tubetalk.result import Result

FRICATION_BAND_BINS = (MEL_CENTERS_HZ >= 3000) & (MEL_CENTERS_HZ <= 5500)
# The middle of a vowel, so that the window does not reach a neighboring fricative.
VOWEL_PROGRESS_RANGE = (0.25, 0.75)
UPPER_QUARTILE = 75


def score_recording_match(
    recording: np.ndarray, imitation: np.ndarray, result: Result
) -> dict[str, float]:
    """Score two (samples,) waveforms of equal RMS after the recording model, and in 8 ms windows.

    The short-window error is the RMS in dB over speech frames, about each band's mean error.
    """
    recording_mel = compute_log_mel(recording)
    is_voiced = np.isfinite(result.f0_hz)
    recording_model = fit_recording_model(recording_mel, compute_log_mel(imitation), is_voiced)
    recorded = recording_model.apply_to_waveform(imitation, np.random.default_rng(0))
    scores = {"recording_model_snr": compute_sentence_snr(recording_mel, compute_log_mel(recorded))}
    if result.is_speech.any():
        errors = compute_short_window_levels(recorded) - compute_short_window_levels(recording)
        variance = errors[result.is_speech].var(axis=0).mean()
        scores["short_window_error_db"] = float(DECIBELS_PER_UNIT * np.sqrt(variance))
    return scores


def score_vowel_frication(result: Result, phones: Sequence[Interval]) -> dict[str, float]:
    """Return what frication adds to vowels at 3 to 5.5 kHz, and how fast its center moves there.

    These are the upper quartile in dB and the median step in Hz. A whistle has both high.
    """
    indices, progress = label_frames(phones, result.frame_count)
    low, high = VOWEL_PROGRESS_RANGE
    is_vowel = (
        (indices >= 0) & (MANNERS[indices] == "vowel") & (low <= progress) & (progress <= high)
    )
    if not is_vowel.any():
        return {}
    muted = [stretch.replace({"frication_volume": 0}) for stretch in result.stretches]
    power, muted_power = (
        _compute_band_power(stretches, result.frame_count)[is_vowel]
        for stretches in (result.stretches, muted)
    )
    added_db = 10 * np.log10(power / muted_power)
    steps_hz = abs(np.diff(result["frication_centre"], prepend=np.nan))
    return {
        "vowel_frication_db": float(np.percentile(added_db, UPPER_QUARTILE)),
        "frication_centre_step_hz": float(np.median(np.nan_to_num(steps_hz[is_vowel]))),
    }


def _compute_band_power(stretches: Sequence[trm.Utterance], frame_count: int) -> np.ndarray:
    """Return the (frames,) power of the tube's unscaled output in FRICATION_BAND_BINS."""
    waveform = np.concatenate(trm.synthesize(list(stretches), SAMPLE_RATE, scale=False))
    power = compute_mel_power(frame_signal(waveform))[:frame_count, FRICATION_BAND_BINS]
    return power.sum(axis=1, dtype=float) + np.finfo(np.float32).tiny
