"""Band levels in 8 ms windows, which resolve what changes within one 50 ms log-mel window."""

import numpy as np

from learner.audio import mel
from learner.audio.numerics import compute_power
from learner.audio.windowing import transform_frames

WINDOW_LENGTH = 128  # samples: 8 ms
FFT_SIZE = 128
# Averaging the power of the windows within one frame hides the individual glottal pulses.
WINDOWS_PER_FRAME = 5
BAND_COUNT = 16
MIN_FREQUENCY_HZ = 100

_WINDOW_FUNCTION = np.hanning(WINDOW_LENGTH).astype(np.float32)
_BAND_FILTERS = mel.build_mel_filters(
    mel.get_mel_spaced_frequencies(MIN_FREQUENCY_HZ, mel.MAX_FREQUENCY_HZ, BAND_COUNT + 2), FFT_SIZE
)
# Gives a steady signal about the same value in a band as in the mel bins that the band covers.
_BAND_FILTERS *= (mel.WINDOW_LENGTH * mel.FFT_SIZE / (WINDOW_LENGTH * FFT_SIZE)) * (
    BAND_COUNT / mel.MEL_BIN_COUNT
)


def compute_band_power(windows: np.ndarray) -> np.ndarray:
    """Return the (windows, BAND_COUNT) power of (windows, WINDOW_LENGTH) samples."""
    spectra = transform_frames(windows, _WINDOW_FUNCTION, FFT_SIZE, mel.PRE_EMPHASIS)
    return compute_power(spectra) @ _BAND_FILTERS


def compute_short_window_levels(samples: np.ndarray) -> np.ndarray:
    """Return (frames, BAND_COUNT) float32 levels of 16 kHz samples, on the log-mel scale."""
    frame_count, hop_length = mel.count_frames(len(samples)), mel.HOP_LENGTH // WINDOWS_PER_FRAME
    padding = WINDOWS_PER_FRAME // 2 * hop_length, mel.HOP_LENGTH
    windows = mel.frame_signal(np.pad(np.float32(samples), padding), WINDOW_LENGTH, hop_length)
    power = compute_band_power(windows[: frame_count * WINDOWS_PER_FRAME])
    return mel.convert_power_to_log_mel(power.reshape(frame_count, WINDOWS_PER_FRAME, -1).mean(1))


def compute_band_matrix() -> np.ndarray:
    """Return the (MEL_BIN_COUNT, BAND_COUNT) map from a steady signal's mel power to band power."""
    phase = 2 * np.pi * mel.MEL_CENTERS_HZ[:, None] * np.arange(WINDOW_LENGTH) / mel.SAMPLE_RATE
    band_power = compute_band_power(np.cos(phase)) + compute_band_power(np.sin(phase))
    return band_power / mel.compute_sinusoid_response(mel.MEL_CENTERS_HZ).sum(1, keepdims=True)
