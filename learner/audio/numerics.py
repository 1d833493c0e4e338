"""Faster equivalents of NumPy and SciPy calls: the FFT, and order statistics of tracks."""

import numpy as np


def compute_scaled_fft(signals: np.ndarray, fft_size: int) -> np.ndarray:
    """Return the DFT along the last axis, divided by `fft_size`; one-sided if `signals` is real.

    NumPy converts float32 to float64 unless it scales the result, and transforms several rows
    at once only if it need not pad them.
    """
    length = signals.shape[-1]
    if length < fft_size:
        padded = np.zeros((*signals.shape[:-1], fft_size), signals.dtype)
        padded[..., :length] = signals
        signals = padded
    transform = np.fft.fft if signals.dtype.kind == "c" else np.fft.rfft
    return transform(signals, norm="forward")


def compute_power(spectra: np.ndarray) -> np.ndarray:
    """Return the squared magnitudes of complex `spectra`, whose last axis is contiguous."""
    squares = np.square(spectra.view(spectra.real.dtype))
    return squares[..., ::2] + squares[..., 1::2]


def compute_running_maximum(track: np.ndarray, radius_frames: int) -> np.ndarray:
    """Return the maximum of a (frames,) track within `radius_frames` of each frame.

    For boolean flags this is a dilation.
    """
    maxima = np.concatenate(
        [track[:1].repeat(radius_frames), track, track[-1:].repeat(radius_frames)]
    )
    window_length = 1
    while window_length <= 2 * radius_frames:  # each pass up to doubles the length
        shift = min(window_length, 2 * radius_frames + 1 - window_length)
        maxima = np.maximum(maxima[:-shift], maxima[shift:])
        window_length += shift
    return maxima


def compute_medians(values: np.ndarray) -> np.ndarray:
    """Return the median along the last axis, ignoring NaN, far faster than `np.nanmedian`."""
    rows = np.sort(values, axis=-1).reshape(-1, values.shape[-1])  # NaN is sorted last
    counts = np.count_nonzero(~np.isnan(rows), axis=1)
    indices = np.arange(len(rows))
    medians = (rows[indices, (counts - 1) // 2] + rows[indices, counts // 2]) / 2
    return medians.reshape(values.shape[:-1])


def compute_quantile(track: np.ndarray, quantile: float) -> float:
    """Return the nearest-rank quantile of a track, at a tenth of `np.quantile`'s fixed cost."""
    rank = round(quantile * (len(track) - 1))
    return float(np.partition(track, rank)[rank])
