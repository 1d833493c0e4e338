"""The recording apart from the speaker: an equalizer and a noise floor, applied after the tube.

Both are smooth in frequency and constant in time, so they cannot do the vocal tract's work.
All spectra are on the log-mel scale, and a recording and its imitation have the same level.
"""

from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.fft import dct

from learner.audio import mel
from learner.audio.filtering import apply_zero_phase_filter

# Cosines over the mel axis. The fastest equalizer term spans 23 bins, and a formant 3 to 8.
EQUALIZER_TERM_COUNT = 8
NOISE_FLOOR_TERM_COUNT = 16
MAX_EQUALIZER_GAIN = 20 / mel.DECIBELS_PER_UNIT
QUIET_FRACTION = 0.1  # of all frames: the quietest unvoiced ones give the noise floor
MIN_QUIET_FRAME_COUNT = 3
HALF_WEIGHT_MARGIN = 10 / mel.DECIBELS_PER_UNIT  # above the noise floor
MIN_NOISE_FRACTION = 0.1
MIN_WEIGHT = 1e-3

Array = TypeVar("Array", bound=Any)  # of NumPy or torch


def build_smoothing_matrix(term_count: int) -> np.ndarray:
    """Return the (bins, bins) projection on the first `term_count` cosines."""
    basis = dct(np.eye(mel.MEL_BIN_COUNT, dtype=np.float32), norm="ortho")[:, :term_count]
    return basis @ basis.T


class RecordingModel(NamedTuple):
    equalizer: np.ndarray
    """(bins,) added to the tube's spectrogram."""
    noise_floor: np.ndarray
    """(bins,) the added noise's spectrum; no bin exceeds SILENCE_THRESHOLD if there is none."""

    def apply_to_waveform(self, waveform: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Filter the tube's (samples,) 16 kHz `waveform`, and add the noise."""
        filtered = _apply_filter(waveform, self.equalizer)
        if self.noise_floor.max() <= mel.SILENCE_THRESHOLD:
            return filtered
        noise = rng.standard_normal(max(len(waveform), mel.SAMPLE_RATE), np.float32)
        white_spectrum = mel.compute_log_mel(noise[: mel.SAMPLE_RATE]).mean(axis=0)
        return filtered + _apply_filter(noise[: len(waveform)], self.noise_floor - white_spectrum)


def estimate_noise_floor(spectrogram: np.ndarray, is_voiced: np.ndarray) -> np.ndarray:
    """Return the (bins,) smoothed spectrum of the quietest unvoiced of (frames, bins)."""
    unvoiced = spectrogram[~is_voiced].astype(np.float32)
    if len(unvoiced) < MIN_QUIET_FRAME_COUNT:
        return np.full(mel.MEL_BIN_COUNT, mel.SILENCE_VALUE, np.float32)
    quiet_count = max(round(QUIET_FRACTION * len(spectrogram)), MIN_QUIET_FRAME_COUNT)
    # Of few unvoiced frames, most are consonants.
    quiet_count = min(quiet_count, max(len(unvoiced) // 3, 1))
    quietest = unvoiced[unvoiced.mean(axis=1).argsort()[:quiet_count]]
    return np.median(quietest, axis=0) @ _NOISE_FLOOR_SMOOTHING


def fit_recording_model(
    spectrogram: np.ndarray, imitation: np.ndarray, is_voiced: np.ndarray
) -> RecordingModel:
    """Fit the model that brings the tube's `imitation` closest to a recording's `spectrogram`.

    Both are (frames, bins). Points that the noise floor covers do not count in the equalizer.
    """
    noise_floor = estimate_noise_floor(spectrogram, is_voiced)
    spectrogram = spectrogram.astype(np.float32)
    weights = compute_equalizer_weights(spectrogram, noise_floor)
    mean_error = np.average(spectrogram - imitation[: len(spectrogram)], axis=0, weights=weights)
    equalizer = mean_error.clip(-MAX_EQUALIZER_GAIN, MAX_EQUALIZER_GAIN) @ EQUALIZER_SMOOTHING
    # The tube's own noise already supplies a part of the floor.
    tube_floor = estimate_noise_floor(imitation[: len(spectrogram)] + equalizer, is_voiced)
    missing_fraction = 1 - np.exp(mel.LOG_SPAN * (tube_floor - noise_floor))
    log_fraction = np.log(missing_fraction.clip(min=MIN_NOISE_FRACTION)) / mel.LOG_SPAN
    return RecordingModel(equalizer, noise_floor + log_fraction @ _NOISE_FLOOR_SMOOTHING)


def compute_equalizer_weights(spectrogram: Array, noise_floor: Array) -> Array:
    """Return a weight for each point of `spectrogram`: nearly 0 at or below `noise_floor`."""
    margin = ((spectrogram - noise_floor) / HALF_WEIGHT_MARGIN).clip(min=0)
    return margin**2 / (margin**2 + 1) + MIN_WEIGHT


def _apply_filter(samples: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Apply a zero-phase filter that adds the (bins,) `gains` to the log-mel spectrogram."""

    def compute_magnitude(frequencies_hz: np.ndarray) -> np.ndarray:
        log_power = np.interp(frequencies_hz, mel.MEL_CENTERS_HZ, gains)
        return np.exp(log_power * (mel.LOG_SPAN / 2), dtype=np.float32)

    return apply_zero_phase_filter(samples, compute_magnitude)


EQUALIZER_SMOOTHING = build_smoothing_matrix(EQUALIZER_TERM_COUNT)
_NOISE_FLOOR_SMOOTHING = build_smoothing_matrix(NOISE_FLOOR_TERM_COUNT)
