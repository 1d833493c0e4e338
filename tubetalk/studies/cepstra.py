"""Bark-scale cepstral coefficients, and their resynthesis by linear predictive coding (LPC)."""

import numpy as np
from scipy.fft import dct, idct, irfft, rfftfreq
from scipy.linalg import solve_toeplitz
from scipy.signal import get_window, lfilter

from learner.audio.mel import (
    FFT_SIZE,
    HOP_LENGTH,
    LOG_OFFSET,
    LOG_SPAN,
    MAX_FREQUENCY_HZ,
    MEL_CENTERS_HZ,
    MEL_FILTERS,
    PRE_EMPHASIS,
    SAMPLE_RATE,
)
from learner.audio.pitch import semitones_to_hz

BAND_COUNT = 18
MIN_BAND_CENTER_HZ = 100
POWER_FLOOR_DB = -45  # about 55 dB below speech at the reference level, so pauses weigh little
CEPSTRUM_SCALE_DB = 20  # the networks' inputs and outputs are cepstra divided by this
LPC_ORDER = 18
LPC_REGULARIZATION = 1e-6  # relative to the autocorrelation at lag 0
OUTPUT_PEAK = 0.5
MIN_PEAK = 1e-9
# Each frame is filtered over three hops: one that lets the filter settle, then two that are
# windowed and overlap-added. The frame's center is therefore two hops after the block's start.
BLOCK_HOPS = 3
CENTER_HOPS = 2


def _convert_to_bark(hertz: np.ndarray) -> np.ndarray:
    return 26.81 * hertz / (1960 + hertz) - 0.53  # Traunmüller's formula


def _build_bark_filters(hertz: np.ndarray) -> np.ndarray:
    """Return the (frequencies, BAND_COUNT) weights of triangular bands at `hertz`."""
    lowest, highest = _convert_to_bark(np.array([MIN_BAND_CENTER_HZ, MAX_FREQUENCY_HZ]))
    centers = np.linspace(lowest, highest, BAND_COUNT)
    bark = _convert_to_bark(hertz)
    return np.stack([np.interp(bark, centers, one_hot) for one_hot in np.eye(BAND_COUNT)], axis=1)


_MEL_TO_BANDS = _build_bark_filters(MEL_CENTERS_HZ)
_MEL_TO_BANDS /= MEL_FILTERS.sum(axis=0) @ _MEL_TO_BANDS
_BANDS_TO_FFT_BINS = _build_bark_filters(rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE)).T


def compute_cepstra(mel: np.ndarray) -> np.ndarray:
    """Convert a (frames, mel bins) log-mel spectrogram to (frames, BAND_COUNT) cepstra.

    The DCT is orthonormal, so the RMS of a difference of cepstra is that of the band levels in dB.
    """
    band_power = np.exp(mel.astype(np.float32) * LOG_SPAN - LOG_OFFSET) @ _MEL_TO_BANDS
    band_levels_db = 10 * np.log10(band_power + 10 ** (POWER_FLOOR_DB / 10))
    return dct(band_levels_db, norm="ortho").astype(np.float32)


def resynthesize_cepstra(
    cepstra: np.ndarray, pitch: np.ndarray, is_voiced: np.ndarray
) -> np.ndarray:
    """Return a 16 kHz waveform from `cepstra`, `pitch` in semitones and `is_voiced` flags."""
    power_spectra = 10 ** (idct(cepstra.astype(float), norm="ortho") @ _BANDS_TO_FFT_BINS / 10)
    autocorrelations = irfft(power_spectra)[:, : LPC_ORDER + 1]
    excitation = _generate_excitation(len(cepstra), pitch, is_voiced)
    waveform = np.zeros(len(excitation))
    window = get_window("hann", 2 * HOP_LENGTH)
    for frame_index, autocorrelation in enumerate(autocorrelations):
        gain, denominator = _fit_lpc_filter(autocorrelation)
        start = frame_index * HOP_LENGTH
        stop = start + BLOCK_HOPS * HOP_LENGTH
        block = lfilter([gain], denominator, excitation[start:stop])
        waveform[start + HOP_LENGTH : stop] += window * block[HOP_LENGTH:]
    waveform = waveform[CENTER_HOPS * HOP_LENGTH : -HOP_LENGTH]
    waveform = lfilter([1], [1, -PRE_EMPHASIS], waveform)
    return (OUTPUT_PEAK * waveform / max(abs(waveform).max(), MIN_PEAK)).astype(np.float32)


def _generate_excitation(frame_count: int, pitch: np.ndarray, is_voiced: np.ndarray) -> np.ndarray:
    """Return a zero-mean, unit-power pulse train where `is_voiced`, and white noise elsewhere."""
    sample_indices = np.arange((frame_count + BLOCK_HOPS) * HOP_LENGTH)
    frame_positions = np.clip(sample_indices / HOP_LENGTH - CENTER_HOPS, 0, frame_count - 1)
    f0_hz = semitones_to_hz(np.interp(frame_positions, np.arange(len(pitch)), pitch))
    cycles_per_sample = f0_hz / SAMPLE_RATE
    impulses = np.diff(np.floor(np.cumsum(cycles_per_sample)), prepend=0)
    pulse_train = impulses / np.sqrt(cycles_per_sample) - np.sqrt(cycles_per_sample)
    noise = np.random.default_rng(0).normal(size=len(sample_indices))
    return np.where(is_voiced[frame_positions.round().astype(int)], pulse_train, noise)


def _fit_lpc_filter(autocorrelation: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the gain and denominator of the all-pole filter, by the Yule-Walker equations."""
    toeplitz_column = autocorrelation[:-1].copy()
    toeplitz_column[0] *= 1 + LPC_REGULARIZATION
    coefficients = solve_toeplitz(toeplitz_column, autocorrelation[1:])
    residual_power = max(autocorrelation[0] - coefficients @ autocorrelation[1:], 0)
    return np.sqrt(residual_power), np.concatenate([[1], -coefficients])
