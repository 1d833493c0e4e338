"""A source-filter vocoder for augmentation. It changes pitch, formants and timing independently."""

import numpy as np
from scipy.fft import irfft, rfft, rfftfreq

from learner.audio.mel import HOP_LENGTH, SAMPLE_RATE, frame_signal

ANALYSIS_WINDOW_LENGTH = 3 * HOP_LENGTH
SYNTHESIS_WINDOW_LENGTH = 2 * HOP_LENGTH  # Hann windows of two hops sum to one
HOPS_PER_FFT = 5
FFT_SIZE = HOPS_PER_FFT * HOP_LENGTH
FREQUENCIES_HZ = rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE).astype(np.float32)
BIN_SPACING_HZ = SAMPLE_RATE / FFT_SIZE
HALF_APERIODICITY_HZ = 6000  # where noise and harmonics have equal power in a voiced frame


def estimate_envelopes(samples: np.ndarray, pitch_hz: np.ndarray) -> np.ndarray:
    """Return (frames, bins) power spectra at FREQUENCIES_HZ, averaged over one harmonic spacing."""
    frames = frame_signal(samples, ANALYSIS_WINDOW_LENGTH, HOP_LENGTH)[: len(pitch_hz)]
    window = np.hanning(ANALYSIS_WINDOW_LENGTH).astype(np.float32)
    power = abs(rfft(frames * window, FFT_SIZE)) ** 2 / np.sum(window**2)
    cumulative_power = np.cumsum(power, axis=1, dtype=np.float64)
    half_width = np.round(pitch_hz[:, None] / BIN_SPACING_HZ / 2).astype(int).clip(1)
    # Below the fundamental there is no harmonic, so the envelope keeps the fundamental's value.
    last_bin = len(FREQUENCIES_HZ) - 1
    centers = np.clip(np.arange(last_bin + 1), 2 * half_width, last_bin - half_width)
    upper, lower = (
        np.take_along_axis(cumulative_power, centers + offset, axis=1)
        for offset in (half_width, -half_width)
    )
    return ((upper - lower) / (2 * half_width)).astype(np.float32)


def scale_formants(envelopes: np.ndarray, formant_scale: float) -> np.ndarray:
    """Multiply the frequency axis of (frames, bins) envelopes by `formant_scale`."""
    source_bins = np.round(np.arange(envelopes.shape[1]) / formant_scale).astype(int)
    return envelopes.take(source_bins, axis=1, mode="clip")


def synthesize_envelopes(
    envelopes: np.ndarray, pitch_hz: np.ndarray, is_voiced: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Filter pulses and noise with (frames, bins) envelopes. The result has as many frames."""
    frame_count = len(envelopes)
    sample_count = (frame_count - 1) * HOP_LENGTH + 1
    pulses = _generate_pulses(pitch_hz, sample_count)
    noise = rng.standard_normal(sample_count, np.float32)
    harmonic_fraction = is_voiced[:, None] / (1 + (FREQUENCIES_HZ / HALF_APERIODICITY_HZ) ** 4)
    spectra = _compute_spectra(pulses) * np.sqrt(envelopes * harmonic_fraction)
    spectra += _compute_spectra(noise) * np.sqrt(envelopes * (1 - harmonic_fraction))

    blocks = irfft(spectra, FFT_SIZE).reshape(frame_count, HOPS_PER_FFT, HOP_LENGTH)
    output = np.zeros((frame_count + HOPS_PER_FFT, HOP_LENGTH), np.float32)
    for hop in range(HOPS_PER_FFT):
        output[hop : hop + frame_count] += blocks[:, hop]
    return output.ravel()[FFT_SIZE // 2 :][:sample_count]


def _generate_pulses(pitch_hz: np.ndarray, sample_count: int) -> np.ndarray:
    """Return a band-limited pulse train with the power spectral density of unit white noise."""
    frequency_hz = np.interp(np.arange(sample_count) / HOP_LENGTH, range(len(pitch_hz)), pitch_hz)
    cycles = np.cumsum(frequency_hz / SAMPLE_RATE)
    period_samples = SAMPLE_RATE / frequency_hz
    offset_samples = ((cycles + 0.5) % 1 - 0.5) * period_samples
    return (np.sqrt(period_samples) * (np.sinc(offset_samples) - 1 / period_samples)).astype("f4")


def _compute_spectra(samples: np.ndarray) -> np.ndarray:
    """Return the spectra of windowed frames, each centered in FFT_SIZE samples."""
    window = np.hanning(SYNTHESIS_WINDOW_LENGTH + 1)[:-1].astype(np.float32)
    frames = frame_signal(samples, SYNTHESIS_WINDOW_LENGTH, HOP_LENGTH) * window
    margin = (FFT_SIZE - SYNTHESIS_WINDOW_LENGTH) // 2
    return rfft(np.pad(frames, ((0, 0), (margin, margin))))
