"""The log-mel spectrogram of Sun and Wu's paper, and the configuration that defines it."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from learner.audio.numerics import compute_power
from trm.parameters import MIDDLE_C_HZ

SAMPLE_RATE = 16000
WINDOW_LENGTH = 800  # samples: 50 ms
HOP_LENGTH = 200  # samples: 12.5 ms
FRAME_RATE = SAMPLE_RATE // HOP_LENGTH  # 80 frames per second
FFT_SIZE = 1024
MEL_BIN_COUNT = 80
MIN_FREQUENCY_HZ = 12
MAX_FREQUENCY_HZ = 7600
MEL_BREAK_FREQUENCY_HZ = 700  # of the HTK mel scale
PRE_EMPHASIS = 0.97
POWER_FLOOR = 1.19e-7

# A log-mel value is (ln(power) + LOG_OFFSET) / LOG_SPAN, which lies in [0, 1].
LOG_OFFSET = 16
LOG_SPAN = 26
DECIBELS_PER_UNIT = LOG_SPAN * 10 / np.log(10)
SILENCE_VALUE = float(np.log(POWER_FLOOR) + LOG_OFFSET) / LOG_SPAN
SILENCE_THRESHOLD = 0.05  # a frame with no bin above this value is digital silence

REFERENCE_RMS = 0.12  # the speech level to which a network's input is normalized
FRAME_CHUNK_SIZE = 64  # keeps the FFT's input in the CPU cache


@dataclass(frozen=True)
class FeatureConfig:
    """The settings that give features, and therefore trained weights, their meaning.

    Model files store these values and the feature cache uses them in its key. The defaults
    are the only configuration that this package computes.
    """

    sample_rate: int = SAMPLE_RATE
    window_length: int = WINDOW_LENGTH
    hop_length: int = HOP_LENGTH
    mel_bin_count: int = MEL_BIN_COUNT
    fft_size: int = FFT_SIZE
    min_frequency_hz: float = MIN_FREQUENCY_HZ
    max_frequency_hz: float = MAX_FREQUENCY_HZ
    mel_scale: str = "htk"
    window_function: str = "hamming"
    pre_emphasis: float = PRE_EMPHASIS
    power_floor: float = POWER_FLOOR
    log_offset: float = LOG_OFFSET
    log_span: float = LOG_SPAN
    reference_rms: float = REFERENCE_RMS
    pitch_reference_hz: float = MIDDLE_C_HZ


FEATURE_CONFIG = FeatureConfig()


def get_mel_spaced_frequencies(low_hz: float, high_hz: float, count: int) -> np.ndarray:
    """Return `count` frequencies in Hz, evenly spaced on the HTK mel scale."""
    offset_hz = MEL_BREAK_FREQUENCY_HZ
    return np.geomspace(offset_hz + low_hz, offset_hz + high_hz, count) - offset_hz


def build_mel_filters(edges_hz: np.ndarray, fft_size: int) -> np.ndarray:
    """Return (FFT bins, len(edges_hz) - 2) triangular filters with a peak gain of 1."""
    frequencies_hz = np.fft.rfftfreq(fft_size, 1 / SAMPLE_RATE)
    filters = [
        np.interp(frequencies_hz, corners_hz, (0, 1, 0))
        for corners_hz in sliding_window_view(edges_hz, 3)
    ]
    return np.stack(filters, axis=1, dtype=np.float32)


def _find_filter_block(first_mel_bin: int, stop_mel_bin: int) -> tuple[slice, slice]:
    """Return the rows and columns of MEL_FILTERS outside which a range of filters is zero."""
    mel_bins = slice(first_mel_bin, stop_mel_bin)
    fft_bins = np.flatnonzero(MEL_FILTERS[:, mel_bins].any(axis=1))
    return slice(fft_bins[0], fft_bins[-1] + 1), mel_bins


_MEL_EDGES_HZ = get_mel_spaced_frequencies(MIN_FREQUENCY_HZ, MAX_FREQUENCY_HZ, MEL_BIN_COUNT + 2)
MEL_CENTERS_HZ = _MEL_EDGES_HZ[1:-1]
MEL_FILTERS = build_mel_filters(_MEL_EDGES_HZ, FFT_SIZE)
# Multiplying by these blocks skips three quarters of MEL_FILTERS.
_FILTER_BLOCKS = [_find_filter_block(*bounds) for bounds in ((0, 48), (48, 64), (64, 80))]
WINDOW_FUNCTION = np.hamming(WINDOW_LENGTH).astype(np.float32)


def count_frames(sample_count: int) -> int:
    """Return the number of frames in a signal of `sample_count` samples."""
    return 1 + sample_count // HOP_LENGTH


def frame_signal(
    samples: np.ndarray, window_length: int = WINDOW_LENGTH, hop_length: int = HOP_LENGTH
) -> np.ndarray:
    """Return a (frames, window_length) view. Frame i is centered on sample `i * hop_length`."""
    padding = np.zeros(window_length // 2, samples.dtype)
    padded = np.concatenate([padding, samples, padding])
    shape = (len(padded) - window_length) // hop_length + 1, window_length
    return as_strided(
        padded, shape, (hop_length * padded.itemsize, padded.itemsize), writeable=False
    )


def compute_spectrum(frames: np.ndarray) -> np.ndarray:
    """Return the (frames, FFT bins) complex64 spectra of (frames, WINDOW_LENGTH) samples.

    Each frame has its mean removed, and is then pre-emphasized and windowed.
    """
    from learner.audio.windowing import transform_frames  # numba is slow to import

    return transform_frames(frames, WINDOW_FUNCTION, FFT_SIZE, PRE_EMPHASIS)


def compute_mel_power(frames: np.ndarray) -> np.ndarray:
    """Return the (frames, MEL_BIN_COUNT) power of (frames, WINDOW_LENGTH) samples."""
    mel_power = np.empty((len(frames), MEL_BIN_COUNT), np.float32)
    for start in range(0, len(frames), FRAME_CHUNK_SIZE):
        chunk = slice(start, start + FRAME_CHUNK_SIZE)
        power = compute_power(compute_spectrum(frames[chunk]))
        for fft_bins, mel_bins in _FILTER_BLOCKS:
            filters = MEL_FILTERS[fft_bins, mel_bins]
            np.matmul(power[:, fft_bins], filters, out=mel_power[chunk, mel_bins])
    return mel_power


def compute_sinusoid_response(frequencies_hz: np.ndarray) -> np.ndarray:
    """Return the (frequencies, MEL_BIN_COUNT) mel power of sinusoids of unit power."""
    phase = 2 * np.pi * frequencies_hz[:, None] * np.arange(WINDOW_LENGTH) / SAMPLE_RATE
    return compute_mel_power(np.cos(phase)) + compute_mel_power(np.sin(phase))


def compute_log_mel(samples: np.ndarray) -> np.ndarray:
    """Return the (frames, MEL_BIN_COUNT) float32 log-mel spectrogram of 16 kHz samples."""
    frames = frame_signal(np.asarray(samples, np.float32))
    return convert_power_to_log_mel(compute_mel_power(frames))


def convert_power_to_log_mel(power: np.ndarray) -> np.ndarray:
    """Return `power` on the log-mel scale, from SILENCE_VALUE to 1."""
    log_power = np.log(np.maximum(power, POWER_FLOOR))
    return np.minimum((log_power + LOG_OFFSET) / LOG_SPAN, 1)


def apply_gain_to_mel(mel: np.ndarray, gain: float) -> np.ndarray:
    """Return, as float32, the log-mel spectrogram of the same signal multiplied by `gain`."""
    offset = 2 * np.log(max(gain, 1e-12)) / LOG_SPAN
    return np.clip(mel.astype(np.float32) + np.float32(offset), SILENCE_VALUE, 1)
